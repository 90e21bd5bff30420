//! From instructions at known sizes and strides to a schedule.

mod builder;
mod contraction;
mod control;
mod elementwise;
mod group;
mod indexing;
mod intermediates;
mod pieces;
mod reduction;
mod scope;
mod structure;

use tenloom_kernels::Descriptor;
use tenloom_kernels::schedule::{Place, Schedule};
use tenloom_ops::{DimExpr, Op, UnaryOp, ValueType};
use tenloom_program::{Program, Sizes};
use tenloom_runtime::InputSignature;
use tenloom_runtime::planning::{Axes, Segment};
use tenloom_tensor::{DType, Scalar, Tensor};

use crate::compiled::Compiled;
use crate::{Outcome, unsupported};
use builder::Builder;
use contraction::{Arrangement, plain};
pub(crate) use elementwise::function_of;

/// What the results of a schedule must be like.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Results {
    RowMajor,
    Strided,
}

pub(crate) fn segment(
    program: &Program,
    segment: &Segment,
    inputs: &[InputSignature],
    sizes: &Sizes,
    results: Results,
) -> Outcome<Compiled> {
    let descriptors =
        inputs.iter().map(|input| Descriptor::new(input.dtype(), input.layout().clone()));
    let (mut builder, inputs) = Builder::new(descriptors.collect::<Result<_, _>>()?);
    let mut outputs = scope::lower(&mut builder, program, segment, inputs, sizes)?;
    for output in outputs
        .iter_mut()
        .filter(|output| results == Results::RowMajor && !output.layout().is_row_major())
    {
        *output = builder.dense_copy(output)?;
    }
    builder.finish(outputs)
}

/// The sizes in `op` and `results` must be numbers.
pub(crate) fn op(op: &Op, operands: &[&Tensor], results: &[ValueType]) -> Outcome<Schedule> {
    let (mut builder, operands) =
        Builder::new(operands.iter().map(|tensor| Descriptor::of(tensor)).collect());
    let shape = Sizes::default().shape(results.first().ok_or_else(|| unsupported(op))?)?;
    let places = builder.apply(
        op,
        &operands,
        &Axes::from_vec(shape),
        results.iter().map(ValueType::dtype),
    )?;
    Ok(builder.finish(places)?.schedule)
}

impl Builder {
    /// An op without bodies or effects. All its results have one shape.
    fn apply(
        &mut self,
        op: &Op,
        x: &[Place],
        shape: &[usize],
        dtypes: impl Iterator<Item = DType>,
    ) -> Outcome<Vec<Place>> {
        match op {
            Op::Sort { axis, keys, direction } if !shape.contains(&0) => {
                self.sort(x, *axis, *keys, *direction)
            }
            _ if shape.contains(&0) => {
                dtypes.map(|dtype| Ok(self.scratch(dtype, shape)?)).collect()
            }
            _ => dtypes.map(|dtype| self.single(op, x, dtype, shape)).collect(),
        }
    }

    /// An op with one result, which is not empty.
    fn single(&mut self, op: &Op, x: &[Place], dtype: DType, shape: &[usize]) -> Outcome<Place> {
        let known = |place: Option<Outcome<Place>>| place.ok_or_else(|| unsupported(op))?;
        let part = |part| Ok(x[0].pieces(dtype)?.index_axis(x[0].rank(), part)?);
        match op {
            Op::Constant { value, .. } => Ok(self.scalar(dtype, *value)?),
            Op::Size { size, .. } => Ok(self.scalar(dtype, Scalar::Int(number(size)?.into()))?),
            Op::Iota { .. } => self.iota(shape[0]).and_then(|counts| self.convert(&counts, dtype)),
            Op::Unary(UnaryOp::Real) => part(0),
            Op::Unary(UnaryOp::Imag) => part(1),
            Op::StopGradient => Ok(x[0].clone()),
            Op::Select => self.select([&x[0], &x[1], &x[2]]),
            Op::Convert { .. } => self.convert(&x[0], dtype),
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Clamp => {
                self.map(op, &Vec::from_iter(x), dtype)
            }
            Op::Bitcast { .. } => self.bitcast(&x[0], dtype, shape),
            Op::Reduce { op, axes } => self.reduce(*op, &x[0], axes, dtype),
            Op::ArgReduce { extreme, axis } => self.arg_reduce(*extreme, &x[0], *axis, shape),
            Op::Cumulative { op, axis } => known(self.running(*op, &x[0], *axis)),
            Op::Argsort { axis, direction } => self.sorting_order(x, *axis, *direction),
            Op::Transpose { axes } => Ok(x[0].with_layout(x[0].layout().permute(axes)?)),
            Op::Reshape { .. } => self.reshape(&x[0], shape),
            Op::Broadcast { axes, .. } => Ok(x[0].spread(axes, shape)?),
            Op::Slice { starts, steps, .. } => {
                structure::slice(&x[0], &numbers(starts)?, steps, shape)
            }
            Op::Pad { .. } | Op::PadTo { .. } | Op::Concatenate { .. } => {
                self.pieces_of(op, x, shape).and_then(|pieces| self.assemble(&pieces))
            }
            Op::Reverse { axes } => structure::reverse(&x[0], axes),
            Op::Diagonal { axes } => Ok(x[0].with_layout(x[0].layout().diagonal(0, *axes)?)),
            Op::EmbedDiagonal => self.embed_diagonal(&x[0], shape),
            Op::Triangle { keep, shift } => self.triangle(&x[0], *keep, *shift),
            Op::Gather { axes, .. } => self.gather_op(axes, &x[0], &x[1], shape),
            Op::Scatter { op, axes } => known(self.scatter_op(*op, axes, [&x[0], &x[1], &x[2]])),
            Op::DynamicSlice { .. } => self.dynamic_slice(&x[0], &x[1..], shape),
            Op::DynamicUpdateSlice => self.dynamic_update_slice(&x[0], &x[1], &x[2..]),
            Op::DotGeneral { .. } | Op::Einsum { .. } => self.contraction(
                op,
                x.iter().cloned().map(plain).collect(),
                Arrangement::Order(&[]),
            ),
            _ => Err(unsupported(op).into()),
        }
    }
}

fn number(size: &DimExpr) -> Outcome<i64> {
    Ok(Sizes::default().value(size)?)
}

fn numbers(sizes: &[DimExpr]) -> Outcome<Vec<i64>> {
    sizes.iter().map(number).collect()
}
