//! The square-lattice Ising model by corner transfer matrices (Nishino and Okunishi, 1996). The energy is
//! the derivative of the free energy, taken through every truncated diagonalisation.
//!
//! `cargo run --release --example ising -- ising.svg`

mod plot;

use std::f64::consts::FRAC_2_PI;

use plot::{Mark, Panel, Series};
use tenloom::linalg::{Truncation, hermitian_function, truncated_eigh};
use tenloom::{Array, Result, ScanOptions, einsum, jit, scan_with, value_and_grad};

/// A corner of the lattice, and a half row with the axes (along, along, inwards).
type Boundary = (Array, Array);

/// Adds a site to the corner and to the row, and cuts both back to `bond` states.
fn renormalise((corner, row): Boundary, site: &Array, bond: usize) -> Result<Boundary> {
    let grown =
        einsum("ab,acs,bdt,stuv->cudv", [&corner, &row, &row, site])?.reshape([2 * bond; 2])?;
    let kept = truncated_eigh(&grown, Truncation::default().max_rank(bond))?.vectors;
    // The eigenvalues would give the same corner, but not its derivative where they repeat.
    let corner = einsum("ia,ij,jb->ab", [&kept, &grown, &kept])?;
    let kept = kept.reshape([bond, 2, bond])?;
    let row = einsum("atc,abs,stuv,bvd->cdu", [&kept, &row, site, &kept])?;
    Ok((&corner / corner.norm(..)?, &row / row.norm(..)?))
}

/// `ln Z` per site.
fn log_partition(beta: Array, bond: usize, steps: usize) -> Result<Array> {
    // Each spin takes the square root of the Boltzmann weights of its four links.
    let links = (Array::from_vec([2, 2], vec![1.0, -1.0, -1.0, 1.0])? * beta).exp()?;
    let half = hermitian_function(&links, |weight| weight.sqrt())?;
    let site = einsum("sa,sb,sc,sd->abcd", [&half; 4])?;

    // Spins that point up at the far boundary choose one of the two ordered states.
    let up = half.take(&Array::scalar(0)?, 0)?;
    let corner = einsum("abcd,c,d->ab", [&site, &up, &up])?.pad([(0, bond - 2); 2], 0)?;
    let row =
        einsum("abcd,d->abc", [&site, &up])?.pad([(0, bond - 2), (0, bond - 2), (0, 0)], 0)?;
    let step = |boundary, ()| Ok((renormalise(boundary, &site, bond)?, ()));
    let ((c, t), ()) = scan_with(step, (corner, row), (), ScanOptions::default().length(steps))?;

    // One site's share: the lattice with it, over the lattices without its row and its column.
    let side = einsum("ab,bcs,cd->ads", [&c, &t, &c])?;
    let whole = einsum("ads,aet,stuv,dfv,efu->", [&side, &t, &site, &t, &side])?;
    let (without_row, corners) = ((&side * &side).sum(..)?, einsum("ab,bc,cd,da->", [&c; 4])?);
    (whole * corners / without_row.pow(2)?).log()
}

/// Onsager's energy per site.
fn exact_energy(beta: f64) -> f64 {
    let modulus = 2.0 * (2.0 * beta).sinh() / (2.0 * beta).cosh().powi(2);
    let means = |(a, b): (f64, f64), _| ((a + b) / 2.0, (a * b).sqrt());
    let elliptic = 1.0 / FRAC_2_PI / (0..20).fold((1.0, (1.0 - modulus * modulus).sqrt()), means).0;
    -(1.0 + FRAC_2_PI * (2.0 * (2.0 * beta).tanh().powi(2) - 1.0) * elliptic) / (2.0 * beta).tanh()
}

/// A function from β to `ln Z` and the energy, each per site.
fn thermodynamics(bond: usize, steps: usize) -> impl Fn(f64) -> Result<[f64; 2]> {
    let compiled = jit(value_and_grad(move |beta| log_partition(beta, bond, steps)));
    move |beta| {
        let (value, slope) = compiled.call(Array::scalar(beta)?)?;
        Ok([value.item()?, -slope.item::<f64>()?])
    }
}

fn main() -> Result<()> {
    let (at, path) =
        (thermodynamics(24, 200), std::env::args().nth(1).unwrap_or("ising.svg".into()));
    let [log_z, energy] = at(0.4)?;
    println!("At β = 0.4, ln Z is {log_z:.10} and the energy {energy:.10}. The plot is {path}.");

    let (betas, fine) =
        (|| (5..=35).map(|i| f64::from(i) / 50.0), || (50..=350).map(|i| f64::from(i) / 500.0));
    let found = betas().map(|beta| Ok(at(beta)?[1])).collect::<Result<Vec<_>>>()?;
    let errors = betas()
        .zip(&found)
        .map(|(beta, energy)| (energy - exact_energy(beta)).abs().max(1e-16).log10());
    let errors = vec![Series::new("", Mark::Dots, betas(), errors)];
    let energies = vec![
        Series::new("Onsager", Mark::Line, fine(), fine().map(exact_energy)),
        Series::new("gradient", Mark::Dots, betas(), found),
    ];
    let panels = [
        Panel { title: "Energy per site", x_label: "β", series: energies },
        Panel { title: "log10 of its error", x_label: "β", series: errors },
    ];
    Ok(std::fs::write(path, plot::svg(&panels))?)
}

#[test]
fn the_results_are_onsagers() {
    let at = thermodynamics(12, 60);
    let [log_z, energy] = at(0.4).unwrap();
    assert!((log_z - 0.879_363_820_8).abs() < 1e-6 && (energy + 1.106_079_203_7).abs() < 1e-5);
    assert!((at(0.6).unwrap()[1] - exact_energy(0.6)).abs() < 1e-8);
}
