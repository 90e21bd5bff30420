//! Running a chain of steps one block of rows at a time.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_schedule::{Blocks, Watch};

use super::linker::Body;
use super::parallel::for_each_in_teams;
use super::scratch::Scratch;
use super::task::code_bytes;
use super::{Addresses, CpuTarget};
use crate::Result;

#[derive(Debug)]
pub(super) struct LinkedBlocks {
    whole: Body,
    /// For the last block, if that is shorter.
    rest: Option<Body>,
    count: usize,
    /// The bytes from one block to the next in each argument.
    strides: Vec<isize>,
}

impl LinkedBlocks {
    pub(super) fn new(blocks: &Blocks, target: CpuTarget, runs: usize) -> Result<Self> {
        let count = blocks.rows.div_ceil(blocks.block_rows);
        Ok(Self {
            whole: Body::new(&blocks.whole, target, runs.saturating_mul(count))?,
            rest: blocks.rest.as_ref().map(|rest| Body::new(rest, target, runs)).transpose()?,
            count,
            strides: blocks.arguments.iter().map(|&(_, stride)| stride).collect(),
        })
    }

    /// The cost of a run, in visits of an element.
    pub(super) fn work(&self) -> usize {
        self.whole.work().saturating_mul(self.count)
    }

    pub(super) fn code_bytes(&self) -> usize {
        self.rest.iter().chain([&self.whole]).map(|body| code_bytes(&body.tasks)).sum()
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
                // SAFETY: these are some rows of verified views, and what a block writes is touched by no other.
                unsafe { body.run(&shifted, arena, &mut Watch::default()) }
            })
        };
        for_each_in_teams(self.count, self.work(), &run)
    }
}
