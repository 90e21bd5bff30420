//! Functions that are composed of ops: the hyperbolic and inverse ones of floats and complex numbers, which lose no
//! accuracy near 0 or 1 and do not overflow early, and special functions of floats.
//!
//! The complex inverses follow W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987). Parts
//! are handled one by one, because complex arithmetic would lose the sign of a zero on a cut.

mod bessel;
mod error_function;
mod gamma;
mod statistic;

use std::f64::consts::{FRAC_PI_2, LN_2};

use tenloom_tensor::{DType, Kind};

use crate::{IntoTerm, Term};
pub use bessel::{BesselOrder, bessel_i, bessel_i_scaled, bessel_j};
pub use error_function::{erfc, erfc_derivative, erfinv, erfinv_derivative};
pub use gamma::{digamma, lgamma, polygamma, zeta};
pub use statistic::statistic;

/// From here on, 1 is lost beside a square in any precision, while the square fits in an `f32`.
const LARGE: f64 = 1e9;

/// The hyperbolic sine.
pub fn sinh(x: Term<'_>) -> Term<'_> {
    by_kind(x, real_sinh, |z| over_i(times_i(z).sin()))
}

/// The hyperbolic cosine.
pub fn cosh(x: Term<'_>) -> Term<'_> {
    by_kind(x, real_cosh, |z| times_i(z).cos())
}

/// The inverse sine.
pub fn asin(x: Term<'_>) -> Term<'_> {
    by_kind(x, |x| x.atan2(other_leg(x)), complex_asin)
}

/// The inverse cosine.
pub fn acos(x: Term<'_>) -> Term<'_> {
    by_kind(
        x,
        |x| other_leg(x).atan2(x),
        |z| negated_where(!has_sign_bit(z.imag()), times_i(complex_acosh(z))),
    )
}

/// The inverse tangent.
pub fn atan(x: Term<'_>) -> Term<'_> {
    by_kind(x, |x| x.atan2(1.0), |z| over_i(complex_atanh(times_i(z))))
}

/// The inverse hyperbolic sine.
pub fn asinh(x: Term<'_>) -> Term<'_> {
    by_kind(x, real_asinh, |z| over_i(complex_asin(times_i(z))))
}

/// The inverse hyperbolic cosine.
pub fn acosh(x: Term<'_>) -> Term<'_> {
    by_kind(x, real_acosh, complex_acosh)
}

/// The inverse hyperbolic tangent.
pub fn atanh(x: Term<'_>) -> Term<'_> {
    by_kind(x, |x| 0.5 * log_ratio(x), complex_atanh)
}

/// The float next to `x` in the direction of `target`.
pub fn next_after<'a>(x: Term<'a>, target: Term<'a>) -> Term<'a> {
    let integer = DType::from_kind(Kind::Signed, x.dtype().size()).unwrap_or(DType::I64);
    let bits = x.bitcast(integer);
    let sign = target.bitcast(integer) & (1 << (8 * integer.size() as i128 - 1));
    let is_outwards = x.less(target) ^ x.less(0.0);
    let neighbour = (bits - 1).unless(is_outwards, bits + 1).unless(x.equal(0.0), sign | 1);
    let next = neighbour.bitcast(x.dtype()).unless(x.equal(target), target);
    next.unless(x.is_nan() | target.is_nan(), f64::NAN)
}

fn in_f64<'a>(x: Term<'a>, function: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    function(x.convert(DType::F64)).convert(x.dtype())
}

/// The lowest coefficient comes first.
fn polynomial<'a>(x: Term<'a>, coefficients: &[f64]) -> Term<'a> {
    let (&highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
    rest.iter().rfold(highest.beside(x), |sum, &coefficient| sum * x + coefficient)
}

fn by_kind<'a>(
    x: Term<'a>,
    real: fn(Term<'a>) -> Term<'a>,
    complex: fn(Term<'a>) -> Term<'a>,
) -> Term<'a> {
    if x.is_complex() { complex(x) } else { real(x.widened()).convert(x.dtype()) }
}

/// `2 sinh(x/2) cosh(x/2)`.
fn real_sinh(x: Term<'_>) -> Term<'_> {
    let (up, down) = ((0.5 * x).expm1(), (-0.5 * x).expm1());
    (up - down) * (0.5 * (up + down) + 1.0)
}

/// `1 + 2 sinh²(x/2)`.
fn real_cosh(x: Term<'_>) -> Term<'_> {
    let gap = (0.5 * x).expm1() - (-0.5 * x).expm1();
    0.5 * gap * gap + 1.0
}

fn other_leg(x: Term<'_>) -> Term<'_> {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

fn real_asinh(x: Term<'_>) -> Term<'_> {
    let is_negative = x.less(0.0);
    let a = negated_where(is_negative, x);
    let moderate = (a * (1.0 + a / (1.0 + (a * a + 1.0).sqrt()))).log1p();
    negated_where(is_negative, moderate.unless(a.greater(LARGE), a.log() + LN_2))
}

fn real_acosh(x: Term<'_>) -> Term<'_> {
    let excess = x - 1.0;
    (excess + excess.sqrt() * (x + 1.0).sqrt()).log1p().unless(x.greater(LARGE), x.log() + LN_2)
}

fn log_ratio(x: Term<'_>) -> Term<'_> {
    x.log1p() - (-x).log1p()
}

fn complex_atanh(z: Term<'_>) -> Term<'_> {
    let is_left = has_sign_bit(z.real());
    let z = negated_where(is_left, z);
    let (twice, inverse) = (log_ratio(z), 1.0 / z);
    let limit = negated_where(has_sign_bit(z.imag()), FRAC_PI_2.beside(z.imag()));
    let large = inverse.real().abs().complex(limit + inverse.imag());
    let moderate = (0.5 * twice.real()).complex(0.5 * twice.imag());
    negated_where(is_left, moderate.unless(is_large(z), large))
}

/// The parts of `sqrt(z + shift)`.
fn root(z: Term<'_>, shift: f64) -> [Term<'_>; 2] {
    let root = (z.real() + shift).complex(z.imag()).sqrt();
    [root.real(), root.imag()]
}

fn complex_asin(z: Term<'_>) -> Term<'_> {
    let (x, y, [a, b], [c, d]) = (z.real(), z.imag(), root(-z, 1.0), root(z, 1.0));
    let large = x.atan2(y.abs()).complex(negated_where(has_sign_bit(y), z.log().real() + LN_2));
    x.atan2(a * c - b * d).complex(real_asinh(a * d - b * c)).unless(is_large(z), large)
}

fn complex_acosh(z: Term<'_>) -> Term<'_> {
    let (log, [a, b], [c, d]) = (z.log(), root(z, -1.0), root(z, 1.0));
    let large = (log.real() + LN_2).complex(log.imag());
    real_asinh(a * c + b * d).complex(2.0 * b.atan2(c)).unless(is_large(z), large)
}

fn is_large(z: Term<'_>) -> Term<'_> {
    z.abs().greater(LARGE)
}

/// True for -0 too.
fn has_sign_bit(x: Term<'_>) -> Term<'_> {
    x.less(0.0) | (1.0 / x).less(0.0)
}

/// Unlike `abs` and `sign`, this has the right derivative at 0.
fn negated_where<'a>(mask: Term<'a>, x: Term<'a>) -> Term<'a> {
    x.unless(mask, -x)
}

fn times_i(z: Term<'_>) -> Term<'_> {
    (-z.imag()).complex(z.real())
}

fn over_i(z: Term<'_>) -> Term<'_> {
    z.imag().complex(-z.real())
}
