//! Two-site DMRG for the open spin-½ Heisenberg chain, `H = Σ Sᵢ · Sᵢ₊₁`.
//!
//! A site's tensor has the axes (left bond, spin, right bond). An environment holds all that lies to one side
//! of a bond, and has the axes (bra, operator, ket).

use tenloom::linalg::{Absorb, Truncation, split, split_qr};
use tenloom::solve::{Options, Unconverged, Wanted, eigsh};
use tenloom::{Array, DType, Result, einsum, jit, s};

/// The next sweep changes the problem anyway, so it is not worth solving to the end.
const LANCZOS_STEPS: usize = 6;

/// The Hamiltonian as a matrix product, with the axes (left, right, bra's spin, ket's spin).
fn operator() -> Result<Array> {
    let (one, z) = ([1.0, 0.0, 0.0, 1.0], [0.5, 0.0, 0.0, -0.5]);
    let (up, down) = ([0.0, 0.5_f64.sqrt(), 0.0, 0.0], [0.0, 0.0, 0.5_f64.sqrt(), 0.0]);
    let mut w = [[[0.0; 4]; 5]; 5];
    (w[0][0], w[0][1], w[0][2], w[0][3]) = (one, up, down, z);
    (w[1][4], w[2][4], w[3][4], w[4][4]) = (down, up, z, one);
    Array::from_vec([5, 5, 2, 2], w.as_flattened().as_flattened().to_vec())
}

/// Adds a site to the environment on its left.
fn grow(environment: &Array, site: &Array, w: &Array) -> Result<Array> {
    einsum("apc,csd,pqus,aub->bqd", [environment, site, w, site])
}

/// Improves two neighbouring sites. Gives them, the grown environment, the energy and the Schmidt values.
fn step([left, a, b, right, w]: [Array; 5], truncation: Truncation) -> Result<[Array; 5]> {
    let h = |x: Array| einsum("apc,cstd,pqus,qrvt,brd->auvb", [&left, &x, &w, &w, &right]);
    let options = Options::default().max_iterations(LANCZOS_STEPS).basis_size(LANCZOS_STEPS);
    let (guess, wanted) = (einsum("asm,mtb->astb", [&a, &b])?, Wanted::smallest(1).near_guess());
    let lowest = eigsh(h, guess, wanted, options.unconverged(Unconverged::Return))?.result;
    let sites = split(&lowest.vectors[0], [0, 1], truncation, Absorb::Right)?;
    let grown = grow(&left, &sites.left, &w)?;
    Ok([sites.left, sites.right, grown, lowest.values.squeeze(0)?, sites.values])
}

/// All passes go from left to right, and the chain is mirrored in between.
struct Chain {
    sites: Vec<Array>,
    /// One for each bond, the two ends included.
    environments: Vec<Array>,
    w: Array,
}

impl Chain {
    /// A random state, with every site but the first orthonormal.
    fn new(count: usize, bond: usize) -> Result<Self> {
        let size = |i: usize| bond.min(1 << i.min(count - i).min(30));
        let end = |state: usize| Array::eye(5)?.slice(s![state])?.reshape([1, 5, 1]);
        let mut chain = Self { sites: vec![], environments: vec![end(0)?], w: operator()? };
        for i in 0..count {
            let site =
                split_qr(&Array::normal([size(i), 2, size(i + 1)], DType::F64, i)?, [0, 1])?.q;
            chain.environments.push(grow(&chain.environments[i], &site, &chain.w)?);
            chain.sites.push(site);
        }
        chain.environments[count] = end(4)?;
        chain.mirror().map(|()| chain)
    }

    fn mirror(&mut self) -> Result<()> {
        self.sites =
            self.sites.iter().rev().map(|site| site.transpose(..)).collect::<Result<_>>()?;
        self.environments.reverse();
        self.w = self.w.swapaxes(0, 1)?;
        Ok(())
    }
}

/// What the second pass of a sweep found at one bond.
pub(crate) struct Bond {
    pub energy: Array,
    pub schmidt_values: Array,
}

/// A function that sweeps there and back each time it is called.
pub(crate) fn dmrg(sites: usize, bond: usize) -> Result<impl FnMut() -> Result<Vec<Bond>>> {
    let mut chain = Chain::new(sites, bond)?;
    let step = jit(move |window| step(window, Truncation::default().max_rank(bond)));
    let mut pass = move || {
        let (Chain { sites, environments, w }, mut bonds) = (&mut chain, Vec::new());
        for i in 0..sites.len() - 1 {
            let window = [&environments[i], &sites[i], &sites[i + 1], &environments[i + 2], w];
            let [a, b, grown, energy, schmidt_values] = step.call(window.map(Array::clone))?;
            (sites[i], sites[i + 1], environments[i + 1]) = (a, b, grown);
            bonds.push(Bond { energy, schmidt_values });
        }
        chain.mirror().map(|()| bonds)
    };
    Ok(move || pass().and_then(|_| pass()))
}
