//! Unrolling short axes, such as that of a point's three coordinates.
//!
//! Each position along a short axis gets views of its own and a copy of the formula, and a reduction along the axis
//! becomes plain arithmetic. Vectors then run along the long axes. Steps that differed only in short axes become one
//! loop, and what they passed to each other is never stored.

mod reductions;

use std::collections::BTreeSet;
use std::ops::Range;

use tenloom_ops::{BinaryOp, Op, ReduceOp};
use tenloom_tensor::Layout;

use self::reductions::Unrolled;
use crate::liveness::Lifetime;
use crate::{
    Axes, BufferId, BufferView, Control, Formula, LoopOperand, NodeId, Result, Schedule, Step,
    Store, Target, Work, loop_order,
};

/// Axes up to the first extent are unrolled together. A reduced axis may have up to the second.
const TINY_EXTENT: usize = 4;
const LONGEST_REDUCED: usize = 15;
const MOST_COPIES: usize = 32;
/// With fewer indices left along the long axes, a longer formula costs more than it saves.
const FEWEST_LONG_INDICES: usize = 1024;
/// In a loop, a step this small has its reductions unrolled, so that the loop can become scalar code.
const MOST_SCALAR_INDICES: usize = 64;
const MOST_NODES: usize = 640;
const MOST_VIEWS: usize = 128;
/// So many unrelated steps may come between two that are merged.
const MOST_SKIPPED: usize = 8;

/// One loop over long axes, which does the work of some steps.
#[derive(Clone, Default)]
struct Merged {
    shape: Axes,
    formula: Formula,
    inputs: Vec<BufferView>,
    /// The element of each view that is read or stored.
    elements: Vec<(BufferView, NodeId)>,
    outputs: Vec<(BufferView, NodeId, Option<ReduceOp>)>,
    /// The axes that its reductions run along, if it has any.
    reduced: Option<Axes>,
}

impl Schedule {
    pub(super) fn unroll_short_axes(&mut self, target: &dyn Target) -> Result<()> {
        let mut depth = 0_usize;
        let first_axes = |step: &Step| {
            match step.work {
                Work::Control(Control::Loop { .. }) => depth += 1,
                Work::Control(Control::EndLoop { .. }) => depth -= 1,
                _ => {}
            }
            short_axes(step, depth > 0)
        };
        let short = Vec::from_iter(self.steps.iter().map(first_axes));
        if short.iter().all(Option::is_none) {
            return Ok(());
        }
        let (lifetimes, mut steps, mut next) = (self.lifetimes(), Vec::new(), 0);
        while let Some(step) = self.steps.get(next) {
            let long = |short: &Axes| {
                (0..step.outputs[0].rank()).filter(|axis| !short.contains(axis)).collect()
            };
            let first = short[next]
                .as_ref()
                .and_then(|short| Merged::default().with(self, step, &long(short), target));
            next += 1;
            let Some(mut merged) = first else {
                steps.push(step.clone());
                continue;
            };
            let start = next - 1;
            while let Some((number, longer)) = merged.with_next(self, next, &short, target) {
                steps.extend(self.steps[next..number].iter().cloned());
                (merged, next) = (longer, number + 1);
            }
            steps.push(merged.into_step(self, start..next, &lifetimes)?);
        }
        self.steps = steps;
        Ok(())
    }
}

/// The axes to unroll, if the step gains by that even when no other joins it.
fn short_axes(step: &Step, is_in_loop: bool) -> Option<Axes> {
    let shape = step.space().filter(|_| !matches!(step.work, Work::Copy))?;
    let (indices, count) = (step.outputs[0].layout.len(), |axes: &Axes| {
        axes.iter().map(|&axis| shape[axis]).product::<usize>()
    });
    if indices < FEWEST_LONG_INDICES && !is_in_loop {
        return None;
    }
    let reduced = reduced_axes(step);
    if is_in_loop && indices <= MOST_SCALAR_INDICES {
        let reduces = formula_of(step)?.outputs().iter().any(|output| output.reduction.is_some());
        return (reduces && count(&reduced) <= MOST_COPIES).then_some(reduced);
    }
    let tiny: Axes = (0..shape.len())
        .filter(|axis| (2..=TINY_EXTENT).contains(&shape[*axis]) || reduced.contains(axis))
        .collect();
    let short = match step.work {
        Work::Product(_) => {
            let long_axes = shape.iter().filter(|&&extent| extent > TINY_EXTENT).count();
            let is_shallow = (2..=TINY_EXTENT).contains(&count(&reduced)) && long_axes <= 2;
            is_shallow.then_some(tiny)?
        }
        _ if !reduced.is_empty() && count(&reduced) <= LONGEST_REDUCED => {
            if count(&tiny) <= MOST_COPIES { tiny } else { reduced }
        }
        _ => {
            let operands = Vec::from_iter(step.views().map(LoopOperand::of));
            let [fastest, second, ..] = loop_order(shape, &|_| false, &operands, 1)[..] else {
                return None;
            };
            let is_one_axis = |it: &LoopOperand| {
                it.strides[second] == it.strides[fastest] * shape[fastest] as isize
            };
            let is_in_the_way = shape[fastest] <= TINY_EXTENT && shape[second] > LONGEST_REDUCED;
            (is_in_the_way && !operands.iter().all(is_one_axis))
                .then(|| Axes::from_slice(&[fastest]))?
        }
    };
    (count(&short) <= MOST_COPIES && indices / count(&short) >= FEWEST_LONG_INDICES)
        .then_some(short)
}

fn reduced_axes(step: &Step) -> Axes {
    let shape = step.outputs[0].shape();
    let is_reduced =
        |&axis: &usize| shape[axis] > 1 && step.outputs.iter().any(|it| it.strides()[axis] == 0);
    (0..shape.len()).filter(is_reduced).collect()
}

/// The formula of a fused loop, or of a product that only overwrites its output.
fn formula_of(step: &Step) -> Option<Formula> {
    match &step.work {
        Work::Fused(formula) => Some(Formula::clone(formula)),
        Work::Product(product) if product.store == Store::Overwrite && step.inputs.len() == 2 => {
            let (mut formula, dtype) = (Formula::default(), step.outputs[0].dtype);
            let [x, y] = step.factors()?.map(|factor| factor.read(&mut formula, dtype).ok());
            let term = formula.apply(&Op::Binary(BinaryOp::Mul), &[x?, y?]).ok()?;
            formula.reduce(ReduceOp::Sum, term, dtype).ok().map(|()| formula)
        }
        _ => None,
    }
}

impl Merged {
    fn writes(&self, schedule: &Schedule, buffer: BufferId) -> bool {
        self.outputs.iter().any(|(view, ..)| schedule.root(view.buffer) == schedule.root(buffer))
    }

    fn touches(&self, schedule: &Schedule, buffer: BufferId) -> bool {
        self.writes(schedule, buffer)
            || self.inputs.iter().any(|view| schedule.root(view.buffer) == schedule.root(buffer))
    }

    /// Takes in the first step from `start` on that reads what this loop stores, and gives its number. The steps
    /// before that one go before the loop as they are, so none may have `short` axes of its own.
    fn with_next(
        &self,
        schedule: &Schedule,
        start: usize,
        short: &[Option<Axes>],
        target: &dyn Target,
    ) -> Option<(usize, Self)> {
        for (step, number) in schedule.steps[start..].iter().take(MOST_SKIPPED).zip(start..) {
            if matches!(step.work, Work::Control(_))
                || step.outputs.iter().any(|it| self.touches(schedule, it.buffer))
            {
                return None;
            }
            let Some(read) = step.inputs.iter().find(|it| self.writes(schedule, it.buffer)) else {
                short[number].is_none().then_some(())?;
                continue;
            };
            let (stored, ..) = self.outputs.iter().find(|(view, ..)| view.buffer == read.buffer)?;
            let same_axis = |own: usize| {
                let is_same = |&axis: &usize| {
                    (read.shape()[axis], read.byte_stride(axis))
                        == (self.shape[own], stored.byte_stride(own))
                };
                (0..read.rank()).find(is_same)
            };
            let long: Axes = (0..self.shape.len()).map(same_axis).collect::<Option<_>>()?;
            let are_distinct =
                long.iter().enumerate().all(|(position, axis)| !long[..position].contains(axis));
            return Some((
                number,
                self.clone().with(schedule, step, &long, target).filter(|_| are_distinct)?,
            ));
        }
        None
    }

    /// The loop with one more step, of which these axes are the loop's.
    fn with(
        mut self,
        schedule: &Schedule,
        step: &Step,
        long: &Axes,
        target: &dyn Target,
    ) -> Option<Self> {
        let (formula, shape, reduced) = (formula_of(step)?, step.space()?, reduced_axes(step));
        let short: Axes = (0..shape.len()).filter(|axis| !long.contains(axis)).collect();
        let copies: usize = short.iter().map(|&axis| shape[axis]).product();
        let still_reduced: Axes =
            (0..long.len()).filter(|&own| reduced.contains(&long[own])).collect();
        let is_reduced = !still_reduced.is_empty();
        let is_read = |output: &BufferView| {
            step.inputs.iter().any(|it| schedule.root(it.buffer) == schedule.root(output.buffer))
        };
        if copies > MOST_COPIES
            || step.outputs.iter().any(is_read)
            || is_reduced && *self.reduced.get_or_insert(still_reduced.clone()) != still_reduced
        {
            return None;
        }
        self.shape = long.iter().map(|&axis| shape[axis]).collect();
        // The terms of each slice of each output.
        let mut slices = Vec::<(BufferView, usize, Vec<NodeId>)>::new();
        for copy in 0..copies {
            let slice = |view| slice(view, long, &short, copy);
            let inputs = step
                .inputs
                .iter()
                .map(|view| self.element(schedule, slice(view)?))
                .collect::<Option<Vec<_>>>()?;
            let nodes = self.formula.append(&formula, &inputs).ok()?;
            for (number, (view, output)) in step.outputs.iter().zip(formula.outputs()).enumerate() {
                let (view, node) = (slice(view)?, nodes[output.node.0]);
                match slices.iter_mut().find(|(known, ..)| *known == view) {
                    Some((.., terms)) => terms.push(node),
                    None => slices.push((view, number, vec![node])),
                }
            }
        }
        for (view, number, terms) in slices {
            let (node, reduction) = match formula.outputs()[number].reduction {
                None => (terms[0], None),
                Some(op) if is_reduced && terms.len() == 1 => (terms[0], Some(op)),
                Some(op) if is_reduced && op.is_statistic() => return None,
                Some(op) => {
                    let total = Unrolled::new(&mut self.formula, target).reduce(op, &terms)?;
                    let rest = if op == ReduceOp::SumOfSquares { ReduceOp::Sum } else { op };
                    if is_reduced {
                        (total, Some(rest))
                    } else {
                        (self.formula.convert(total, view.dtype).ok()?, None)
                    }
                }
            };
            self.elements.extend(reduction.is_none().then(|| (view.clone(), node)));
            self.outputs.push((view, node, reduction));
        }
        let views = self.inputs.iter().chain(self.outputs.iter().map(|(view, ..)| view));
        let buffers = BTreeSet::from_iter(views.clone().map(|view| view.buffer));
        let is_short = self.formula.nodes().len() <= MOST_NODES && views.count() <= MOST_VIEWS;
        (is_short && target.fits_one_loop(&self.with_outputs(|_| true).ok()?, buffers.len()))
            .then_some(self)
    }

    /// The formula with the outputs whose views are chosen.
    fn with_outputs(&self, is_chosen: impl Fn(&BufferView) -> bool) -> Result<Formula> {
        let mut formula = self.formula.clone();
        for (view, node, reduction) in self.outputs.iter().filter(|(view, ..)| is_chosen(view)) {
            match *reduction {
                Some(op) => formula.reduce(op, *node, view.dtype)?,
                None => formula.store(*node)?,
            }
        }
        Ok(formula)
    }

    /// `None` if the loop writes to the view's buffer, but does not store just these elements.
    fn element(&mut self, schedule: &Schedule, view: BufferView) -> Option<NodeId> {
        if let Some(&(_, node)) = self.elements.iter().find(|(known, _)| *known == view) {
            return Some(node);
        }
        let node =
            self.formula.input(view.dtype).ok().filter(|_| !self.writes(schedule, view.buffer))?;
        self.inputs.push(view.clone());
        self.elements.push((view, node));
        Some(node)
    }

    /// `merged` covers the steps that the loop replaces.
    fn into_step(
        self,
        schedule: &Schedule,
        merged: Range<usize>,
        lifetimes: &[Lifetime],
    ) -> Result<Step> {
        let of_last = &schedule.steps[merged.end - 1].outputs;
        let is_needed = |view: &BufferView| {
            !schedule.is_scratch(view.buffer)
                || lifetimes[view.buffer.0].last >= merged.end
                || of_last.iter().any(|it| it.buffer == view.buffer)
        };
        let formula = self.with_outputs(is_needed)?;
        let outputs = self.outputs.into_iter().map(|(view, ..)| view).filter(is_needed).collect();
        Ok(Step { work: Work::Fused(formula.into()), inputs: self.inputs, outputs })
    }
}

/// A view over the `long` axes, at the position along the `short` ones that has this number in row-major order.
fn slice(
    view: &BufferView,
    long: &[usize],
    short: &[usize],
    mut number: usize,
) -> Option<BufferView> {
    let mut offset = view.layout.offset();
    for &axis in short.iter().rev() {
        offset = offset
            .wrapping_add_signed((number % view.shape()[axis]) as isize * view.strides()[axis]);
        number /= view.shape()[axis];
    }
    let stride = |axis: usize| if view.shape()[axis] > 1 { view.strides()[axis] } else { 0 };
    let (shape, strides): (Vec<_>, Vec<_>) =
        long.iter().map(|&axis| (view.shape()[axis], stride(axis))).unzip();
    Some(view.with_layout(Layout::new(&shape, &strides, offset).ok()?))
}
