//! Folding along any axes, pairwise.
//!
//! A tile holds some rows, one per reduced index, of some columns, one per output element. Adding
//! its upper half to its lower half until one row is left, and then adding such rows in a balanced
//! tree, gives pairwise accuracy along every axis with nothing but elementwise loops.

use std::ops::Range;

use smallvec::SmallVec;
use tenloom_tensor::{View, ViewMut};

use crate::copy::Fill;
use crate::loops::Loop;
use crate::parallel::{chunks, for_each_range, share};
use crate::pipeline::Pipeline;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::stream::{Sequence, TILE, TILE_BYTES, Writer};
use crate::walk::distance;
use crate::{Descriptor, Fold, Function, Plan, Result};

/// Rows times columns of a tile, at most.
const CELLS: usize = 4 * TILE;
const CELL_BYTES: usize = 4 * TILE_BYTES;
/// With fewer groups of columns than this, the rows are split between tasks too.
const ENOUGH_TASKS: usize = 32;
const TILES_PER_TASK: usize = 32;

/// Folds a function of some inputs along some of their axes.
#[derive(Clone, Debug)]
pub struct Reduction {
    signature: Signature,
    /// If there is nothing to fold.
    identity: Option<Box<Fill>>,
    sources: Vec<Source>,
    map: Option<Loop>,
    combine: Loop,
    writer: Writer,
    tile_rows: usize,
    tile_columns: usize,
    /// Into how many parts the rows are split. It follows from the shape alone.
    row_parts: usize,
}

#[derive(Clone, Debug)]
struct Source {
    rows: Sequence,
    columns: Sequence,
    size: usize,
    pipeline: Pipeline,
}

impl Reduction {
    /// Plans `output = fold(input)` along `axes`. The output has the other axes in their order, and
    /// any built-in dtype. Folding no elements gives the fold's identity.
    pub fn new(
        fold: Fold,
        input: &Descriptor,
        axes: &[usize],
        output: &Descriptor,
    ) -> Result<Self> {
        Self::plan(
            Signature::new("reduction", std::slice::from_ref(input), output),
            fold,
            None,
            axes,
        )
    }

    /// As [`Self::new`], but folds `function(inputs)`, without storing or rounding it first.
    pub fn of_function(
        fold: Fold,
        function: Function,
        inputs: &[Descriptor],
        axes: &[usize],
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("reduction", inputs, output);
        let map = function.compile(&signature)?;
        Self::plan(signature, fold, Some(map), axes)
    }

    pub(crate) fn plan(
        signature: Signature,
        fold: Fold,
        map: Option<Loop>,
        axes: &[usize],
    ) -> Result<Self> {
        let (inputs, shape) = (&signature.inputs, signature.inputs[0].shape());
        inputs.iter().try_for_each(|input| signature.need_shape(input, shape))?;
        let kept = signature.other_axes(&inputs[0], axes)?;
        signature
            .need_shape(&signature.output, &kept.iter().map(|&a| shape[a]).collect::<Vec<_>>())?;

        let dtype = map.map_or(signature.compute.unwrap_or(inputs[0].dtype()), |map| map.output);
        let combine =
            fold.function().loop_for(dtype).filter(|c| map.is_none() || c.output == dtype);
        let combine = combine.ok_or_else(|| signature.unsupported(dtype))?;

        let largest = inputs.iter().max_by_key(|input| input.layout().span()).unwrap_or(&inputs[0]);
        let row_axes = largest.fastest_first(axes.iter().copied());
        let column_axes = largest.fastest_first(kept.iter().copied());
        let source = |(input, &dtype): (&Descriptor, _)| {
            Ok(Source {
                rows: Sequence::new(input, &row_axes),
                columns: Sequence::new(input, &column_axes),
                size: input.dtype().size(),
                pipeline: Pipeline::reading(&signature, input, dtype)?,
            })
        };
        let read_as = map.unwrap_or(combine).inputs;
        let sources: Vec<_> = inputs.iter().zip(read_as).map(source).collect::<Result<_>>()?;
        let output_axes: Vec<_> =
            column_axes.iter().map(|a| kept.partition_point(|k| k < a)).collect();
        let writer = Writer::new(&signature, &output_axes, combine.output)?;

        let (rows, columns) = (sources[0].rows.len(), sources[0].columns.len());
        let nearest =
            |axes: &[usize]| axes.first().map_or(usize::MAX, |&a| distance(largest.byte_stride(a)));
        let tile_columns = match nearest(&row_axes) < nearest(&column_axes) {
            true if rows >= 256 => 1,
            true => (CELLS / rows.max(1)).min(TILE),
            false => TILE,
        };
        let tile_columns = tile_columns.min(columns).max(1);
        let tile_rows = CELLS / tile_columns;
        let row_parts = ENOUGH_TASKS / columns.div_ceil(tile_columns).max(1);
        let row_parts = row_parts.min(rows / (tile_rows * TILES_PER_TASK)).max(1);
        let identity = shape
            .contains(&0)
            .then(|| Fill::scalar(fold.identity(signature.output.dtype()), &signature.output))
            .transpose()?;
        Ok(Self {
            signature,
            identity: identity.map(Box::new),
            sources,
            map,
            combine,
            writer,
            tile_rows,
            tile_columns,
            row_parts,
        })
    }

    /// Runs the plan on tensors that are bound to its signature.
    pub(crate) fn run_bound(&self, bound: &Bound) -> Result<()> {
        if let Some(identity) = &self.identity {
            return identity.run_bound(bound.output);
        }
        let (rows, columns) = (self.sources[0].rows.len(), self.sources[0].columns.len());
        let (groups, parts) = (columns.div_ceil(self.tile_columns), self.row_parts);
        let group = |g: usize| g * self.tile_columns..columns.min((g + 1) * self.tile_columns);
        if parts == 1 {
            return for_each_range(groups, rows * columns, &|groups| {
                let mut worker = Worker::new(self)?;
                // SAFETY: the tensors are bound, and no other task has these columns.
                groups.map(group).for_each(|columns| unsafe {
                    worker.fold_rows(bound, 0..rows, columns.clone());
                    worker.finish_into(bound, columns);
                });
                Ok(())
            });
        }

        let row_bytes = self.tile_columns * self.combine.output.size();
        let (_scratch, [partials]) = Scratch::carve([groups * parts * row_bytes])?;
        let partials = &Bound { inputs: SmallVec::new(), output: partials };
        for_each_range(groups * parts, rows * columns, &|tasks| {
            let mut worker = Worker::new(self)?;
            // SAFETY: the tensors are bound, and each task has its own row of `partials`.
            tasks.for_each(|task| unsafe {
                let columns = group(task / parts);
                worker.fold_rows(bound, share(rows, task % parts, parts), columns.clone());
                let bytes = columns.len() * self.combine.output.size();
                worker
                    .finish(columns.len())
                    .copy_to_nonoverlapping(partials.output.add(task * row_bytes), bytes);
            });
            Ok(())
        })?;
        let mut worker = Worker::new(self)?;
        // SAFETY: the tensors are bound, and the tasks have filled `partials`.
        (0..groups).for_each(|g| unsafe {
            for task in g * parts..(g + 1) * parts {
                worker.push(partials.output.add(task * row_bytes), group(g).len());
            }
            worker.finish_into(bound, group(g));
        });
        Ok(())
    }
}

impl Plan for Reduction {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        self.run_bound(&self.signature.bind(inputs, output)?)
    }
}

/// One thread's tiles, and its sums so far.
///
/// Its `unsafe` methods need tensors that are bound to the plan, and ranges that are not empty and
/// lie within the plan's rows and within one group of its columns.
struct Worker<'a> {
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
    fn new(plan: &'a Reduction) -> Result<Self> {
        let most_pushed = plan.sources[0].rows.len().div_ceil(plan.tile_rows).max(plan.row_parts);
        let mut sizes = [CELL_BYTES; 9];
        sizes[8] = (most_pushed.ilog2() as usize + 1) * TILE_BYTES;
        let (_scratch, [tiles @ .., levels]) = Scratch::carve(sizes)?;
        Ok(Self { plan, _scratch, tiles, levels, pushed: 0 })
    }

    unsafe fn fold_rows(&mut self, bound: &Bound, rows: Range<usize>, columns: Range<usize>) {
        let plan = self.plan;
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

    unsafe fn push(&mut self, row: *const u8, width: usize) {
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
    unsafe fn finish(&mut self, width: usize) -> *const u8 {
        let pushed = std::mem::take(&mut self.pushed);
        let lowest = pushed.trailing_zeros();
        let higher = (lowest + 1..=pushed.ilog2()).filter(|level| pushed >> level & 1 == 1);
        // SAFETY: the levels of the set bits are full.
        unsafe { self.merge(self.level(lowest), higher, width) }
    }

    unsafe fn finish_into(&mut self, bound: &Bound, columns: Range<usize>) {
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
