//! Giving buffers offsets in one arena, such that those that are alive at once are apart.

use std::collections::{BTreeMap, BTreeSet};

use tenloom_tensor::Buffer;

use super::draft::{Draft, Life};
use crate::Result;

/// The offset of each buffer that is `wanted`, and the arena's size.
pub(super) fn arrange(
    draft: &Draft,
    lives: &[Life],
    wanted: impl Fn(usize) -> bool,
) -> Result<(Vec<usize>, usize)> {
    let spans = spans(draft, lives);
    let buffers = (0..lives.len()).filter(|&buffer| lives[buffer].mentions > 0 && wanted(buffer));
    let mut events: Vec<_> = buffers
        .flat_map(|b| [(spans[b].0, Event::Birth, b), (spans[b].1, Event::Death, b)])
        .collect();
    events.sort_unstable();
    let (mut offsets, mut arena) = (vec![0; lives.len()], Arena::default());
    for (_, event, buffer) in events {
        let bytes = draft.buffers[buffer].bytes.max(1).next_multiple_of(Buffer::ALIGNMENT);
        match event {
            Event::Birth => {
                offsets[buffer] =
                    arena.take(bytes).ok_or(tenloom_tensor::Error::OutOfMemory { bytes })?
            }
            Event::Death => arena.give_back(offsets[buffer], bytes),
        }
    }
    Ok((offsets, arena.bytes))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Birth,
    Death,
}

/// The first and the last step of each buffer. Those that change places share theirs.
fn spans(draft: &Draft, lives: &[Life]) -> Vec<(usize, usize)> {
    let mut spans: Vec<_> = lives.iter().map(|life| (life.first, life.last)).collect();
    let mut leaders: Vec<_> = (0..lives.len()).collect();
    let leader = |leaders: &mut [usize], mut buffer: usize| {
        while leaders[buffer] != buffer {
            leaders[buffer] = leaders[leaders[buffer]];
            buffer = leaders[buffer];
        }
        buffer
    };
    for pair in draft.swaps() {
        let [a, b] = pair.map(|buffer| leader(&mut leaders, buffer.0));
        leaders[b] = a;
        spans[a] = (spans[a].0.min(spans[b].0), spans[a].1.max(spans[b].1));
    }
    (0..lives.len()).map(|buffer| spans[leader(&mut leaders, buffer)]).collect()
}

/// A best-fit allocator of offsets.
#[derive(Default)]
struct Arena {
    bytes: usize,
    /// The gaps, as sizes by start and as pairs of a size and a start.
    by_start: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
}

impl Arena {
    fn take(&mut self, bytes: usize) -> Option<usize> {
        if let Some(&(size, start)) = self.by_size.range((bytes, 0)..).next() {
            self.close(start);
            self.open(start + bytes, size - bytes);
            return Some(start);
        }
        let start = self
            .gap_ending_at(self.bytes)
            .inspect(|&start| self.close(start))
            .unwrap_or(self.bytes);
        self.bytes = start.checked_add(bytes).filter(|&end| end <= isize::MAX as usize)?;
        Some(start)
    }

    fn give_back(&mut self, start: usize, bytes: usize) {
        let end = start + bytes + self.by_start.get(&(start + bytes)).copied().unwrap_or(0);
        self.close(start + bytes);
        let start = self.gap_ending_at(start).inspect(|&start| self.close(start)).unwrap_or(start);
        self.open(start, end - start);
    }

    fn gap_ending_at(&self, end: usize) -> Option<usize> {
        self.by_start
            .range(..end)
            .next_back()
            .filter(|&(start, size)| start + size == end)
            .map(|(&start, _)| start)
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
