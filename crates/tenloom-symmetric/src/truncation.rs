//! Choosing the values to keep, from all sectors together.

use tenloom_array::{Array, Result, select};
use tenloom_linalg::{Truncation, Weight};
use tenloom_tensor::DType;

use crate::leg::Counts;
use crate::structure::Structure;
use crate::{Charge, Problem, SymmetricTensor};

/// Which values of a decomposition to keep. A [`Truncation`] and a tensor each convert to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Keep {
    /// The largest of all sectors together. The new leg then depends on the values, which `jit` and `vmap` do not know.
    Largest(Truncation),
    /// In each sector, as many as the left factor of an earlier decomposition has. Only its legs and charge are read.
    Like(SymmetricTensor),
}

impl From<Truncation> for Keep {
    fn from(truncation: Truncation) -> Self {
        Self::Largest(truncation)
    }
}

impl From<&SymmetricTensor> for Keep {
    fn from(left_factor: &SymmetricTensor) -> Self {
        Self::Like(left_factor.clone())
    }
}

impl Keep {
    /// `left` are the axes of the rows.
    pub(crate) fn resolve(
        self,
        structure: &Structure,
        left: &[usize],
    ) -> Result<Selection, Problem> {
        let factor = match self {
            Self::Largest(truncation) => return Ok(Selection::Largest(truncation)),
            Self::Like(factor) => factor.structure,
        };
        Charge::common_zero([&factor.charge, &structure.charge])?;
        let Some((bond, rows)) =
            factor.legs.split_last().filter(|(_, rows)| rows.len() == left.len())
        else {
            return Err(Problem::Ranks([factor.legs.len(), left.len() + 1]));
        };
        for (i, (leg, &axis)) in rows.iter().zip(left).enumerate() {
            let places = || {
                [format!("leg {i} of the left factor to keep"), format!("leg {axis} of the tensor")]
            };
            leg.check_equal(&structure.legs[axis], places)?;
        }
        let sectors = bond.sectors().iter().enumerate();
        Ok(Selection::Ranks(
            sectors.map(|(i, it)| (factor.charge.minus(&bond.flow(i)), it.size)).collect(),
        ))
    }
}

/// A [`Keep`] for the matrices of one tensor.
pub(crate) enum Selection {
    Largest(Truncation),
    /// By the flow of the rows.
    Ranks(Counts),
}

/// What a truncation loses.
pub(crate) struct Loss {
    pub discarded_weight: Array,
    pub first_discarded: Array,
}

impl Selection {
    /// The same for the transposed matrices of a tensor of this total charge.
    pub(crate) fn mirrored(self, charge: &Charge) -> Self {
        match self {
            Self::Ranks(ranks) => Self::Ranks(
                ranks.into_iter().map(|(flow, rank)| (charge.minus(&flow), rank)).collect(),
            ),
            largest => largest,
        }
    }

    /// How many values each sector keeps of the `counts` that it has. The moduli descend within each.
    pub(crate) fn ranks(
        &self,
        counts: &Counts,
        moduli: &Array,
        weight: Weight,
    ) -> Result<Vec<usize>> {
        match self {
            Self::Largest(truncation) if *truncation == Truncation::default() => {
                Ok(counts.values().copied().collect())
            }
            Self::Largest(truncation) => largest(truncation, counts, moduli, weight),
            Self::Ranks(ranks) => Ok(within(ranks, counts)?),
        }
    }
}

impl Loss {
    /// The arguments are as for [`Selection::ranks`], and what that gave.
    pub(crate) fn new(
        counts: &Counts,
        ranks: &[usize],
        moduli: &Array,
        weight: Weight,
    ) -> Result<Self> {
        if counts.values().eq(ranks) {
            let zero = Array::scalar(0)?.astype(moduli.dtype())?;
            return Ok(Self { discarded_weight: zero.clone(), first_discarded: zero });
        }
        let keeps = counts
            .values()
            .zip(ranks)
            .flat_map(|(&count, &rank)| (0..count).map(move |i| i < rank));
        let keeps = Array::from_vec([counts.values().sum()], keeps.collect())?;
        Ok(Self {
            discarded_weight: select(&keeps, 0, weight.shares(moduli)?)?.sum(..)?,
            first_discarded: select(&keeps, 0, moduli)?.max(..)?,
        })
    }
}

fn largest(
    truncation: &Truncation,
    counts: &Counts,
    moduli: &Array,
    weight: Weight,
) -> Result<Vec<usize>> {
    if moduli.is_traced() && moduli.to_tensor().is_err() {
        return Err(Problem::UnknownValues.into());
    }
    let sectors =
        counts.values().enumerate().flat_map(|(sector, &count)| std::iter::repeat_n(sector, count));
    let mut values =
        Vec::from_iter(moduli.astype(DType::F64)?.to_vec::<f64>()?.into_iter().zip(sectors));
    values.sort_by(|x, y| y.0.total_cmp(&x.0));
    let sorted = Array::from_vec([values.len()], values.iter().map(|it| it.0).collect())?;
    let (keeps, mut ranks) =
        (truncation.keeps(&sorted, weight)?.to_vec::<bool>()?, vec![0; counts.len()]);
    keeps
        .into_iter()
        .zip(values)
        .for_each(|(is_kept, (_, sector))| ranks[sector] += usize::from(is_kept));
    Ok(ranks)
}

fn within(ranks: &Counts, counts: &Counts) -> Result<Vec<usize>, Problem> {
    let of = |counts: &Counts, charge: &Charge| counts.get(charge).copied().unwrap_or(0);
    match ranks.iter().find(|&(charge, &kept)| of(counts, charge) < kept) {
        Some((charge, &kept)) => {
            Err(Problem::TooFewValues { charge: charge.clone(), kept, count: of(counts, charge) })
        }
        None => Ok(counts.keys().map(|charge| of(ranks, charge)).collect()),
    }
}
