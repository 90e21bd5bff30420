//! The hyperbolic and inverse functions, composed so that they lose no accuracy near 0 or 1 and do
//! not overflow early.
//!
//! The complex inverses follow W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987). Parts
//! are handled one by one, because complex arithmetic would lose the sign of a zero on a cut.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::elementary::unary_functions;
use crate::promotion::{inexact, is_complex, working};
use crate::thread_state::call;
use crate::{Array, Result, select};

/// From here on, 1 is lost beside a square in any precision, while the square fits in an `f32`.
const LARGE: f64 = 1e9;

unary_functions! {
    /// The hyperbolic sine.
    sinh(x) { by_kind(x, real_sinh, |z| over_i(&times_i(z)?.sin()?)) }
    /// The hyperbolic cosine.
    cosh(x) { by_kind(x, real_cosh, |z| times_i(z)?.cos()) }
    /// The inverse sine.
    asin(x) { by_kind(x, |x| x.atan2(other_leg(x)?), complex_asin) }
    /// The inverse cosine.
    acos(x) { by_kind(x, |x| other_leg(x)?.atan2(x), complex_acos) }
    /// The inverse tangent.
    atan(x) { by_kind(x, |x| x.atan2(1), |z| over_i(&complex_atanh(&times_i(z)?)?)) }
    /// The inverse hyperbolic sine.
    asinh(x) { by_kind(x, real_asinh, |z| over_i(&complex_asin(&times_i(z)?)?)) }
    /// The inverse hyperbolic cosine.
    acosh(x) { by_kind(x, real_acosh, complex_acosh) }
    /// The inverse hyperbolic tangent.
    atanh(x) { by_kind(x, |x| log_ratio(x)?.multiply(0.5), complex_atanh) }
}

type Function = fn(&Array) -> Result<Array>;

fn by_kind(x: &Array, real: Function, complex: Function) -> Result<Array> {
    let dtype = inexact(x.dtype());
    if is_complex(dtype) { complex(x) } else { real(&x.astype(working(dtype))?)?.astype(dtype) }
}

/// `exp(x/2) - 1` and `exp(-x/2) - 1`.
fn half_steps(x: &Array) -> Result<[Array; 2]> {
    Ok([x.multiply(0.5)?.expm1()?, x.multiply(-0.5)?.expm1()?])
}

/// `2 sinh(x/2) cosh(x/2)`.
fn real_sinh(x: &Array) -> Result<Array> {
    let [up, down] = half_steps(x)?;
    up.subtract(&down)?.multiply(up.add(down)?.multiply(0.5)?.add(1)?)
}

/// `1 + 2 sinh²(x/2)`.
fn real_cosh(x: &Array) -> Result<Array> {
    let [up, down] = half_steps(x)?;
    let gap = up.subtract(down)?;
    gap.multiply(0.5)?.multiply(&gap)?.add(1)
}

/// `sqrt(1 - x²)`.
fn other_leg(x: &Array) -> Result<Array> {
    x.negative()?.add(1)?.multiply(x.add(1)?)?.sqrt()
}

fn real_asinh(x: &Array) -> Result<Array> {
    let is_negative = x.less(0)?;
    let a = negated_where(&is_negative, x)?;
    let hypotenuse = a.multiply(&a)?.add(1)?.sqrt()?;
    let moderate = a.divide(hypotenuse.add(1)?)?.add(1)?.multiply(&a)?.log1p()?;
    negated_where(&is_negative, &select(&a.greater(LARGE)?, log_of_twice(&a)?, moderate)?)
}

fn real_acosh(x: &Array) -> Result<Array> {
    let excess = x.subtract(1)?;
    let moderate = excess.sqrt()?.multiply(x.add(1)?.sqrt()?)?.add(excess)?.log1p()?;
    select(&x.greater(LARGE)?, log_of_twice(x)?, moderate)
}

/// `log((1 + x) / (1 - x))`.
fn log_ratio(x: &Array) -> Result<Array> {
    x.log1p()?.subtract(x.negative()?.log1p()?)
}

fn complex_atanh(z: &Array) -> Result<Array> {
    let is_left = has_sign_bit(&z.real()?)?;
    let z = negated_where(&is_left, z)?;
    let twice = log_ratio(&z)?;
    let moderate = twice.real()?.multiply(0.5)?.complex(twice.imag()?.multiply(0.5)?)?;
    let (inverse, limit) =
        (z.full_like(1)?.divide(&z)?, with_sign_of(&z.imag()?, &z.real()?.full_like(FRAC_PI_2)?)?);
    let large = inverse.real()?.abs()?.complex(limit.add(inverse.imag()?)?)?;
    negated_where(&is_left, &select(&is_large(&z)?, large, moderate)?)
}

/// The parts of `sqrt(z + shift)`.
fn root(z: &Array, shift: f64) -> Result<[Array; 2]> {
    let root = z.real()?.add(shift)?.complex(z.imag()?)?.sqrt()?;
    Ok([root.real()?, root.imag()?])
}

/// `a b - c d`.
fn cross([a, b]: [&Array; 2], [c, d]: [&Array; 2]) -> Result<Array> {
    a.multiply(b)?.subtract(c.multiply(d)?)
}

fn complex_asin(z: &Array) -> Result<Array> {
    let (x, y) = (z.real()?, z.imag()?);
    let ([a, b], [c, d]) = (root(&z.negative()?, 1.0)?, root(z, 1.0)?);
    let moderate =
        x.atan2(cross([&a, &c], [&b, &d])?)?.complex(real_asinh(&cross([&a, &d], [&b, &c])?)?)?;
    let large = x.atan2(y.abs()?)?.complex(with_sign_of(&y, &log_of_twice(z)?.real()?)?)?;
    select(&is_large(z)?, large, moderate)
}

fn complex_acos(z: &Array) -> Result<Array> {
    let turned = complex_acosh(z)?;
    let is_upper = has_sign_bit(&z.imag()?)?.invert()?;
    negated_where(&is_upper, &times_i(&turned)?)
}

fn complex_acosh(z: &Array) -> Result<Array> {
    let ([a, b], [c, d]) = (root(z, -1.0)?, root(z, 1.0)?);
    let moderate =
        real_asinh(&a.multiply(&c)?.add(b.multiply(d)?)?)?.complex(b.atan2(c)?.multiply(2)?)?;
    select(&is_large(z)?, log_of_twice(z)?, moderate)
}

/// What `asinh` and `acosh` tend to.
fn log_of_twice(x: &Array) -> Result<Array> {
    let log = x.log()?;
    if is_complex(x.dtype()) { log.real()?.add(LN_2)?.complex(log.imag()?) } else { log.add(LN_2) }
}

fn is_large(z: &Array) -> Result<Array> {
    z.abs()?.greater(LARGE)
}

/// True for -0 too.
fn has_sign_bit(x: &Array) -> Result<Array> {
    x.less(0)?.bitwise_or(x.full_like(1)?.divide(x)?.less(0)?)
}

/// Unlike `abs` and `sign`, this has the right slope at 0.
fn negated_where(mask: &Array, x: &Array) -> Result<Array> {
    select(mask, x.negative()?, x)
}

fn with_sign_of(x: &Array, magnitude: &Array) -> Result<Array> {
    negated_where(&has_sign_bit(x)?, magnitude)
}

fn times_i(z: &Array) -> Result<Array> {
    z.imag()?.negative()?.complex(z.real()?)
}

fn over_i(z: &Array) -> Result<Array> {
    z.imag()?.complex(z.real()?.negative()?)
}
