//! The definition of each op that only moves elements: where each element of the result comes from.

use tenloom_ops::{DimExpr, Op, Triangle};
use tenloom_runtime::Result;
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use crate::elements::{Index, assemble, ravel, rearrange, unravel, value, with};
use crate::{indexing, unsupported};

pub(crate) fn evaluate(
    op: &Op,
    operands: &[&Tensor],
    dtype: DType,
    shape: &[usize],
) -> Result<Tensor> {
    let x = *operands.first().ok_or_else(|| unsupported(op))?;
    let by_axis = |f: &dyn Fn(&[usize], usize) -> usize| {
        rearrange(x, shape, |at| Some((0..x.rank()).map(|axis| f(at, axis)).collect()))
    };
    let number = |size: &DimExpr| i128::from(size.as_constant().unwrap_or_default());
    match op {
        Op::Select => assemble(dtype, shape, |at| {
            Ok(Some((operands[if value(x, at)? == Scalar::Bool(true) { 1 } else { 2 }], at.into())))
        }),
        Op::Bitcast { .. } => {
            let dense = rearrange(x, x.shape(), |at| Some(at.into()))?;
            Ok(dense.reinterpret(0, dtype, Layout::row_major(shape)?)?)
        }
        Op::Transpose { axes } => {
            by_axis(&|at, axis| at[axes.iter().take_while(|&&a| a != axis).count()])
        }
        Op::Reshape { .. } | Op::StopGradient => {
            rearrange(x, shape, |at| Some(unravel(ravel(at, shape), x.shape())))
        }
        Op::Broadcast { axes, .. } => by_axis(&|at, axis| at[axes[axis]]),
        Op::Slice { starts, steps, .. } => {
            by_axis(&|at, a| number(&starts[a]) as usize + at[a] * steps[a])
        }
        Op::Reverse { axes } => {
            by_axis(&|at, a| if axes.contains(&a) { shape[a] - 1 - at[a] } else { at[a] })
        }
        Op::Diagonal { axes } => by_axis(&|at, axis| match axes.contains(&axis) {
            true => at[at.len() - 1],
            false => at[axis - axes.iter().filter(|&&removed| removed < axis).count()],
        }),
        Op::Pad { low, interior, .. } => assemble(dtype, shape, |at| {
            let source = |axis: usize| {
                let distance = at[axis] as i128 - number(&low[axis]);
                let period = interior[axis] as i128 + 1;
                let position = usize::try_from(distance / period).ok();
                position.filter(|&i| distance % period == 0 && i < x.shape()[axis])
            };
            let source: Option<Index> = (0..x.rank()).map(source).collect();
            Ok(Some(source.map_or((operands[1], Vec::new()), |at| (x, at))))
        }),
        Op::Concatenate { axis } => assemble(dtype, shape, |at| {
            let mut all = operands.iter().flat_map(|&x| (0..x.shape()[*axis]).map(move |i| (x, i)));
            Ok(all.nth(at[*axis]).map(|(x, i)| (x, with(at, *axis, i))))
        }),
        Op::EmbedDiagonal => rearrange(x, shape, |at| {
            (at[x.rank() - 1] == at[x.rank()]).then(|| at[..x.rank()].into())
        }),
        Op::Triangle { keep, shift } => rearrange(x, shape, |at| {
            let above = at[at.len() - 1] as i64 - at[at.len() - 2] as i64;
            let is_kept = if *keep == Triangle::Lower { above <= *shift } else { above >= *shift };
            is_kept.then(|| at.into())
        }),
        Op::PadTo { axis, .. } => {
            rearrange(x, shape, |at| (at[*axis] < x.shape()[*axis]).then(|| at.into()))
        }
        _ => indexing::evaluate(op, operands, shape),
    }
}
