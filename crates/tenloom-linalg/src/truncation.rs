//! Keeping the largest values of a decomposition.

use tenloom_array::{
    Array, Axis, Dim, ErrorKind, Padding, Result, call_as, impl_tree, keepdims, select,
    stop_gradient, truncate,
};
use tenloom_ops::Direction;
use tenloom_ops::linalg::{Decomposition, MatrixOp};

use crate::Hermitian;
use crate::matrix::{Matrices, matrices, padded, results, tracked};
use crate::svd::constant_factors;

/// Which values to keep: the largest, as many as every limit that is set allows. By default that is all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truncation {
    max_rank: Option<usize>,
    cutoff: Option<f64>,
    absolute_cutoff: Option<f64>,
    discarded_weight: Option<f64>,
    group_tolerance: Option<f64>,
}

/// What a value weighs.
#[derive(Clone, Copy)]
pub(crate) enum Weight {
    Square,
    Modulus,
}

impl Truncation {
    /// Keeps at most so many.
    pub fn max_rank(self, rank: usize) -> Self {
        Self { max_rank: Some(rank), ..self }
    }

    /// Discards those that are no more than this fraction of the largest.
    pub fn cutoff(self, fraction: f64) -> Self {
        Self { cutoff: Some(fraction), ..self }
    }

    /// Discards those that are no more than this.
    pub fn absolute_cutoff(self, value: f64) -> Self {
        Self { absolute_cutoff: Some(value), ..self }
    }

    /// Discards as many as weigh no more than this fraction of all. A singular value weighs its square,
    /// and an eigenvalue its modulus, so that a state and its density matrix agree.
    pub fn discarded_weight(self, fraction: f64) -> Self {
        Self { discarded_weight: Some(fraction), ..self }
    }

    /// Never cuts between two values that agree to this relative tolerance. Their group is kept whole, or
    /// discarded whole if [`Self::max_rank`] has no room for it. Only the largest group is cut rather than lost.
    pub fn whole_groups(self, tolerance: f64) -> Self {
        Self { group_tolerance: Some(tolerance), ..self }
    }

    fn tolerances(&self) -> impl Iterator<Item = f64> {
        let all = [self.cutoff, self.absolute_cutoff, self.discarded_weight, self.group_tolerance];
        all.into_iter().flatten()
    }

    fn limit(&self, count: Dim) -> Dim {
        count.minimum(self.max_rank.map_or(i64::MAX, |rank| rank.try_into().unwrap_or(i64::MAX)))
    }

    /// Which of some descending moduli are kept.
    pub(crate) fn keeps(&self, moduli: &Array, weight: Weight) -> Result<Array> {
        if !self.tolerances().all(|tolerance| tolerance >= 0.0) {
            let need = "a truncation's tolerances must not be negative or NaN";
            return Err(ErrorKind::Argument(need).into());
        }
        let (moduli, count) = (stop_gradient(moduli.clone())?, moduli.dim(-1)?);
        let mut keeps = moduli.greater(self.absolute_cutoff.unwrap_or(-1.0))?;
        if let Some(fraction) = self.cutoff {
            keeps = keeps.bitwise_and(moduli.greater(moduli.peak()?.multiply(fraction)?)?)?;
        }
        if let Some(fraction) = self.discarded_weight {
            let tails = weight.shares(&moduli)?.flip(-1)?.cumsum(-1)?.flip(-1)?;
            keeps = keeps.bitwise_and(tails.greater(fraction)?)?;
        }
        let (positions, limit) = (Array::arange(&count)?, self.limit(count));
        let Some(tolerance) = self.group_tolerance else {
            return keeps.bitwise_and(positions.less(limit)?);
        };
        let thresholds = padded(&moduli, Padding::new(1, -1))?.multiply(1.0 - tolerance)?;
        let groups = moduli.less(thresholds)?.cumsum(-1)?.add(1)?;
        // Groups count from 1. The last of those that are wanted, and the first that does not fit:
        let wanted = select(&keeps, &groups, 0)?.peak()?;
        let (fits, total) = (positions.less(limit)?, groups.peak()?.add(1)?);
        let too_many = total.subtract(select(&fits, 0, total.subtract(&groups)?)?.peak()?)?;
        let is_wanted = groups.less_equal(wanted)?;
        is_wanted.bitwise_and(groups.less(too_many.maximum(2)?)?)?.bitwise_and(fits)
    }

    /// Cuts the arrays along the given axes to what it `keeps`. Also gives the rank and the discarded weight.
    fn cut<const N: usize>(
        &self,
        [moduli, keeps]: [&Array; 2],
        weight: Weight,
        cuts: [(Array, i32); N],
    ) -> Result<([Array; N], [Array; 2])> {
        let rank = keeps.sum(-1)?;
        let discarded = select(keeps, 0, weight.shares(moduli)?)?.sum(-1)?;
        let mut kept = cuts.clone().map(|(array, _)| array);
        if self.tolerances().next().is_none() {
            let limit = self.limit(moduli.dim(-1)?);
            for (array, &(_, axis)) in kept.iter_mut().zip(&cuts) {
                let first = if axis == -1 { Array::first_columns } else { Array::first_rows };
                *array = first(array, &limit)?;
            }
            return Ok((kept, [rank, discarded]));
        }
        if rank.rank() > 0 {
            for (array, &(_, axis)) in kept.iter_mut().zip(&cuts) {
                let mask = match array.rank() > keeps.rank() {
                    true => keeps.expand_dims(if axis == -1 { -2 } else { -1 })?,
                    false => keeps.clone(),
                };
                *array = select(&mask, &*array, 0)?;
            }
        }
        let length = if rank.rank() > 0 { rank.ravel()?.peak()?.squeeze(0)? } else { rank.clone() };
        let cuts: [(&Array, Axis); N] = std::array::from_fn(|i| (&kept[i], cuts[i].1.into()));
        Ok((truncate(cuts, &length)?, [rank, discarded]))
    }
}

impl Weight {
    /// Each value's fraction of the whole weight.
    fn shares(self, moduli: &Array) -> Result<Array> {
        let over = |x: &Array, whole: Array| x.divide(select(&whole.equal(0)?, 1, whole)?);
        let relative = over(moduli, stop_gradient(moduli.clone())?.peak()?)?;
        let weights = match self {
            Self::Square => relative.multiply(&relative)?,
            Self::Modulus => relative,
        };
        over(&weights, weights.sum(keepdims(-1))?)
    }
}

/// The largest singular values, with their vectors as in [`Svd`](crate::Svd).
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct TruncatedSvd {
    pub u: Array,
    pub s: Array,
    pub vh: Array,
    /// How many values each matrix has kept, as `i64`. A batch is padded with zeros to the largest rank.
    pub rank: Array,
    /// The discarded fraction of the sum of the squared values.
    pub discarded_weight: Array,
}
impl_tree!(TruncatedSvd { u, s, vh, rank, discarded_weight });

/// The eigenvalues of the largest moduli, in descending order of those, with their vectors as in [`Eigen`](crate::Eigen).
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct TruncatedEigen {
    pub values: Array,
    pub vectors: Array,
    /// How many values each matrix has kept, as `i64`. A batch is padded with zeros to the largest rank.
    pub rank: Array,
    /// The discarded fraction of the sum of the moduli.
    pub discarded_weight: Array,
}
impl_tree!(TruncatedEigen { values, vectors, rank, discarded_weight });

/// The part of [`svd`](crate::svd) that a truncation keeps. Derivatives include what the discarded part contributes.
///
/// Unless only [`Truncation::max_rank`] is set, a trace knows the rank only at run time.
#[track_caller]
pub fn truncated_svd(a: &Array, truncation: Truncation) -> Result<TruncatedSvd> {
    call_as("truncated_svd", || {
        let a = matrices(a)?;
        let factors = constant_factors(&a)?;
        let keeps = truncation.keeps(&factors[1], Weight::Square)?;
        let [u, s, vh] = tracked(Decomposition::Svd, &a, factors, Some(&keeps))?;
        let ([u, s, vh], [rank, discarded_weight]) =
            truncation.cut([&s, &keeps], Weight::Square, [(u, -1), (s.clone(), -1), (vh, -2)])?;
        Ok(TruncatedSvd { u, s, vh, rank, discarded_weight })
    })
}

/// As [`truncated_svd`], for [`eigh`](crate::eigh).
#[track_caller]
pub fn truncated_eigh(a: &Array, truncation: Truncation) -> Result<TruncatedEigen> {
    call_as("truncated_eigh", || truncated_eigh_with(a, truncation, Hermitian::Checked))
}

/// As [`truncated_eigh`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn truncated_eigh_with(
    a: &Array,
    truncation: Truncation,
    reading: Hermitian,
) -> Result<TruncatedEigen> {
    call_as("truncated_eigh_with", || {
        let a = reading.read(a)?;
        let [vectors, values] = results(MatrixOp::Eigh, [stop_gradient(a.clone())?])?;
        let order = values.abs()?.argsort_with(-1, Direction::Descending)?;
        let values = values.take_along_axis(&order, -1)?;
        let vectors = vectors.take_along_axis(&order.row()?, -1)?;
        let keeps = truncation.keeps(&values.abs()?, Weight::Modulus)?;
        let [vectors, values] = tracked(Decomposition::Eigh, &a, [vectors, values], Some(&keeps))?;
        let moduli = values.abs()?;
        let ([values, vectors], [rank, discarded_weight]) =
            truncation.cut([&moduli, &keeps], Weight::Modulus, [(values, -1), (vectors, -1)])?;
        Ok(TruncatedEigen { values, vectors, rank, discarded_weight })
    })
}
