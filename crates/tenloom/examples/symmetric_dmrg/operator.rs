//! A sum of terms as a matrix product operator.
//!
//! Each index of a bond is a state of an automaton that reads a term from left to right.

use std::collections::{BTreeMap, BTreeSet};

use tenloom::symmetric::{Charge, Direction, Leg, SymmetricTensor};
use tenloom::{Array, Result, s};

use crate::models::{Model, Term};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// The factors that have been placed. Terms that start alike share their states.
    Placed(Vec<(usize, usize)>),
    Finished,
}

/// Its charge comes first, so that the states of a bond sort into sectors.
type State = (Charge, Progress);

/// A tensor for each site, with the legs (left bond, ket, bra, right bond).
pub(crate) fn matrix_product(model: &Model) -> Result<Vec<SymmetricTensor>> {
    let size = model.site.size();
    let tensor = |site: usize| {
        let states = |bond| {
            model.terms.iter().map(|term| state(model, term, bond)).collect::<Result<Vec<_>>>()
        };
        let (before, after, mut elements) = (states(site)?, states(site + 1)?, BTreeMap::new());
        let [left, right] = [&before, &after].map(|all| Vec::from_iter(BTreeSet::from_iter(all)));
        for (term, (from, to)) in model.terms.iter().zip(before.iter().zip(&after)) {
            let step =
                (left.partition_point(|&it| it < from), right.partition_point(|&it| it < to));
            let factor = term.factors.iter().position(|&(at, _)| at == site);
            let matrix = factor
                .map_or(Array::eye(size), |i| model.operators[term.factors[i].1].to_dense())?;
            let element = match factor == Some(term.factors.len() - 1) {
                true => {
                    matrix * term.coefficient
                        + elements.remove(&step).map_or(Array::scalar(0.0), Ok)?
                }
                false => matrix,
            };
            elements.insert(step, element);
        }
        let mut dense = Array::zeros([left.len(), size, size, right.len()])?;
        for ((from, to), element) in elements {
            dense = dense.with_slice(s![from, .., .., to], element)?;
        }
        let legs = [leg(&left)?, model.site.clone(), model.site.dual(), leg(&right)?.dual()];
        SymmetricTensor::from_dense(legs, Charge::neutral(), &dense)
    };
    (0..model.start.len()).map(tensor).collect()
}

/// Where a term is on the bond before a site.
fn state(model: &Model, term: &Term, bond: usize) -> Result<State> {
    let placed = Vec::from_iter(term.factors.iter().copied().filter(|&(site, _)| site < bond));
    let mut charges = placed.iter().map(|&(_, operator)| model.operators[operator].charge());
    let charge = charges.try_fold(model.start[0].zero(), |sum, charge| sum.fuse(charge))?;
    Ok((charge, if placed == term.factors { Progress::Finished } else { Progress::Placed(placed) }))
}

fn leg(states: &[&State]) -> Result<Leg> {
    Leg::new(
        Direction::Out,
        states.chunk_by(|a, b| a.0 == b.0).map(|sector| (&sector[0].0, sector.len())),
    )
}
