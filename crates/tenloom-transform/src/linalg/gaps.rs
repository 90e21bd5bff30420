//! Dividing by the gaps between values that are close, or equal.
//!
//! A change `E` of a matrix rotates its vectors by `E / gap`. A function that does not care about the basis has a
//! cotangent for that rotation which is only rounding error, and dividing it by a small gap would drown the gradient.
//! So the transpose leaves such a cotangent out, and fails if a real one meets a gap of zero.

use tenloom_ops::linalg::{Basis, COTANGENT_ROUNDINGS, epsilon};
use tenloom_ops::{Dual, Op, Term};

use super::{peak, reciprocal_unless};

/// The rotation and the change again. `scale` is the size of each matrix's values.
pub(super) fn divide<'a>(
    basis: Basis,
    change: Term<'a>,
    gaps: Term<'a>,
    scale: Term<'a>,
) -> [Term<'a>; 2] {
    let scale = scale.reshape(&[scale.shape(), vec![1.into(); 2]].concat());
    let [gaps, scale] = [gaps, scale].map(|x| x.convert(change.dtype()));
    gaps.results(Op::DivideByGaps { basis }, &[scale, change])
}

pub(super) fn tangents<'a>(basis: Basis, x: &[Dual<'a>], rotation: Term<'a>) -> [Term<'a>; 2] {
    let [moved, change] =
        x[0].value.results(Op::DivideByGaps { basis }, &[x[1].value, x[2].tangent_or_zero()]);
    [with_moving_gaps(moved, x[0], rotation), change]
}

pub(super) fn tangent_of_transposed<'a>(basis: Basis, x: &[Dual<'a>], y: Term<'a>) -> Term<'a> {
    let [gradient, given] = [x[2], x[3]].map(Dual::tangent_or_zero);
    let moved =
        x[0].value.apply(Op::DivideByGapsTransposed { basis }, &[x[1].value, gradient, given]);
    let is_unresolved = is_unresolved([0, 1, 2, 3].map(|i| x[i].value.stop_gradient()), y);
    with_moving_gaps(moved, x[0], y).unless(is_unresolved, given * f64::NAN)
}

/// Adds to the tangent of a quotient what a change of the gaps gives it.
fn with_moving_gaps<'a>(tangent: Term<'a>, gaps: Dual<'a>, quotient: Term<'a>) -> Term<'a> {
    let Dual { value: gaps, tangent: Some(change) } = gaps else { return tangent };
    let rate = reciprocal_unless(gaps, gaps.equal(0.0) | gaps.abs().equal(f64::INFINITY));
    tangent - change * rate * quotient
}

/// The pairs whose second derivative would be rounding error. Its terms are as large as `1 / gap²`, and cancel if the
/// function hardly depends on the basis.
fn is_unresolved<'a>([gaps, scale, gradient, given]: [Term<'a>; 4], y: Term<'a>) -> Term<'a> {
    let largest = |x: Term<'a>| peak(x, &[x.row_axis(), x.last_axis()]).repeated(gaps);
    let scale = largest(scale);
    let whole = largest(given).maximum(largest(gradient) * scale);
    let is_invariant = (largest(y.stop_gradient()) * scale).less_equal(whole * COTANGENT_ROUNDINGS);
    // What a rotation of each pair acts on: the cotangents of its vectors, and its block of the gradient.
    let [n, k] = gaps.matrix_shape();
    let diagonal = gradient.first_rows(&k).diagonal();
    let of_rows = diagonal.padded(diagonal.last_axis(), 0.into(), n - &k).repeated(gaps);
    let block = gradient.abs() + (diagonal.per_column(gaps) - of_rows).abs();
    let shares = (peak(given, &[given.row_axis()]).per_column(gaps) + block * scale) / whole;
    let mirrored = shares.first_rows(&k).t().resized(&shares.shape());
    let noise = shares.maximum(mirrored) * epsilon(given.dtype()).powf(2.0 / 3.0);
    let gaps = gaps.abs() / scale;
    gaps.greater(0.0) & gaps.less(noise.sqrt()) & is_invariant
}
