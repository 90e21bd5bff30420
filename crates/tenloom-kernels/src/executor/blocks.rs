//! Running a chain of steps one block of rows at a time.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_schedule::{Blocks, Step, Watch};

use super::linker::Body;
use super::parallel::{alone, for_each_range, threads_for};
use super::scratch::Scratch;
use super::task::{Action, Task};
use super::{Addresses, CpuTarget};
use crate::Result;
use crate::fused::{Prefetcher, SMALLEST_FETCHED, Span};

#[derive(Debug)]
pub(super) struct LinkedBlocks {
    whole: Body,
    /// For the last block, if that is shorter.
    rest: Option<Body>,
    count: usize,
    /// The bytes from one block to the next in each argument.
    strides: Vec<isize>,
    /// The large arguments' parts of the next block, and the cost of the loops that fetch them.
    next_block: Vec<Span>,
    cost: usize,
}

impl LinkedBlocks {
    pub(super) fn new(step: &Step, blocks: &Blocks, target: CpuTarget) -> Result<Self> {
        let span = |(entry, &(buffer, stride)): (usize, &(_, isize))| {
            let mut views = step.views().zip(&blocks.axes);
            let (view, _) =
                views.find(|&(it, &axis)| (it.buffer, it.byte_stride(axis)) == (buffer, stride))?;
            let row = view.stored_bytes() / blocks.rows;
            let (bytes, is_dense) = (row * blocks.block_rows, stride == row as isize);
            let offset = (view.byte_offset() + bytes) as isize;
            let is_fetched = is_dense && view.stored_bytes() >= SMALLEST_FETCHED;
            is_fetched.then_some(Span { entry, offset, bytes, runs: 1, stride })
        };
        let whole = Body::new(&blocks.whole, target)?;
        let cost =
            |task: &Task| if let Action::Fused(fused) = &task.action { fused.cost() } else { 0 };
        Ok(Self {
            cost: whole.tasks.iter().map(cost).fold(0, usize::saturating_add).max(1),
            whole,
            rest: blocks.rest.as_ref().map(|rest| Body::new(rest, target)).transpose()?,
            count: blocks.rows.div_ceil(blocks.block_rows),
            strides: blocks.arguments.iter().map(|it| it.1 * blocks.block_rows as isize).collect(),
            next_block: blocks.arguments.iter().enumerate().filter_map(span).collect(),
        })
    }

    pub(super) fn thread_bytes(&self) -> usize {
        self.arena_bytes() + self.whole.thread_bytes
    }

    fn arena_bytes(&self) -> usize {
        self.rest.iter().map(|rest| rest.arena_bytes).fold(self.whole.arena_bytes, usize::max)
    }

    /// # Safety
    ///
    /// `starts` must be those of the buffers of the blocks' arguments, with the step's views bound.
    pub(super) unsafe fn run(&self, starts: Addresses<'_>) -> Result<()> {
        let run = |blocks: Range<usize>| {
            let (_scratch, [arena]) = Scratch::carve([self.arena_bytes()])?;
            blocks.into_iter().try_for_each(|block| {
                let pairs = starts.all().iter().zip(&self.strides);
                let shifted =
                    pairs.map(|(start, step)| start.wrapping_offset(block as isize * step));
                let shifted: SmallVec<[_; 8]> = shifted.collect();
                let body =
                    self.rest.as_ref().filter(|_| block + 1 == self.count).unwrap_or(&self.whole);
                let mut prefetcher = Prefetcher::default();
                prefetcher.restart(&self.next_block, &shifted, self.cost);
                let outer = Prefetcher::replace_for_block(Some(prefetcher));
                // SAFETY: these are some rows of verified views, and what a block writes is touched by no other.
                let outcome = unsafe { body.run(&shifted, arena, &mut Watch::default()) };
                Prefetcher::replace_for_block(outer);
                outcome
            })
        };
        // Blocks that threads cannot share evenly are run in turn, each by all threads.
        let threads = threads_for(usize::MAX);
        if self.count.is_multiple_of(threads) || self.count >= 4 * threads {
            for_each_range(self.count, usize::MAX, &|blocks| alone(|| run(blocks)))
        } else {
            run(0..self.count)
        }
    }
}
