//! From an op at known sizes and strides to its routine.

mod builder;
mod contraction;
mod elementwise;
mod indexing;
mod reduction;
mod structure;

use tenloom_ops::{DimExpr, Op, ValueType};
use tenloom_program::Sizes;
use tenloom_runtime::{InputSignature, Result};
use tenloom_tensor::{DType, Scalar};

use crate::place::Place;
use crate::routine::Routine;
use crate::unsupported;
use builder::Builder;

/// The sizes in `op` and `results` must be numbers.
pub(crate) fn op(op: &Op, operands: Vec<InputSignature>, results: &[ValueType]) -> Result<Routine> {
    let (mut builder, operands) = Builder::new(operands);
    // Every op that has a routine has results of one shape.
    let shape = Sizes::default().shape(results.first().ok_or_else(|| unsupported(op))?)?;
    let places = match op {
        _ if shape.contains(&0) => {
            results.iter().map(|of| builder.scratch(of.dtype(), &shape)).collect()
        }
        Op::Sort { axis, keys, direction } => builder.sort(&operands, *axis, *keys, *direction),
        _ => builder.single(op, &operands, results[0].dtype(), &shape).map(|place| vec![place]),
    }?;
    Ok(builder.finish(places))
}

/// A routine that copies its operand to row-major order.
pub(crate) fn dense_copy(operand: InputSignature) -> Result<Routine> {
    let (mut builder, operands) = Builder::new(vec![operand]);
    let copy = builder.copy(&operands[0])?;
    Ok(builder.finish(vec![copy]))
}

impl Builder {
    /// An op with one result, which is not empty.
    fn single(&mut self, op: &Op, x: &[Place], dtype: DType, shape: &[usize]) -> Result<Place> {
        let known = |place: Option<Result<Place>>| place.ok_or_else(|| unsupported(op))?;
        match op {
            Op::Constant { value, .. } => self.scalar(dtype, *value),
            Op::Size { size } => self.scalar(dtype, Scalar::Int(number(size)?.into())),
            Op::Iota { .. } => self.iota(shape[0]).and_then(|counts| self.convert(&counts, dtype)),
            Op::Unary(op) => known(self.unary(*op, &x[0], dtype)),
            Op::Binary(op) => known(self.binary(*op, [&x[0], &x[1]], dtype)),
            Op::Compare(op) => known(self.compare(*op, [&x[0], &x[1]])),
            Op::Select => self.select([&x[0], &x[1], &x[2]]),
            Op::Clamp => self.map(tenloom_kernels::Function::CLAMP, &[&x[0], &x[1], &x[2]], dtype),
            Op::Convert { .. } => self.convert(&x[0], dtype),
            Op::Bitcast { .. } => self.bitcast(&x[0], dtype, shape),
            Op::Reduce { op, axes } => known(self.reduce(*op, &x[0], axes, dtype)),
            Op::ArgReduce { extreme, axis } => self.arg_reduce(*extreme, &x[0], *axis, shape),
            Op::Cumulative { op, axis } => known(self.cumulative(*op, &x[0], *axis)),
            Op::Argsort { axis, direction } => self.argsort(x, *axis, *direction),
            Op::Transpose { axes } => Ok(x[0].with_layout(x[0].layout.permute(axes)?)),
            Op::Reshape { .. } => self.reshape(&x[0], shape),
            Op::Broadcast { axes, .. } => x[0].spread(axes, shape),
            Op::Slice { starts, steps, .. } => {
                structure::slice(&x[0], &numbers(starts)?, steps, shape)
            }
            Op::Pad { low, interior, .. } => {
                self.pad(&x[0], &x[1], &numbers(low)?, interior, shape)
            }
            Op::PadTo { .. } => {
                let (zero, rank) = (self.zero(dtype)?, shape.len());
                self.pad(&x[0], &zero, &vec![0; rank], &vec![0; rank], shape)
            }
            Op::Concatenate { axis } => self.concatenate(x, *axis, shape),
            Op::Reverse { axes } => structure::reverse(&x[0], axes),
            Op::Diagonal { axes } => Ok(x[0].with_layout(x[0].layout.diagonal(0, *axes)?)),
            Op::EmbedDiagonal => self.embed_diagonal(&x[0], shape),
            Op::Triangle { keep, shift } => self.triangle(&x[0], *keep, *shift),
            Op::Gather { axes, .. } => self.gather(axes, &x[0], &x[1], shape),
            Op::Scatter { op, axes } => known(self.scatter(*op, axes, [&x[0], &x[1], &x[2]])),
            Op::DynamicSlice { .. } => self.dynamic_slice(&x[0], &x[1..], shape),
            Op::DynamicUpdateSlice => self.dynamic_update_slice(&x[0], &x[1], &x[2..]),
            Op::DotGeneral { axes } => self.dot_general(axes, x),
            Op::Einsum { equation } => self.einsum(equation, x),
            _ => Err(unsupported(op)),
        }
    }
}

fn number(size: &DimExpr) -> Result<i64> {
    Ok(Sizes::default().value(size)?)
}

fn numbers(sizes: &[DimExpr]) -> Result<Vec<i64>> {
    sizes.iter().map(number).collect()
}
