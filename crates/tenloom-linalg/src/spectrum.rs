//! The equations that say how the vectors of a spectral decomposition turn.
//!
//! Where values are equal no single vector has a derivative, and where they are close it has a large one. A function of
//! their span has a moderate one all the same. So such vectors turn into each other only as far as the function needs,
//! and the rest of the change becomes a *coupling* beside the diagonal of values. The coupling is zero, but its derivative
//! is not. Carrying it through each equation, to first order, is what makes second derivatives right.

use tenloom_array::{Array, Result, keepdims, select, stop_gradient};
use tenloom_tensor::{Complex64, DType};

use crate::dense::PIVOT_SHARE;
use crate::matrix::{Matrices, precision, rounding};
use crate::op::MatrixOp;
use crate::product::absorbing_product;
use crate::tracking::Spectral;
use crate::turning::{Basis, Turn};

/// How the values of a decomposition lie to each other. All its fields are constants.
pub(crate) struct Groups {
    /// The largest modulus, as a vector of one element.
    pub peak: Array,
    /// The singular values that count as zero.
    pub vanish: Array,
    /// The pairs that are equal to rounding. Like all these masks of pairs, it leaves out the diagonal.
    are_equal: Array,
    /// Those and the pairs whose difference keeps less than a third of the digits.
    pub are_repeated: Array,
    /// The pairs that are coupled, since dividing by their gap would lose digits.
    are_close: Array,
    /// Those of them whose vectors the function may tell apart, unless there can be none.
    may_turn: Option<Array>,
}

impl Groups {
    /// `keeps` says which values a truncation leaves.
    pub(crate) fn new(
        spectral: Spectral,
        values: &Array,
        keeps: Option<&Array>,
        is_invariant: bool,
    ) -> Result<Self> {
        let (values, epsilon) = (stop_gradient(values.clone())?, precision(values.dtype()));
        let (moduli, peak, gap) = (values.abs()?, values.peak()?, gaps(&values)?.abs()?);
        let (larger, noise) =
            (moduli.row()?.maximum(moduli.column()?)?, peak.multiply(rounding(values.dtype()))?);
        let positions = Array::arange(values.dim(-1)?)?;
        let is_pair = positions.row()?.not_equal(positions.column()?)?;
        let are_equal = gap.less_equal(larger.multiply(32.0 * epsilon)?.add(noise.column()?)?)?;

        // A discarded value is never divided by, so it may count as zero sooner.
        let least = keeps.map_or(Ok(noise.clone()), |keeps| {
            select(keeps, &noise, peak.multiply(epsilon.powf(0.75))?)
        })?;
        let vanish = moduli.less_equal(least)?.bitwise_and(spectral == Spectral::Singular)?;
        let are_repeated = gap
            .less_equal(larger.multiply(epsilon.powf(2.0 / 3.0))?)?
            .bitwise_or(&are_equal)?
            .bitwise_and(&is_pair)?;
        let reach = select(&vanish.row()?.equal(vanish.column()?)?, peak.column()?, larger)?;
        let are_close = gap
            .less_equal(reach.multiply(epsilon.cbrt())?)?
            .bitwise_or(&are_equal)?
            .bitwise_and(&is_pair)?;
        let may_turn = match (keeps, is_invariant) {
            (None, true) => None,
            (None, false) => Some(are_close.clone()),
            (Some(keeps), true) => {
                Some(keeps.row()?.bitwise_xor(keeps.column()?)?.bitwise_and(&are_close)?)
            }
            (Some(keeps), false) => {
                Some(keeps.row()?.bitwise_or(keeps.column()?)?.bitwise_and(&are_close)?)
            }
        };
        let are_equal = are_equal.bitwise_and(is_pair)?;
        Ok(Self { peak, vanish, are_equal, are_repeated, are_close, may_turn })
    }

    /// Couples exactly the given pairs. `vanish` is for singular values.
    pub(crate) fn with_masks(self, are_close: &Array, vanish: Option<&Array>) -> Result<Self> {
        let positions = Array::arange(are_close.dim(-1)?)?;
        let are_close = are_close.bitwise_and(positions.row()?.not_equal(positions.column()?)?)?;
        Ok(Self {
            are_close,
            may_turn: None,
            vanish: vanish.map_or(self.vanish, Array::clone),
            ..self
        })
    }

    /// Singular values, with those that vanish raised so far that one can divide by them, yet less than rounding.
    pub(crate) fn raised(&self, values: &Array) -> Result<Array> {
        let smallest =
            if values.dtype() == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let floor = self.peak.multiply(precision(values.dtype()) / 256.0)?.maximum(smallest)?;
        let floor = select(&self.peak.equal(0)?, smallest.sqrt(), floor)?;
        values.add(floor.subtract(stop_gradient(values.clone())?)?.maximum(0)?)
    }
}

/// Element `(i, j)` is value `j` less value `i`.
fn gaps(values: &Array) -> Result<Array> {
    values.row()?.subtract(values.column()?)
}

/// The matrix `Λ = diag(values) + coupling`.
pub(crate) struct Spectrum<'a> {
    pub values: &'a Array,
    pub coupling: &'a Array,
    pub groups: Groups,
}

impl Spectrum<'_> {
    pub(crate) fn matrix(&self) -> Result<Array> {
        self.values.embed_diagonal()?.add(self.coupling)
    }

    /// Splits `change = XΛ − ΛX + dΛ`. Gives `X`, and the changes of the values and of the coupling.
    pub(crate) fn split(&self, change: &Array, basis: Basis) -> Result<[Array; 3]> {
        let (Groups { are_equal, are_close, may_turn, peak, .. }, gaps) =
            (&self.groups, gaps(self.values)?);
        let with_coupling = |x: &Array| {
            absorbing_product(x, self.coupling)?.subtract(absorbing_product(self.coupling, x)?)
        };
        // The equations hold to first order in the coupling, so a third derivative must not be finite.
        let stays_coupled = match may_turn {
            Some(may_turn) => are_close.bitwise_and(are_equal.bitwise_or(may_turn.invert()?)?)?,
            None => are_close.clone(),
        };
        let cusp = select(&stays_coupled.any(-1)?, self.values.cusp(2)?, 0)?;
        let mut change = change.multiply(cusp.row()?.add(cusp.column()?)?.add(1)?)?;

        let mut near = None;
        if let Some(may_turn) = may_turn {
            let divisors = select(may_turn, select(are_equal, 0, &gaps)?, f64::INFINITY)?;
            let [divisors, size] = [divisors, peak.column()?].map(|x| x.astype(change.dtype()));
            let [turn, whole] = Turn(basis).of([divisors?, size?, change])?;
            change = whole.subtract(turn.multiply(&gaps)?)?.subtract(with_coupling(&turn)?)?;
            near = Some(turn);
        }
        let is_left_out = are_close.bitwise_or(gaps.equal(0)?)?;
        let over_gaps = |x: &Array| quotient_unless(x, &gaps, &is_left_out);
        let rest = change.subtract(with_coupling(&over_gaps(&change)?)?)?;
        let (far, diagonal) = (over_gaps(&rest)?, rest.main_diagonal()?);
        Ok([
            near.map_or(Ok(far.clone()), |near| near.add(far))?,
            if self.values.is_complex() { diagonal } else { diagonal.real()? },
            select(are_close, rest, 0)?,
        ])
    }

    /// The `Y` of `change = YΛ + ΛY`, for singular values. It is zero between those that vanish.
    pub(crate) fn over_sums(&self, change: &Array) -> Result<Array> {
        let (sums, vanish) = (self.values.row()?.add(self.values.column()?)?, &self.groups.vanish);
        let is_left_out = vanish.row()?.bitwise_and(vanish.column()?)?;
        let y = quotient_unless(change, &sums, &is_left_out)?;
        let excess =
            absorbing_product(&y, self.coupling)?.add(absorbing_product(self.coupling, &y)?)?;
        quotient_unless(&change.subtract(excess)?, &sums, &is_left_out)
    }

    /// The inverse of `Λ`, for singular values, without those that vanish.
    pub(crate) fn inverse(&self) -> Result<Array> {
        let r = self.values.reciprocal_unless(&self.groups.vanish)?;
        r.embed_diagonal()?.subtract(self.coupling.multiply(r.row()?)?.multiply(r.column()?)?)
    }
}

/// The quotient, and 0 where `is_left_out`.
pub(crate) fn quotient_unless(x: &Array, divisor: &Array, is_left_out: &Array) -> Result<Array> {
    let (x, divisor) = (select(is_left_out, 0, x)?, select(is_left_out, 1, divisor)?);
    if divisor.is_complex() { x.divide(divisor) } else { x.over(&divisor) }
}

/// How fast each column's phase turns away from its gauge, times `i`.
pub(crate) fn phase_drift(vectors: &Array, change: &Array) -> Result<Array> {
    let is_large =
        vectors.abs()?.greater_equal(vectors.t()?.peak()?.t()?.multiply(PIVOT_SHARE)?)?;
    let is_pivot = is_large.cumsum(-2)?.equal(1)?.bitwise_and(is_large)?;
    let at_pivot = |x: Array| select(&is_pivot, x, 0)?.sum(keepdims(-2));
    at_pivot(change.imag()?)?.divide(at_pivot(vectors.real()?)?)?.multiply(Complex64::I)
}
