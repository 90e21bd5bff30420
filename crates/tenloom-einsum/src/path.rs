//! Contraction orders in opt_einsum's notation.

use crate::{Error, Result};

/// An order of contraction as opt_einsum and `numpy.einsum_path` write it.
///
/// Each step names positions in the list of remaining tensors. Those tensors leave the list, and
/// their product joins it at the end. A step of more than two is ordered by the search.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path {
    steps: Vec<Vec<usize>>,
}

impl Path {
    /// A path of these steps. It is checked when it meets the subscripts.
    pub fn new(steps: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        Self { steps: steps.into_iter().map(|step| step.as_ref().to_vec()).collect() }
    }

    /// The positions that each step contracts.
    pub fn steps(&self) -> &[Vec<usize>] {
        &self.steps
    }

    /// The same order as [`Equation::groups`](crate::Equation::groups).
    pub(crate) fn groups(&self, operand_count: usize) -> Result<Vec<Vec<usize>>> {
        let mut remaining: Vec<usize> = (0..operand_count).collect();
        let mut groups = Vec::with_capacity(self.steps.len());
        for (step, positions) in self.steps.iter().enumerate() {
            let mut positions = positions.clone();
            positions.sort_unstable();
            let repeats = positions.windows(2).any(|pair| pair[0] == pair[1]);
            let last = positions.last().filter(|_| !repeats).ok_or(Error::InvalidStep { step })?;
            if *last >= remaining.len() {
                return Err(Error::PathPosition {
                    step,
                    position: *last,
                    remaining: remaining.len(),
                });
            }
            groups.push(positions.iter().map(|&position| remaining[position]).collect());
            for &position in positions.iter().rev() {
                remaining.remove(position);
            }
            remaining.push(operand_count + step);
        }
        if remaining.len() > 1 {
            return Err(Error::IncompletePath { remaining: remaining.len() });
        }
        Ok(groups)
    }
}
