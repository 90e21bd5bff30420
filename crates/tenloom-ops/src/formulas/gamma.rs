//! The gamma function's relatives, from their series in the NIST Digital Library of
//! Mathematical Functions (DLMF). They compute in `f64`.
//!
//! All but `lgamma` can be differentiated
//! as they are written, so each piece of them is smooth, and is never fed an argument that it would
//! make infinite where another piece is selected.

use std::f64::consts::{PI, TAU};

use super::in_f64;
use crate::{IntoTerm, Term, UnaryOp};

/// B₂, B₄, and so on.
const BERNOULLI: [f64; 8] =
    [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6., -3617. / 510.];
/// A recurrence takes an argument this far up, where an asymptotic series is accurate.
const SHIFT: u8 = 10;

/// The logarithm of the gamma function's magnitude. Give it [`digamma`] as its derivative.
pub fn lgamma(x: Term<'_>) -> Term<'_> {
    in_f64(x, wide_lgamma)
}

/// The derivative of [`lgamma`].
pub fn digamma(x: Term<'_>) -> Term<'_> {
    in_f64(x, wide_digamma)
}

/// Derivative number `n` of [`digamma`].
pub fn polygamma<'a>(n: Term<'a>, x: Term<'a>) -> Term<'a> {
    in_f64(x, |x| wide_polygamma(n.convert(x.dtype()), x))
}

/// Hurwitz's zeta function, `Σ (q + k)⁻ˢ`.
pub fn zeta<'a>(s: Term<'a>, q: Term<'a>) -> Term<'a> {
    in_f64(q, |q| wide_zeta(s.convert(q.dtype()), q))
}

/// `Σ B₂ₖ weight(2k) / z²ᵏ⁻²`.
fn bernoulli_series(z: Term<'_>, weight: fn(f64) -> f64) -> Term<'_> {
    let (inverse_square, terms) = (1.0 / (z * z), BERNOULLI.into_iter().zip(1..9).rev());
    terms.fold(0.0.beside(z), |sum, (number, k)| {
        sum * inverse_square + number * weight(f64::from(2 * k))
    })
}

fn shifts() -> impl Iterator<Item = f64> {
    (0..SHIFT).map(f64::from)
}

/// π times the distance from the nearest integer, which is exact before the product.
fn reduced_angle(x: Term<'_>) -> Term<'_> {
    PI * (x - x.unary(UnaryOp::RoundTiesEven))
}

/// Stirling's series (DLMF 5.11.1), and the reflection formula.
fn wide_lgamma(x: Term<'_>) -> Term<'_> {
    let a = x.unless(x.less(0.0), 1.0 - x);
    let is_small = a.less(f64::from(SHIFT));
    let z = a.unless(is_small, a + f64::from(SHIFT));
    let skipped =
        1.0.beside(a).unless(is_small, shifts().skip(1).fold(a, |product, k| product * (a + k)));
    let stirling = (z - 0.5) * (z.log() - 1.0)
        + (0.5 * TAU.ln() - 0.5)
        + bernoulli_series(z, |n| 1.0 / (n * (n - 1.0))) / z;
    let direct = (stirling - skipped.log()).unless(a.equal(1.0) | a.equal(2.0), 0.0);
    let reflected = PI.ln() - reduced_angle(x).sin().abs().log() - direct;
    direct.unless(x.less(0.0), reflected).unless(x.abs().equal(f64::INFINITY), f64::INFINITY)
}

/// `y`, but an infinite or NaN `value` where `mask` is true. Selecting that constant would give it a
/// derivative of 0; this way, its derivatives in `argument` are infinite or NaN too.
fn singular_where<'a>(y: Term<'a>, mask: Term<'a>, argument: Term<'a>, value: f64) -> Term<'a> {
    let argument = 0.0.beside(y).unless(mask, argument);
    let one = (argument - argument.stop_gradient()).exp();
    y.unless(mask, one * 1.0.beside(y).unless(mask, value))
}

/// DLMF 5.11.2, and the reflection formula.
fn wide_digamma(x: Term<'_>) -> Term<'_> {
    let is_reflected = x.less_equal(0.0);
    let a = x.unless(is_reflected, 1.0 - x);
    let (z, angle) = (a + f64::from(SHIFT), reduced_angle(x.unless(!is_reflected, 0.5)));
    let asymptotic = z.log() - 0.5 / z - bernoulli_series(z, f64::recip) / z / z;
    let direct = shifts().fold(asymptotic, |sum, k| sum - 1.0 / (a + k));
    // The derivatives of `1 / tan` would cancel at the half-integers.
    let reflected = direct - PI * angle.cos() / angle.sin();
    singular_where(direct.unless(is_reflected, reflected), angle.equal(0.0), x, f64::NAN)
}

fn wide_zeta<'a>(s: Term<'a>, q: Term<'a>) -> Term<'a> {
    let y = singular_where(scaled_zeta(s, q, 1.0.beside(s)), s.equal(1.0), s + q, f64::INFINITY);
    let is_complex = q.less(0.0) & s.not_equal(s.unary(UnaryOp::Floor));
    singular_where(y, s.less(1.0) | is_complex, s + q, f64::NAN)
}

/// `Σ ((q + k) / unit)⁻ˢ`. For a negative `q`, the terms before 0 are a difference of two more sums.
fn scaled_zeta<'a>(s: Term<'a>, q: Term<'a>, unit: Term<'a>) -> Term<'a> {
    let is_negative = q.less(0.0);
    let negative = q.unless(!is_negative, -0.5);
    let floor = negative.unary(UnaryOp::Floor);
    let sum = |q| positive_zeta(s, q, unit);
    let from_zero_on = sum(q.unless(is_negative, negative - floor));
    let sign = (-1.0).beside(s).pow(s.unless(!is_negative, 0.0));
    let before_zero = sign * (sum((floor + 1.0) - negative) - sum(1.0 - negative));
    from_zero_on.unless(is_negative, from_zero_on + before_zero)
}

/// The Euler-Maclaurin formula (DLMF 25.11.43).
fn positive_zeta<'a>(s: Term<'a>, q: Term<'a>, unit: Term<'a>) -> Term<'a> {
    let z = q + f64::from(SHIFT);
    let last = (z / unit).pow(-s);
    // A power of its own, since `last` underflows sooner.
    let integral = (z / unit).pow(1.0 - s) * unit / (s - 1.0);
    let mut sum = shifts().fold(integral + 0.5 * last, |sum, k| sum + ((q + k) / unit).pow(-s));
    let mut factor = last * s / (2.0 * z);
    for (number, n) in BERNOULLI.into_iter().zip((2..).step_by(2).map(f64::from)) {
        sum = sum + number * factor;
        factor = factor * (s + (n - 1.0)) * (s + n) / (z * z * ((n + 1.0) * (n + 2.0)));
    }
    sum
}

/// DLMF 25.11.12.
fn wide_polygamma<'a>(n: Term<'a>, x: Term<'a>) -> Term<'a> {
    let s = n.stop_gradient().maximum(1.0) + 1.0;
    // A large factorial goes into each term, or it would overflow while the sum underflows.
    let (log_factorial, is_large) = (wide_lgamma(s), s.greater(16.0));
    let factorial = log_factorial.exp().unary(UnaryOp::RoundTiesEven).unless(is_large, 1.0);
    let unit = 1.0.beside(s).unless(is_large, (log_factorial / s).exp());
    let y = ((-1.0).beside(s).pow(s) * factorial * scaled_zeta(s, x, unit))
        .unless(n.equal(0.0), wide_digamma(x));
    let is_natural = n.greater_equal(0.0) & n.equal(n.unary(UnaryOp::Floor));
    singular_where(y, !is_natural, x, f64::NAN)
}
