//! Hamiltonians of open chains, as sums of terms.

use tenloom::symmetric::{Charge, Direction, Fermionic, Leg, SymmetricTensor, ToCharge, U1};
use tenloom::{Array, Result};

/// A coefficient times a product of operators, each given as its site and its number. The sites ascend.
pub(crate) struct Term {
    pub coefficient: f64,
    pub factors: Vec<(usize, usize)>,
}

pub(crate) struct Model {
    /// The states of one site.
    pub site: Leg,
    pub operators: Vec<SymmetricTensor>,
    pub terms: Vec<Term>,
    /// The charge on each site of a product state. The ground state is sought among those of its total charge.
    pub start: Vec<Charge>,
}

/// The operator with these elements, each given as its row, its column and its value.
fn operator(
    site: &Leg,
    charge: impl ToCharge,
    elements: &[(usize, usize, f64)],
) -> Result<SymmetricTensor> {
    let (size, mut matrix) = (site.size(), vec![0.0; site.size().pow(2)]);
    elements.iter().for_each(|&(row, column, value)| matrix[row * size + column] = value);
    SymmetricTensor::from_dense(
        [site, &site.dual()],
        charge,
        &Array::from_vec([size, size], matrix)?,
    )
}

/// For each pair of neighbours, a term for each coefficient and pair of operators.
fn between_neighbours(sites: usize, couplings: &[(f64, usize, usize)]) -> Vec<Term> {
    let term = |i: usize, &(coefficient, a, b): &(f64, usize, usize)| Term {
        coefficient,
        factors: vec![(i - 1, a), (i, b)],
    };
    (1..sites).flat_map(|i| couplings.iter().map(move |coupling| term(i, coupling))).collect()
}

/// `H = Σ Sᵢ · Sᵢ₊₁` for spins ½. The charge is twice Sᶻ.
pub(crate) fn heisenberg(sites: usize) -> Result<Model> {
    let site = Leg::new(Direction::Out, [(U1(1), 1), (U1(-1), 1)])?;
    let operators = vec![
        operator(&site, U1(0), &[(0, 0, 0.5), (1, 1, -0.5)])?,
        operator(&site, U1(2), &[(0, 1, 1.0)])?,
        operator(&site, U1(-2), &[(1, 0, 1.0)])?,
    ];
    let [z, plus, minus] = [0, 1, 2];
    let terms = between_neighbours(sites, &[(1.0, z, z), (0.5, plus, minus), (0.5, minus, plus)]);
    let start = (0..sites).map(|i| U1([1, -1][i % 2]).to_charge()).collect();
    Ok(Model { site, operators, terms, start })
}

/// `H = −Σ (c†ᵢσ cᵢ₊₁σ + c†ᵢ₊₁σ cᵢσ) + U Σ nᵢ↑ nᵢ↓` at half filling. The charges count the electrons of each spin.
pub(crate) fn hubbard(sites: usize, u: f64) -> Result<Model> {
    let electrons = |up, down| Fermionic((U1(up), U1(down)));
    // The last state is c†↑ c†↓ |0⟩. Its order gives the only signs that are written out.
    let site = Leg::new(
        Direction::Out,
        [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(up, down)| (electrons(up, down), 1)),
    )?;
    let operators = vec![
        operator(&site, electrons(1, 0), &[(1, 0, 1.0), (3, 2, 1.0)])?,
        operator(&site, electrons(-1, 0), &[(0, 1, 1.0), (2, 3, 1.0)])?,
        operator(&site, electrons(0, 1), &[(2, 0, 1.0), (3, 1, -1.0)])?,
        operator(&site, electrons(0, -1), &[(0, 2, 1.0), (1, 3, -1.0)])?,
        operator(&site, electrons(0, 0), &[(3, 3, 1.0)])?,
    ];
    let [add_up, take_up, add_down, take_down, both] = [0, 1, 2, 3, 4];
    // Putting the sites of c†ᵢ₊₁ cᵢ in order negates it.
    let hops = [
        (-1.0, add_up, take_up),
        (1.0, take_up, add_up),
        (-1.0, add_down, take_down),
        (1.0, take_down, add_down),
    ];
    let mut terms = between_neighbours(sites, &hops);
    terms.extend((0..sites).map(|i| Term { coefficient: u, factors: vec![(i, both)] }));
    let start = (0..sites as i64).map(|i| electrons(1 - i % 2, i % 2).to_charge()).collect();
    Ok(Model { site, operators, terms, start })
}
