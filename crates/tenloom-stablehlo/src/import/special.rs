//! Special functions, from their series and continued fractions in the NIST Digital Library of
//! Mathematical Functions (DLMF). They are written for `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use tenloom_ops::{IntoTerm, Term, UnaryOp};
use tenloom_tensor::DType;

/// B₂, B₄, and so on.
const BERNOULLI: [f64; 8] =
    [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6., -3617. / 510.];
/// A recurrence takes an argument this far up, where an asymptotic series is accurate.
const SHIFT: u8 = 10;

pub(super) fn in_f64<'a>(x: Term<'a>, function: impl FnOnce(Term<'a>) -> Term<'a>) -> Term<'a> {
    function(x.convert(DType::F64)).convert(x.dtype())
}

/// DLMF 7.9.2 beyond ±2, where `1 - erf` would cancel.
pub(super) fn erfc(x: Term<'_>) -> Term<'_> {
    let a = x.abs().minimum(30.0);
    let square = a * a;
    let level = |rest, n: f64| square + (2.0 * n - 1.5) - n * (n - 0.5) / rest;
    let fraction = (1..=28).rev().map(f64::from).fold(square + 56.5, level);
    let tail = FRAC_2_SQRT_PI / 2.0 * a * (-square).exp() / fraction;
    (1.0 - x.unary(UnaryOp::Erf)).unless(x.greater(2.0), tail)
}

/// Halley's method, from Winitzki's approximation.
pub(super) fn erf_inv(x: Term<'_>) -> Term<'_> {
    const FIT: f64 = 0.147;
    let a = x.abs();
    let log = ((1.0 - a) * (1.0 + a)).log();
    let middle = 2.0 / (PI * FIT) + 0.5 * log;
    let guess = ((middle * middle - log / FIT).sqrt() - middle).maximum(0.0).sqrt();
    let root = (0..3).fold(guess.unless(a.less(1e-3), a / FRAC_2_SQRT_PI), |y, _| {
        let excess = ((1.0 - a) - erfc(y)).unless(a.less(0.5), y.unary(UnaryOp::Erf) - a);
        let step = excess / (FRAC_2_SQRT_PI * (-y * y).exp());
        y - step / (1.0 + y * step)
    });
    x.unary(UnaryOp::Sign) * root.unless(a.equal(1.0), f64::INFINITY)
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
pub(super) fn lgamma(x: Term<'_>) -> Term<'_> {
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

/// DLMF 5.11.2, and the reflection formula.
pub(super) fn digamma(x: Term<'_>) -> Term<'_> {
    let a = x.unless(x.less(0.0), 1.0 - x);
    let (z, angle) = (a + f64::from(SHIFT), reduced_angle(x));
    let asymptotic = z.log() - 0.5 / z - bernoulli_series(z, f64::recip) / (z * z);
    let direct = shifts().fold(asymptotic, |sum, k| sum - 1.0 / (a + k));
    direct
        .unless(x.less(0.0), direct - PI / angle.unary(UnaryOp::Tan))
        .unless(x.less_equal(0.0) & angle.equal(0.0), f64::NAN)
}

/// Hurwitz's function. For a negative `q`, the terms before 0 are a difference of two more sums.
pub(super) fn zeta<'a>(s: Term<'a>, q: Term<'a>) -> Term<'a> {
    let fraction = q - q.unary(UnaryOp::Floor);
    let from_zero_on = positive_zeta(s, q.unless(q.less(0.0), fraction));
    let before_zero =
        (-1.0).beside(s).pow(s) * (positive_zeta(s, 1.0 - fraction) - positive_zeta(s, 1.0 - q));
    from_zero_on.unless(q.less(0.0), from_zero_on + before_zero).unless(s.less(1.0), f64::NAN)
}

/// The Euler-Maclaurin formula (DLMF 25.11.43).
fn positive_zeta<'a>(s: Term<'a>, q: Term<'a>) -> Term<'a> {
    let z = q + f64::from(SHIFT);
    let last = z.pow(-s);
    let mut sum = shifts().fold(last * (z / (s - 1.0) + 0.5), |sum, k| sum + (q + k).pow(-s));
    let mut factor = last * s / (2.0 * z);
    for (number, n) in BERNOULLI.into_iter().zip((2..).step_by(2).map(f64::from)) {
        sum = sum + number * factor;
        factor = factor * (s + (n - 1.0)) * (s + n) / (z * z * ((n + 1.0) * (n + 2.0)));
    }
    sum
}

/// DLMF 25.11.12.
pub(super) fn polygamma<'a>(n: Term<'a>, x: Term<'a>) -> Term<'a> {
    let factorial = lgamma(n + 1.0).exp().unary(UnaryOp::RoundTiesEven);
    let is_natural = n.greater_equal(0.0) & n.equal(n.unary(UnaryOp::Floor));
    ((-1.0).beside(n).pow(n + 1.0) * factorial * zeta(n + 1.0, x))
        .unless(n.equal(0.0), digamma(x))
        .unless(!is_natural, f64::NAN)
}

/// `exp(-|x|) I₁(x)`, by the power series (DLMF 10.25.2) up to 20 and the asymptotic one (10.40.1) beyond.
pub(super) fn bessel_i1e(x: Term<'_>) -> Term<'_> {
    let (a, one) = (x.abs(), 1.0.beside(x));
    let (quarter_square, eighth) = (0.25 * a * a, 0.125 / a);
    let power = (1..=40)
        .rev()
        .map(f64::from)
        .fold(one, |rest, k| 1.0 + rest * quarter_square / (k * (k + 1.0)));
    let asymptotic = (1..=30)
        .rev()
        .map(f64::from)
        .fold(one, |rest, k| 1.0 + rest * eighth * (((2.0 * k - 1.0).powi(2) - 4.0) / k));
    (0.5 * x * power * (-a).exp())
        .unless(a.greater(20.0), x.unary(UnaryOp::Sign) * asymptotic / (TAU * a).sqrt())
}
