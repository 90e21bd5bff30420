//! The steps and views of each op that has no sub-program.

use tenloom_ops::{DimExpr, Op, ReduceOp, UnaryOp};
use tenloom_program::Sizes;
use tenloom_schedule::{BufferView, Builder, Factor, ResultLayout};
use tenloom_tensor::{DType, Kind, Layout, Scalar};

use super::convolution::convolution;
use super::pieces::Pieces;
use super::{indexing, structure};
use crate::{Error, Result};

/// Gives the results of an op, which have these dtypes and shapes. The op's sizes must be numbers.
pub(crate) fn lower_op(
    builder: &mut Builder<'_>,
    op: &Op,
    x: &[BufferView],
    results: &[(DType, &[usize])],
) -> Result<Vec<BufferView>> {
    let new_buffers = |builder: &mut Builder<'_>| -> Result<Vec<_>> {
        results.iter().map(|&(dtype, shape)| Ok(builder.scratch(dtype, shape)?)).collect()
    };
    match (op, results) {
        (_, [_, ..]) if results.iter().all(|(_, shape)| shape.contains(&0)) => new_buffers(builder),
        (&Op::Sort { axis, keys, direction }, _) => {
            indexing::sort(builder, x, [axis, x[0].shape()[axis]], keys, direction)
        }
        (_, &[(dtype, shape)]) => Ok(vec![with_one_result(builder, op, x, dtype, shape)?]),
        _ => {
            let outputs = new_buffers(builder)?;
            Ok(builder.op(op.clone(), x.into(), outputs.clone()).map(|()| outputs)?)
        }
    }
}

/// The result is not empty.
fn with_one_result(
    builder: &mut Builder<'_>,
    op: &Op,
    x: &[BufferView],
    dtype: DType,
    shape: &[usize],
) -> Result<BufferView> {
    Ok(match op {
        Op::Constant { value, .. } => builder.scalar(dtype, *value)?,
        Op::Size { size, .. } => builder.scalar(dtype, Scalar::Int(number(size)?.into()))?,
        Op::Iota { .. } => builder.iota(dtype, shape[0])?,
        Op::StopGradient => x[0].clone(),

        Op::Unary(part @ (UnaryOp::Real | UnaryOp::Imag)) => {
            x[0].parts(dtype)?.index_axis(x[0].rank(), usize::from(*part == UnaryOp::Imag))?
        }
        Op::Select => select(builder, [&x[0], &x[1], &x[2]])?,
        Op::Convert { .. } => builder.convert(&x[0], dtype)?,
        _ if op.is_elementwise() => builder.map(op, x)?,
        Op::Bitcast { .. } if can_reinterpret(builder, [x[0].dtype, dtype]) => {
            bitcast(builder, &x[0], dtype, shape)?
        }
        Op::Reduce { op, axes } => builder.reduce(*op, &x[0], axes, dtype)?,
        Op::DotGeneral { .. } | Op::Einsum { .. } => {
            let factors = x.iter().cloned().map(Factor::from).collect();
            contraction(builder, op, factors, ResultLayout::Order(&[]))?
        }
        Op::Convolution { windows } => convolution(builder, windows, [&x[0], &x[1]], shape)?,

        Op::GroupedCopy { .. } | Op::GroupedProduct { .. } => {
            let wide = builder.target().widened(dtype);
            let operands = x.iter().map(|x| builder.convert(x, wide));
            let operands = operands.collect::<Result<Vec<_>, _>>()?;
            let result = as_step(builder, op, &operands, wide, shape)?;
            builder.convert(&result, dtype)?
        }

        Op::Transpose { axes } => x[0].with_layout(x[0].layout.permute(axes)?),
        Op::Reshape { .. } => structure::reshape(builder, &x[0], shape)?,
        Op::Broadcast { axes, .. } => x[0].spread(axes, shape)?,
        Op::Slice { starts, steps, .. } => {
            structure::slice(&x[0], &numbers(starts)?, steps, shape)?
        }
        Op::Pad { .. } | Op::PadTo { .. } | Op::Concatenate { .. } => {
            Pieces::new(builder, op, x, shape)?.assemble(builder)?
        }
        Op::Reverse { axes } => structure::reverse(&x[0], axes)?,
        Op::Diagonal { axes } => x[0].with_layout(x[0].layout.diagonal(0, *axes)?),
        Op::EmbedDiagonal => structure::embed_diagonal(builder, &x[0], shape)?,
        Op::Triangle { keep, shift } => structure::triangle(builder, &x[0], *keep, *shift)?,

        Op::Gather { .. } => {
            let operands = [x[0].clone(), indexing::readable_indices(builder, &x[1])?];
            as_step(builder, op, &operands, dtype, shape)?
        }
        &Op::Argsort { axis, .. } => indexing::argsort(builder, op, x, [axis, shape[axis]], dtype)?,
        Op::Scatter { .. } => indexing::scatter(builder, op, [&x[0], &x[1], &x[2]])?,
        Op::DynamicUpdateSlice => indexing::updated_slice(builder, x)?,
        _ => as_step(builder, op, x, dtype, shape)?,
    })
}

/// Leaves an op with one result to the device's own code for it.
pub(super) fn as_step(
    builder: &mut Builder<'_>,
    op: &Op,
    operands: &[BufferView],
    dtype: DType,
    shape: &[usize],
) -> Result<BufferView> {
    let output = builder.scratch(dtype, shape)?;
    builder.op(op.clone(), operands.into(), vec![output.clone()])?;
    Ok(output)
}

pub(super) fn contraction(
    builder: &mut Builder<'_>,
    op: &Op,
    factors: Vec<Factor>,
    layout: ResultLayout<'_>,
) -> Result<BufferView> {
    Ok(match op {
        Op::Einsum { equation } => builder.einsum(equation, factors, layout)?,
        Op::DotGeneral { axes }
            if let Some(it) = axes.equation([0, 1].map(|side| factors[side].view.rank())) =>
        {
            builder.einsum(&it, factors, layout)?
        }
        _ => return Err(Error::NeedsProgram { op: op.name().into() }),
    })
}

/// Adds the check of this number. Its operands are a mask, and then the values to show.
pub(crate) fn check(
    builder: &mut Builder<'_>,
    number: usize,
    operands: &[BufferView],
) -> Result<()> {
    let (mut holds, axes) = (operands[0].clone(), Vec::from_iter(0..operands[0].rank()));
    if !axes.is_empty() {
        holds = builder.reduce(ReduceOp::All, &holds, &axes, DType::Bool)?;
    }
    Ok(builder.check(number, &holds, &operands[1..])?)
}

/// A formula holds only built-in dtypes, so elements of any other are chosen byte by byte.
pub(super) fn select(
    builder: &mut Builder<'_>,
    [mask, x, y]: [&BufferView; 3],
) -> Result<BufferView> {
    let (operands, dtype) = ([mask, x, y].map(BufferView::clone), x.dtype);
    if dtype.kind() != Kind::Custom {
        return Ok(builder.map(&Op::Select, &operands)?);
    } else if !can_reinterpret(builder, [dtype, DType::U8]) {
        return as_step(builder, &Op::Select, &operands, dtype, x.shape());
    }
    let output = builder.scratch(dtype, x.shape())?;
    let [x, y, bytes] = [x.parts(DType::U8)?, y.parts(DType::U8)?, output.parts(DType::U8)?];
    let mask = mask.spread(&Vec::from_iter(0..mask.rank()), bytes.shape())?;
    let chosen = builder.map(&Op::Select, &[mask, x, y])?;
    Ok(builder.copy(&chosen, &bytes).map(|()| output)?)
}

/// Whether the device stores both dtypes without padding, so that a view can read one as the other.
fn can_reinterpret(builder: &Builder<'_>, dtypes: [DType; 2]) -> bool {
    dtypes.iter().all(|&dtype| builder.target().element_bytes(dtype) == dtype.size())
}

/// The buffer has the wider of the two dtypes, so that it is aligned for both.
fn bitcast(
    builder: &mut Builder<'_>,
    x: &BufferView,
    dtype: DType,
    shape: &[usize],
) -> Result<BufferView> {
    let room = |dtype: DType| (dtype.alignment(), dtype.size());
    let viewed = |whole: &BufferView, dtype, shape| {
        Ok::<_, Error>(whole.parts(dtype)?.with_layout(Layout::row_major(shape)?))
    };
    if room(dtype) <= room(x.dtype) {
        return viewed(&builder.dense_copy(x)?, dtype, shape);
    }
    let output = builder.scratch(dtype, shape)?;
    Ok(builder.copy(x, &viewed(&output, x.dtype, x.shape())?).map(|()| output)?)
}

fn number(size: &DimExpr) -> Result<i64> {
    Ok(Sizes::default().value(size)?)
}

pub(super) fn numbers(sizes: &[DimExpr]) -> Result<Vec<i64>> {
    sizes.iter().map(number).collect()
}
