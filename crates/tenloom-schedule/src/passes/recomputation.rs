//! Computing a large, cheap value again wherever it is read, instead of storing it.
//!
//! The differences between neighbours in a field are one example: a gradient reads them at several shifts, and each
//! read costs less as two loads from the field, which it reads anyway.

use std::sync::Arc;

use tenloom_tensor::Layout;

use crate::costs::is_cheap;
use crate::liveness::Lifetime;
use crate::{BufferView, Formula, Result, Schedule, Step, Target, Work};

/// A value of more ops than this is stored, and so is one that would make a reader's formula longer than that.
const MOST_OPS: usize = 4;
const MOST_NODES: usize = 256;
/// So many steps at most lie between a value and its last reader.
const FARTHEST_READER: usize = 64;

/// A value as a function of views over the indices of the step that stores it.
struct Recipe {
    formula: Formula,
    inputs: Vec<BufferView>,
    stored: BufferView,
}

impl Schedule {
    pub(super) fn recompute_cheap_values(&mut self, target: &dyn Target) -> Result<()> {
        let Some(large) = target.block_bytes().map(|bytes| 2 * bytes) else { return Ok(()) };
        if self.buffers.iter().all(|buffer| buffer.bytes < large) {
            return Ok(());
        }
        let (mut lifetimes, mut is_kept) = (self.lifetimes(), vec![true; self.steps.len()]);
        for (number, is_kept) in is_kept.iter_mut().enumerate() {
            for output in (0..self.steps[number].outputs.len()).rev() {
                let Some(recipe) = self.recipe(&self.steps[number], output, large) else {
                    continue;
                };
                let Lifetime { first, last, .. } = lifetimes[recipe.stored.buffer.0];
                let readers = (first == number && last - number <= FARTHEST_READER)
                    .then(|| self.readers_with(&recipe, number + 1..last + 1));
                let Some(readers) = readers.flatten() else { continue };
                readers.into_iter().for_each(|(reader, step)| self.steps[reader] = step);
                for input in &recipe.inputs {
                    let read = &mut lifetimes[self.root(input.buffer).0].last;
                    *read = last.max(*read);
                }
                let others = Vec::from_iter(
                    (0..self.steps[number].outputs.len()).filter(|&other| other != output),
                );
                *is_kept = !others.is_empty();
                self.steps[number] = only_outputs(&self.steps[number], &others);
            }
        }
        self.retain(&is_kept);
        Ok(())
    }

    /// `None` unless the output is large and cheap, and reading what it is made of takes no more memory traffic.
    fn recipe(&self, step: &Step, output: usize, large: usize) -> Option<Recipe> {
        let (Work::Fused(formula), stored) = (&step.work, &step.outputs[output]) else {
            return None;
        };
        if formula.outputs()[output].reduction.is_some()
            || stored.stored_bytes() < large
            || !self.is_whole(stored)
        {
            return None;
        }
        let (formula, kept) = formula.only_outputs(&[output]);
        let inputs = Vec::from_iter(kept.into_iter().map(|input| step.inputs[input].clone()));
        let ops = || formula.ops().map(|(op, _)| op);
        let mut heavy = inputs.iter().filter(|input| input.stored_bytes() >= large / 4);
        let is_light = heavy.next().is_none_or(|first| {
            first.dtype.size() <= stored.dtype.size() && heavy.all(|it| it.buffer == first.buffer)
        });
        let is_worthwhile = is_light && ops().count() <= MOST_OPS && ops().all(is_cheap);
        is_worthwhile.then(|| Recipe { formula, inputs, stored: stored.clone() })
    }

    /// Each of some steps that reads the value, as it is with the recipe in the value's place. `None` if one cannot be,
    /// or the recipe's inputs change before it.
    fn readers_with(
        &self,
        recipe: &Recipe,
        steps: std::ops::Range<usize>,
    ) -> Option<Vec<(usize, Step)>> {
        let (mut readers, buffer) = (Vec::new(), recipe.stored.buffer);
        for (step, number) in self.steps[steps.clone()].iter().zip(steps) {
            let mut needed =
                recipe.inputs.iter().chain([&recipe.stored]).map(|view| self.root(view.buffer));
            let is_spoiled =
                needed.any(|root| step.outputs.iter().any(|it| self.root(it.buffer) == root));
            match &step.work {
                _ if is_spoiled => return None,
                Work::Control(_) => return None,
                _ if step.inputs.iter().all(|it| it.buffer != buffer) => {}
                Work::Fused(formula) => readers.push((number, recipe.put_into(formula, step)?)),
                _ => return None,
            }
        }
        Some(readers)
    }
}

/// A fused loop with only some of its outputs, and what those need.
fn only_outputs(step: &Step, outputs: &[usize]) -> Step {
    let Work::Fused(formula) = &step.work else { return step.clone() };
    let (formula, inputs) = formula.only_outputs(outputs);
    let chosen = |views: &[BufferView], numbers: &[usize]| {
        numbers.iter().map(|&number| views[number].clone()).collect()
    };
    Step {
        work: Work::Fused(Arc::new(formula)),
        inputs: chosen(&step.inputs, &inputs),
        outputs: chosen(&step.outputs, outputs),
    }
}

impl Recipe {
    fn put_into(&self, old: &Formula, reader: &Step) -> Option<Step> {
        let (mut formula, mut inputs, mut elements) =
            (Formula::default(), Vec::<BufferView>::new(), Vec::new());
        let mut element = |formula: &mut Formula, view: BufferView| {
            let position = inputs.iter().position(|known| *known == view).unwrap_or(inputs.len());
            if position == inputs.len() {
                elements.push(formula.input(view.dtype).ok()?);
                inputs.push(view);
            }
            Some(elements[position])
        };
        let mut given = Vec::new();
        for view in &reader.inputs {
            given.push(if view.buffer == self.stored.buffer {
                let own = self
                    .inputs
                    .iter()
                    .map(|input| element(&mut formula, self.seen_through(input, view)?));
                let own = own.collect::<Option<Vec<_>>>()?;
                formula.append(&self.formula, &own).ok()?[self.formula.outputs()[0].node.0]
            } else {
                element(&mut formula, view.clone())?
            });
        }
        let nodes = formula.append(old, &given).ok()?;
        old.outputs().iter().for_each(|&output| formula.add_output(output, nodes[output.node.0]));
        let step =
            Step { work: Work::Fused(Arc::new(formula)), inputs, outputs: reader.outputs.clone() };
        (nodes.len() + given.len() * self.formula.nodes().len() <= MOST_NODES).then_some(step)
    }

    /// The elements of `input` that those of `read`, a view of the stored value, are made of. `None` unless each axis
    /// of that view runs along one of the value's.
    fn seen_through(&self, input: &BufferView, read: &BufferView) -> Option<BufferView> {
        let stored = &self.stored;
        let long = (0..stored.rank()).filter(|&axis| stored.shape()[axis] > 1);
        if read.dtype != stored.dtype || long.clone().any(|axis| stored.strides()[axis] < 0) {
            return None;
        }
        let index = |axis: usize| {
            (read.layout.offset() / stored.strides()[axis] as usize % stored.shape()[axis]) as isize
        };
        let offset = long.clone().fold(input.layout.offset(), |offset, axis| {
            offset.wrapping_add_signed(index(axis) * input.strides()[axis])
        });
        let (mut strides, mut taken) = (Vec::new(), Vec::new());
        for (&stride, &extent) in read.strides().iter().zip(read.shape()) {
            if stride == 0 || extent == 1 {
                strides.push(0);
                continue;
            }
            let axis = long
                .clone()
                .find(|&axis| stored.strides()[axis] == stride.abs() && !taken.contains(&axis))?;
            let last = index(axis) + stride.signum() * (extent as isize - 1);
            (0..stored.shape()[axis] as isize).contains(&last).then_some(())?;
            taken.push(axis);
            strides.push(stride.signum() * input.strides()[axis]);
        }
        Some(input.with_layout(Layout::new(read.shape(), &strides, offset).ok()?))
    }
}
