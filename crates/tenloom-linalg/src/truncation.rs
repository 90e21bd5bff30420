//! Which values of a decomposition to keep.

use tenloom_array::{Array, Dim, ErrorKind, Padding, Result, keepdims, select, stop_gradient};

use crate::matrix::{Matrices, padded};

/// Which values to keep: the largest, as many as every limit that is set allows. By default that is all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truncation {
    max_rank: Option<usize>,
    cutoff: Option<f64>,
    absolute_cutoff: Option<f64>,
    discarded_weight: Option<f64>,
    group_tolerance: Option<f64>,
}

/// What a value weighs, for [`Truncation::discarded_weight`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Weight {
    /// Its square, as a singular value does.
    Square,
    /// Its modulus, as an eigenvalue does.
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

    /// Whether the rank depends on the values.
    pub(crate) fn reads_values(&self) -> bool {
        self.tolerances().next().is_some()
    }

    /// The most that are kept of so many.
    pub(crate) fn limit(&self, count: Dim) -> Dim {
        let most = self.max_rank.and_then(|rank| i64::try_from(rank).ok());
        most.map_or(count.clone(), |most| count.minimum(most))
    }

    /// Which of some moduli are kept, as `bool`s. They must descend along the last axis.
    pub fn keeps(&self, moduli: &Array, weight: Weight) -> Result<Array> {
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
}

impl Weight {
    /// Each modulus's fraction of the whole weight along the last axis.
    pub fn shares(self, moduli: &Array) -> Result<Array> {
        let over = |x: &Array, whole: Array| x.divide(select(&whole.equal(0)?, 1, whole)?);
        let relative = over(moduli, stop_gradient(moduli.clone())?.peak()?)?;
        let weights = match self {
            Self::Square => relative.multiply(&relative)?,
            Self::Modulus => relative,
        };
        over(&weights, weights.sum(keepdims(-1))?)
    }
}
