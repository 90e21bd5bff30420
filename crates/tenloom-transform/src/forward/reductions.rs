//! The derivatives of ops that combine many elements into one. None of them divides by a zero factor, and
//! equal extremes share equally.

use std::sync::Arc;

use tenloom_ops::{
    CumulativeOp, Dual, IndexAxes, IntoTerm, Op, ReduceOp, RuleError, ScatterOp, Term,
};
use tenloom_tensor::DType;

use super::elementwise::kink;
use super::rules::{Chain, Tangent};
use crate::arrivals::Arrivals;
use crate::products::{product_of_others, running_product_tangent};
use crate::terms::{cusp, total};

pub(super) fn reduce<'a>(
    op: ReduceOp,
    axes: &[usize],
    operand: Dual<'a>,
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let x = operand.value;
    let along = |direction: Term<'a>, sum| {
        operand.times(|| direction.conj()).map(|t| t.real_part().reduce(sum, axes))
    };
    Ok(match op {
        ReduceOp::SumOfSquares => along(x, ReduceOp::Sum).map(|t| t + t),
        ReduceOp::MeanOfSquares => along(x, ReduceOp::Mean).map(|t| t + t),
        ReduceOp::Norm | ReduceOp::RootMeanSquare => {
            // The reciprocal of a length at either end of the range would be out of it.
            let (length, digits) = (y.widened(), if y.dtype() == DType::F64 { 53 } else { 24 });
            let scale = 0.25.beside(length).unless(length.less(1.0), 2_f64.powi(digits));
            let scaled = length.unless(length.equal(0.0), 1.0) * scale;
            // Only a ratio near 1 is differentiated, so that higher derivatives stay in range too.
            let reciprocal = (1.0 / scaled).stop_gradient();
            let ratio = 1.0 / (scaled * reciprocal);
            let each =
                |factor: Term<'a>| factor.convert(x.widened().dtype()).unreduce(&x.shape(), axes);
            let direction =
                (x.widened() * each(scale) * each(reciprocal) * each(ratio)).convert(x.dtype());
            let sum = if op == ReduceOp::Norm { ReduceOp::Sum } else { ReduceOp::Mean };
            along(direction, sum).map(|t| t * (kink(y) + 1.0))
        }
        ReduceOp::Product => {
            let descending = (0..x.rank()).rev().filter(|axis| axes.contains(axis));
            let along = |x: Dual<'a>, axis| Dual {
                value: x.value.reduce(ReduceOp::Product, &[axis]),
                tangent: x.times(|| product_of_others(x.value, axis)).map(|t| t.sum(&[axis])),
            };
            descending.fold(operand, along).tangent
        }
        ReduceOp::Max | ReduceOp::Min => {
            let chosen = is_chosen(x, y.unreduce(&x.shape(), axes));
            let masked = operand.times_constant(|| chosen);
            masked.map(|t| t.sum(axes).absorbing_mul(1.0 / chosen.sum(axes)))
        }
        _ => return Err(RuleError::Missing),
    })
}

/// One where an element is the extreme that was found, and else zero.
fn is_chosen<'a>(x: Term<'a>, extreme: Term<'a>) -> Term<'a> {
    (x.equal(extreme) | x.is_nan()).convert(x.dtype())
}

pub(super) fn cumulative<'a>(
    op: CumulativeOp,
    axis: usize,
    operand: Dual<'a>,
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let x = operand.value;
    let running = |factors: Term<'a>, terms| factors.apply(Op::Recurrence { axis }, &[terms]);
    Ok(match op {
        CumulativeOp::Product => operand.tangent.map(|t| running_product_tangent([x, y, t], axis)),
        CumulativeOp::Max | CumulativeOp::Min => {
            let (chosen, stays) = (is_chosen(x, y), is_chosen(y.shifted(axis, 0.0), y));
            let masked = operand.times_constant(|| chosen);
            masked.map(|t| running(stays, t).absorbing_mul(1.0 / running(stays, chosen)))
        }
        _ => return Err(RuleError::Missing),
    })
}

pub(super) fn recurrence<'a>(
    axis: usize,
    factors: Dual<'a>,
    terms: Dual<'a>,
    y: Term<'a>,
) -> Tangent<'a> {
    total([factors.times_constant(|| y.shifted(axis, 0.0)), terms.tangent])
        .map(|t| factors.value.apply(Op::Recurrence { axis }, &[t]))
}

pub(super) fn scatter<'a>(
    op: ScatterOp,
    axes: &Arc<IndexAxes>,
    [target, indices, updates]: [Dual<'a>; 3],
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let (x, u) = (target.value, updates.value);
    let scatter = |op, first: Term<'a>, updates| {
        first.apply(Op::Scatter { op, axes: axes.clone() }, &[indices.value, updates])
    };
    let sum = |updates| scatter(ScatterOp::Add, x.zeros_like(), updates);
    Ok(match op {
        ScatterOp::Min | ScatterOp::Max => {
            let own = is_chosen(x, y);
            let arrived =
                is_chosen(u, Arrivals::new(&y.shape(), indices.value, axes, &u.shape()).read(y));
            total([target.times_constant(|| own), updates.times_constant(|| arrived).map(sum)])
                .map(|t| t.absorbing_mul(1.0 / (own + sum(arrived))))
        }
        ScatterOp::Mul => {
            let product = |updates| scatter(ScatterOp::Mul, x.zeros_like() + 1.0, updates);
            let of_updates = |t| product_tangent(u, t, &sum, &product).absorbing_mul(x);
            total([target.times(|| product(u)), updates.tangent.map(of_updates)])
        }
        _ => return Err(RuleError::Missing),
    })
}

type Combine<'a, 'f> = &'f dyn Fn(Term<'a>) -> Term<'a>;

/// The tangent of products whose factors `u` cannot be put in order. Those that are zero are kept apart: one
/// or two of them still matter to the first and second derivatives. With more, the third derivative is NaN.
fn product_tangent<'a>(
    u: Term<'a>,
    t: Term<'a>,
    sum: Combine<'a, '_>,
    product: Combine<'a, '_>,
) -> Term<'a> {
    let is_zero = u.equal(0.0);
    let nonzero = u.unless(is_zero, 1.0);
    let (zero, dzero) = (u.unless(!is_zero, 0.0), t.unless(!is_zero, 0.0));
    let count = sum(is_zero.convert(u.dtype()));
    let [has_one, has_two] = [1.0, 2.0].map(|zeros| count.equal(zeros).convert(u.dtype()));
    let of_pair = sum(dzero).absorbing_mul(sum(zero)) - sum(dzero.absorbing_mul(zero));
    let of_many = (sum(dzero) * cusp(sum(zero), 2)).unless(count.real_part().less(3.0), 0.0);
    let of_zeros = sum(dzero).absorbing_mul(has_one) + of_pair.absorbing_mul(has_two) + of_many;
    sum(t.unless(is_zero, 0.0).absorbing_mul(1.0 / nonzero)).absorbing_mul(product(u))
        + of_zeros.absorbing_mul(product(nonzero))
}
