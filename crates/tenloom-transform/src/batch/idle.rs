//! Keeping the examples that do not need a branch out of its gradient.
//!
//! Their cotangents are zero, which elementwise rules keep so. A contraction or a rule of the user's makes NaN of a
//! zero and an infinity, and adds that to the gradient of whatever the examples share.

use tenloom_ops::{Batched, Op, ReduceOp, Term};
use tenloom_program::Program;
use tenloom_tensor::Kind;

use crate::builder::contains;

/// A branch's arguments, in which each example outside the `mask` has the values of one within it, as constants.
pub(super) fn shielded<'b>(
    branch: &Program,
    arguments: &[Batched<'b>],
    mask: Term<'b>,
) -> Vec<Batched<'b>> {
    if !contains(branch, &spoils_zeros) {
        return arguments.into();
    }
    let size = mask.shape().remove(0);
    let any = mask.reduce(ReduceOp::Any, &[0]);
    let model = mask.positions(0).masked(mask).reduce(ReduceOp::Max, &[0]);
    let shield = |&Batched { term: x, is_batched }: &Batched<'b>| {
        let shape = x.shape();
        let constant = if x.dtype().is_inexact() { x.stop_gradient() } else { x };
        let term = match (is_batched, x.dtype().kind()) {
            (false, Kind::Float | Kind::Complex) => constant.unless(any.broadcast(&shape, &[]), x),
            (false, _) | (_, Kind::Custom) => x,
            (true, kind) => {
                // An empty batch has no row to take, so the one row is summed.
                let sizes = [&[size.minimum(1)], &shape[1..]].concat();
                let mut starts = vec![model.zeros_like(); shape.len()];
                starts[0] = model;
                let sum = if kind == Kind::Bool { ReduceOp::Any } else { ReduceOp::Sum };
                let row = constant.apply(Op::DynamicSlice { sizes }, &starts).reduce(sum, &[0]);
                row.unreduce(&shape, &[0]).unless(mask.broadcast(&shape, &[0]), x)
            }
        };
        Batched { term, is_batched }
    };
    arguments.iter().map(shield).collect()
}

/// Whether the op's gradient may turn a zero cotangent into NaN.
fn spoils_zeros(op: &Op) -> bool {
    matches!(op, Op::Einsum { .. } | Op::DotGeneral { .. } | Op::EinsumDerivative { .. })
        || matches!(
            op,
            Op::Convolution { .. } | Op::GroupedProduct { .. } | Op::CustomDerivative { .. }
        )
}
