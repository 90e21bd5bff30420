//! The hyperbolic and inverse functions, composed so that they lose no accuracy near 0 or 1 and do
//! not overflow early.
//!
//! The complex inverses follow W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987). Parts
//! are handled one by one, because complex arithmetic would lose the sign of a zero on a cut.

use std::f64::consts::LN_2;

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
    // Unlike `abs` and `sign`, this has the right slope at 0.
    let is_negative = x.less(0)?;
    let mirrored = |y: &Array| select(&is_negative, y.negative()?, y);
    let a = mirrored(x)?;
    let hypotenuse = a.multiply(&a)?.add(1)?.sqrt()?;
    let moderate = a.divide(hypotenuse.add(1)?)?.add(1)?.multiply(&a)?.log1p()?;
    mirrored(&unless_large(&a, moderate)?)
}

fn real_acosh(x: &Array) -> Result<Array> {
    let excess = x.subtract(1)?;
    unless_large(x, excess.sqrt()?.multiply(x.add(1)?.sqrt()?)?.add(excess)?.log1p()?)
}

/// Both `asinh` and `acosh` tend to `log(2x)`.
fn unless_large(x: &Array, moderate: Array) -> Result<Array> {
    select(&x.greater(LARGE)?, x.log()?.add(LN_2)?, moderate)
}

/// `log((1 + x) / (1 - x))`.
fn log_ratio(x: &Array) -> Result<Array> {
    x.log1p()?.subtract(x.negative()?.log1p()?)
}

fn complex_atanh(z: &Array) -> Result<Array> {
    let twice = log_ratio(z)?;
    twice.real()?.multiply(0.5)?.complex(twice.imag()?.multiply(0.5)?)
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
    let ([a, b], [c, d]) = (root(&z.negative()?, 1.0)?, root(z, 1.0)?);
    z.real()?.atan2(cross([&a, &c], [&b, &d])?)?.complex(real_asinh(&cross([&a, &d], [&b, &c])?)?)
}

fn complex_acos(z: &Array) -> Result<Array> {
    let ([a, b], [c, d]) = (root(&z.negative()?, 1.0)?, root(z, 1.0)?);
    a.atan2(&c)?.multiply(2)?.complex(real_asinh(&cross([&b, &c], [&a, &d])?)?)
}

fn complex_acosh(z: &Array) -> Result<Array> {
    let ([a, b], [c, d]) = (root(z, -1.0)?, root(z, 1.0)?);
    real_asinh(&a.multiply(&c)?.add(b.multiply(d)?)?)?.complex(b.atan2(c)?.multiply(2)?)
}

fn times_i(z: &Array) -> Result<Array> {
    z.imag()?.negative()?.complex(z.real()?)
}

fn over_i(z: &Array) -> Result<Array> {
    z.imag()?.complex(z.real()?.negative()?)
}
