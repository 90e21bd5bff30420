//! Fused loops: computing a formula at every index, in one pass over memory.
//!
//! The indices are cut into *tiles*. A loop with enough work gets machine code that computes a tile with its values in
//! registers. Otherwise a short list of instructions runs for each tile, each a precompiled SIMD loop. The tiles and
//! the order of each reduction follow from the shape alone, so both ways give the same bits on any number of threads.

mod accumulator;
mod code;
mod direct;
pub(crate) mod functions;
mod generated;
mod grid;
mod moves;
pub(crate) mod pipeline;
mod pointwise;
mod products;
mod program;
mod reducer;
mod statistic;
mod summarizer;
mod worker;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_schedule::{BufferView, Formula, LoopOperand};

use self::code::Code;
pub use self::direct::{apply_directly, apply_directly_into};
use self::generated::{Generated, Origin};
use self::grid::Grid;
pub(crate) use self::grid::SHORT;
pub(crate) use self::pointwise::{Pointwise, move_element};
pub(crate) use self::program::{Computation, Program, Terms};
use self::worker::Worker;
use crate::codegen::{Deferred, Machine};
use crate::executor::Addresses;
use crate::executor::parallel::{FEWEST_TASKS_PER_THREAD, for_each_range, threads_for, with_team};
use crate::executor::scratch::Scratch;
use crate::{CpuTarget, Result};

/// So many additions in registers take as long as one visit of an element.
const COST_OF_A_VISIT: usize = 6;
/// Threads share the joining of partial results in slices of about this size.
const SLICE_BYTES: usize = 128;

#[derive(Debug)]
pub(crate) struct FusedLoop {
    formula: Arc<Formula>,
    origins: Box<[Origin]>,
    grid: Grid,
    code: Code,
    generated: Deferred<Generated>,
    indices: usize,
    /// The cost of a whole run, in visits of an element.
    work: usize,
}

impl FusedLoop {
    /// `program` is that of the formula, and the views are those of a verified step. An output that is also an input is
    /// written only once the inputs at its index have all been read.
    pub(crate) fn new(
        target: CpuTarget,
        (formula, program): (Arc<Formula>, &Program),
        inputs: &[BufferView],
        outputs: &[BufferView],
    ) -> Result<Self> {
        let views = || inputs.iter().chain(outputs);
        let mut operands: SmallVec<[_; 4]> = views().map(LoopOperand::of).collect();
        for (operand, output) in operands[inputs.len()..].iter_mut().zip(&program.outputs) {
            operand.is_reduced = output.reduction.is_some();
        }
        let (shape, operands) = (outputs[0].shape(), &operands);
        let is_in_place = |&output: &usize| inputs.contains(&outputs[output]);
        let in_place: &SmallVec<[_; 2]> = &(0..outputs.len()).filter(is_in_place).collect();
        let total = operands.iter().find(|operand| operand.is_reduced);
        let is_reduced = |axis: usize| total.is_some_and(|total| total.strides[axis] == 0);
        let per_index = (program.cost() + operands.len()).div_ceil(COST_OF_A_VISIT);
        let grid = Grid::new(shape, &is_reduced, operands, [code::tile_length(program), per_index]);
        let code = Code::new(program, &grid, in_place)?;
        let origins = views().map(|view| (view.buffer, view.byte_offset())).collect();
        let (indices, generated) = (outputs[0].layout.len(), Deferred::new(target));
        Ok(Self {
            formula,
            origins,
            grid,
            code,
            generated,
            indices,
            work: indices.saturating_mul(per_index),
        })
    }

    /// The cost of a whole run, in visits of an element.
    pub(crate) fn work(&self) -> usize {
        self.work
    }

    pub(crate) fn code_bytes(&self) -> usize {
        self.generated.peek().map_or(0, Generated::code_bytes)
    }

    /// Generates the loop's machine code now, if so many runs repay that.
    pub(crate) fn expect(&self, runs: usize) {
        self.generated.expect(runs, self.indices, |machine| self.generate(machine));
    }

    fn generate(&self, machine: Machine) -> Option<Generated> {
        Generated::new(
            machine,
            &Program::new(&self.formula).ok()?,
            &self.grid,
            &self.code,
            &self.origins,
        )
    }

    /// # Safety
    ///
    /// The addresses must be bound, except that an output which is written in place is also an input.
    pub(crate) unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let generated = self.generated.get(self.indices, |machine| self.generate(machine));
        let (kept, reduced) = (self.grid.kept_tiles, self.grid.reduced_tiles);
        if kept * reduced == 1 {
            if let Some(generated) = generated.filter(|it| it.is_self_contained()) {
                let sides: SmallVec<[_; 8]> =
                    self.grid.tile_axes().iter().map(|axis| axis.side).collect();
                // SAFETY: passed on to the caller.
                unsafe { generated.run(&self.code, addresses.all(), std::ptr::null_mut(), &sides) };
                return Ok(());
            }
            // SAFETY: passed on to the caller.
            return Worker::with(self, generated, |worker| unsafe {
                worker.run_only_tile(addresses.all())
            });
        }
        let tiles_in_part = self.tiles_in_part();
        if tiles_in_part >= reduced {
            return for_each_range(kept, self.work, &|tiles| {
                // SAFETY: passed on to the caller, and no other task has these tiles.
                Worker::with(self, generated, |worker| unsafe {
                    worker.run(addresses.all(), tiles)
                })
            });
        }
        // SAFETY: passed on to the caller.
        unsafe { self.run_in_parts(addresses, generated, tiles_in_part) }
    }

    /// As [`Self::run`], with the reduced axes cut into parts that each leave partial results.
    unsafe fn run_in_parts(
        &self,
        addresses: Addresses<'_>,
        generated: Option<&Generated>,
        tiles_in_part: usize,
    ) -> Result<()> {
        let (kept, reduced) = (self.grid.kept_tiles, self.grid.reduced_tiles);
        let (parts, bytes) = (reduced.div_ceil(tiles_in_part), self.code.partial_bytes());
        let (_scratch, partials) = Scratch::carve([kept * parts * bytes])?;
        let partials = Addresses(&partials);
        let partial = |tile: usize, part: usize| {
            partials.output().wrapping_add((tile * parts + part) * bytes)
        };
        for_each_range(kept * parts, self.work, &|tasks| {
            Worker::with(self, generated, |worker| {
                for (tile, part) in tasks.map(|task| (task / parts, task % parts)) {
                    let tiles = part * tiles_in_part..reduced.min((part + 1) * tiles_in_part);
                    // SAFETY: passed on to the caller, and each task has its own partial results.
                    unsafe { worker.run_part(addresses.all(), tile, tiles, partial(tile, part)) };
                }
            })
        })?;
        let slices = bytes.div_ceil(SLICE_BYTES);
        let join = |tasks: Range<usize>| {
            for tile in tasks.start / slices..tasks.end.div_ceil(slices) {
                let own = tasks.start.saturating_sub(tile * slices)
                    ..slices.min(tasks.end - tile * slices);
                // SAFETY: the tasks above have filled `partials`, and no other has these slices of them.
                unsafe { self.join_parts(|part| partial(tile, part), parts, (own, slices)) };
            }
            Ok(())
        };
        let finish = |tiles: Range<usize>| {
            // SAFETY: passed on to the caller, and each tile's last partial results are now its totals.
            let store = |worker: &mut Worker<'_>, tile| unsafe {
                worker.finish_parts(addresses.all(), tile, partial(tile, parts - 1))
            };
            Worker::with(self, generated, |worker| tiles.for_each(|tile| store(worker, tile)))
        };
        let work_of_part = kept * bytes / size_of::<f64>();
        with_team(threads_for(self.work), || {
            for_each_range(kept * slices, parts * work_of_part, &join)?;
            for_each_range(kept, work_of_part, &finish)
        })
    }

    /// Joins some slices of one tile's partial results pairwise, into the last. Each part but that one has as many
    /// turns, a power of two, so the parts are joined just as their turns would have been.
    unsafe fn join_parts(
        &self,
        partial: impl Fn(usize) -> *mut u8,
        parts: usize,
        (own, slices): (Range<usize>, usize),
    ) {
        for size in (0..).map(|level| 1 << level).take_while(|&size| size < parts) {
            for middle in (size..parts).step_by(2 * size) {
                let mut sets = [parts.min(middle + size), middle].map(|end| partial(end - 1));
                for (accumulator, _) in &self.code.accumulators {
                    // SAFETY: passed on to the caller.
                    unsafe { accumulator.absorb_slices(sets, &own, slices) };
                    sets = sets.map(|set| set.wrapping_add(accumulator.row_bytes()));
                }
            }
        }
    }

    /// How many tiles along the reduced axes one task takes, so that each thread has several tasks. It is a power of
    /// two of turns, which [makes no difference](Self::join_parts) to the results.
    fn tiles_in_part(&self) -> usize {
        let (Grid { kept_tiles, reduced_tiles, tiles_in_turn, .. }, threads) =
            (&self.grid, threads_for(self.work));
        let parts = if threads == 1 {
            1
        } else {
            (threads * FEWEST_TASKS_PER_THREAD).div_ceil(*kept_tiles)
        };
        match parts {
            1 => *reduced_tiles,
            _ => tiles_in_turn << (reduced_tiles / tiles_in_turn / parts).max(1).ilog2(),
        }
    }
}
