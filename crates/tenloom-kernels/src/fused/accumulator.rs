//! The totals of one reduction, kept pairwise.
//!
//! Some tiles are reduced in turn into running totals. Those then enter a binary counter, whose level
//! `k` holds the reduction of `2^k` such turns, so rounding errors grow with the logarithm of the length.

use tenloom_ops::ReduceOp;
use tenloom_schedule::empty_reduction;
use tenloom_tensor::DType;

use super::grid::Grid;
use super::moves::{Mover, Towards, splat};
use super::pipeline::Pipeline;
use super::products::{Products, Totals};
use super::reducer::{Factors, Reducer};
use super::statistic::{Retries, Scaling};
use super::summarizer::Summarizer;
use crate::simd::loops::bytes_of;
use crate::{Error, Result};

const TILES_IN_TURN: usize = 16;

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
    loops: Loops,
    identity: [u64; 2],
    size: usize,
    /// One per row of a tile if rows are reduced, and else one per element.
    totals: usize,
    reduces_rows: bool,
    /// How many of the tile's axes are of the same kind as its first: reduced, or kept.
    leading: usize,
    levels: usize,
    conversion: Pipeline,
    mover: Mover,
    summary: Option<Summarizer>,
}

impl Accumulator {
    /// `intake` replaces the reduction's own loops for tiles.
    pub(super) fn new(
        grid: &Grid,
        operand: usize,
        op: ReduceOp,
        [given, stored]: [DType; 2],
        intake: Option<Reducer>,
    ) -> Result<Self> {
        let (plain_op, dtype, intake) = match op {
            ReduceOp::Mean => (ReduceOp::Sum, given, None),
            _ if op.is_statistic() || op == ReduceOp::SumOfSquares => {
                (ReduceOp::Sum, given.real(), Reducer::of_squares(given))
            }
            _ => (op, given, intake),
        };
        let unsupported = || Error::Unsupported { plan: op.info().name, dtype };
        let plain = |merge| Loops::Plain { intake: intake.unwrap_or(merge), merge };
        let scaled =
            Products::of(dtype).filter(|_| plain_op == ReduceOp::Product).map(Loops::Scaled);
        let (axes, reduces_rows) = (grid.tile_axes(), grid.reduces_rows());
        let counted = axes.iter().filter(|axis| !(reduces_rows && axis.is_reduced));
        let loops = scaled.or_else(|| Reducer::of(plain_op, dtype).map(plain));
        let turns = (grid.reduced_tiles - 1) / TILES_IN_TURN;
        Ok(Self {
            operand,
            loops: loops.ok_or_else(unsupported)?,
            identity: bytes_of(empty_reduction(plain_op, dtype), dtype),
            size: dtype.size(),
            totals: counted.map(|axis| axis.side).product(),
            reduces_rows,
            leading: axes.iter().take_while(|axis| axis.is_reduced == reduces_rows).count(),
            levels: turns.checked_ilog2().map_or(0, |log| log as usize + 1),
            conversion: Pipeline::converting(dtype, stored)?,
            mover: Mover::new(grid, operand, Towards::Operand, |axis| !axis.is_reduced),
            summary: op.is_statistic().then(|| Summarizer::new(grid, op, given)),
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

    /// Reduces tile number `count` since the last result.
    #[inline]
    pub(super) unsafe fn add(
        &self,
        memory: *mut u8,
        tile: Factors,
        sides: &[usize],
        len: usize,
        count: usize,
    ) {
        // SAFETY: the totals cover a tile, and `new` made a level for each digit of the turns.
        unsafe {
            if count.is_multiple_of(TILES_IN_TURN) {
                if let Some(turns) = (count / TILES_IN_TURN).checked_sub(1) {
                    let carries = turns.trailing_ones() as usize;
                    (0..carries).for_each(|level| self.absorb(memory, self.level(memory, level)));
                    memory.copy_to_nonoverlapping(self.level(memory, carries), self.row_bytes());
                }
                splat(self.size)([self.identity.as_ptr().cast(); 3], memory, self.totals);
                if let Loops::Scaled(_) = self.loops {
                    self.scaled(memory, 0).exponents.write_bytes(0, self.totals);
                }
            }
            if self.reduces_rows {
                let (row, rows) = sides.split_at(self.leading);
                let (count, len) = (rows.iter().product(), row.iter().product());
                match self.loops {
                    Loops::Plain { intake, .. } => (intake.rows)(tile, memory, count, len),
                    Loops::Scaled(loops) => {
                        (loops.rows)(tile[0], self.scaled(memory, 0), count, len)
                    }
                }
            } else {
                match self.loops {
                    Loops::Plain { intake, .. } => (intake.columns)(tile, memory, len),
                    Loops::Scaled(loops) => (loops.columns)(tile[0], self.scaled(memory, 0), len),
                }
            }
            if let Some(summary) = self.summary {
                let totals =
                    if self.reduces_rows { sides[self.leading..].iter().product() } else { len };
                summary.mark_underflow((tile[0], len), (memory, totals));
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
    pub(super) unsafe fn absorb(&self, memory: *mut u8, other: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { self.merge(memory, other, 0, self.totals) }
    }

    /// Reduces `len` totals of the set `other`, from number `first` on, into the first running ones.
    unsafe fn merge(&self, memory: *mut u8, other: *mut u8, first: usize, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.loops {
                Loops::Plain { merge, .. } => {
                    (merge.columns)([other.add(first * self.size); 2], memory, len)
                }
                Loops::Scaled(loops) => {
                    loops.merge(self.scaled(other, first), self.scaled(memory, 0), len)
                }
            }
        }
    }

    /// Leaves the reduction of `count` tiles in the running totals.
    pub(super) unsafe fn settle(&self, memory: *mut u8, count: usize) {
        let turns = (count - 1) / TILES_IN_TURN;
        for level in (0..self.levels).filter(|level| turns >> level & 1 == 1) {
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
                self.merge(memory, memory, kept * width, rows / 2 * width);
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
