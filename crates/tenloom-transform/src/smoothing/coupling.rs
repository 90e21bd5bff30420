//! A function of the matrix `diag(λ) + C`, to second order in the coupling `C`.
//!
//! The terms are Daleckii and Krein's: divided differences of the function, times one or two elements of `C`. The
//! coupling is zero, so they add nothing to the value, only to its derivatives.

use tenloom_ops::{Op, ReduceOp, Term, UnaryOp};
use tenloom_tensor::DType;

use crate::terms::TermExt;

/// A function at each value. All are vectors in one batch and of one dtype, but for the coupling, a matrix.
pub(super) struct Expansion<'b> {
    pub at: Term<'b>,
    pub value: Term<'b>,
    pub slope: Term<'b>,
    pub curvature: Term<'b>,
    pub coupling: Term<'b>,
}

/// Of each pair `(i, j)` of values.
struct Differences<'b> {
    /// `λⱼ - λᵢ`, and 1 where the function is straight.
    gap: Term<'b>,
    /// Whether the derivatives at the two give the slope between them, to rounding.
    is_straight: Term<'b>,
    /// `f[λᵢ, λⱼ]`.
    slope: Term<'b>,
    /// `f[λᵢ, λᵢ, λⱼ]`.
    curvature: Term<'b>,
}

impl<'b> Expansion<'b> {
    /// The function of the matrix. `product` multiplies two matrices.
    pub(super) fn matrix(&self, product: &Op) -> Term<'b> {
        let matmul = |a: Term<'b>, b| a.apply(product.clone(), &[b]);
        let (Differences { gap, is_straight, slope, curvature }, c) =
            (self.differences(), self.coupling);
        let coupled = |factor| c.left_absorbing_mul(finite(factor));
        let apart = matmul(c, coupled(slope)) - matmul(coupled(slope), c);
        let near = matmul(coupled(curvature), c) + matmul(c, coupled(transposed(curvature)));
        let first = self.value.apply(Op::EmbedDiagonal, &[]) + c.left_absorbing_mul(slope);
        first + apart.left_absorbing_mul(finite(1.0 / gap)).unless(is_straight, 0.5 * near)
    }

    /// Its diagonal, and the rest of it to first order.
    pub(super) fn parts(&self) -> [Term<'b>; 2] {
        let (Differences { slope, curvature, .. }, c) = (self.differences(), self.coupling);
        let there_and_back = c.left_absorbing_mul(finite(curvature)) * transposed(c);
        [self.value + there_and_back.sum(&[self.at.rank()]), c.left_absorbing_mul(slope)]
    }

    fn differences(&self) -> Differences<'b> {
        let (shape, last) = (self.coupling.shape(), self.at.rank() - 1);
        let along =
            |x: Term<'b>, axis| x.broadcast(&shape, &Vec::from_iter((0..last).chain([axis])));
        let (own, other) = (|x| along(x, last), |x| along(x, last + 1));
        let (gap, rise) = (other(self.at) - own(self.at), other(self.value) - own(self.value));
        // The trapezoidal rule with its end correction.
        let bend = finite(other(self.curvature) - own(self.curvature));
        let mean_slope =
            0.5 * own(self.slope) + 0.5 * other(self.slope) - gap.left_absorbing_mul(bend) / 12.0;

        let epsilon =
            if self.at.dtype().real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let size = finite(self.value)
            .abs()
            .reduce(ReduceOp::Max, &[last])
            .unreduce(&self.at.shape(), &[last]);
        let noise = 8.0 * epsilon * size + 8.0 * epsilon * finite(self.at * self.slope).abs();
        let is_straight = (rise - gap * mean_slope).abs().less_equal(own(noise) + other(noise));

        let gap = gap.unless(is_straight, 1.0);
        let slope = (rise / gap).unless(is_straight, mean_slope);
        let curvature = ((slope - own(self.slope)) / gap)
            .unless(is_straight, 0.5 * own(self.curvature) + bend / 6.0);
        Differences { gap, is_straight, slope, curvature }
    }
}

fn transposed(x: Term<'_>) -> Term<'_> {
    x.with_axis_moved(x.rank() - 1, x.rank() - 2)
}

/// An infinite factor in a term of second order must not spoil a first derivative, to which it adds nothing.
fn finite(x: Term<'_>) -> Term<'_> {
    x.unless(!x.unary(UnaryOp::IsFinite), 0.0)
}
