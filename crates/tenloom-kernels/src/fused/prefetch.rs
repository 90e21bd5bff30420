//! Fetching what comes next from memory while the current work is computed.
//!
//! Instructions read and write their operands in bursts, between which the processor's own prefetcher
//! falls idle.

use std::cell::Cell;

use smallvec::SmallVec;

use super::code::Slot;
use super::grid::Grid;
use crate::simd::prefetch_far;

const CACHE_LINE: usize = 64;
/// An operand of fewer bytes is likely to be in a nearby cache.
pub(crate) const SMALLEST_FETCHED: usize = 1 << 20;

/// Runs of bytes, `stride` apart, the first of which is `offset` after an entry in a table of addresses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub entry: usize,
    pub offset: isize,
    pub bytes: usize,
    pub runs: usize,
    pub stride: isize,
}

/// The large operands' parts of the next tile.
pub(super) fn spans_of(grid: &Grid) -> Vec<Span> {
    let Some(next) = grid.loops.first().map(|&axis| &grid.axes[axis]) else { return Vec::new() };
    let span = |operand: Slot| {
        let (size, step) = (grid.sizes[operand], next.strides[operand]);
        let moving = grid.axes.iter().filter(|axis| axis.strides[operand] != 0);
        let all = moving.fold(size, |bytes, axis| bytes.saturating_mul(axis.extent));
        let (run, runs, stride) = match grid.tile_axes() {
            _ if step == 0 || all < SMALLEST_FETCHED => return None,
            _ if grid.is_contiguous(operand) => (grid.volume(), 1, 0),
            [a, b] if a.strides[operand] == size as isize => (a.side, b.side, b.strides[operand]),
            [a, b] if b.strides[operand] == size as isize => (b.side, a.side, a.strides[operand]),
            _ => return None,
        };
        let offset = step.wrapping_mul(next.side as isize);
        Some(Span { entry: operand, offset, bytes: run * size, runs, stride })
    };
    (0..grid.sizes.len()).filter_map(span).collect()
}

/// Spans that are fetched in step with some work.
#[derive(Default)]
pub(crate) struct Prefetcher {
    cursors: SmallVec<[Cursor; 4]>,
}

struct Cursor {
    run: *const u8,
    within: usize,
    span: Span,
    /// The lines that each unit of work earns, and those that have been earned but not fetched.
    rate: f32,
    credit: f32,
}

thread_local! {
    /// What the loops of the current block fetch, in the place of their own next tiles.
    static OF_BLOCK: Cell<Option<Prefetcher>> = const { Cell::new(None) };
}

impl Prefetcher {
    #[inline]
    pub(crate) fn restart(&mut self, spans: &[Span], table: &[*mut u8], work: usize) {
        self.cursors.clear();
        for &span in spans {
            let run = table[span.entry].wrapping_offset(span.offset);
            let rate = (span.runs * span.bytes.div_ceil(CACHE_LINE)) as f32 / work as f32;
            self.cursors.push(Cursor { run, within: 0, span, rate, credit: 0.5 });
        }
    }

    /// Fetches the share of this much work.
    #[inline]
    pub(super) fn advance(&mut self, work: usize) {
        for cursor in &mut self.cursors {
            cursor.credit += cursor.rate * work as i64 as f32;
            let mut bytes = cursor.credit as i32 as usize * CACHE_LINE;
            cursor.credit -= cursor.credit as i32 as f32;
            while bytes > 0 && cursor.span.runs > 0 {
                let end = cursor.span.bytes.min(cursor.within + bytes);
                while cursor.within < end {
                    prefetch_far(cursor.run.wrapping_add(cursor.within));
                    (cursor.within, bytes) = (cursor.within + CACHE_LINE, bytes - CACHE_LINE);
                }
                if cursor.within >= cursor.span.bytes {
                    cursor.run = cursor.run.wrapping_offset(cursor.span.stride);
                    (cursor.within, cursor.span.runs) = (0, cursor.span.runs - 1);
                }
            }
        }
    }

    /// Exchanges this thread's prefetcher for its block.
    pub(crate) fn replace_for_block(new: Option<Self>) -> Option<Self> {
        OF_BLOCK.try_with(|cell| cell.replace(new)).ok().flatten()
    }
}
