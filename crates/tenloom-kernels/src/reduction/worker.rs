//! One thread's share of a reduction.

use std::ops::Range;

use super::products::Products;
use super::{CELL_BYTES, CELLS, Reduction, Source};
use crate::Result;
use crate::parallel::chunks;
use crate::plan::Bound;
use crate::scratch::Scratch;
use crate::stream::TILE_BYTES;

/// So many rows of products are added one after another before the pairwise sum takes over.
const ROWS_IN_TURN: usize = 32;

/// One thread's tiles, and its sums so far.
///
/// Its `unsafe` methods need tensors that are bound to the plan, and ranges that are not empty and
/// lie within the plan's rows and within one group of its columns.
pub(super) struct Worker<'a> {
    plan: &'a Reduction,
    _scratch: Scratch,
    /// Two tiles per source, then two for the function's values and their halves.
    tiles: [*mut u8; 8],
    /// Room for one row per binary digit of `pushed`.
    levels: *mut u8,
    /// Like a binary counter: level `k` holds the fold of `2^k` rows if bit `k` is set.
    pushed: usize,
}

impl<'a> Worker<'a> {
    pub(super) fn new(plan: &'a Reduction) -> Result<Self> {
        let most_pushed = plan.sources[0].rows.len().div_ceil(plan.tile_rows).max(plan.row_parts);
        let mut sizes = [CELL_BYTES; 9];
        sizes[8] = (most_pushed.ilog2() as usize + 1) * TILE_BYTES;
        let (_scratch, [tiles @ .., levels]) = Scratch::carve(sizes)?;
        Ok(Self { plan, _scratch, tiles, levels, pushed: 0 })
    }

    pub(super) unsafe fn fold_rows(
        &mut self,
        bound: &Bound,
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let plan = self.plan;
        if let Some(products) = plan.products
            // SAFETY: passed on to the caller.
            && unsafe { self.sum_products(products, bound, &rows, &columns) }
        {
            return;
        }
        for rows in chunks(rows, plan.tile_rows) {
            let cells = rows.len() * columns.len();
            let mut inputs = [std::ptr::null(); 3];
            // SAFETY: there are at most `CELLS` cells, and every step writes a tile of its own.
            unsafe {
                for (i, source) in plan.sources.iter().enumerate() {
                    let stored = source.load(bound.inputs[i], &rows, &columns, self.tiles[2 * i]);
                    inputs[i] = source.pipeline.apply(
                        stored,
                        cells,
                        [self.tiles[2 * i], self.tiles[2 * i + 1]],
                    );
                }
                if let Some(map) = plan.map {
                    (map.run)(inputs, self.tiles[6], cells);
                    inputs[0] = self.tiles[6];
                }
                let row = self.halve(inputs[0], rows.len(), columns.len());
                self.push(row, columns.len());
            }
        }
    }

    /// Does the work of `fold_rows` in one pass, if there is one column or there are many.
    unsafe fn sum_products(
        &mut self,
        products: Products,
        bound: &Bound,
        rows: &Range<usize>,
        columns: &Range<usize>,
    ) -> bool {
        let (sources, width, sums) = (&self.plan.sources, columns.len(), self.tiles[6]);
        // SAFETY: at most `CELLS` cells of a source are loaded at a time, to a tile of its own.
        unsafe {
            if self.plan.tile_columns == 1 {
                for rows in chunks(rows.clone(), CELLS) {
                    let factors = [0, 1].map(|i| {
                        sources[i].load(bound.inputs[i], &rows, columns, self.tiles[2 * i])
                    });
                    (products.dot)(factors, rows.len(), sums);
                    self.push(sums, 1);
                }
                return true;
            }
            let constant = sources.iter().position(|source| source.columns.is_constant());
            let [first, second] = if constant == Some(1) { [1, 0] } else { [0, 1] };
            let starts = [first, second].map(|i| {
                sources[i].columns.contiguous(columns).or((Some(i) == constant).then_some(0))
            });
            let ([Some(x), Some(y)], 16.., false) =
                (starts, width, sources[second].columns.is_constant())
            else {
                return false;
            };
            let accumulate =
                if constant.is_some() { products.accumulate_scaled } else { products.accumulate };
            // No fewer rows than a tile has, so that the levels suffice.
            for rows in chunks(rows.clone(), ROWS_IN_TURN.max(self.plan.tile_rows)) {
                sums.write_bytes(0, width * sources[0].size);
                for row in rows {
                    let factor = |i: usize, start: isize| {
                        bound.inputs[i].offset(start + sources[i].rows.offset(row))
                    };
                    accumulate([factor(first, x), factor(second, y)], width, sums);
                }
                self.push(sums, width);
            }
        }
        true
    }

    /// One of the two last tiles that does not start at `busy`.
    fn spare(&self, busy: *const u8) -> *mut u8 {
        if std::ptr::eq(self.tiles[6], busy) { self.tiles[7] } else { self.tiles[6] }
    }

    /// Folds a tile down to one row.
    unsafe fn halve(&self, mut tile: *const u8, mut rows: usize, width: usize) -> *const u8 {
        let row_bytes = width * self.plan.combine.output.size();
        while rows > 1 {
            let (half, folded) = (rows / 2, self.spare(tile));
            // SAFETY: `tile` has `rows` rows, and `folded` is another tile.
            unsafe {
                let upper = tile.add(half * row_bytes);
                (self.plan.combine.run)([tile, upper, upper], folded, half * width);
                if rows % 2 == 1 {
                    upper
                        .add(half * row_bytes)
                        .copy_to_nonoverlapping(folded.add(half * row_bytes), row_bytes);
                }
            }
            (tile, rows) = (folded, rows - half);
        }
        tile
    }

    fn level(&self, level: u32) -> *mut u8 {
        self.levels.wrapping_add(level as usize * TILE_BYTES)
    }

    /// Folds `row` with each of `levels`.
    unsafe fn merge(
        &self,
        row: *const u8,
        levels: impl Iterator<Item = u32>,
        width: usize,
    ) -> *const u8 {
        levels.fold(row, |row, level| {
            let merged = self.spare(row);
            // SAFETY: the level holds a row, and `merged` is apart from it and from `row`.
            unsafe { (self.plan.combine.run)([self.level(level), row, row], merged, width) };
            merged
        })
    }

    pub(super) unsafe fn push(&mut self, row: *const u8, width: usize) {
        let carries = self.pushed.trailing_ones();
        // SAFETY: the levels below `carries` are full, and `new` made room for that one.
        unsafe {
            let merged = self.merge(row, 0..carries, width);
            merged.copy_to_nonoverlapping(
                self.level(carries),
                width * self.plan.combine.output.size(),
            );
        }
        self.pushed += 1;
    }

    /// The fold of all the rows pushed, of which there must be one. The next push starts afresh.
    pub(super) unsafe fn finish(&mut self, width: usize) -> *const u8 {
        let pushed = std::mem::take(&mut self.pushed);
        let lowest = pushed.trailing_zeros();
        let higher = (lowest + 1..=pushed.ilog2()).filter(|level| pushed >> level & 1 == 1);
        // SAFETY: the levels of the set bits are full.
        unsafe { self.merge(self.level(lowest), higher, width) }
    }

    pub(super) unsafe fn finish_into(&mut self, bound: &Bound, columns: Range<usize>) {
        // SAFETY: the row is in a level or one of the last tiles, so the first two are spare.
        unsafe {
            let row = self.finish(columns.len());
            self.plan.writer.write(bound.output, columns, row, [self.tiles[0], self.tiles[1]]);
        }
    }
}

impl Source {
    /// Returns the cells row by row, where they lie if possible, and otherwise in `tile`.
    ///
    /// # Safety
    ///
    /// As for [`Worker`]'s methods.
    unsafe fn load(
        &self,
        first: *const u8,
        rows: &Range<usize>,
        columns: &Range<usize>,
        tile: *mut u8,
    ) -> *const u8 {
        let width = columns.len();
        // SAFETY: a row's offset plus a column's is an element's, and the cells fit the tile.
        unsafe {
            if width == 1
                && let Some(offset) = self.rows.contiguous(rows)
            {
                return first.offset(offset + self.columns.offset(columns.start));
            }
            if width >= rows.len().min(16) {
                for (i, row) in rows.clone().enumerate() {
                    let to = tile.add(i * width * self.size);
                    self.columns.gather(
                        first.offset(self.rows.offset(row)),
                        columns.clone(),
                        to,
                        1,
                    );
                }
            } else {
                for (i, column) in columns.clone().enumerate() {
                    let from = first.offset(self.columns.offset(column));
                    self.rows.gather(from, rows.clone(), tile.add(i * self.size), width);
                }
            }
        }
        tile
    }
}
