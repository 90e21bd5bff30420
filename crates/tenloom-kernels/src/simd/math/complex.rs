//! Complex functions without branches.
//!
//! A function that also gives a mask says by it whether the value is accurate. It is for all but extreme arguments,
//! which go to the [careful](super::careful) function of the same name.

use num_complex::Complex;

use super::elementary::{self, log_of_sum, moderate_expm1, sin_cos};
use super::real::{exact_product, exact_sum};
use super::value::{Mask, Real, Value};

/// Below this, `exp` of a real number is far from overflow.
const LARGEST_EXPONENT: f64 = 700.0;

#[inline(always)]
pub(crate) fn zero<T: Real>() -> Complex<T> {
    Complex::new(T::of(0.0), T::of(0.0))
}

#[inline(always)]
pub(crate) fn mul<T: Real>(x: Complex<T>, y: Complex<T>) -> Complex<T> {
    Complex::new(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)
}

#[inline(always)]
fn is_number<T: Real>(z: Complex<T>) -> T::Mask {
    z.equal(z)
}

/// Real parts decide, and then imaginary ones. Nothing is less or greater than a number with a NaN.
#[inline(always)]
pub(crate) fn less<T: Real>(x: Complex<T>, y: Complex<T>) -> T::Mask {
    is_number(x) & is_number(y) & (x.re.less(y.re) | x.re.equal(y.re) & x.im.less(y.im))
}

/// The first operand that has a NaN, or else the greater.
#[inline(always)]
pub(crate) fn maximum<T: Real>(x: Complex<T>, y: Complex<T>) -> Complex<T> {
    (less(x, y) | is_number(x) & !is_number(y)).select(y, x)
}

#[inline(always)]
pub(crate) fn minimum<T: Real>(x: Complex<T>, y: Complex<T>) -> Complex<T> {
    (less(y, x) | is_number(x) & !is_number(y)).select(y, x)
}

/// Whether no square of a part overflows, and that of the larger does not underflow.
#[inline(always)]
pub(super) fn is_moderate<T: Real>(z: Complex<T>) -> T::Mask {
    let (size, limit) = (z.re.abs() + z.im.abs(), if T::IS_SINGLE { 1e12 } else { 1e100 });
    size.greater_equal(T::of(1.0 / limit)) & size.less(T::of(limit))
}

#[inline(always)]
fn modulus<T: Real>(z: Complex<T>) -> T {
    z.re.mul_add(z.re, z.im * z.im).sqrt()
}

#[inline(always)]
pub(crate) fn abs<T: Real>(z: Complex<T>) -> (T, T::Mask) {
    (modulus(z), is_moderate(z) | z.equal(zero()))
}

#[inline(always)]
pub(crate) fn sign<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let (modulus, is_zero) = (modulus(z), z.equal(zero()));
    (is_zero.select(z, Complex::new(z.re / modulus, z.im / modulus)), is_moderate(z) | is_zero)
}

/// Smith's algorithm, which is exact for a real divisor.
#[inline(always)]
pub(super) fn smith_div<T: Real>(x: Complex<T>, y: Complex<T>) -> Complex<T> {
    let is_flat = y.re.abs().greater_equal(y.im.abs());
    let (large, small) = (is_flat.select(y.re, y.im), is_flat.select(y.im, y.re));
    let ratio = small / large;
    let (re_ratio, im_ratio, divisor) = (x.re * ratio, x.im * ratio, large + small * ratio);
    let flat = Complex::new(x.re + im_ratio, x.im - re_ratio);
    let Complex { re, im } = is_flat.select(flat, Complex::new(re_ratio + x.im, im_ratio - x.re));
    Complex::new(re / divisor, im / divisor)
}

#[inline(always)]
pub(crate) fn div<T: Real>(x: Complex<T>, y: Complex<T>) -> (Complex<T>, T::Mask) {
    (smith_div(x, y), (is_moderate(x) | x.equal(zero())) & is_moderate(y))
}

#[inline(always)]
pub(crate) fn sqrt<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let larger = ((z.re.abs() + modulus(z)) * T::of(0.5)).sqrt();
    let smaller = z.im.abs() / (larger + larger);
    let is_left = z.re.less(T::of(0.0));
    let (re, im) = (is_left.select(smaller, larger), is_left.select(larger, smaller));
    (Complex::new(re, im.copysign(z.im)), is_moderate(z))
}

#[inline(always)]
pub(crate) fn rsqrt<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let (root, is_accurate) = sqrt(z);
    (smith_div(Complex::new(T::of(1.0), T::of(0.0)), root), is_accurate)
}

#[inline(always)]
pub(crate) fn exp<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let (size, (sin, cos, is_accurate)) = (elementary::exp(z.re), sin_cos(z.im));
    (Complex::new(size * cos, size * sin), is_accurate & z.re.less(T::of(LARGEST_EXPONENT)))
}

/// The squared modulus is a sum of two parts, which has enough digits unless it is very near 1.
#[inline(always)]
pub(crate) fn log<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let (large, small) = (z.re.abs().at_least(z.im.abs()), z.re.abs().at_most(z.im.abs()));
    let ((first, first_low), (second, second_low)) =
        (exact_product(large, large), exact_product(small, small));
    let (square, low) = exact_sum(first, second);
    let log_modulus = T::of(0.5) * log_of_sum(square, low + first_low + second_low);
    let is_clear_of_one = log_modulus.abs().greater(T::of(1e-8));
    (Complex::new(log_modulus, elementary::atan2(z.im, z.re).0), is_moderate(z) & is_clear_of_one)
}

/// The hyperbolic sine and cosine, and whether they are accurate.
#[inline(always)]
fn sinh_cosh<T: Real>(x: T) -> (T, T, T::Mask) {
    let (grown, half, one) = (moderate_expm1(x.abs()), T::of(0.5), T::of(1.0));
    let shrunk = grown / (grown + one);
    let sinh = (half * (grown + shrunk)).copysign(x);
    (sinh, (half * grown).mul_add(shrunk, one), x.abs().less(T::of(LARGEST_EXPONENT)))
}

#[inline(always)]
pub(crate) fn sin<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let ((sin, cos, is_small), (sinh, cosh, is_in_range)) = (sin_cos(z.re), sinh_cosh(z.im));
    (Complex::new(sin * cosh, cos * sinh), is_small & is_in_range)
}

#[inline(always)]
pub(crate) fn cos<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let ((sin, cos, is_small), (sinh, cosh, is_in_range)) = (sin_cos(z.re), sinh_cosh(z.im));
    (Complex::new(cos * cosh, -sin * sinh), is_small & is_in_range)
}

/// `(sinh(x)·cosh(x) + i·sin(y)·cos(y)) / (sinh²(x) + cos²(y))`, in which nothing cancels.
#[inline(always)]
pub(crate) fn tanh<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let ((sinh, cosh, _), (sin, cos, is_small)) = (sinh_cosh(z.re), sin_cos(z.im));
    let divisor = sinh.mul_add(sinh, cos * cos);
    (
        Complex::new(sinh * cosh / divisor, sin * cos / divisor),
        is_small & z.re.abs().less(T::of(18.0)),
    )
}

#[inline(always)]
pub(crate) fn tan<T: Real>(z: Complex<T>) -> (Complex<T>, T::Mask) {
    let (turned, is_accurate) = tanh(Complex::new(-z.im, z.re));
    (Complex::new(turned.im, -turned.re), is_accurate)
}
