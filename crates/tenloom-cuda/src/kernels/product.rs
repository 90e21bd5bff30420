//! A pairwise contraction: by cuBLAS if it is a plain matrix product, by tiles if it has enough rows and columns to
//! fill them, and else term by term.

use std::sync::Arc;

use tenloom_ops::BinaryOp;
use tenloom_schedule::{BufferView, Factor, Formula, Walk, WalkAxis};
use tenloom_tensor::{DType, Kind, Layout};

use super::spelling::{cast, type_of, widened};
use super::{Access, Body, FusedLoop, Total};
use crate::Outcome;
use crate::encoder::Encoder;
use crate::module::Header;

pub(super) const RESULT: usize = 2;

/// The most terms that are added in a row. A deeper product takes several launches, or several blocks for each tile.
pub(super) const LONGEST_SUM: usize = 8192;
/// The fewest that are worth a block of their own.
const SHORTEST_SUM: usize = 256;
/// With fewer tiles than a large device has multiprocessors, the tiles get smaller and then the depth is shared out.
pub(super) const ENOUGH_TILES: usize = 128;
/// With fewer rows, columns or terms, or fewer elements in a matrix, most of a tile would be empty.
const THINNEST: usize = 8;
const SHALLOWEST: usize = 4;
const SMALLEST_MATRIX: usize = 256;
/// The bytes of a tile whose sums take half the registers of one of two blocks on a multiprocessor.
const MOST_SUMS_BESIDE_ANOTHER_BLOCK: usize = 64 << 10;

/// Two factors and a result of one shape. Each repeats along the axes that it lacks.
pub(crate) struct Product {
    pub factors: [Factor; 2],
    pub result: BufferView,
}

/// The same as a batch of matrix products, with no fewer rows than columns.
pub(super) struct Matrices {
    pub factors: [Factor; 2],
    pub result: BufferView,
    pub batch: Walk,
    pub rows: Walk,
    pub columns: Walk,
    pub depth: Walk,
}

/// What multiplies a tile, as in the prelude.
struct Core {
    is_tensor: bool,
    /// The dtype of the slabs' elements.
    dtype: DType,
    rows: usize,
    columns: usize,
    depth: usize,
}

impl Product {
    /// The result's dtype must be [wide](widened).
    pub(crate) fn finish(&self, encoder: &mut Encoder<'_>) -> Outcome<()> {
        let matrices = self.matrices(&self.result);
        let (rows, columns) = (matrices.rows.count(), matrices.columns.count());
        let depth = matrices.depth.count();
        let is_thin = columns < THINNEST || rows * columns < SMALLEST_MATRIX || depth < SHALLOWEST;
        if is_thin || widened(self.result.dtype) != self.result.dtype {
            return self.finish_thin(encoder, depth);
        } else if matrices.call_blas(encoder)? {
            return Ok(());
        }
        let core = matrices.core(encoder);
        let tiles = matrices.tiles(core.rows, core.columns);
        let share = depth.div_ceil((2 * ENOUGH_TILES).div_ceil(tiles));
        let share = share.next_multiple_of(core.depth).clamp(SHORTEST_SUM, LONGEST_SUM);
        if tiles >= ENOUGH_TILES || share >= depth {
            let mut starts = (0..depth).step_by(LONGEST_SUM);
            return starts
                .try_for_each(|start| matrices.launch(encoder, &core, [start, LONGEST_SUM, 1]));
        }

        let (result, parts) = (&self.result, depth.div_ceil(share));
        let kept = result.without_repeats()?.shape().to_vec();
        let partials = encoder.scratch(result.dtype, &[&[parts], &kept[..]].concat())?;
        let first = partials.with_layout(Layout::row_major(&kept)?.broadcast(result.shape())?);
        self.matrices(&first).launch(encoder, &core, [0, share, parts])?;
        let mut fused = FusedLoop::new(encoder, "reduction of the parts", partials.shape());
        let (total, part) = (Total::plain(BinaryOp::Add, result.dtype), fused.load(&partials)?);
        let term = total.of(&part.to_string(), part.dtype);
        fused.reduce(total, term, &result.following(partials.shape(), |axis| Some(axis + 1))?);
        fused.finish_reducing()
    }

    fn finish_thin(&self, encoder: &mut Encoder<'_>, depth: usize) -> Outcome<()> {
        let (mut formula, dtype) = (Formula::default(), widened(self.result.dtype));
        let elements = [
            self.factors[0].read(&mut formula, dtype)?,
            self.factors[1].read(&mut formula, dtype)?,
        ];
        let mut term = formula.apply(&tenloom_ops::Op::Binary(BinaryOp::Mul), &elements)?;
        if depth > 1 {
            formula.reduce(tenloom_ops::ReduceOp::Sum, term, self.result.dtype)?;
        } else {
            term = formula.convert(term, self.result.dtype)?;
            formula.store(term)?;
        }
        let views = self.factors.each_ref().map(|factor| factor.view.clone());
        encoder.fused("thin contraction", &formula, &views, std::slice::from_ref(&self.result))
    }

    fn matrices(&self, result: &BufferView) -> Matrices {
        let walks = |[a, b]: &[Factor; 2]| {
            Walk::of_product(result.shape(), [&a.view, &b.view, result].map(BufferView::strides))
        };
        let mut factors = self.factors.clone();
        if let [_, rows, columns, _] = walks(&factors)
            && rows.count() < columns.count()
        {
            factors.reverse();
        }
        let [batch, rows, columns, depth] = walks(&factors);
        let [is_left_deep, is_right_deep] = [(0, &rows), (1, &columns)]
            .map(|(factor, side)| depth.distance(factor) < side.distance(factor));
        Matrices {
            factors,
            result: result.clone(),
            batch: batch.following(RESULT),
            rows: side_order(rows, (!is_left_deep).then_some(0)),
            columns: side_order(columns, (!is_right_deep).then_some(1)),
            depth: depth.following(usize::from(!is_left_deep && is_right_deep)),
        }
    }
}

/// Orders the rows or the columns. If a factor's fastest axis is among them, and is not the result's, a tile
/// takes a stretch of each, so that it uses whole sectors of both.
fn side_order(side: Walk, factor: Option<usize>) -> Walk {
    const STRETCHES: std::ops::RangeInclusive<usize> = 4..=16;
    let Some(factor) = factor else { return side.following(RESULT) };
    let Walk(mut axes) = side.following(factor);
    let Some(written @ 1..) = (0..axes.len()).min_by_key(|&axis| axes[axis].distance(RESULT))
    else {
        return Walk(axes);
    };
    if axes[written].distance(RESULT) > 0 {
        return Walk(axes);
    }
    axes[1..=written].rotate_right(1);
    if let Some(stretch) =
        STRETCHES.rev().find(|&it| axes[0].extent.is_multiple_of(it) && axes[0].extent > it)
    {
        let strides = axes[0].strides.iter().map(|stride| stride * stretch as isize).collect();
        axes.insert(2, WalkAxis { extent: axes[0].extent / stretch, strides });
        axes[0].extent = stretch;
    }
    Walk(axes)
}

impl Matrices {
    pub(super) fn tiles(&self, rows: usize, columns: usize) -> usize {
        self.rows.count().div_ceil(rows)
            * self.columns.count().div_ceil(columns)
            * self.batch.count()
    }

    /// The dtype that both factors can be multiplied in without loss: a 16-bit float, or else the result's.
    pub(super) fn factor_dtype(&self) -> DType {
        let given = |factor: &Factor| {
            factor.prologue.as_ref().map_or(factor.view.dtype, |it| it.outputs()[0].dtype)
        };
        match self.factors.each_ref().map(given) {
            [a, b] if a == b && a.kind() == Kind::Float && widened(a) == self.result.dtype => a,
            _ => self.result.dtype,
        }
    }

    /// The largest tile whose sums fit in registers, if there are enough of those to fill.
    fn core(&self, encoder: &Encoder<'_>) -> Core {
        let (abilities, given) = (encoder.abilities, self.factor_dtype());
        let is_tensor =
            abilities.single.suits_tensor_cores(given) && (abilities.has_tensor_cores)(given);
        let dtype = if is_tensor { given } else { self.result.dtype };
        let (largest, depth) = match (is_tensor, dtype.size()) {
            (_, 16) => ([64, 64], 8),
            (true, 8) => ([128, 128], 8),
            (true, _) => ([128, 128], 16),
            (false, 8) => ([128, 64], 8),
            (false, _) => ([128, 128], 8),
        };
        let fills = |[rows, columns]: [usize; 2]| {
            let [own, small] = [self.tiles(rows, columns), self.tiles(64, 64)];
            own >= ENOUGH_TILES && 4 * own * rows * columns <= 5 * small * 64 * 64
        };
        let [rows, columns] = match self.columns.count() {
            ..=32 if self.rows.count() > 64 => [128, 32],
            _ if fills(largest) => largest,
            _ => [64, 64],
        };
        Core { is_tensor, dtype, rows, columns, depth }
    }

    /// Makes so many `parts` of each sum, of `share` terms each from term `start` on. Part `n` goes `n` whole
    /// results further on. Unless `start` is 0, the parts add to what is there.
    fn launch(
        &self,
        encoder: &mut Encoder<'_>,
        core: &Core,
        [start, share, parts]: [usize; 3],
    ) -> Outcome<()> {
        let Core { is_tensor, dtype, rows, columns, depth } = *core;
        let (header, kind, name) = match is_tensor {
            true => (Header::TensorCore, "TensorCore", "contraction on tensor cores"),
            false => (Header::PlainCore, "PlainCore", "tiled contraction"),
        };
        let mut body = Body::new("product", &[Header::Product, header]);
        body.declare(format_args!(
            "using Core = {kind}<{}, {rows}, {columns}, {depth}>",
            type_of(dtype)
        ));
        body.pointer("result", &type_of(self.result.dtype), encoder.address(&self.result)?);
        for (number, (side, walk)) in
            [("left", &self.rows), ("right", &self.columns)].into_iter().enumerate()
        {
            let Factor { view, prologue } = &self.factors[number];
            let (stored, element) = (
                type_of(view.dtype),
                body.element(encoder.source(view)?, view, Access::Typed, "at")?,
            );
            body.function(
                format_args!("{stored} read_{side}(Index at)"),
                &format!("return {element};"),
            );
            let statements = converted(&mut body, prologue.as_ref(), [view.dtype, dtype])?;
            body.function(
                format_args!("{} convert_{side}({stored} x)", type_of(dtype)),
                &statements,
            );
            body.flag(
                &format!("is_{side}_along_side"),
                walk.distance(number) < self.depth.distance(number),
            );
        }
        let walks = [
            ("batch", &self.batch),
            ("rows", &self.rows),
            ("columns", &self.columns),
            ("depth", &self.depth),
        ];
        let part_stride = self.batch.count() * self.rows.count() * self.columns.count();
        body.walks(3, &walks, parts * part_stride);
        // A second block computes while the first waits at a barrier, if their registers allow that.
        let size = self.result.dtype.size();
        let is_light = rows * columns * size <= MOST_SUMS_BESIDE_ANOTHER_BLOCK && size < 16;
        body.resident_blocks = (is_light && body.is_narrow()).then_some(2);
        body.counts([
            ("row_tiles", self.rows.count().div_ceil(rows)),
            ("column_tiles", self.columns.count().div_ceil(columns)),
            ("part_stride", part_stride),
            ("start", start),
            ("share", share),
        ]);
        body.launch(encoder, name, self.tiles(rows, columns).saturating_mul(parts))
    }
}

/// Statements that return the stored element `x` after its prologue, in the dtype of the slabs.
fn converted(
    body: &mut Body,
    prologue: Option<&Arc<Formula>>,
    [stored, dtype]: [DType; 2],
) -> Outcome<String> {
    let Some(formula) = prologue else {
        return Ok(format!("return {};", cast("x", stored, dtype)));
    };
    let mut lines = Vec::new();
    let name = |_, expression| {
        lines.push(format!("const auto v{} = {expression};\n", lines.len()));
        format!("v{}", lines.len() - 1)
    };
    let (values, output) = (body.formula(formula, |_| "x".into(), name)?, formula.outputs()[0]);
    Ok(format!(
        "{}return {};",
        lines.concat(),
        cast(&values[output.node.0], formula.dtype(output.node)?, dtype)
    ))
}
