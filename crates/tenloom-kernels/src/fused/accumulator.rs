//! The totals of one reduction, kept pairwise.
//!
//! Some tiles are reduced in turn into running totals. Those then enter a binary counter, whose level
//! `k` holds the reduction of `2^k` such turns, so rounding errors grow with the logarithm of the length.

use std::ops::Range;

use tenloom_ops::{Op, ReduceOp};
use tenloom_schedule::{Combining, empty_reduction};
use tenloom_tensor::{DType, Kind};

use super::functions::exact_loop;
use super::grid::{Grid, SHORT};
use super::moves::{Mover, Towards, splat};
use super::pipeline::Pipeline;
use super::products::{Products, Totals};
use super::program::Terms;
use super::reducer::{Factors, Reducer};
use super::statistic::{Retries, Scaling};
use super::summarizer::Summarizer;
use crate::codegen::Destination;
use crate::executor::parallel::share;
use crate::simd::loops::bytes_of;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
enum Loops {
    /// What is done with a tile, and with other totals.
    Plain { intake: Reducer, merge: Reducer },
    /// For a product of floats. Each set of totals is followed by its exponents.
    Scaled(Products),
}

/// Its `unsafe` methods take `memory` of [`Self::bytes`], and the `sides` of the current tile.
#[derive(Clone, Debug)]
pub(super) struct Accumulator {
    pub operand: usize,
    pub terms: Terms,
    /// That of the totals, and what they are joined by.
    pub dtype: DType,
    op: ReduceOp,
    loops: Loops,
    identity: [u64; 2],
    size: usize,
    /// One per row of a tile if rows are reduced, and else one per element.
    totals: usize,
    reduces_rows: bool,
    has_short_rows: bool,
    tiles_in_turn: usize,
    /// How many of the tile's axes are of the same kind as its first: reduced, or kept.
    leading: usize,
    levels: usize,
    conversion: Pipeline,
    mover: Mover,
    summary: Option<Summarizer>,
}

impl Accumulator {
    /// `given` is the dtype of the terms' nodes.
    pub(super) fn new(
        grid: &Grid,
        operand: usize,
        (op, terms): (ReduceOp, Terms),
        [given, stored]: [DType; 2],
    ) -> Result<Self> {
        let (plain_op, dtype, intake) = match terms {
            Terms::Values(_) => {
                (if op == ReduceOp::Mean { ReduceOp::Sum } else { op }, given, None)
            }
            _ => (ReduceOp::Sum, given.real(), Reducer::of_products(given)),
        };
        let unsupported = || Error::Unsupported { plan: op.info().name, dtype };
        let plain = |merge| Loops::Plain { intake: intake.unwrap_or(merge), merge };
        let scaled =
            Products::of(dtype).filter(|_| plain_op == ReduceOp::Product).map(Loops::Scaled);
        let (axes, reduces_rows) = (grid.tile_axes(), grid.reduces_rows());
        let counted = axes.iter().filter(|axis| !(reduces_rows && axis.is_reduced));
        let loops = scaled.or_else(|| Reducer::of(plain_op, dtype).map(plain));
        let turns = (grid.reduced_tiles - 1) / grid.tiles_in_turn;
        Ok(Self {
            operand,
            terms,
            dtype,
            op: plain_op,
            loops: loops.ok_or_else(unsupported)?,
            identity: bytes_of(empty_reduction(plain_op, dtype), dtype),
            size: dtype.size(),
            totals: counted.map(|axis| axis.side).product(),
            reduces_rows,
            has_short_rows: reduces_rows && grid.row_length() < SHORT,
            tiles_in_turn: grid.tiles_in_turn,
            leading: axes.iter().take_while(|axis| axis.is_reduced == reduces_rows).count(),
            levels: turns.checked_ilog2().map_or(0, |log| log as usize + 1),
            conversion: Pipeline::converting(dtype, stored)?,
            mover: Mover::new(grid, operand, |axis| !axis.is_reduced),
            summary: op.is_statistic().then(|| Summarizer::new(grid, op, given)),
        })
    }

    /// How generated code takes the place of [`Self::add`], if it can.
    pub(super) fn destination(&self) -> Option<Destination> {
        let is_plain = match self.dtype.kind() {
            Kind::Bool => false,
            Kind::Complex => self.op == ReduceOp::Sum,
            _ => self.op != ReduceOp::Product,
        };
        if !is_plain || self.has_short_rows || self.summary.is_some_and(Summarizer::reads_terms) {
            return None;
        }
        let (terms, join) = (self.terms, exact_loop(&Op::Binary(self.op.combiner()?), self.dtype)?);
        Some(match self.reduces_rows {
            true => {
                Destination::Rows { terms, join, identity: empty_reduction(self.op, self.dtype) }
            }
            false => Destination::Columns { terms, join },
        })
    }

    /// The room for one set of totals.
    pub(super) fn row_bytes(&self) -> usize {
        let exponents = if let Loops::Scaled(_) = self.loops { self.totals } else { 0 };
        self.value_bytes() + (exponents * size_of::<i64>()).next_multiple_of(64)
    }

    fn value_bytes(&self) -> usize {
        (self.totals * self.size).next_multiple_of(64)
    }

    /// The scaled totals of a set, from number `first` on.
    fn scaled(&self, set: *mut u8, first: usize) -> Totals {
        let exponents = set.wrapping_add(self.value_bytes()).cast::<i64>().wrapping_add(first);
        Totals { mantissas: set.wrapping_add(first * self.size), exponents }
    }

    /// The running totals, the levels, and two tiles to convert in. A statistic adds its results and a scaled tile.
    pub(super) fn bytes(&self) -> usize {
        let of_summary = |summary: Summarizer| self.row_bytes() + summary.tile_bytes;
        self.results_offset() + self.summary.map_or(0, of_summary).next_multiple_of(64)
    }

    fn results_offset(&self) -> usize {
        (1 + self.levels) * self.row_bytes()
            + if self.conversion.is_empty() { 0 } else { 2 * self.staging_bytes() }
    }

    fn staging_bytes(&self) -> usize {
        (self.totals * 16).next_multiple_of(64)
    }

    fn level(&self, memory: *mut u8, level: usize) -> *mut u8 {
        memory.wrapping_add((1 + level) * self.row_bytes())
    }

    /// Makes ready for tile number `count` since the last result.
    #[inline]
    pub(super) unsafe fn begin(&self, memory: *mut u8, count: usize) {
        if count & (self.tiles_in_turn - 1) != 0 {
            return;
        }
        // SAFETY: the totals cover a tile.
        unsafe {
            self.begin_turn(memory, count / self.tiles_in_turn);
            splat(self.size)([self.identity.as_ptr().cast(); 3], memory, self.totals);
            if let Loops::Scaled(_) = self.loops {
                self.scaled(memory, 0).exponents.write_bytes(0, self.totals);
            }
        }
    }

    /// Moves the running totals into the counter, unless turn `number` is the first.
    #[inline]
    unsafe fn begin_turn(&self, memory: *mut u8, number: usize) {
        let Some(carries) = number.checked_sub(1).map(|last| last.trailing_ones() as usize) else {
            return;
        };
        // SAFETY: `new` made a level for each digit of the turns.
        unsafe {
            (0..carries).for_each(|level| self.absorb(memory, self.level(memory, level)));
            memory.copy_to_nonoverlapping(self.level(memory, carries), self.row_bytes());
        }
    }

    /// Reduces a tile into the running totals.
    #[inline]
    pub(super) unsafe fn add(&self, memory: *mut u8, tile: Factors, sides: &[usize]) {
        let (row, rows) = sides.split_at(if self.reduces_rows { self.leading } else { 0 });
        let (count, len): (usize, usize) = (rows.iter().product(), row.iter().product());
        // SAFETY: the totals cover a tile.
        unsafe {
            match (self.loops, self.reduces_rows) {
                (Loops::Plain { intake, .. }, true) => {
                    let rows = if self.has_short_rows { intake.short_rows } else { intake.rows };
                    rows(tile, memory, count, len, self.identity.as_ptr().cast())
                }
                (Loops::Plain { intake, .. }, false) => (intake.columns)(tile, memory, count),
                (Loops::Scaled(loops), true) => {
                    (loops.rows)(tile[0], self.scaled(memory, 0), count, len)
                }
                (Loops::Scaled(loops), false) => {
                    (loops.columns)(tile[0], self.scaled(memory, 0), count)
                }
            }
            if let Some(summary) = self.summary {
                summary.mark_underflow((tile[0], count * len), (memory, count));
            }
        }
    }

    /// The tile to [add](Self::add) when a statistic's sum is taken again. Any other reduction keeps its own.
    #[cold]
    pub(super) unsafe fn rescaled_tile(
        &self,
        memory: *mut u8,
        tile: Factors,
        len: usize,
        scaling: Scaling,
    ) -> Factors {
        let Some(summary) = self.summary else { return tile };
        let scaled = memory.wrapping_add(self.results_offset() + self.row_bytes());
        // SAFETY: both tiles hold `len` terms.
        unsafe { summary.rescale(tile[0], scaled, len, scaling) };
        [scaled; 2]
    }

    /// Reduces other totals into the running ones.
    unsafe fn absorb(&self, memory: *mut u8, other: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { self.merge((memory, 0), (other, 0), self.totals) }
    }

    /// As [`Self::absorb`], for some of the totals' `slices`, which are nearly equal.
    pub(super) unsafe fn absorb_slices(
        &self,
        [set, other]: [*mut u8; 2],
        own: &Range<usize>,
        slices: usize,
    ) {
        let [first, end] =
            [own.start, own.end].map(|slice| share(self.totals, slice, slices).start);
        // SAFETY: passed on to the caller.
        unsafe { self.merge((set, first), (other, first), end - first) }
    }

    /// Reduces `len` totals of the second set into those of the first. Each set comes with the number to start at.
    unsafe fn merge(
        &self,
        (set, to): (*mut u8, usize),
        (other, from): (*mut u8, usize),
        len: usize,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.loops {
                Loops::Plain { merge, .. } => {
                    (merge.columns)([other.add(from * self.size); 2], set.add(to * self.size), len)
                }
                Loops::Scaled(loops) => {
                    loops.merge(self.scaled(other, from), self.scaled(set, to), len)
                }
            }
        }
    }

    /// Leaves the reduction of so many turns in the running totals.
    pub(super) unsafe fn settle(&self, memory: *mut u8, turns: usize) {
        for level in (0..self.levels).filter(|level| (turns - 1) >> level & 1 == 1) {
            // SAFETY: the levels of the set bits are full.
            unsafe { self.absorb(memory, self.level(memory, level)) };
        }
    }

    /// Writes the running totals to the output, whose first element in the tile is `first`. Totals of scaled terms
    /// only correct the results that were stored last.
    pub(super) unsafe fn store(
        &self,
        memory: *mut u8,
        first: *mut u8,
        sides: &[usize],
        grid: &Grid,
        scaling: Scaling,
    ) -> Retries {
        let (leading, trailing) = sides.split_at(self.leading);
        let width: usize = if self.reduces_rows { trailing } else { leading }.iter().product();
        let whole = grid.tile_axes()[self.leading..].iter().map(|axis| axis.side);
        let mut rows = if self.reduces_rows { 1 } else { whole.product() };
        // SAFETY: there are `rows` rows of totals, and the halves that meet are apart.
        unsafe {
            while rows > 1 {
                let kept = rows - rows / 2;
                self.merge((memory, 0), (memory, kept * width), rows / 2 * width);
                rows = kept;
            }
            if let Loops::Scaled(loops) = self.loops {
                (loops.finish)(self.scaled(memory, 0), width);
            }
            let (mut results, mut retries) = (memory, Retries::default());
            if let Some(summary) = self.summary {
                results = memory.add(self.results_offset());
                retries = summary.finish(memory, results, width * self.size, scaling);
            }
            let first_stage = self.level(memory, self.levels);
            let staging = [first_stage, first_stage.wrapping_add(self.staging_bytes())];
            let tile = self.conversion.apply(results, width, staging);
            self.mover.run(Towards::Operand, first, tile.cast_mut(), sides);
            retries
        }
    }
}
