//! The ops that only the derivatives of factorisations contain.

use tenloom_ops::linalg::{Basis, COTANGENT_ROUNDINGS, epsilon};
use tenloom_ops::{ReduceOp, Term};
use tenloom_tensor::DType;

use super::{in_all, nan_where, peak, size};

pub(super) fn absorbing_matmul<'p>(a: Term<'p>, b: Term<'p>) -> Term<'p> {
    let product = a.matmul(b);
    product.unless((in_all(a.equal(0.0)) | in_all(b.equal(0.0))).repeated(product), 0.0)
}

/// The largest element without its sign and mantissa, but not so near the ends of the range that its reciprocal is beyond.
pub(super) fn matrix_scale(a: Term<'_>) -> Term<'_> {
    let largest = peak(a);
    let exponent = (largest.bitcast(DType::I64) >> 52).maximum(23).minimum(2023);
    (exponent << 52).bitcast(DType::F64).unless(largest.equal(0.0), 1.0)
}

/// Zero where a gap is zero or infinite.
pub(super) fn over_gaps<'p>(change: Term<'p>, gaps: Term<'p>) -> Term<'p> {
    (change / gaps).masked(gaps.is_finite() & gaps.not_equal(0.0))
}

/// The cotangent over the gaps, without what is only rounding error. NaN if anything more meets a gap of zero.
pub(super) fn over_gaps_transposed<'p>(basis: Basis, operands: &[Term<'p>]) -> Term<'p> {
    let [gaps, scale, gradient, given] = [0, 1, 2, 3].map(|i| operands[i]);
    let (precision, numbers) = (epsilon(given.dtype()), given.masked(!given.is_nan()));
    // Only the leading square has mirror images. The other rows meet columns of zeros.
    let [n, k] = given.matrix_shape();
    let x = match basis {
        Basis::Oblique => given,
        _ => given - given.first_rows(&k).hermitian_part().resized(&given.shape()),
    };

    let noise =
        size(numbers).reduce(ReduceOp::Max, &[x.row_axis()]) * (COTANGENT_ROUNDINGS * precision);
    let (first, second) =
        (noise.padded(noise.last_axis(), 0.into(), n - k).repeated(x), noise.per_column(x));
    let counts = size(x).greater(first + second) | !x.is_finite();

    let whole = peak(numbers).maximum(peak(gradient) * peak(scale));
    let is_lost = gaps.equal(0.0) & size(x).greater((whole * precision.cbrt()).repeated(x));
    nan_where(
        over_gaps(x, gaps).masked(counts).unless(gaps.equal(0.0) & !x.is_finite(), x),
        !in_all(!is_lost),
    )
}
