//! The equations that say how the vectors of a spectral decomposition rotate.
//!
//! Where values are equal no single vector has a derivative, and where they are close it has a large one. A function of
//! their span has a moderate one all the same. So such vectors rotate into each other only as far as the function needs,
//! and the rest of the change becomes a *coupling* beside the diagonal of values. The coupling is zero, but its derivative
//! is not. Carrying it through each equation, to first order, is what makes second derivatives right.

use tenloom_ops::linalg::{Basis, Decomposition, TrackMasks, VectorUse, epsilon};
use tenloom_ops::{DimExpr, IntoTerm, ReduceOp, Term};
use tenloom_tensor::{DType, Scalar};

use super::{gaps, peak, quotient_unless, reciprocal_unless, rounding};
use crate::terms::cusp_where;

/// How the values of a decomposition lie to each other. All its fields are constants.
pub(super) struct Groups<'a> {
    /// The largest modulus.
    pub peak: Term<'a>,
    /// The singular values that count as zero.
    pub vanish: Term<'a>,
    /// The pairs that are equal to rounding. Like all these masks of pairs, it leaves out the diagonal.
    are_equal: Term<'a>,
    /// Those and the pairs whose difference keeps less than a third of the digits.
    pub are_repeated: Term<'a>,
    /// The pairs that are coupled, since dividing by their gap would lose digits.
    are_close: Term<'a>,
    /// Those of them whose vectors the function may tell apart, unless there can be none.
    may_rotate: Option<Term<'a>>,
}

impl<'a> Groups<'a> {
    /// The arguments are the fields and the operands of an [`Op::Track`](tenloom_ops::Op::Track) of whole factors.
    pub(super) fn new(
        of: Decomposition,
        usage: VectorUse,
        masks: TrackMasks,
        operands: &[Term<'a>],
    ) -> Self {
        let (values, given) = (operands[2].stop_gradient(), &operands[1 + of.factor_count()..]);
        let keeps = (masks == TrackMasks::Kept).then(|| given[0]);
        let [first, second] = values.pairs();
        let (moduli, gap, epsilon) =
            (values.abs(), (second - first).abs(), epsilon(values.dtype()));
        let (peak, [first, second]) = (peak(values, &[values.last_axis()]), moduli.pairs());
        let larger = first.maximum(second);
        let (noise, is_pair) = (peak * rounding(values.dtype()), !gap.is_diagonal());
        let are_equal = gap.less_equal(larger * (32.0 * epsilon) + noise.repeated(gap));
        let within = |reach: Term<'a>| (gap.less_equal(reach) | are_equal) & is_pair;

        // A discarded value is never divided by, so it may count as zero sooner.
        let [noise, sooner] = [noise, peak * epsilon.powf(0.75)].map(|x| x.repeated(moduli));
        let least = keeps.map_or(noise, |keeps| sooner.unless(keeps, noise));
        let vanish = moduli.less_equal(least) & Scalar::Bool(of == Decomposition::Svd);
        let [first, second] = vanish.pairs();
        let are_close =
            within(larger.unless(first.equal(second), peak.repeated(gap)) * epsilon.cbrt());
        let may_rotate = match (keeps.map(Term::pairs), usage == VectorUse::Invariant) {
            (None, true) => None,
            (None, false) => Some(are_close),
            (Some([first, second]), true) => Some((first ^ second) & are_close),
            (Some([first, second]), false) => Some((first | second) & are_close),
        };
        let are_equal = are_equal & is_pair;
        let are_repeated = within(larger * epsilon.powf(2.0 / 3.0));
        let found = Self { peak, vanish, are_equal, are_repeated, are_close, may_rotate };
        if masks != TrackMasks::Coupled {
            return found;
        }
        let vanish = given.get(1).copied().unwrap_or(vanish);
        Self { are_close: given[0] & is_pair, may_rotate: None, vanish, ..found }
    }

    /// Singular values, with those that vanish raised so far that one can divide by them, yet less than rounding.
    pub(super) fn raised(&self, values: Term<'a>) -> Term<'a> {
        let smallest =
            if values.dtype() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let floor = (self.peak * (epsilon(values.dtype()) / 256.0)).maximum(smallest);
        let floor = floor.unless(self.peak.equal(0.0), smallest.sqrt());
        values + (floor.repeated(values) - values.stop_gradient()).maximum(0.0)
    }
}

/// The matrix `Λ = diag(values) + coupling`.
///
/// Its equations are solved for the first `count` columns, and the matrices of pairs in them have only those.
pub(super) struct Spectrum<'a> {
    pub values: Term<'a>,
    pub coupling: Term<'a>,
    pub groups: Groups<'a>,
    pub count: DimExpr,
}

impl<'a> Spectrum<'a> {
    /// The first `count` columns or elements.
    pub(super) fn leading(&self, x: Term<'a>) -> Term<'a> {
        x.first_columns(&self.count)
    }

    /// Of a vector `v`, the matrices whose elements `(i, j)` are `v[i]` and `v[j]`.
    pub(super) fn pairs(&self, vector: Term<'a>) -> [Term<'a>; 2] {
        vector.pairs().map(|x| self.leading(x))
    }

    /// Element `(i, j)` is the sum of elements `i` and `j`.
    pub(super) fn sums(&self, vector: Term<'a>) -> Term<'a> {
        let [first, second] = self.pairs(vector);
        first + second
    }

    fn leading_coupling(&self) -> Term<'a> {
        self.leading(self.coupling).first_rows(&self.count)
    }

    /// Splits `change = XΛ − ΛX + dΛ`. Gives `X`, and the changes of the leading values and of their coupling.
    pub(super) fn split(&self, change: Term<'a>, basis: Basis) -> [Term<'a>; 3] {
        let Groups { are_equal, are_close, may_rotate, peak, .. } = self.groups;
        let [first, second] = self.pairs(self.values);
        let (gaps, dtype) = (second - first, change.dtype());
        let commutator = |x: Term<'a>| {
            x.absorbing_matmul(self.leading_coupling()) - self.coupling.absorbing_matmul(x)
        };
        // The equations hold to first order in the coupling, so a third derivative must not be finite.
        let stays_coupled =
            may_rotate.map_or(are_close, |may_rotate| are_close & (are_equal | !may_rotate));
        let cusp =
            cusp_where(stays_coupled.reduce(ReduceOp::Any, &[gaps.last_axis()]), self.values, 2);
        let mut change = change * (self.sums(cusp) + 1.0).convert(dtype);

        let [are_equal, are_close] = [are_equal, are_close].map(|mask| self.leading(mask));
        let near = may_rotate.map(|may_rotate| {
            let divisors = gaps.unless(are_equal, 0.0);
            let divisors = f64::INFINITY.beside(gaps).unless(self.leading(may_rotate), divisors);
            let [rotation, whole] = gaps::divide(basis, change, divisors, peak);
            change = whole - rotation * gaps.convert(dtype) - commutator(rotation);
            rotation
        });
        let is_left_out = are_close | gaps.equal(0.0);
        let rest = change - commutator(quotient_unless(change, gaps, is_left_out));
        let far = quotient_unless(rest, gaps, is_left_out);
        let [rest, are_close] = [rest, are_close].map(|x| x.first_rows(&self.count));
        let values =
            if self.values.is_complex() { rest.diagonal() } else { rest.diagonal().real_part() };
        [near.map_or(far, |near| near + far), values, rest.masked(are_close)]
    }

    /// The `Y` of `change = YΛ + ΛY`, for singular values. It is zero between those that vanish.
    pub(super) fn over_sums(&self, change: Term<'a>) -> Term<'a> {
        let (sums, [first, second]) = (self.sums(self.values), self.pairs(self.groups.vanish));
        let y = quotient_unless(change, sums, first & second);
        let excess =
            y.absorbing_matmul(self.leading_coupling()) + self.coupling.absorbing_matmul(y);
        quotient_unless(change - excess, sums, first & second)
    }

    /// `x` times the inverse of the leading part of `Λ`, for singular values, without those that vanish.
    pub(super) fn divide(&self, x: Term<'a>) -> Term<'a> {
        let r = self.leading(reciprocal_unless(self.values, self.groups.vanish));
        let x = x.scale_columns(r);
        x - x.absorbing_matmul(self.leading_coupling()).scale_columns(r)
    }
}
