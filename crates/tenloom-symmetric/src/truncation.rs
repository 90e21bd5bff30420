//! Choosing the values to keep, from all sectors together.

use std::collections::BTreeMap;

use tenloom_array::{Array, Result, select, stop_gradient};
use tenloom_linalg::{Truncation, Weight};
use tenloom_tensor::DType;

use crate::leg::Counts;
use crate::matrices::joined;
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

/// What a truncation keeps and loses.
pub(crate) struct Cut {
    pub ranks: Counts,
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

    /// `moduli` gives the descending moduli of each sector's values, of which there are `counts`. `empty` has their dtype.
    pub(crate) fn cut(
        &self,
        counts: Counts,
        moduli: impl Fn(&Charge) -> Result<Array>,
        weight: Weight,
        empty: &Array,
    ) -> Result<Cut> {
        let all = || joined(counts.keys().map(&moduli), empty);
        let (all, ranks) = match self {
            Self::Largest(truncation) if *truncation == Truncation::default() => {
                let zero = empty.sum(..)?;
                return Ok(Cut {
                    ranks: counts,
                    discarded_weight: zero.clone(),
                    first_discarded: zero,
                });
            }
            Self::Largest(truncation) => {
                let all = all()?;
                let ranks = largest(truncation, &counts, &stop_gradient(all.clone())?, weight)?;
                (all, ranks)
            }
            Self::Ranks(ranks) => (all()?, within(ranks, &counts)?),
        };
        let rank = |charge: &Charge| ranks.get(charge).copied().unwrap_or(0);
        let keeps = counts.iter().flat_map(|(charge, &count)| {
            let rank = rank(charge);
            (0..count).map(move |i| i < rank)
        });
        let keeps = Array::from_vec([counts.values().sum()], keeps.collect())?;
        let discarded_weight = select(&keeps, 0, weight.shares(&all)?)?.sum(..)?;
        let first_discarded = select(&keeps, 0, all)?.pad([(0, 1)], 0)?.max(..)?;
        Ok(Cut { ranks, discarded_weight, first_discarded })
    }
}

fn largest(
    truncation: &Truncation,
    counts: &Counts,
    all: &Array,
    weight: Weight,
) -> Result<Counts> {
    if all.is_traced() && all.to_tensor().is_err() {
        return Err(Problem::UnknownValues.into());
    }
    let charges = counts.iter().flat_map(|(charge, &count)| std::iter::repeat_n(charge, count));
    let mut values =
        Vec::from_iter(all.astype(DType::F64)?.to_vec::<f64>()?.into_iter().zip(charges));
    values.sort_by(|x, y| y.0.total_cmp(&x.0));
    let sorted = Array::from_vec([values.len()], values.iter().map(|it| it.0).collect())?;
    let mut ranks = BTreeMap::new();
    for (is_kept, (_, charge)) in
        truncation.keeps(&sorted, weight)?.to_vec()?.into_iter().zip(values)
    {
        if is_kept {
            *ranks.entry(charge.clone()).or_default() += 1;
        }
    }
    Ok(ranks)
}

fn within(ranks: &Counts, counts: &Counts) -> Result<Counts, Problem> {
    let checked =
        ranks.iter().map(|(charge, &kept)| match counts.get(charge).copied().unwrap_or(0) {
            count if count < kept => {
                Err(Problem::TooFewValues { charge: charge.clone(), kept, count })
            }
            _ => Ok((charge.clone(), kept)),
        });
    checked.collect()
}
