//! Computing a formula at every index, in one pass over memory.
//!
//! The indices are cut into boxes whose *tiles* fit the first-level cache. For each box a short list of
//! instructions runs, each a precompiled SIMD loop over a tile. An operand that is contiguous within a
//! box is used where it lies, and any other is gathered.

mod accumulator;
mod code;
mod folding;
mod grid;
mod lookahead;
mod moves;
mod order;
mod products;
mod strand;
mod summarizer;
mod worker;

use smallvec::SmallVec;

use self::code::Code;
use self::grid::Grid;
pub(crate) use self::lookahead::{Lookahead, SMALLEST_FETCHED, Span};
pub(crate) use self::order::{Stream, axis_order};
use self::worker::Worker;
use crate::footprint::footprint;
use crate::parallel::{for_each_range, share};
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::{Fold, Formula, Function, Result, widened};

/// With fewer boxes of kept axes than this, the folded axes are split between tasks too.
const ENOUGH_TASKS: usize = 32;
const TILES_PER_TASK: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Pass {
    grid: Grid,
    code: Code,
    /// Into how many parts each fold is split. It follows from the shape alone.
    parts: usize,
    /// In element visits.
    work: usize,
}

/// Addresses that tasks share. Each task writes elements of its own.
#[derive(Clone, Copy)]
pub(crate) struct Shared<T>(pub T);

// SAFETY: whoever dereferences an address shows that no other task writes there.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub(crate) fn get(&self) -> T {
        self.0
    }
}

impl Pass {
    /// `streams` are the formula's inputs and then its outputs, over `shape`, which is not empty. A
    /// fold runs along the axes where its output has no stride, which must be the same for all folds.
    /// The outputs in `in_place` are written only once a box's inputs have all been read.
    pub(crate) fn new(
        formula: &Formula,
        shape: &[usize],
        streams: &[Stream],
        in_place: &[usize],
    ) -> Result<Self> {
        let total = streams.iter().find(|stream| stream.is_total);
        let is_folded = |axis: usize| total.is_some_and(|total| total.strides[axis] == 0);
        let grid = Grid::new(shape, &is_folded, streams, code::tile_length(formula));
        let code = Code::new(formula, &grid, in_place)?;
        let parts = (ENOUGH_TASKS / grid.kept_boxes).min(grid.folded_boxes / TILES_PER_TASK).max(1);
        let work = shape.iter().product::<usize>().saturating_mul(code.cost.div_ceil(3).max(1));
        Ok(Self { grid, code, parts, work })
    }

    /// In the units by which it advances a [`Lookahead`].
    pub(crate) fn cost(&self) -> usize {
        let indices = self.grid.axes.iter().map(|axis| axis.extent);
        indices.fold(self.code.cost, usize::saturating_mul)
    }

    /// Plans the product of a signature's inputs, which have one shape that is not empty, in its
    /// compute type. The output lacks the `folded` axes, which ascend.
    pub(crate) fn of_product(signature: &Signature, fold: Fold, folded: &[usize]) -> Result<Self> {
        let (formula, stored) = (&mut Formula::default(), signature.output.dtype());
        let compute = signature.compute.unwrap_or(stored);
        let mut term = formula.read(&signature.inputs[0], compute)?;
        for input in &signature.inputs[1..] {
            let factor = formula.read(input, compute)?;
            term = formula.apply(Function::MUL, &[term, factor], widened(compute))?;
        }
        match folded {
            [] => formula.convert(term, stored).and_then(|term| formula.store(term))?,
            _ => formula.fold(fold, term, stored)?,
        }
        let mut streams: SmallVec<[_; 3]> =
            signature.inputs.iter().chain([&signature.output]).map(Stream::of).collect();
        let output = &mut streams[signature.inputs.len()];
        folded.iter().for_each(|&axis| output.strides.insert(axis, 0));
        output.is_total = !folded.is_empty();
        Self::new(formula, signature.inputs[0].shape(), &streams, &[])
    }

    /// Runs the pass on tensors that are bound to the signature that it was made from.
    pub(crate) fn run_bound(&self, bound: &Bound) -> Result<()> {
        let inputs = bound.inputs.iter().map(|input| input.cast_mut());
        let firsts: SmallVec<[_; 4]> = inputs.chain([bound.output]).collect();
        // SAFETY: the tensors are bound.
        unsafe { self.run(&firsts) }
    }

    /// # Safety
    ///
    /// `firsts` must hold the first element of each stream, as for a [`Bound`]. An output that is
    /// written in place may be an input with the same strides.
    pub(crate) unsafe fn run(&self, firsts: &[*mut u8]) -> Result<()> {
        let (kept, folded, parts) = (self.grid.kept_boxes, self.grid.folded_boxes, self.parts);
        if kept * folded == 1 {
            // SAFETY: passed on to the caller.
            return Worker::with(self, |worker| unsafe { worker.run_only_box(firsts) });
        }
        let firsts = Shared(firsts);
        if parts == 1 {
            return for_each_range(kept, self.work, &|boxes| {
                // SAFETY: passed on to the caller, and no other task has these boxes.
                Worker::with(self, |worker| unsafe { worker.run(firsts.get(), boxes) })
            });
        }
        let bytes = self.code.partial_bytes();
        let (_scratch, [partials]) = Scratch::carve([kept * parts * bytes])?;
        let partials = Shared(partials);
        let partial = |task: usize| partials.get().wrapping_add(task * bytes);
        for_each_range(kept * parts, self.work, &|tasks| {
            Worker::with(self, |worker| {
                // SAFETY: as above, and each task has its own partial results.
                tasks.for_each(|task| unsafe {
                    worker.run_part(
                        firsts.get(),
                        task / parts,
                        share(folded, task % parts, parts),
                        partial(task),
                    );
                })
            })
        })?;
        Worker::with(self, |worker| {
            // SAFETY: as above, and the tasks have filled `partials`.
            (0..kept).for_each(|kept_box| unsafe {
                worker.merge_parts(
                    firsts.get(),
                    kept_box,
                    (kept_box * parts..(kept_box + 1) * parts).map(partial),
                );
            })
        })
    }
}

footprint!(Pass { grid, code });
