//! The tangents of each op's results. Reverse mode and higher orders follow from these rules.
//!
//! A tangent meets a partial derivative in one of three products, which differ in the zeros that stay zero beside
//! an infinity or a NaN:
//!
//! | product | for a partial that | what stays zero |
//! | --- | --- | --- |
//! | [`Chain::times_constant`] | is the same at all points nearby | either factor |
//! | [`Chain::times`] | is finite where the function is | the tangent |
//! | `*` and `/` | may be infinite, or have an infinite derivative | the tangent, outside its [support](crate::builder::Support) |

use tenloom_ops::{
    BinaryOp, CumulativeOp, Dual, Op, ReduceOp, RuleError, ScatterOp, Term, UnaryOp,
};

use super::{contractions, elementwise, reductions};
use crate::terms::{checked, values_of};
use crate::{grouped, linalg};

/// A tangent, or `None` for zero.
pub(super) type Tangent<'a> = Option<Term<'a>>;

/// A partial derivative is computed only if there is a tangent.
pub(super) trait Chain<'a> {
    fn times(self, partial: impl FnOnce() -> Term<'a>) -> Tangent<'a>;

    fn times_constant(self, partial: impl FnOnce() -> Term<'a>) -> Tangent<'a>;

    /// For a partial that is another operand.
    fn times_operand(self, other: Dual<'a>) -> Tangent<'a>;
}

impl<'a> Chain<'a> for Dual<'a> {
    fn times(self, partial: impl FnOnce() -> Term<'a>) -> Tangent<'a> {
        self.tangent.map(|tangent| tangent.left_absorbing_mul(partial()))
    }

    fn times_constant(self, partial: impl FnOnce() -> Term<'a>) -> Tangent<'a> {
        self.tangent.map(|tangent| tangent.absorbing_mul(partial()))
    }

    fn times_operand(self, other: Dual<'a>) -> Tangent<'a> {
        match other.tangent {
            Some(_) => self.times(|| other.value),
            None => self.times_constant(|| other.value),
        }
    }
}

/// For an op without bodies whose results `y` can have a derivative. Some operand must have a tangent.
pub(crate) fn tangents<'a>(
    op: &Op,
    x: &[Dual<'a>],
    y: &[Term<'a>],
) -> Result<Vec<Tangent<'a>>, RuleError> {
    Ok(vec![match *op {
        _ if is_linear(op) => {
            let operand = |x: &Dual<'a>| {
                if x.value.dtype().is_inexact() { x.tangent_or_zero() } else { x.value }
            };
            Some(Term::of(y[0].emitter(), op.clone(), &Vec::from_iter(x.iter().map(operand))))
        }
        Op::GroupedMatrix { op, ref group } => return grouped::matrix_tangents(op, group, x[0], y),
        _ if op.is_linalg() => return linalg::tangents(op, x, y),
        Op::Unary(op) => elementwise::unary(op, x[0], y[0])?,
        Op::Binary(op) => elementwise::binary(op, x[0], x[1], y[0])?,
        Op::Clamp => elementwise::clamp(x[0], x[1], x[2]),
        Op::Reduce { op, ref axes } => reductions::reduce(op, axes, x[0], y[0])?,
        Op::Cumulative { op, axis } => reductions::cumulative(op, axis, x[0], y[0])?,
        Op::Recurrence { axis } => reductions::recurrence(axis, x[0], x[1], y[0]),
        Op::Scatter { op, ref axes } => reductions::scatter(op, axes, [x[0], x[1], x[2]], y[0])?,
        Op::DotGeneral { .. }
        | Op::Einsum { .. }
        | Op::Convolution { .. }
        | Op::GroupedProduct { .. } => contractions::einsum(op, x)?,
        Op::EinsumDerivative { ref derivative } => {
            return contractions::einsum_derivative(derivative, x);
        }
        Op::Sort { axis, keys, direction } => {
            let order =
                Term::of(y[0].emitter(), Op::Argsort { axis, direction }, &values_of(&x[..keys]));
            return Ok(x.iter().map(|x| x.tangent.map(|t| t.take_along(axis, order))).collect());
        }
        Op::Truncate { ref axes } => {
            let length = &y[0].shape()[axes[0]];
            let cut = |(x, &axis): (&Dual<'a>, _)| x.tangent.map(|t| t.slice(axis, 0, length, 1));
            return Ok(x.iter().zip(axes).map(cut).collect());
        }
        Op::Extension(ref extension) => {
            let types =
                Vec::from_iter(y.iter().map(|y| y.dtype().is_inexact().then(|| y.value_type())));
            let given = checked(extension.jvp(x, y)?, &types)?.into_iter().zip(types);
            return Ok(given.map(|(tangent, of)| of.and(Some(tangent))).collect());
        }
        _ => return Err(RuleError::Missing),
    }])
}

/// Whether the op's rule may multiply a tangent with `*` or `/`.
pub(crate) fn may_be_singular(op: &Op) -> bool {
    if let Op::Unary(op) = *op {
        return elementwise::may_be_singular(op);
    }
    op.is_linalg()
        || matches!(
            op,
            Op::Binary(BinaryOp::Div | BinaryOp::Pow | BinaryOp::Atan2)
                | Op::Reduce { op: ReduceOp::Norm | ReduceOp::RootMeanSquare, .. }
                | Op::Scatter { op: ScatterOp::Mul, .. }
                | Op::CustomDerivative { .. }
                | Op::Extension(_)
        )
}

/// Whether the op is linear over the reals in all its float and complex operands together.
pub(crate) fn is_linear(op: &Op) -> bool {
    matches!(
        op,
        Op::Unary(UnaryOp::Neg | UnaryOp::Conj | UnaryOp::Real | UnaryOp::Imag)
            | Op::Binary(BinaryOp::Complex)
            | Op::Select
            | Op::Convert { .. }
            | Op::Bitcast { .. }
            | Op::Reduce { op: ReduceOp::Sum | ReduceOp::Mean, .. }
            | Op::Cumulative { op: CumulativeOp::Sum, .. }
            | Op::Transpose { .. }
            | Op::Reshape { .. }
            | Op::Broadcast { .. }
            | Op::Slice { .. }
            | Op::Pad { .. }
            | Op::PadTo { .. }
            | Op::Concatenate { .. }
            | Op::Reverse { .. }
            | Op::Diagonal { .. }
            | Op::EmbedDiagonal
            | Op::Triangle { .. }
            | Op::Gather { .. }
            | Op::GroupedCopy { .. }
            | Op::Scatter { op: ScatterOp::Set | ScatterOp::Add, .. }
            | Op::DynamicSlice { .. }
            | Op::DynamicUpdateSlice
    )
}
