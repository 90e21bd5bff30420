//! Two-site DMRG.
//!
//! A site's tensor has the legs (left bond, site, right bond), and all bonds point away from the centre, which holds the
//! total charge. An environment has the legs (bra, operator, ket).

use tenloom::linalg::{Absorb, Truncation};
use tenloom::solve::{Options, Unconverged, Wanted, eigsh};
use tenloom::symmetric::{Charge, Direction, Leg, SymmetricTensor, einsum, split};
use tenloom::{Array, Result};

use crate::models::Model;
use crate::operator::matrix_product;

/// The next sweep changes the problem anyway, so it is not worth solving to the end.
const LANCZOS_STEPS: usize = 6;
/// The error of the energy is about the square of this.
const TOLERANCE: f64 = 1e-8;

pub(crate) struct Chain {
    /// Between sweeps, the centre is the first.
    pub sites: Vec<SymmetricTensor>,
    operator: Vec<SymmetricTensor>,
    /// For each bond, the two ends included, all that lies on its side away from the centre.
    environments: Vec<SymmetricTensor>,
}

/// The model's product state.
pub(crate) fn first_state(model: &Model) -> Result<Vec<SymmetricTensor>> {
    let (zero, mut sites) = (model.start[0].zero(), Vec::new());
    let bond = |charge: &Charge| Leg::new(Direction::Out, [(charge, 1)]);
    let mut total = zero.clone();
    for (i, charge) in model.start.iter().enumerate().rev() {
        let right = bond(&total)?;
        total = total.fuse(charge)?;
        let (left, own) =
            if i == 0 { (bond(&zero)?, &total) } else { (bond(&total)?.dual(), &zero) };
        sites.push(SymmetricTensor::from_fn(
            [left, model.site.clone(), right],
            own,
            |_, shape| Array::ones(shape),
        )?);
    }
    sites.reverse();
    Ok(sites)
}

impl Chain {
    pub(crate) fn new(model: &Model, sites: Vec<SymmetricTensor>) -> Result<Self> {
        let (operator, last) = (matrix_product(model)?, sites.len() - 1);
        let end = |state: &Leg, operator: &Leg| {
            let legs = [state.clone(), operator.dual(), state.dual()];
            SymmetricTensor::from_fn(legs, Charge::neutral(), |_, shape| Array::ones(shape))
        };
        let mut environments = vec![end(&sites[0].legs()[0], &operator[0].legs()[0])?; sites.len()];
        environments.push(end(&sites[last].legs()[2], &operator[last].legs()[3])?);
        let mut chain = Self { sites, operator, environments };
        (2..=last).rev().try_for_each(|i| chain.absorb_from_right(i)).map(|()| chain)
    }

    /// Goes there and back, and gives the last energy and the largest discarded weight.
    pub(crate) fn sweep(&mut self, truncation: Truncation) -> Result<[f64; 2]> {
        let (bonds, mut outcome) = (0..self.sites.len() - 1, [0.0, 0.0]);
        let there = bonds.clone().map(|i| (i, Absorb::Right));
        for (i, absorb) in there.chain(bonds.rev().map(|i| (i, Absorb::Left))) {
            let [energy, weight] = self.improve(i, truncation, absorb)?;
            outcome = [energy, weight.max(outcome[1])];
        }
        Ok(outcome)
    }

    /// Improves site `i` and the next, and leaves the centre on the side that absorbs the singular values.
    fn improve(&mut self, i: usize, truncation: Truncation, absorb: Absorb) -> Result<[f64; 2]> {
        let (left, right, w) =
            (&self.environments[i], &self.environments[i + 2], &self.operator[i..]);
        let h = |x: SymmetricTensor| {
            einsum("xpa,astb,pusq,qvtr,yrb->xuvy", [left, &x, &w[0], &w[1], right])
        };
        let options = Options::default().max_iterations(LANCZOS_STEPS).tolerance(TOLERANCE);
        let (guess, wanted) =
            (einsum("asm,mtb->astb", &self.sites[i..i + 2])?, Wanted::smallest(1).near_guess());
        let lowest = eigsh(h, guess, wanted, options.unconverged(Unconverged::Return))?.result;
        let pair = split(&lowest.vectors[0], [0, 1], truncation, absorb)?;
        (self.sites[i], self.sites[i + 1]) = (pair.left, pair.right);
        if absorb == Absorb::Right {
            self.absorb_from_left(i)
        } else {
            self.absorb_from_right(i + 1)
        }?;
        Ok([lowest.values.squeeze(0)?.item()?, pair.discarded_weight.item()?])
    }

    fn absorb_from_left(&mut self, i: usize) -> Result<()> {
        let operands =
            [&self.environments[i], &self.sites[i].conj()?, &self.operator[i], &self.sites[i]];
        self.environments[i + 1] = einsum("xpa,xuy,pusq,asb->yqb", operands)?;
        Ok(())
    }

    fn absorb_from_right(&mut self, i: usize) -> Result<()> {
        let operands =
            [&self.environments[i + 1], &self.sites[i].conj()?, &self.operator[i], &self.sites[i]];
        self.environments[i] = einsum("yqb,xuy,pusq,asb->xpa", operands)?;
        Ok(())
    }
}
