//! A function of the matrix `diag(λ) + C`, to second order in the coupling `C`.
//!
//! The terms are Daleckii and Krein's: divided differences of the function, times one or two elements of `C`. The
//! coupling is zero, so they add nothing to the value, only to its derivatives.

use tenloom_ops::linalg::epsilon;
use tenloom_ops::{ReduceOp, Term};

/// A function at each value. All are vectors in one batch and of one dtype, but for the coupling, a matrix.
pub(super) struct Expansion<'b> {
    pub at: Term<'b>,
    pub value: Term<'b>,
    /// The first derivative.
    pub first: Term<'b>,
    /// The second derivative.
    pub second: Term<'b>,
    pub coupling: Term<'b>,
}

/// The function's divided differences at each pair `(i, j)` of values.
struct Differences<'b> {
    /// `λⱼ - λᵢ`, and 1 where the function is straight.
    gap: Term<'b>,
    /// Whether the derivatives at the two give the difference quotient, to rounding.
    is_straight: Term<'b>,
    /// `f[λᵢ, λⱼ]`.
    first: Term<'b>,
    /// `f[λᵢ, λᵢ, λⱼ]`.
    second: Term<'b>,
}

impl<'b> Expansion<'b> {
    /// The function of the matrix.
    pub(super) fn matrix(&self) -> Term<'b> {
        let matmul = Term::absorbing_matmul;
        let Differences { gap, is_straight, first, second } = self.differences();
        let c = self.coupling;
        let coupled = |factor| c.left_absorbing_mul(finite(factor));
        let apart = matmul(c, coupled(first)) - matmul(coupled(first), c);
        let near = matmul(coupled(second), c) + matmul(c, coupled(second.t()));
        let linear = self.value.embed_diagonal() + c.left_absorbing_mul(first);
        linear + apart.left_absorbing_mul(finite(1.0 / gap)).unless(is_straight, 0.5 * near)
    }

    /// Its diagonal, and the rest of it to first order.
    pub(super) fn parts(&self) -> [Term<'b>; 2] {
        let (Differences { first, second, .. }, c) = (self.differences(), self.coupling);
        let there_and_back = c.left_absorbing_mul(finite(second)) * c.t();
        [self.value + there_and_back.sum(&[self.at.rank()]), c.left_absorbing_mul(first)]
    }

    fn differences(&self) -> Differences<'b> {
        let (shape, last) = (self.coupling.shape(), self.at.rank() - 1);
        let along =
            |x: Term<'b>, axis| x.broadcast(&shape, &Vec::from_iter((0..last).chain([axis])));
        let (own, other) = (|x| along(x, last), |x| along(x, last + 1));
        let (gap, rise) = (other(self.at) - own(self.at), other(self.value) - own(self.value));
        // The trapezoidal rule with its end correction.
        let bend = finite(other(self.second) - own(self.second));
        let mean_first =
            0.5 * own(self.first) + 0.5 * other(self.first) - gap.left_absorbing_mul(bend) / 12.0;

        let epsilon = epsilon(self.at.dtype());
        let largest = finite(self.value).abs().reduce(ReduceOp::Max, &[last]);
        let size = largest.unreduce(&self.at.shape(), &[last]);
        let noise = 8.0 * epsilon * size + 8.0 * epsilon * finite(self.at * self.first).abs();
        let is_straight = (rise - gap * mean_first).abs().less_equal(own(noise) + other(noise));

        let gap = gap.unless(is_straight, 1.0);
        let first = (rise / gap).unless(is_straight, mean_first);
        let second = ((first - own(self.first)) / gap)
            .unless(is_straight, 0.5 * own(self.second) + bend / 6.0);
        Differences { gap, is_straight, first, second }
    }
}

/// An infinite factor in a term of second order must not spoil a first derivative, to which it adds nothing.
fn finite(x: Term<'_>) -> Term<'_> {
    x.unless(!x.is_finite(), 0.0)
}
