//! Bessel functions of orders 0 and 1, from the NIST Digital Library of Mathematical Functions (DLMF). They compute
//! in `f64`.
//!
//! Each piece is a smooth sum that is never fed an argument of another piece, so they are differentiated as they are written.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::{in_f64, polynomial};
use crate::{IntoTerm, Term, UnaryOp};

/// The order of a Bessel function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum BesselOrder {
    Zero,
    One,
}

impl BesselOrder {
    fn value(self) -> f64 {
        f64::from(self as u8)
    }

    /// The first coefficients of the expansions in `1 / x` (DLMF 10.17.1).
    fn asymptotic(self, count: usize) -> Vec<f64> {
        let next = |&(k, a): &(f64, f64)| {
            let odd = 2.0 * k + 1.0;
            Some((k + 1.0, a * (4.0 * self.value() - odd * odd) / (8.0 * (k + 1.0))))
        };
        std::iter::successors(Some((0.0, 1.0)), next).map(|(_, a)| a).take(count).collect()
    }

    /// The function at `x` from its value at `|x|`.
    fn with_parity<'a>(self, x: Term<'a>, y: Term<'a>) -> Term<'a> {
        if self == Self::Zero { y } else { x.unary(UnaryOp::Sign) * y }
    }
}

/// Where `|x|` is above `limit`; `x` with zeros there; and `|x|` with the limit elsewhere.
fn pieces(x: Term<'_>, limit: f64) -> [Term<'_>; 3] {
    let is_large = x.abs().greater(limit);
    [is_large, x.unless(is_large, 0.0), x.unless(!is_large, limit).abs()]
}

/// Up to this, the power series of `I` is used.
const LAST_OF_SERIES: f64 = 20.0;

/// DLMF 10.25.2.
fn power_series(order: BesselOrder, x: Term<'_>) -> Term<'_> {
    let (quarter_square, countdown) = (0.25 * x * x, (1..=40).rev().map(f64::from));
    let sum = countdown.fold(1.0.beside(x), |rest, k| {
        1.0 + rest * quarter_square * (k * (k + order.value())).recip()
    });
    if order == BesselOrder::Zero { sum } else { 0.5 * x * sum }
}

/// `exp(-x) I(x)` for a large `x` (DLMF 10.40.1).
fn scaled_tail(order: BesselOrder, x: Term<'_>) -> Term<'_> {
    polynomial(-1.0 / x, &order.asymptotic(31)) / (TAU.sqrt() * x.sqrt())
}

/// The modified Bessel function of the first kind.
pub fn bessel_i(order: BesselOrder, x: Term<'_>) -> Term<'_> {
    in_f64(x, |x| {
        let [is_large, small, large] = pieces(x, LAST_OF_SERIES);
        // The whole exponential would overflow before the function does.
        let root = (0.5 * large).exp();
        let tail = (scaled_tail(order, large) * root * root).unless(!root.is_finite(), root);
        power_series(order, small).unless(is_large, order.with_parity(x, tail))
    })
}

/// `exp(-|x|)` times [`bessel_i`].
pub fn bessel_i_scaled(order: BesselOrder, x: Term<'_>) -> Term<'_> {
    in_f64(x, |x| {
        let [is_large, small, large] = pieces(x, LAST_OF_SERIES);
        (power_series(order, small) * (-small.abs()).exp())
            .unless(is_large, order.with_parity(x, scaled_tail(order, large)))
    })
}

/// The Bessel function of the first kind.
pub fn bessel_j(order: BesselOrder, x: Term<'_>) -> Term<'_> {
    /// The midpoint rule for Bessel's integral (DLMF 10.9.2) errs by about `J` of 4 times this order.
    const POINTS: u8 = 16;
    in_f64(x, |x| {
        let [is_large, small, large] = pieces(x, 25.0);
        let nodes =
            (0..POINTS).map(|k| ((f64::from(k) + 0.5) * FRAC_PI_2 / f64::from(POINTS)).cos());
        let sum = nodes.fold(0.0.beside(x), |sum, node| match order {
            BesselOrder::Zero => sum + (small * node).cos(),
            BesselOrder::One => sum + node * (small * node).sin(),
        });

        // Hankel's expansion (DLMF 10.17.3). The phase is shifted by the addition formulas, which lose no digits of `x`.
        let (all, inverse) = (order.asymptotic(22), 1.0 / large);
        let [p, q] = [0, 1].map(|first| {
            let own = Vec::from_iter(all[first..].iter().copied().step_by(2));
            polynomial(-inverse * inverse, &own)
        });
        let angle = large.unless(!large.is_finite(), 0.0);
        let (plus, minus) = (angle.sin() + angle.cos(), angle.sin() - angle.cos());
        let wave = match order {
            BesselOrder::Zero => p * plus - q * inverse * minus,
            BesselOrder::One => p * minus + q * inverse * plus,
        };
        let tail = order.with_parity(x, wave / (PI.sqrt() * large.sqrt()));
        (sum / f64::from(POINTS)).unless(is_large, tail)
    })
}
