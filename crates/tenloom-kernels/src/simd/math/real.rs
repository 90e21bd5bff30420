//! Functions of floats whose results are exact.

use super::value::{Integer, Mask, Real, Rounding};

/// The maximum of IEEE 754, which puts -0 below 0 and gives NaN if either operand is.
///
/// The two ways round, a choice differs only between the zeros and for a NaN, whose bits stay a NaN's when more are set.
#[inline(always)]
pub(crate) fn maximum<T: Real>(x: T, y: T) -> T {
    let (a, b) = (x.at_least(y).to_bits(), y.at_least(x).to_bits());
    T::from_bits((a | b) & !((a ^ b) & T::sign_bit()))
}

#[inline(always)]
pub(crate) fn minimum<T: Real>(x: T, y: T) -> T {
    T::from_bits(x.at_most(y).to_bits() | y.at_most(x).to_bits())
}

/// ±1, or the operand itself if that is a zero or NaN.
#[inline(always)]
pub(crate) fn sign<T: Real>(x: T) -> T {
    x.abs().greater(T::of(0.0)).select(T::of(1.0).copysign(x), x)
}

#[inline(always)]
pub(crate) fn round_ties_away<T: Real>(x: T) -> T {
    let below_half = T::from_bits(T::of(0.5).to_bits().wrapping_sub(Integer::of(1)));
    (x + below_half.copysign(x)).round_to(Rounding::TowardsZero)
}

/// The remainder of a truncated division, and whether it is right. It is if the quotient is a small enough number.
#[inline(always)]
pub(crate) fn moderate_rem<T: Real>(x: T, y: T) -> (T, T::Mask) {
    let quotient = (x.abs() / y.abs()).round_to(Rounding::TowardsZero);
    let rest = (-quotient).mul_add(y.abs(), x.abs());
    // The division may have rounded up to the next whole number.
    let rest = rest.less(T::of(0.0)).select(rest + y.abs(), rest);
    let is_small = quotient.less(T::of((1_u64 << T::FRACTION_BITS) as f64));
    (rest.copysign(x), is_small & y.is_finite())
}

/// Adding this rounds a small number to an integer, which the sum's low bits then hold.
#[inline(always)]
pub(crate) fn integer_shift<T: Real>() -> T {
    T::of(1.5 * (1_u64 << T::FRACTION_BITS) as f64)
}

/// The float of a signed integer that has at most [`Real::FRACTION_BITS`] bits.
#[inline(always)]
pub(crate) fn from_small_integer<T: Real>(bits: T::Bits) -> T {
    T::from_bits(integer_shift::<T>().to_bits().wrapping_add(bits)) - integer_shift()
}

/// The inverse of [`from_small_integer`].
#[inline(always)]
pub(crate) fn to_small_integer<T: Real>(whole: T) -> T::Bits {
    (whole + integer_shift()).to_bits().wrapping_sub(integer_shift::<T>().to_bits())
}

/// A product, and its rounding error.
#[inline(always)]
pub(crate) fn exact_product<T: Real>(a: T, b: T) -> (T, T) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// A sum, and its rounding error. The first term must have the larger exponent.
#[inline(always)]
pub(crate) fn exact_sum<T: Real>(large: T, small: T) -> (T, T) {
    (large + small, small - (large + small - large))
}
