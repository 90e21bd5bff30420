//! A [statistic](crate::fused::statistic)'s loops, on the tiles and totals of a loop.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType;

use super::grid::Grid;
use super::statistic::{Float, Retries, Scaling, Summary, mark_underflow, takes_root};

/// For a sum of so few tiles, looking for zeros after each is cheaper than another attempt at those that are zero.
const MOST_WATCHED_TILES: usize = 8;

/// Its `unsafe` methods take initialised, aligned terms and totals that overlap nothing else they take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summarizer {
    summary: Summary,
    /// The dtype of the terms. A complex one counts as two floats.
    dtype: DType,
    /// The size of a tile of terms.
    pub tile_bytes: usize,
}

/// Evaluates `$body` with `$T` as the floats of `$dtype`.
macro_rules! with_floats {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype.real() == DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}

impl Summarizer {
    pub(super) fn new(grid: &Grid, statistic: ReduceOp, dtype: DType) -> Self {
        let count =
            grid.axes.iter().filter(|axis| axis.is_reduced).map(|axis| axis.extent).product();
        let trusts_zeros = takes_root(statistic) && grid.reduced_tiles <= MOST_WATCHED_TILES;
        let summary = Summary { statistic, count, trusts_zeros };
        Self { summary, dtype, tile_bytes: grid.volume() * dtype.size() }
    }

    /// Whether each tile of terms must pass through [`Self::mark_underflow`].
    pub(super) fn reads_terms(self) -> bool {
        self.summary.trusts_zeros
    }

    fn floats(self, terms: usize) -> usize {
        terms * self.dtype.size() / self.dtype.real().size()
    }

    /// Takes a tile that has just been added and the totals of its rows, each with their number.
    #[inline]
    pub(super) unsafe fn mark_underflow(
        self,
        (tile, len): (*const u8, usize),
        (totals, count): (*mut u8, usize),
    ) {
        if self.summary.trusts_zeros {
            // SAFETY: passed on to the caller. Sums of squares are real.
            unsafe {
                with_floats!(self.dtype, T => mark_underflow::<T>(
                    from_raw_parts(tile.cast(), self.floats(len)),
                    from_raw_parts_mut(totals.cast(), count),
                ))
            }
        }
    }

    /// Writes `len` scaled terms to `scaled`.
    pub(super) unsafe fn rescale(
        self,
        tile: *const u8,
        scaled: *mut u8,
        len: usize,
        scaling: Scaling,
    ) {
        let factor = scaling.factor(self.dtype);
        // SAFETY: passed on to the caller.
        unsafe {
            with_floats!(self.dtype, T => for i in 0..self.floats(len) {
                scaled.cast::<T>().add(i).write(tile.cast::<T>().add(i).read() * T::from_f64(factor));
            })
        }
    }

    /// Turns `bytes` of totals into as many of results. Scaled totals correct the results of the call before.
    pub(super) unsafe fn finish(
        self,
        totals: *const u8,
        results: *mut u8,
        bytes: usize,
        scaling: Scaling,
    ) -> Retries {
        let len = bytes / self.dtype.real().size();
        // SAFETY: passed on to the caller. The results are read only after a call without scaling has written them.
        unsafe {
            with_floats!(self.dtype, T => {
                let sums = from_raw_parts(totals.cast::<T>(), len);
                if scaling == Scaling::None {
                    return self.summary.finish(sums, from_raw_parts_mut(results.cast(), len));
                }
                self.summary.correct(sums, scaling, from_raw_parts_mut(results.cast(), len));
            })
        }
        Retries::default()
    }
}
