//! Fused loops: computing a formula at every index, in one pass over memory.
//!
//! The indices are cut into *tiles* that fit the first-level cache. For each tile a short list of instructions
//! runs, each a precompiled SIMD loop. An operand that is contiguous within a tile is used where it lies, and any
//! other is gathered into a buffer.

mod accumulator;
mod code;
mod direct;
pub(crate) mod functions;
mod grid;
mod moves;
pub(crate) mod pipeline;
mod pointwise;
mod prefetch;
mod products;
mod program;
mod reducer;
mod register_chain;
mod statistic;
mod summarizer;
mod worker;

use smallvec::SmallVec;
use tenloom_schedule::{BufferView, LoopOperand};

use self::code::Code;
pub use self::direct::{apply_directly, apply_directly_into};
use self::grid::Grid;
pub(crate) use self::grid::SHORT;
pub(crate) use self::pointwise::{Pointwise, move_element};
pub(crate) use self::prefetch::{Prefetcher, SMALLEST_FETCHED, Span};
pub(crate) use self::program::Program;
use self::worker::Worker;
use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{for_each_range, share};
use crate::executor::scratch::Scratch;

/// With fewer tiles of kept axes than this, the reduced axes are split between tasks too.
const ENOUGH_TASKS: usize = 32;
const TILES_PER_TASK: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct FusedLoop {
    grid: Grid,
    code: Code,
    /// Into how many parts each reduction is split. It follows from the shape alone.
    parts: usize,
    /// The cost of a whole run, in visits of an element.
    work: usize,
}

impl FusedLoop {
    /// The views are those of a verified step. An output that is also an input is written only once a tile's
    /// inputs have all been read.
    pub(crate) fn new(
        program: &Program,
        inputs: &[BufferView],
        outputs: &[BufferView],
    ) -> Result<Self> {
        let mut operands: SmallVec<[_; 4]> =
            inputs.iter().chain(outputs).map(LoopOperand::of).collect();
        for (operand, output) in operands[inputs.len()..].iter_mut().zip(&program.outputs) {
            operand.is_reduced = output.reduction.is_some();
        }
        let (shape, operands) = (outputs[0].shape(), &operands);
        let is_in_place = |&output: &usize| inputs.contains(&outputs[output]);
        let in_place: &SmallVec<[_; 2]> = &(0..outputs.len()).filter(is_in_place).collect();
        let total = operands.iter().find(|operand| operand.is_reduced);
        let is_reduced = |axis: usize| total.is_some_and(|total| total.strides[axis] == 0);
        let grid = Grid::new(shape, &is_reduced, operands, code::tile_length(program));
        let code = Code::new(program, &grid, in_place)?;
        let parts =
            (ENOUGH_TASKS / grid.kept_tiles).min(grid.reduced_tiles / TILES_PER_TASK).max(1);
        let work = shape.iter().product::<usize>().saturating_mul(code.cost.div_ceil(3).max(1));
        Ok(Self { grid, code, parts, work })
    }

    /// The cost of a whole run, in the units by which it advances a [`Prefetcher`].
    pub(crate) fn cost(&self) -> usize {
        let indices = self.grid.axes.iter().map(|axis| axis.extent);
        indices.fold(self.code.cost, usize::saturating_mul)
    }

    /// # Safety
    ///
    /// The addresses must be bound, except that an output which is written in place is also an input.
    pub(crate) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let (kept, reduced, parts) = (self.grid.kept_tiles, self.grid.reduced_tiles, self.parts);
        if kept * reduced == 1 {
            // SAFETY: passed on to the caller.
            return Worker::with(self, |worker| unsafe { worker.run_only_tile(addresses.all()) });
        }
        if parts == 1 {
            return for_each_range(kept, self.work, &|tiles| {
                // SAFETY: passed on to the caller, and no other task has these tiles.
                Worker::with(self, |worker| unsafe { worker.run(addresses.all(), tiles) })
            });
        }
        let bytes = self.code.partial_bytes();
        let (_scratch, partials) = Scratch::carve([kept * parts * bytes])?;
        let partials = Addresses(&partials);
        let partial = |task: usize| partials.output().wrapping_add(task * bytes);
        for_each_range(kept * parts, self.work, &|tasks| {
            Worker::with(self, |worker| {
                // SAFETY: as above, and each task has its own partial results.
                tasks.for_each(|task| unsafe {
                    let tiles = share(reduced, task % parts, parts);
                    worker.run_part(addresses.all(), task / parts, tiles, partial(task));
                })
            })
        })?;
        Worker::with(self, |worker| {
            // SAFETY: as above, and the tasks have filled `partials`.
            (0..kept).for_each(|kept_tile| unsafe {
                let partials = (kept_tile * parts..(kept_tile + 1) * parts).map(partial);
                worker.merge_parts(addresses.all(), kept_tile, partials);
            })
        })
    }
}
