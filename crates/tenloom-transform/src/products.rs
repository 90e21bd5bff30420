//! Parts of the derivatives of products, whose partial products may leave the dtype's range although
//! the derivative does not.

use tenloom_ops::{CumulativeOp, Op, ReduceOp, Term};
use tenloom_tensor::DType;

/// For each element, the product of the others along an axis.
pub(crate) fn product_of_others<'a>(x: Term<'a>, axis: usize) -> Term<'a> {
    let (dtype, x) = (x.dtype(), x.widened());
    let running = Op::Cumulative { op: CumulativeOp::Product, axis };
    let [earlier, later] =
        [x, x.reversed(axis)].map(|x| x.shifted(axis, 1.0).apply(running.clone(), &[]));
    let later = later.reversed(axis);

    // Where one side has left the range, the whole product is divided instead. That is exact at a zero
    // too, if the zero is left out of the product and no other element is one.
    let along = |op, x: Term<'a>| x.reduce(op, &[axis]).unreduce(&earlier.shape(), &[axis]);
    let is_zero = x.equal(0.0);
    let divisor = x.unless(is_zero, 1.0);
    let whole = along(ReduceOp::Product, divisor);
    let is_zero = is_zero.convert(DType::I32);
    let has_zero_elsewhere = along(ReduceOp::Sum, is_zero).greater(is_zero);
    let is_lost = !(is_normal(earlier) & is_normal(later)) & !has_zero_elsewhere;
    earlier.absorbing_mul(later).unless(is_lost & is_normal(whole), whole / divisor).convert(dtype)
}

/// The tangent of `y`, the running product of `x` along an axis, for a tangent `t` of `x`.
pub(crate) fn running_product_tangent<'a>([x, y, t]: [Term<'a>; 3], axis: usize) -> Term<'a> {
    let (dtype, [x, y, t]) = (x.dtype(), [x, y, t].map(Term::widened));
    // The transposed recurrence forms the quotients of running products. In a lane where one of those may
    // be out of range, the terms are divided by `x` and multiplied by `y` instead, and the factors are 1.
    let (size, earlier) = (y.abs().stop_gradient(), y.shifted(axis, 1.0));
    let is_ordinary = is_normal(size);
    let extreme = |op| size.unless(!is_ordinary, 1.0).reduce(op, &[axis]);
    let any = |mask: Term<'a>| mask.reduce(ReduceOp::Any, &[axis]);
    let swings = !is_normal(extreme(ReduceOp::Min) / extreme(ReduceOp::Max));
    let comes_back = any(is_ordinary & !is_normal(earlier));
    let divides = ((swings | comes_back) & !any(!is_normal(x))).unreduce(&x.shape(), &[axis]);

    let terms = t.absorbing_mul(earlier.unless(divides, 1.0 / x.unless(!divides, 1.0)));
    let sums = x.unless(divides, 1.0).apply(Op::Recurrence { axis }, &[terms]);
    sums.absorbing_mul(y.unless(!divides, 1.0)).convert(dtype)
}

/// Whether the magnitude of each `f32`, `f64` or complex number is finite, and neither zero nor subnormal.
fn is_normal(x: Term<'_>) -> Term<'_> {
    let (least, largest) = match x.dtype().real() {
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    x.abs().greater_equal(least) & x.abs().less_equal(largest)
}
