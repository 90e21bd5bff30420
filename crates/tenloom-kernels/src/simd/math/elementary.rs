//! Elementary functions of floats, without branches.
//!
//! Each reduces its argument to a short interval, and evaluates a polynomial there. A function that also gives a mask
//! says by it whether the value is accurate.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E, SQRT_2};

use super::constants::{ATANH_TAIL, constants};
use super::real::{exact_product, exact_sum, from_small_integer, integer_shift};
use super::value::{Integer, Mask, Real, Rounding, Value};

#[inline(always)]
fn polynomial<T: Real>(x: T, coefficients: &[f64]) -> T {
    let mut degree = coefficients.len() - 1;
    let mut sum = T::of(coefficients[degree]);
    while degree > 0 {
        degree -= 1;
        sum = sum.mul_add(x, T::of(coefficients[degree]));
    }
    sum
}

/// `x + low = n·ln(2) + r`, where `low` is below the last place of `x`. Gives `n` in the low bits, and `exp(r) - 1`.
#[inline(always)]
fn reduce<T: Real>(x: T, low: Option<T>) -> (T::Bits, T) {
    let (coefficients, ln_2) = (constants::<T>().exp, constants::<T>().ln_2);
    let shifted = x.mul_add(T::of(LOG2_E), integer_shift());
    let n = shifted - integer_shift();
    let exact = n.mul_add(T::of(-ln_2[0]), x);
    let Some(low) = low else {
        let r = n.mul_add(T::of(-ln_2[1]), exact);
        return (shifted.to_bits(), (r * r).mul_add(polynomial(r, coefficients), r));
    };
    let rest = n.mul_add(T::of(-ln_2[1]), low);
    let r = exact + rest;
    (shifted.to_bits(), exact + (r * r).mul_add(polynomial(r, coefficients), rest))
}

/// `x` times two to the power in the low bits of `n`. The result must be a normal number.
#[inline(always)]
fn scaled<T: Real>(x: T, n: T::Bits) -> T {
    T::from_bits(n.shift_left(Integer::of(T::FRACTION_BITS)).wrapping_add(x.to_bits()))
}

#[inline(always)]
fn exp_of_sum<T: Real>(x: T, low: Option<T>) -> T {
    let [least, most] = constants::<T>().exp_range;
    // Underflow is slow, so a result that is sure to be 0 does not go through it.
    let is_zero = x.less(T::of(least));
    let (n, excess) = reduce(is_zero.select(T::of(0.0), x.at_most(T::of(most))), low);
    // Two factors reach the subnormals and infinity.
    let half = n.shift_right_logical(Integer::of(1));
    let (first, second) = (scaled(T::of(1.0), half), scaled(T::of(1.0), n.wrapping_sub(half)));
    is_zero.select(T::of(0.0), first.mul_add(excess, first) * second)
}

#[inline(always)]
pub(crate) fn exp<T: Real>(x: T) -> T {
    exp_of_sum(x, None)
}

/// `exp(x) - 1`, where `exp(x)` is a normal number that is not near overflow.
#[inline(always)]
pub(crate) fn moderate_expm1<T: Real>(x: T) -> T {
    let (n, excess) = reduce(x, None);
    let scale = scaled(T::of(1.0), n);
    scale.mul_add(excess, scale - T::of(1.0))
}

#[inline(always)]
pub(crate) fn expm1<T: Real>(x: T) -> (T, T::Mask) {
    let value = moderate_expm1(x.at_least(T::of(-2.0 * constants::<T>().flat_tanh)));
    (value.copysign(x), x.less(T::of(constants::<T>().exp_range[1] - 1.0)))
}

/// The `e` and `f` in `x = 2^e · (1 + f)`, where `1 + f` lies between √½ and √2. `x` is positive and normal.
#[inline(always)]
fn split<T: Real>(x: T) -> (T, T) {
    let (low, fraction_bits) = (T::of(FRAC_1_SQRT_2).to_bits(), Integer::of(T::FRACTION_BITS));
    let moved = x.to_bits().wrapping_add(T::of(1.0).to_bits().wrapping_sub(low));
    let biased = moved.shift_right_logical(fraction_bits);
    let unbiased = biased.wrapping_sub(Integer::of(constants::<T>().exponent_bias as i64));
    let fraction = moved & Integer::of((1 << T::FRACTION_BITS) - 1);
    (from_small_integer(unbiased), T::from_bits(fraction.wrapping_add(low)) - T::of(1.0))
}

/// `log(2^e · (1 + f)) + correction`.
#[inline(always)]
fn log_of_parts<T: Real>((e, f): (T, T), correction: T) -> T {
    let [ln_2, ln_2_low] = constants::<T>().ln_2;
    let (s, half_square) = (f / (T::of(2.0) + f), T::of(0.5) * f * f);
    let tail = (s * s).mul_add(polynomial(s * s, constants::<T>().atanh), half_square);
    let small = s.mul_add(tail, e.mul_add(T::of(ln_2_low), correction)) - half_square;
    e.mul_add(T::of(ln_2), f + small)
}

/// `log(x + low)`, where `x` is positive and normal, and `low` is about its last place at most.
#[inline(always)]
pub(crate) fn log_of_sum<T: Real>(x: T, low: T) -> T {
    log_of_parts(split(x), low / x)
}

#[inline(always)]
pub(crate) fn log<T: Real>(x: T) -> T {
    let (zero, one) = (T::of(0.0), T::of(1.0));
    let is_subnormal = x.less(T::of(constants::<T>().least_normal));
    // A subnormal number over the smallest normal one, without slow arithmetic.
    let (e, f) = split(is_subnormal.select(T::from_bits(x.to_bits() | one.to_bits()) - one, x));
    let e = e - is_subnormal.select(T::of(constants::<T>().exponent_bias - 1.0), zero);
    let special =
        x.is_zero().select(T::of(f64::NEG_INFINITY), x.less(zero).select(T::of(f64::NAN), x));
    (x.greater(zero) & x.less(T::of(f64::INFINITY))).select(log_of_parts((e, f), zero), special)
}

#[inline(always)]
pub(crate) fn log1p<T: Real>(x: T) -> (T, T::Mask) {
    let sum = T::of(1.0) + x;
    let value = log_of_sum(sum, x - (sum - T::of(1.0)));
    (value.copysign(x), x.greater(T::of(-1.0)) & x.less(T::of(f64::INFINITY)))
}

/// The sine and the cosine, and whether the angle is small enough for them to be accurate.
#[inline(always)]
pub(crate) fn sin_cos<T: Real>(x: T) -> (T, T, T::Mask) {
    let [a, b, c] = constants::<T>().half_pi;
    let shifted = x.abs().mul_add(T::of(FRAC_2_PI), integer_shift());
    let n = shifted - integer_shift();
    let r = n.mul_add(T::of(-c), n.mul_add(T::of(-b), n.mul_add(T::of(-a), x.abs())));
    let z = r * r;
    let sin = (r * z).mul_add(polynomial(z, constants::<T>().sin), r);
    let cos = z.mul_add(z.mul_add(polynomial(z, constants::<T>().cos), T::of(-0.5)), T::of(1.0));

    let (quadrant, one) = (shifted.to_bits(), Integer::of(1));
    let is_odd = (quadrant & one).equal(one);
    let to_sign_bit = Integer::of(if T::IS_SINGLE { 30 } else { 62 });
    let sin_sign = (quadrant.shift_left(to_sign_bit) ^ x.to_bits()) & T::sign_bit();
    let cos_sign = quadrant.wrapping_add(one).shift_left(to_sign_bit) & T::sign_bit();
    (
        T::from_bits(is_odd.select(cos, sin).to_bits() ^ sin_sign),
        T::from_bits(is_odd.select(sin, cos).to_bits() ^ cos_sign),
        x.abs().less_equal(T::of(constants::<T>().largest_angle)),
    )
}

#[inline(always)]
pub(crate) fn sin<T: Real>(x: T) -> (T, T::Mask) {
    let (sin, _, is_accurate) = sin_cos(x);
    (sin, is_accurate)
}

#[inline(always)]
pub(crate) fn cos<T: Real>(x: T) -> (T, T::Mask) {
    let (_, cos, is_accurate) = sin_cos(x);
    (cos, is_accurate)
}

#[inline(always)]
pub(crate) fn tan<T: Real>(x: T) -> (T, T::Mask) {
    let (sin, cos, is_accurate) = sin_cos(x);
    (sin / cos, is_accurate)
}

/// The angle is a whole number of eighths of a turn, and the arctangent of a small number.
#[inline(always)]
pub(crate) fn atan2<T: Real>(y: T, x: T) -> (T, T::Mask) {
    let (zero, is_steep) = (T::of(0.0), y.abs().greater(x.abs()));
    let (small, large) = (is_steep.select(x, y).abs(), is_steep.select(y, x).abs());
    let is_diagonal = small.greater(large * T::of(SQRT_2 - 1.0));
    let t = (small - is_diagonal.select(large, zero)) / (large + is_diagonal.select(small, zero));
    let rest = (t * t * t).mul_add(polynomial(t * t, constants::<T>().atan), t);

    let eighths = is_diagonal.select(T::of(1.0), zero);
    let (eighths, rest) =
        (is_steep.select(T::of(2.0) - eighths, eighths), is_steep.select(-rest, rest));
    let is_left = x.less(zero);
    let (eighths, rest) =
        (is_left.select(T::of(4.0) - eighths, eighths), is_left.select(-rest, rest));
    let [high, low, _] = constants::<T>().half_pi;
    let angle = eighths.mul_add(T::of(high / 2.0), eighths.mul_add(T::of(low / 2.0), rest));
    (angle.copysign(y), large.greater(zero) & (large + small).is_finite())
}

#[inline(always)]
pub(crate) fn tanh<T: Real>(x: T) -> T {
    let grown = moderate_expm1(T::of(2.0) * x.abs().at_most(T::of(constants::<T>().flat_tanh)));
    (grown / (grown + T::of(2.0))).copysign(x)
}

/// Takes `exp(-|x|)` too.
#[inline(always)]
pub(crate) fn logistic<T: Real>(x: T, decay: T) -> T {
    x.less(T::of(0.0)).select(decay, T::of(1.0)) / (T::of(1.0) + decay)
}

#[inline(always)]
pub(crate) fn erf<T: Real>(x: T) -> T {
    let (size, one) = (x.abs().at_most(T::of(constants::<T>().flat_erf)), T::of(1.0));
    let near = size.mul_add(polynomial(size * size, constants::<T>().erf), size);
    let (n, excess) = reduce(polynomial(size - one, constants::<T>().log_erfc), None);
    let scale = scaled(one, n);
    let far = (-scale).mul_add(excess, one - scale);
    size.greater_equal(one).select(far, near).copysign(x)
}

/// A step of Newton's method corrects `exp(log(x) / 3)`.
#[inline(always)]
pub(crate) fn cbrt<T: Real>(x: T) -> (T, T::Mask) {
    let (size, third) = (x.abs(), T::of(1.0 / 3.0));
    let root = moderate_expm1(log_of_parts(split(size), T::of(0.0)).abs() * third) + T::of(1.0);
    let root = size.less(T::of(1.0)).select(T::of(1.0) / root, root);
    let (square, square_low) = exact_product(root, root);
    let excess = square_low.mul_add(root, square.mul_add(root, -size));
    let value = (-(excess / square)).mul_add(third, root);
    let least = constants::<T>().least_normal * 1e20;
    let is_moderate = size.greater(T::of(least)) & size.less(T::of(1.0 / least));
    (x.is_zero().select(x, value.copysign(x)), is_moderate | x.is_zero())
}

/// Gives the power of a negative base its sign. The mask is false for special cases.
#[inline(always)]
fn signed_power<T: Real>(x: T, y: T, magnitude: T) -> (T, T::Mask) {
    let half = T::of(0.5) * y;
    let is_whole = y.round_to(Rounding::TowardsZero).equal(y);
    let is_even = half.round_to(Rounding::TowardsZero).equal(half);
    let is_normal = x.abs().greater_equal(T::of(constants::<T>().least_normal)) & x.is_finite();
    let is_ordinary = is_normal & y.abs().less(T::of(1e15)) & (x.greater(T::of(0.0)) | is_whole);
    // Zero to a positive power is common enough to stay on the fast way.
    let vanishes = x.to_bits().equal(Integer::of(0)) & y.greater(T::of(0.0));
    let power = is_even.select(magnitude, magnitude.copysign(x));
    (vanishes.select(T::of(0.0), power), is_ordinary | vanishes)
}

/// For `f32`. The power is computed in `f64`.
#[inline(always)]
pub(crate) fn single_pow<T: Real>(x: T, y: T) -> (T, T::Mask) {
    let (base, exponent, double) = (x.to_double(), y.to_double(), constants::<T::Double>());
    let (e, f) = split(base.abs());
    let s = f / (f + Real::of(2.0));
    let series = s * (s * s).mul_add(polynomial(s * s, double.atanh), Real::of(2.0));
    let log = e.mul_add(Real::of(double.ln_2[0]), series);
    let (power, is_accurate) = signed_power(base, exponent, exp(exponent * log));
    (T::from_double(power), is_accurate)
}

/// For `f64`. The exponent multiplies the logarithm's error, so that is carried as a sum of two parts.
#[inline(always)]
pub(crate) fn double_pow<T: Real>(x: T, y: T) -> (T, T::Mask) {
    let (two_thirds, two_thirds_low) = (T::of(2.0 / 3.0), T::of(3.700743415417188e-17));
    let (one, two, ln_2) = (T::of(1.0), T::of(2.0), constants::<T>().ln_2);

    let (e, f) = split(x.abs());
    let inverse = one / (two + f);
    let s = f * inverse;
    let s_low = s.mul_add(-f, s.mul_add(T::of(-2.0), f)) * inverse;
    let (square, square_low) = exact_product(s, s);
    let (cube, cube_low) = exact_product(square, s);
    let (third, third_low) = exact_product(cube, two_thirds);
    let (whole, whole_low) = exact_product(e, T::of(ln_2[0]));
    let (series, series_low) = exact_sum(two * s, third);
    let (log, log_low) = exact_sum(whole, series);
    let tail = square.mul_add(polynomial(square, ATANH_TAIL), two_thirds_low);
    let lows = square_low.mul_add(s, cube_low).mul_add(two_thirds, third_low)
        + (two * s_low).mul_add(square.mul_add(square, one + square), series_low)
        + e.mul_add(T::of(ln_2[1]), whole_low + log_low);
    let (log, log_low) = exact_sum(log, cube.mul_add(tail, lows));

    let (exponent, low) = exact_product(y, log);
    let low = exponent.abs().less(T::of(1e3)).select(y.mul_add(log_low, low), T::of(0.0));
    signed_power(x, y, exp_of_sum(exponent, Some(low)))
}
