//! Folding along any axes, pairwise.
//!
//! A tile holds some rows, one per reduced index, of some columns, one per output element. Adding
//! its upper half to its lower half until one row is left, and then adding such rows in a balanced
//! tree, gives pairwise accuracy along every axis with nothing but elementwise loops.

mod products;
mod worker;

use smallvec::SmallVec;
use tenloom_tensor::{View, ViewMut};

use self::products::Products;
use self::worker::Worker;
use crate::copy::Fill;
use crate::loops::Loop;
use crate::parallel::{for_each_range, share};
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
    /// For a sum of products of unconverted inputs.
    products: Option<Products>,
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
            true if rows >= 256 || rows >= 32 && inputs.len() == 2 => 1,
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
            products: None,
            writer,
            tile_rows,
            tile_columns,
            row_parts,
        })
    }

    /// Plans the sum of the products of a signature's two inputs.
    pub(crate) fn of_products(signature: Signature, axes: &[usize]) -> Result<Self> {
        let multiply = Function::MUL.compile(&signature)?;
        let plan = Self::plan(signature, Fold::Sum, Some(multiply), axes)?;
        let is_plain = plan.sources.iter().all(|source| source.pipeline.is_empty());
        Ok(Self { products: Products::of(multiply.output).filter(|_| is_plain), ..plan })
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
