//! The totals of one fold, kept pairwise.
//!
//! Some tiles are folded in turn into running totals. Those then enter a binary counter, whose level
//! `k` holds the fold of `2^k` such turns, so rounding errors grow with the logarithm of the length.

use tenloom_tensor::DType;

use super::folding::{Factors, Folding};
use super::grid::Grid;
use super::moves::{Mover, Way, splat};
use crate::loops::bytes_of;
use crate::pipeline::Pipeline;
use crate::{Error, Fold, Result};

const TILES_IN_TURN: usize = 16;

/// Its `unsafe` methods take `memory` of [`Self::bytes`], and the `sides` of the current box.
#[derive(Clone, Debug)]
pub(super) struct Accumulator {
    pub stream: usize,
    /// What is done with a tile, and with other totals.
    intake: Folding,
    merge: Folding,
    identity: [u64; 2],
    size: usize,
    /// One per row of a tile if rows are folded, and else one per element.
    totals: usize,
    folds_rows: bool,
    /// Of the box's axes, how many come before the other kind.
    leading: usize,
    levels: usize,
    conversion: Pipeline,
    mover: Mover,
}

impl Accumulator {
    /// `intake` replaces the fold's own loops for tiles.
    pub(super) fn new(
        grid: &Grid,
        stream: usize,
        fold: Fold,
        [dtype, stored]: [DType; 2],
        intake: Option<Folding>,
    ) -> Result<Self> {
        let unsupported = || Error::Unsupported { plan: fold.name(), dtype };
        let merge = Folding::of(fold, dtype).ok_or_else(unsupported)?;
        let (axes, folds_rows) = (grid.box_axes(), grid.folds_rows());
        let counted = axes.iter().filter(|axis| !(folds_rows && axis.is_folded));
        Ok(Self {
            stream,
            intake: intake.unwrap_or(merge),
            merge,
            identity: bytes_of(fold.identity(dtype), dtype).ok_or_else(unsupported)?,
            size: dtype.size(),
            totals: counted.map(|axis| axis.side).product(),
            folds_rows,
            leading: axes.iter().take_while(|axis| axis.is_folded == folds_rows).count(),
            levels: ((grid.folded_boxes - 1) / TILES_IN_TURN)
                .checked_ilog2()
                .map_or(0, |log| log as usize + 1),
            conversion: Pipeline::converting(fold.name(), dtype, stored)?,
            mover: Mover::new(grid, stream, Way::FromTile, |axis| !axis.is_folded),
        })
    }

    /// The room for one set of totals.
    pub(super) fn row_bytes(&self) -> usize {
        (self.totals * self.size).next_multiple_of(64)
    }

    /// The running totals, the levels, and two tiles to convert in.
    pub(super) fn bytes(&self) -> usize {
        (1 + self.levels) * self.row_bytes()
            + if self.conversion.is_empty() { 0 } else { 2 * self.staging_bytes() }
    }

    fn staging_bytes(&self) -> usize {
        (self.totals * 16).next_multiple_of(64)
    }

    fn level(&self, memory: *mut u8, level: usize) -> *mut u8 {
        memory.wrapping_add((1 + level) * self.row_bytes())
    }

    /// Folds tile number `count` since the last result.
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
                    memory.copy_to_nonoverlapping(
                        self.level(memory, carries),
                        self.totals * self.size,
                    );
                }
                splat(self.size)([self.identity.as_ptr().cast(); 3], memory, self.totals);
            }
            if self.folds_rows {
                let (row, rows) = sides.split_at(self.leading);
                (self.intake.rows)(tile, memory, rows.iter().product(), row.iter().product());
            } else {
                (self.intake.columns)(tile, memory, len);
            }
        }
    }

    /// Folds other totals into the running ones.
    pub(super) unsafe fn absorb(&self, memory: *mut u8, other: *const u8) {
        // SAFETY: passed on to the caller.
        unsafe { (self.merge.columns)([other; 2], memory, self.totals) }
    }

    /// Leaves the fold of `count` tiles in the running totals.
    pub(super) unsafe fn settle(&self, memory: *mut u8, count: usize) {
        let turns = (count - 1) / TILES_IN_TURN;
        for level in (0..self.levels).filter(|level| turns >> level & 1 == 1) {
            // SAFETY: the levels of the set bits are full.
            unsafe { self.absorb(memory, self.level(memory, level)) };
        }
    }

    /// Writes the running totals to the output, whose first element in the box is `first`.
    pub(super) unsafe fn store(
        &self,
        memory: *mut u8,
        first: *mut u8,
        sides: &[usize],
        grid: &Grid,
    ) {
        let (leading, trailing) = sides.split_at(self.leading);
        let width: usize = if self.folds_rows { trailing } else { leading }.iter().product();
        let whole = grid.box_axes()[self.leading..].iter().map(|axis| axis.side);
        let mut rows = if self.folds_rows { 1 } else { whole.product() };
        // SAFETY: there are `rows` rows of totals, and the halves that meet are apart.
        unsafe {
            while rows > 1 {
                let kept = rows - rows / 2;
                (self.merge.columns)(
                    [memory.add(kept * width * self.size); 2],
                    memory,
                    rows / 2 * width,
                );
                rows = kept;
            }
            let staging = self.level(memory, self.levels);
            let tile = self.conversion.apply(
                memory,
                width,
                [staging, staging.wrapping_add(self.staging_bytes())],
            );
            self.mover.run(Way::FromTile, first, tile.cast_mut(), sides);
        }
    }
}
