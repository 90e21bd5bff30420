//! Complex functions for any argument, with the branch cuts and the special values of C99's Annex G.
//!
//! The sign of a zero imaginary part picks the side of a cut, and an intermediate overflows only
//! where the result does.

use std::f64::consts::LN_2;

use tenloom_tensor::Complex64 as C;

use super::complex::{is_moderate, smith_div};

const INFINITY: f64 = f64::INFINITY;
/// Above this, `exp` of a real number is about to overflow.
const LARGEST_EXPONENT: f64 = 709.0;

/// A number to take a sign from. That of a NaN depends on how the NaN was computed, so it counts as positive.
fn signed(x: f64) -> f64 {
    if x.is_nan() { 1.0 } else { x }
}

fn has_infinity(z: C) -> bool {
    z.re.is_infinite() || z.im.is_infinite()
}

fn largest_part(z: C) -> f64 {
    z.re.abs().max(z.im.abs())
}

/// The direction of an infinite number: ±1 for each infinite part, ±0 for the other.
fn direction(z: C) -> C {
    let unit = |x: f64| f64::from(x.is_infinite()).copysign(signed(x));
    C::new(unit(z.re), unit(z.im))
}

fn times_power_of_two(z: C, exponent: i32) -> C {
    C::new(libm::scalbn(z.re, exponent), libm::scalbn(z.im, exponent))
}

/// A number near 1 and the power of two that scales it to `z`, which must be finite.
fn normalize(z: C) -> (C, i32) {
    let exponent = libm::frexp(largest_part(z)).1;
    (times_power_of_two(z, -exponent), exponent)
}

pub(crate) fn sign(z: C) -> C {
    if z == C::ZERO {
        return z;
    }
    let near_one = if has_infinity(z) && !z.is_nan() { direction(z) } else { normalize(z).0 };
    near_one / near_one.norm()
}

#[inline]
pub(crate) fn div(x: C, y: C) -> C {
    if is_moderate(x) && is_moderate(y) { smith_div(x, y) } else { extreme_div(x, y) }
}

#[cold]
fn extreme_div(x: C, y: C) -> C {
    if y == C::ZERO {
        x * INFINITY.copysign(signed(y.re))
    } else if y.im == 0.0 && y.re.is_finite() {
        x / y.re
    } else if has_infinity(x) && y.is_finite() {
        direction(x) * y.conj() * INFINITY
    } else if has_infinity(y) && x.is_finite() {
        normalize(x).0 * direction(y).conj() * 0.0
    } else {
        let ((x, x_exponent), (y, y_exponent)) = (normalize(x), normalize(y));
        times_power_of_two(smith_div(x, y), x_exponent - y_exponent)
    }
}

pub(crate) fn sqrt(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if y.is_infinite() {
        return C::new(INFINITY, y);
    }
    if x.is_infinite() {
        let zero = if y.is_nan() { y } else { 0.0 };
        let (re, im) = if x > 0.0 { (x, zero) } else { (zero, INFINITY) };
        return C::new(re, im.copysign(signed(y)));
    }
    if z == C::ZERO {
        return C::new(0.0, y);
    }
    let half_exponent = normalize(z).1 / 2;
    let scaled = times_power_of_two(z, -2 * half_exponent);
    let larger = libm::scalbn(((scaled.re.abs() + scaled.norm()) / 2.0).sqrt(), half_exponent);
    let smaller = y.abs() / (2.0 * larger);
    if x >= 0.0 {
        C::new(larger, smaller.copysign(signed(y)))
    } else {
        C::new(smaller, larger.copysign(signed(y)))
    }
}

pub(crate) fn cbrt(z: C) -> C {
    // The modulus of an eighth cannot overflow.
    let modulus =
        if largest_part(z) > 1.0 { 2.0 * (z / 8.0).norm().cbrt() } else { z.norm().cbrt() };
    let (sin, cos) = (z.arg() / 3.0).sin_cos();
    C::new(modulus * cos, if sin == 0.0 { sin } else { modulus * sin })
}

/// `factor · exp(x)`, which may be finite although `exp(x)` is not.
fn times_exp(factor: f64, x: f64) -> f64 {
    if x > LARGEST_EXPONENT {
        let quarter = (x / 4.0).exp();
        factor * quarter * quarter * quarter * quarter
    } else {
        factor * x.exp()
    }
}

pub(crate) fn exp(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if y == 0.0 {
        return C::new(x.exp(), y);
    }
    if x.is_infinite() && !y.is_finite() {
        return if x < 0.0 {
            C::new(0.0, 0.0_f64.copysign(signed(y)))
        } else {
            C::new(x, f64::NAN)
        };
    }
    let (sin, cos) = y.sin_cos();
    C::new(times_exp(cos, x), times_exp(sin, x))
}

pub(crate) fn expm1(z: C) -> C {
    if largest_part(z) > 1.0 || !z.is_finite() {
        return exp(z) - 1.0;
    }
    let (sin, cos) = z.im.sin_cos();
    C::new(z.re.exp_m1() * cos - 2.0 * (z.im / 2.0).sin().powi(2), z.re.exp() * sin)
}

/// `x² + y² + offset`, right to the last digits even where the terms cancel.
fn squares_plus(z: C, offset: f64) -> f64 {
    let (xx, yy) = (z.re * z.re, z.im * z.im);
    let (mut sum, mut error) = (offset, 0.0);
    for term in [xx, yy, z.re.mul_add(z.re, -xx), z.im.mul_add(z.im, -yy)] {
        let next = sum + term;
        let absorbed = next - sum;
        error += (sum - (next - absorbed)) + (term - absorbed);
        sum = next;
    }
    sum + error
}

pub(crate) fn log(z: C) -> C {
    let largest = largest_part(z);
    let log_modulus = if (0.5..2.0).contains(&largest) {
        squares_plus(z, -1.0).ln_1p() / 2.0
    } else if z.is_finite() && !(1e-300..1e300).contains(&largest) {
        let (scaled, exponent) = normalize(z);
        scaled.norm().ln() + f64::from(exponent) * LN_2
    } else {
        z.norm().ln()
    };
    C::new(log_modulus, z.arg())
}

pub(crate) fn log1p(z: C) -> C {
    let shifted = C::new(1.0 + z.re, z.im);
    if !(0.5..2.0).contains(&largest_part(shifted)) {
        return log(shifted);
    }
    C::new(squares_plus(z, 2.0 * z.re).ln_1p() / 2.0, shifted.arg())
}

/// `cosh(x) · a` and `sinh(x) · b`. A zero factor stays zero, as Annex G has it.
fn hyperbolic_products(x: f64, a: f64, b: f64) -> (f64, f64) {
    let (cosh_a, sinh_b) = if x.abs() > LARGEST_EXPONENT {
        (times_exp(a / 2.0, x.abs()), times_exp(b * x.signum() / 2.0, x.abs()))
    } else {
        (x.cosh() * a, x.sinh() * b)
    };
    let sinh_is_zero = x == 0.0 || b == 0.0;
    let signed_zero = 0.0_f64.copysign(signed(x)) * 1.0_f64.copysign(signed(b));
    (if a == 0.0 { a } else { cosh_a }, if sinh_is_zero { signed_zero } else { sinh_b })
}

pub(crate) fn sin(z: C) -> C {
    if z.im.is_infinite() && !z.re.is_finite() {
        return C::new(f64::NAN, z.im);
    }
    let (re, im) = hyperbolic_products(z.im, z.re.sin(), z.re.cos());
    C::new(re, im)
}

pub(crate) fn cos(z: C) -> C {
    if z.im.is_infinite() && !z.re.is_finite() {
        return C::new(INFINITY, f64::NAN);
    }
    let (re, im) = hyperbolic_products(z.im, z.re.cos(), -z.re.sin());
    C::new(re, im)
}

/// Kahan's formula, from "Branch Cuts for Complex Elementary Functions".
pub(crate) fn tanh(z: C) -> C {
    let (x, y) = (z.re, z.im);
    if y == 0.0 {
        return C::new(x.tanh(), y);
    }
    if x == 0.0 {
        return C::new(x, y.tan());
    }
    // From here on the real part rounds to ±1.
    if x.abs() > 20.0 && (y.is_finite() || x.is_infinite()) {
        let turn = if y.is_finite() { y.sin() * y.cos() } else { 1.0_f64.copysign(signed(y)) };
        return C::new(x.signum(), 4.0 * turn * (-2.0 * x.abs()).exp());
    }
    let (tan, sinh) = (y.tan(), x.sinh());
    let secant_squared = 1.0 + tan * tan;
    C::new(secant_squared * x.cosh() * sinh, tan) / (1.0 + secant_squared * sinh * sinh)
}

pub(crate) fn tan(z: C) -> C {
    let turned = tanh(C::new(-z.im, z.re));
    C::new(turned.im, -turned.re)
}

pub(crate) fn logistic(z: C) -> C {
    if z.re < 0.0 { div(exp(z), exp(z) + 1.0) } else { div(C::ONE, exp(-z) + 1.0) }
}

pub(crate) fn pow(base: C, exponent: C) -> C {
    if exponent == C::ZERO {
        return C::ONE;
    }
    if base == C::ZERO && exponent.re > 0.0 {
        return C::ZERO;
    }
    // Small whole powers are multiplied out, so that i² is exactly -1.
    if exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() <= 100.0 {
        let power = base.powu(exponent.re.abs() as u32);
        if (1e-300..1e300).contains(&largest_part(power)) && power.is_finite() {
            return if exponent.re < 0.0 { div(C::ONE, power) } else { power };
        }
    }
    exp(if exponent.im == 0.0 { log(base) * exponent.re } else { log(base) * exponent })
}

/// StableHLO's definition: `-i · log((x + iy) / sqrt(x² + y²))`.
pub(crate) fn atan2(y: C, x: C) -> C {
    if y.im == 0.0 && x.im == 0.0 {
        return y.re.atan2(x.re).into();
    }
    let angle = log(div(x + C::I * y, sqrt(x * x + y * y)));
    C::new(angle.im, -angle.re)
}
