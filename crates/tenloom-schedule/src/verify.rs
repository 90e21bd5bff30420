//! The verifier, which establishes the invariants that are listed at [`Schedule`].
//!
//! The builder checks each step as it arrives, so that the passes can rely on it. All is checked again after
//! the last pass, so that backends need not trust the passes.

mod blocks;
mod gaps;
mod nesting;
mod steps;

use std::collections::BTreeMap;

use tenloom_tensor::DType;

use self::gaps::Elements;
pub(crate) use self::nesting::DEEPEST_NESTING;
use self::nesting::Nesting;
pub(crate) use self::steps::expect;
use crate::error::ensure;
use crate::liveness::Event;
use crate::passes::Accesses;
use crate::{Buffer, BufferView, Control, Error, Result, Role, Schedule, Step, Work};

impl Schedule {
    /// Checks every invariant. Gives whether a step [reads gaps](Self::reads_gaps).
    pub(crate) fn verify(&self) -> Result<bool> {
        let (last, steps) = self.steps.split_last().ok_or(Error::Invalid("there is no return"))?;
        ensure(matches!(last.work, Work::Control(Control::Return)), "there is no return")?;
        let with_gaps = |view: &BufferView| Some((view.buffer, Elements::of(view)?));
        let mut gapped = BTreeMap::from_iter(self.arguments.iter().filter_map(with_gaps));
        let (mut nesting, mut reads_gaps) = (Nesting::default(), false);
        for step in &self.steps {
            self.verify_step(step)?;
            nesting.visit(self, step)?;
            self.verify_apart(step)?;
            for (position, view) in step.views().enumerate() {
                if gapped.get(&view.buffer).is_some_and(|elements| !elements.contain(view)) {
                    let is_input = position < step.inputs.len();
                    ensure(is_input, "a step writes between the elements of an output")?;
                    reads_gaps = true;
                }
            }
            match &step.work {
                Work::Op(op) => steps::verify_op(op, step)?,
                Work::Blocks(blocks) => self.verify_blocks(step, blocks)?,
                Work::Control(Control::Loop { rows, .. }) => {
                    for (&row, sequence) in rows.iter().rev().zip(step.inputs.iter().rev()) {
                        if gapped.contains_key(&sequence.buffer) {
                            let whole = sequence.with_layout(sequence.row_layout()?);
                            gapped.extend(Elements::of(&whole).map(|elements| (row, elements)));
                        }
                    }
                }
                _ => {}
            }
        }
        let returns_early =
            steps.iter().any(|it| matches!(it.work, Work::Control(Control::Return)));
        ensure(!returns_early, "the return is not the last step")?;
        self.verify_groups()?;
        self.verify_results()?;
        self.verify_arena()?;
        Ok(reads_gaps)
    }

    /// Different roots have different memory, which [`Self::verify_arena`] shows for those in the arena.
    fn verify_apart(&self, step: &Step) -> Result<()> {
        if matches!(step.work, Work::Control(_) | Work::Blocks(_)) {
            return Ok(());
        }
        step.outputs.iter().enumerate().try_for_each(|(number, output)| {
            let is_in_place = matches!(&step.work, Work::Fused(formula) if formula.can_overwrite_with(number))
                && step.inputs.contains(output);
            let root = self.root(output.buffer);
            let shares = |view: &&BufferView| self.root(view.buffer) == root;
            let readers = step.inputs.iter().filter(shares).count();
            let mut earlier = step.outputs[..number].iter().filter(shares);
            let is_apart = readers == usize::from(is_in_place) && earlier.all(|other| are_interleaved(output, other));
            ensure(is_apart, "an output shares a buffer with another view of its step")
        })
    }

    /// As above. The buffers of a group are all alive at once.
    fn verify_groups(&self) -> Result<()> {
        let mut end = 0;
        for group in &self.groups {
            let steps = self
                .steps
                .get(group.clone())
                .filter(|steps| group.start >= end && !steps.is_empty());
            let mut others = Accesses::default();
            for step in steps.ok_or(Error::Invalid("groups are not ranges of steps in order"))? {
                let is_apart =
                    !matches!(step.work, Work::Control(_)) && others.are_apart_from(self, step);
                ensure(is_apart, "a step depends on another of its group")?;
                others.add(self, step);
            }
            end = group.end;
        }
        Ok(())
    }

    fn verify_results(&self) -> Result<()> {
        let mut is_taken = vec![false; self.allocations.len()];
        for buffer in &self.buffers {
            if let Role::Result(number) = buffer.role {
                let fits = self.allocations.get(number).is_some_and(|(dtype, layout)| {
                    *dtype == buffer.dtype && layout.byte_span(*dtype) == Ok(buffer.bytes)
                });
                let is_own = fits && !std::mem::replace(&mut is_taken[number], true);
                ensure(is_own, "a result's buffer has no allocation of its own")?;
            }
        }
        self.results().iter().try_for_each(|result| {
            let Buffer { role, dtype, .. } = &self.buffers[result.buffer.0];
            let is_valid = result.dtype != DType::Bool || *dtype == DType::Bool;
            ensure(is_valid, "a result takes other bytes for bools")?;
            let has_memory = matches!(role, Role::Input | Role::Result(_));
            ensure(has_memory, "a result has no memory of its own")
        })
    }

    fn verify_arena(&self) -> Result<()> {
        // The start and the end of each buffer that is alive.
        let mut alive = BTreeMap::new();
        for (_, event, buffer) in self.scratch_events() {
            let buffer = &self.buffers[buffer.0];
            let Role::Scratch(start) = buffer.role else { continue };
            if event == Event::End {
                alive.remove(&start);
                continue;
            }
            let end = start.saturating_add(buffer.bytes.max(1));
            let is_aligned = start.is_multiple_of(tenloom_tensor::Buffer::ALIGNMENT)
                && buffer.dtype.alignment() <= tenloom_tensor::Buffer::ALIGNMENT;
            ensure(is_aligned && end <= self.arena_bytes, "a buffer does not fit the arena")?;
            let is_apart = alive.range(..end).next_back().is_none_or(|(_, &other)| other <= start);
            ensure(is_apart, "two buffers that are alive at once overlap")?;
            alive.insert(start, end);
        }
        Ok(())
    }
}

/// Whether two outputs are the same but for their offsets, and have no element in common.
pub(crate) fn are_interleaved(a: &BufferView, b: &BufferView) -> bool {
    /// Whether steps along some axes, forwards or backwards, can cover a distance. The longest stride comes first.
    fn can_cover(distance: i128, axes: &[(i128, i128)]) -> bool {
        let Some((&(stride, most), rest)) = axes.split_first() else { return distance == 0 };
        let reach: i128 = rest.iter().map(|(stride, most)| stride * most).sum();
        let steps = (distance - reach).div_euclid(stride).max(-most)
            ..=(distance + reach).div_euclid(stride).min(most);
        steps.into_iter().any(|steps| {
            (distance - steps * stride).abs() <= reach && can_cover(distance - steps * stride, rest)
        })
    }
    let axes =
        a.strides().iter().zip(a.shape()).filter(|&(&stride, &extent)| stride != 0 && extent > 1);
    let mut axes = Vec::from_iter(
        axes.map(|(&stride, &extent)| (stride.unsigned_abs() as i128, extent as i128 - 1)),
    );
    axes.sort_unstable_by(|x, y| y.cmp(x));
    (a.buffer, a.dtype, a.shape(), a.strides()) == (b.buffer, b.dtype, b.shape(), b.strides())
        && !can_cover(a.layout.offset().abs_diff(b.layout.offset()) as i128, &axes)
}

#[cfg(test)]
mod tests;
