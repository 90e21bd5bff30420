//! Giving each buffer its memory: an allocation for a result, and a part of one arena for the others.

use std::collections::{BTreeMap, BTreeSet};

use tenloom_tensor::{Buffer, Layout};

use crate::liveness::Event;
use crate::{Result, Role, Schedule, Target};

impl Schedule {
    /// A result that is all of its buffer gives the allocation its own layout, so that a run need not make a view.
    pub(super) fn allocate_results(&mut self) -> Result<()> {
        for number in 0..self.results().len() {
            let view = &self.results()[number];
            if !self.is_scratch(view.buffer) {
                continue;
            }
            let (id, buffer) = (view.buffer, &self.buffers[view.buffer.0]);
            let is_whole = self.is_whole(view)
                && view.layout.offset() == 0
                && view.layout.is_non_overlapping();
            let layout = match is_whole {
                true => view.layout.clone(),
                false => Layout::row_major(&[buffer.bytes / buffer.dtype.size()])?,
            };
            self.allocations.push((buffer.dtype, layout));
            self.buffers[id.0].role = Role::Result(self.allocations.len() - 1);
        }
        Ok(())
    }

    /// Gives the scratch buffers offsets, such that those which are alive at once are apart.
    pub(super) fn plan_arena(&mut self, target: &dyn Target) -> Result<()> {
        let mut arena = Arena { is_divisible: target.divides_allocations(), ..Arena::default() };
        let events = self.scratch_events();
        let mut taken = vec![(0, 0); if events.is_empty() { 0 } else { self.buffers.len() }];
        for (_, event, id) in events {
            let buffer = &mut self.buffers[id.0];
            if event == Event::End {
                arena.give_back(taken[id.0]);
                continue;
            }
            let elements = buffer.bytes / buffer.dtype.size();
            let bytes =
                elements.saturating_mul(target.element_bytes(buffer.dtype)).max(buffer.bytes);
            let aligned = bytes.max(1).checked_next_multiple_of(Buffer::ALIGNMENT);
            let part = aligned.and_then(|bytes| arena.take(bytes));
            taken[id.0] = part.ok_or(tenloom_tensor::Error::OutOfMemory { bytes })?;
            buffer.role = Role::Scratch(taken[id.0].0);
        }
        self.arena_bytes = arena.bytes;
        Ok(())
    }
}

/// A best-fit allocator of offsets.
#[derive(Default)]
struct Arena {
    bytes: usize,
    /// Whether gaps are split and joined. If not, each part is reused whole, for a buffer of at least half its size.
    is_divisible: bool,
    /// The gaps, as sizes by start and as pairs of a size and a start.
    by_start: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
}

impl Arena {
    /// The start and the size of a part with at least so many bytes.
    fn take(&mut self, bytes: usize) -> Option<(usize, usize)> {
        let best = self.by_size.range((bytes, 0)..).next().copied();
        if let Some((size, start)) = best.filter(|gap| self.is_divisible || gap.0 / 2 < bytes) {
            let taken = if self.is_divisible { bytes } else { size };
            self.close(start);
            self.open(start + taken, size - taken);
            return Some((start, taken));
        }
        let last_gap = self.gap_ending_at(self.bytes).filter(|_| self.is_divisible);
        let start = last_gap.inspect(|&start| self.close(start)).unwrap_or(self.bytes);
        self.bytes = start.checked_add(bytes).filter(|&end| end <= isize::MAX as usize)?;
        Some((start, bytes))
    }

    fn give_back(&mut self, (start, bytes): (usize, usize)) {
        if !self.is_divisible {
            return self.open(start, bytes);
        }
        let end = start + bytes + self.by_start.get(&(start + bytes)).copied().unwrap_or(0);
        self.close(start + bytes);
        let start = self.gap_ending_at(start).inspect(|&start| self.close(start)).unwrap_or(start);
        self.open(start, end - start);
    }

    fn gap_ending_at(&self, end: usize) -> Option<usize> {
        let (&start, size) = self.by_start.range(..end).next_back()?;
        (start + size == end).then_some(start)
    }

    fn open(&mut self, start: usize, size: usize) {
        if size > 0 {
            self.by_start.insert(start, size);
            self.by_size.insert((size, start));
        }
    }

    fn close(&mut self, start: usize) {
        if let Some(size) = self.by_start.remove(&start) {
            self.by_size.remove(&(size, start));
        }
    }
}
