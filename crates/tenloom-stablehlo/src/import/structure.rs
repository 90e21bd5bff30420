//! Constants, rearrangements and products.

use std::sync::Arc;

use tenloom_ops::{DimExpr, DotAxes, Op, Term};
use tenloom_tensor::{DType, Kind, Scalar};

use super::{Terms, Use, sizes};
use crate::Problem;
use crate::error::{Outcome, ensure};

pub(super) fn constant<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    Ok(vec![it.scope.recorder.constant(it.op.dense("value")?)?])
}

pub(super) fn iota<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (of, axis): (_, usize) = (it.op.result_type()?, it.op.integer("iota_dimension", None)?);
    let length = of.shape().get(axis).ok_or(Problem::Invalid("the axis must exist"))?.clone();
    let counts = Term::of(it.scope.recorder, Op::Iota { dtype: of.dtype(), length }, &[]);
    Ok(vec![counts.broadcast(of.shape(), &[axis])])
}

pub(super) fn dimension_size<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], axis): (_, usize) = (it.exactly()?, it.op.integer("dimension", None)?);
    let extent = x.shape().get(axis).ok_or(Problem::Invalid("the axis must exist"))?.clone();
    let dtype = it.op.result_type()?.dtype();
    Ok(vec![match extent.as_constant() {
        Some(extent) => Term::constant(it.scope.recorder, dtype, Scalar::Int(extent.into())),
        None => x.size(dtype, extent),
    }])
}

/// Unlike ours, this op also stretches axes of extent 1.
pub(super) fn broadcast<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], shape) = (it.exactly()?, it.op.result_type()?.shape());
    let (own, axes) = (x.shape(), it.op.integers::<usize>("broadcast_dimensions")?);
    ensure(own.len() == axes.len(), "there must be one dimension for each axis of the operand")?;
    let stays = |(extent, axis): &(DimExpr, usize)| {
        *extent != 1.into() || shape.get(*axis).is_none_or(|size| *size == 1.into())
    };
    let (kept, axes): (Vec<_>, Vec<_>) = own.into_iter().zip(axes).filter(stays).unzip();
    Ok(vec![x.reshape(&kept).broadcast(shape, &axes)])
}

pub(super) fn reshape<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [x] = it.exactly()?;
    Ok(vec![x.reshape(it.op.result_type()?.shape())])
}

pub(super) fn transpose<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    it.emit(Op::Transpose { axes: it.op.integers("permutation")? })
}

pub(super) fn reverse<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    it.emit(Op::Reverse { axes: it.op.integers("dimensions")? })
}

pub(super) fn concatenate<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    it.emit(Op::Concatenate { axis: it.op.integer("dimension", None)? })
}

pub(super) fn pad<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [low, high] = ["edge_padding_low", "edge_padding_high"].map(|name| it.op.sizes(name));
    it.emit(Op::Pad { low: low?, high: high?, interior: it.op.integers("interior_padding")? })
}

pub(super) fn slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [starts, limits, steps] =
        ["start_indices", "limit_indices", "strides"].map(|name| it.op.integers::<usize>(name));
    let (starts, limits, steps) = (starts?, limits?, steps?);
    let are_ordered = starts.iter().zip(&limits).all(|(start, limit)| start <= limit);
    ensure(are_ordered, "a start must not be past its limit")?;
    let lengths = limits.iter().zip(&starts).map(|(limit, start)| limit - start);
    let counts = lengths.zip(&steps).map(|(length, &step)| length.div_ceil(step.max(1)));
    it.emit(Op::Slice { sizes: sizes(counts), starts: sizes(starts), steps })
}

/// Precisions and algorithms are ignored: every product has the full precision of its operands.
pub(super) fn dot_general<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (operands, result) = (it.exactly()?, it.op.result_type()?.dtype());
    let dtype = product_dtype([operands[0].dtype(), operands[1].dtype(), result]);
    let [left, right] = operands.map(|operand| operand.convert(dtype));
    let batch = it.pairs("lhs_batching_dimensions", "rhs_batching_dimensions")?;
    let contracted = it.pairs("lhs_contracting_dimensions", "rhs_contracting_dimensions")?;
    let op = Op::DotGeneral { axes: Arc::new(DotAxes { batch, contracted }) };
    Ok(vec![left.apply(op, &[right]).convert(result)])
}

/// The dtype to multiply and add in. It holds the operands and the result, so that only the finished
/// sum is rounded.
pub(super) fn product_dtype(dtypes @ [.., result]: [DType; 3]) -> DType {
    if dtypes == [result; 3] {
        return result;
    }
    if !dtypes.iter().any(|dtype| dtype.is_inexact()) {
        // Integers wrap to the same value before the sum as after it.
        return if result == DType::Bool { DType::I64 } else { result };
    }
    let fits_f32 = |dtype: &DType| dtype.real().size() <= if dtype.is_inexact() { 4 } else { 2 };
    match (dtypes.iter().any(|dtype| dtype.kind() == Kind::Complex), dtypes.iter().all(fits_f32)) {
        (false, true) => DType::F32,
        (false, false) => DType::F64,
        (true, true) => DType::Complex32,
        (true, false) => DType::Complex64,
    }
}

impl<'r> Use<'_, 'r> {
    /// Applies `op` to the operands as they are.
    pub(super) fn emit(&self, op: Op) -> Terms<'r> {
        self.scope.recorder.apply(op, self.operands, Vec::new())
    }

    pub(super) fn pairs(
        &self,
        first: &'static str,
        second: &'static str,
    ) -> Outcome<Vec<[usize; 2]>> {
        let (firsts, seconds) = (self.op.integers(first)?, self.op.integers(second)?);
        ensure(firsts.len() == seconds.len(), "lists of paired dimensions must have one length")?;
        Ok(firsts.into_iter().zip(seconds).map(Into::into).collect())
    }
}
