//! Removing copies and buffers: writing straight to a destination, and updating in place.

use tenloom_tensor::Layout;

use crate::liveness::Lifetime;
use crate::verify::are_interleaved;
use crate::{BufferId, BufferView, Control, Result, Role, Schedule, Step, Work};

/// A smaller buffer stays in the cache anyway, and writing in place costs a copy of each tile.
const SMALLEST_OVERWRITTEN: usize = 256 << 10;

impl Schedule {
    /// Where a result is only copied, the step that makes it writes to the copy's destination.
    pub(super) fn write_to_destinations(&mut self) -> Result<()> {
        let lifetimes = self.lifetimes();
        // One past the last step that touched each buffer, and past the last control step.
        let (mut touched, mut straight_from) = (vec![0_usize; self.buffers.len()], 0);
        let mut is_kept = vec![true; self.steps.len()];
        for number in 0..self.steps.len() {
            let step = &self.steps[number];
            if let (Work::Copy, [from], [to]) = (&step.work, &step.inputs[..], &step.outputs[..])
                && let (life, target) = (lifetimes[from.buffer.0], self.root(to.buffer))
                && life.mentions == 2
                && is_kept[life.first]
                && (straight_from.max(touched[target.0].saturating_sub(1))..number)
                    .contains(&life.first)
                && self.is_whole(from)
                && let maker = &self.steps[life.first]
                && maker.space().is_some()
                && let Some(output) = maker.outputs.iter().position(|it| it.buffer == from.buffer)
                && let Some(redirected) = redirect(&maker.outputs[output], from, to)?
                && self.can_also_write(maker, &redirected)
            {
                self.steps[life.first].outputs[output] = redirected;
                (is_kept[number], touched[target.0]) = (false, life.first + 1);
                continue;
            }
            step.views().for_each(|view| touched[self.root(view.buffer).0] = number + 1);
            if matches!(step.work, Work::Control(_)) {
                straight_from = number + 1;
            }
        }
        self.retain(&is_kept);
        Ok(())
    }

    /// Whether a step touches the buffer of `output` only to write other elements of it.
    fn can_also_write(&self, step: &Step, output: &BufferView) -> bool {
        let is_elsewhere = |view: &BufferView| self.root(view.buffer) != self.root(output.buffer);
        step.inputs.iter().all(is_elsewhere)
            && step
                .outputs
                .iter()
                .all(|other| is_elsewhere(other) || are_interleaved(output, other))
    }

    /// Where a buffer is copied, and the copy is changed and copied back, the buffer itself is changed.
    pub(super) fn elide_round_trips(&mut self) {
        let (lifetimes, mut names) = (self.lifetimes(), Names::new(self));
        let (mut touched, mut straight_from) = (vec![0; self.buffers.len()], 0);
        let mut is_kept = vec![true; self.steps.len()];
        for (number, step) in self.steps.iter().enumerate() {
            if let (Work::Copy, [copy], [original]) =
                (&step.work, &step.inputs[..], &step.outputs[..])
                && let Lifetime { first, last, .. } = lifetimes[copy.buffer.0]
                && let outward = &self.steps[first]
                && (last, touched[original.buffer.0]) == (number, first)
                && first >= straight_from
                && matches!(outward.work, Work::Copy)
                && (&outward.inputs[0], &outward.outputs[0]) == (original, copy)
                && copy.layout == original.layout
                && self.is_whole(copy)
                && self.is_whole(original)
            {
                names.0[copy.buffer.0] = original.buffer;
                (is_kept[first], is_kept[number]) = (false, false);
            }
            step.views().for_each(|view| touched[self.root(view.buffer).0] = number);
            if matches!(step.work, Work::Control(_)) {
                straight_from = number + 1;
            }
        }
        self.retain(&is_kept);
        self.rename(|buffer| names.of(buffer));
    }

    /// Where a buffer is copied whole and never read again, the copy is the buffer itself.
    pub(super) fn elide_copies(&mut self) {
        let (mut lifetimes, mut names) = (self.lifetimes(), Names::new(self));
        let mut next_of = vec![None; self.buffers.len()];
        self.swaps().for_each(|[carry, next]| next_of[next.0] = Some(carry));
        let mut is_kept = vec![true; self.steps.len()];
        for (number, step) in self.steps.iter().enumerate() {
            if let (Work::Copy, [from], [to]) = (&step.work, &step.inputs[..], &step.outputs[..])
                && let (old, new) = (names.of(from.buffer), to.buffer)
                && (lifetimes[old.0].last, lifetimes[new.0].first) == (number, number)
                && from.layout == to.layout
                && self.is_whole(from)
                && self.is_whole(to)
                // One carry's memory cannot hold the next value of another.
                && !matches!((&self.buffers[old.0].role, next_of[new.0]), (&Role::Carried(own), Some(other)) if own != other)
            {
                names.0[new.0] = old;
                (lifetimes[old.0].last, is_kept[number]) = (lifetimes[new.0].last, false);
            }
        }
        self.retain(&is_kept);
        self.rename(|buffer| names.of(buffer));
    }

    /// Gives each carry one name, and each result memory that no loop exchanges with another.
    pub(super) fn settle_carries(&mut self) -> Result<()> {
        let mut names = Names::new(self);
        for (number, buffer) in self.buffers.iter().enumerate() {
            if let Role::Carried(carry) = buffer.role {
                names.0[number] = carry;
            }
        }
        self.rename(|buffer| names.of(buffer));
        let is_swapped = self.swapped();
        let mut results = self.steps.pop().map(|last| last.inputs).unwrap_or_default();
        for result in results.iter_mut().filter(|result| is_swapped[result.buffer.0]) {
            let copy =
                self.add_view(result.dtype, Layout::row_major(result.shape())?, Role::Scratch(0))?;
            let from = std::mem::replace(result, copy);
            if !from.layout.is_empty() {
                self.steps.push(Step::copy(from, result.clone()));
            }
        }
        self.steps.push(Step::control(Control::Return, results));
        Ok(())
    }

    /// A fused loop's output takes the memory of an input that it reads for the last time.
    pub(super) fn overwrite_dead_inputs(&mut self) {
        if self.buffers.iter().all(|buffer| buffer.bytes < SMALLEST_OVERWRITTEN) {
            return;
        }
        let (mut lifetimes, mut names) = (self.lifetimes(), Names::new(self));
        let is_swapped = self.swapped();
        for number in 0..self.steps.len() {
            let step = &self.steps[number];
            let Work::Fused(formula) = &step.work else { continue };
            let is_free = |view: &BufferView| self.is_whole(view) && !is_swapped[view.buffer.0];
            for (output, to) in step.outputs.iter().enumerate() {
                if to.stored_bytes() < SMALLEST_OVERWRITTEN
                    || !is_free(to)
                    || lifetimes[to.buffer.0].first != number
                    || !formula.can_overwrite_with(output)
                {
                    continue;
                }
                let is_dead = |from: &&BufferView| {
                    let readers =
                        step.inputs.iter().filter(|input| self.root(input.buffer) == from.buffer);
                    (from.dtype, &from.layout) == (to.dtype, &to.layout)
                        && is_free(from)
                        && lifetimes[names.of(from.buffer).0].last == number
                        && readers.count() == 1
                };
                if let Some(from) = step.inputs.iter().find(is_dead) {
                    let old = names.of(from.buffer);
                    names.0[to.buffer.0] = old;
                    lifetimes[old.0].last = lifetimes[to.buffer.0].last.max(number + 1);
                }
            }
        }
        self.rename(|buffer| names.of(buffer));
    }

    /// Replaces every mention of a buffer.
    fn rename(&mut self, name: impl Fn(BufferId) -> BufferId) {
        for step in &mut self.steps {
            step.views_mut().for_each(|view| view.buffer = name(view.buffer));
            match &mut step.work {
                Work::Control(Control::EndLoop { swaps }) => {
                    swaps.as_flattened_mut().iter_mut().for_each(|buffer| *buffer = name(*buffer));
                    swaps.retain(|[carry, next]| carry != next);
                }
                Work::Blocks(blocks) => {
                    blocks.arguments.iter_mut().for_each(|(buffer, _)| *buffer = name(*buffer));
                }
                _ => {}
            }
        }
        for buffer in &mut self.buffers {
            if let Role::Row(whole) | Role::Carried(whole) = &mut buffer.role {
                *whole = name(*whole);
            }
        }
    }

    pub(super) fn retain(&mut self, is_kept: &[bool]) {
        let mut is_kept = is_kept.iter();
        self.steps.retain(|_| is_kept.next() == Some(&true));
    }
}

/// The buffer that stands for each one.
struct Names(Vec<BufferId>);

impl Names {
    fn new(schedule: &Schedule) -> Self {
        Self((0..schedule.buffers.len()).map(BufferId).collect())
    }

    fn of(&self, mut buffer: BufferId) -> BufferId {
        while self.0[buffer.0] != buffer {
            buffer = self.0[buffer.0];
        }
        buffer
    }
}

/// Where `written` goes if `from` is moved to `to`, provided that the two are the same elements.
fn redirect(
    written: &BufferView,
    from: &BufferView,
    to: &BufferView,
) -> Result<Option<BufferView>> {
    let stride_in_destination = |axis: usize| {
        let (stride, extent) = (written.byte_stride(axis), written.shape()[axis]);
        let is_same = |&own: &usize| from.byte_stride(own) == stride && from.shape()[own] == extent;
        if stride == 0 {
            Some(0)
        } else {
            (0..from.rank()).find(is_same).map(|own| to.strides()[own])
        }
    };
    let outline = |view: &BufferView| (view.dtype, view.layout.offset(), view.stored_bytes());
    let are_alike = outline(written) == outline(from) && from.stored_bytes() == to.stored_bytes();
    let strides: Option<Vec<_>> = (0..written.rank()).map(stride_in_destination).collect();
    let Some(strides) = strides.filter(|_| are_alike) else { return Ok(None) };
    Ok(Some(to.with_layout(Layout::new(written.shape(), &strides, to.layout.offset())?)))
}
