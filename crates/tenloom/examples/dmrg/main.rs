//! The ground state of the Heisenberg chain by DMRG; `chain.rs` has the algorithm.
//!
//! `cargo run --release --example dmrg -- --sites 20 --bond 64 --plot dmrg.svg`

mod chain;
#[path = "../plot/mod.rs"]
mod plot;

use std::time::Instant;

use plot::{Mark, Panel, Series};
use tenloom::{Error, Result, select};

/// Sweeps until the energy settles, and gives it with a plot.
fn ground_state(sites: usize, bond: usize) -> Result<(f64, String)> {
    let (mut sweep, mut energies, mut bonds) =
        (chain::dmrg(sites, bond)?, Vec::<f64>::new(), Vec::new());
    let mut history = Vec::new();
    while energies.len() < 30 && !matches!(energies[..], [.., x, y] if (x - y).abs() < 1e-10) {
        let start = Instant::now();
        bonds = sweep()?;
        history.extend(
            bonds.iter().map(|bond| bond.energy.item::<f64>()).collect::<Result<Vec<_>>>()?,
        );
        energies.push(bonds[bonds.len() / 2].energy.item()?);
        println!("energy {:.10} after {:.3?}", energies[energies.len() - 1], start.elapsed());
    }
    let mut entropies = Vec::new();
    for bond in bonds {
        let weights = bond.schmidt_values.pow(2)?;
        entropies.push(
            -select(&weights.greater(0)?, &weights * weights.log()?, 0)?.sum(..)?.item::<f64>()?,
        );
    }

    let (last, counting) = (energies[energies.len() - 1], || (1..).map(f64::from));
    let errors = history.iter().map(|energy| (energy - last).abs().max(1e-15).log10());
    let panels = [
        Panel {
            title: "log10 of the distance from the last energy",
            x_label: "step of the passes back",
            series: vec![Series::new("", Mark::Dots, counting(), errors)],
        },
        Panel {
            title: "Entanglement entropy",
            x_label: "bond",
            series: vec![Series::new("", Mark::Line, counting(), entropies)],
        },
    ];
    Ok((last, plot::svg(&panels)))
}

fn main() -> Result<()> {
    const USAGE: &str =
        "usage: dmrg [--sites N] [--bond N] [--plot OUT.svg], with each N at least 2";
    let (mut sites, mut bond, mut path) = (20, 64, "dmrg.svg".to_owned());
    let number =
        |text: &str| text.parse().ok().filter(|&n: &usize| n >= 2).ok_or(Error::custom(USAGE));
    for option in Vec::from_iter(std::env::args().skip(1)).chunks(2) {
        match option {
            [name, value] if name == "--sites" => sites = number(value)?,
            [name, value] if name == "--bond" => bond = number(value)?,
            [name, value] if name == "--plot" => path.clone_from(value),
            _ => return Err(Error::custom(USAGE)),
        }
    }
    let (energy, plot) = ground_state(sites, bond)?;
    println!("The energy of {sites} sites is {energy:.10}. The plot is {path}.");
    Ok(std::fs::write(path, plot)?)
}

#[test]
fn the_energy_is_exact_for_short_chains() {
    // From exact diagonalisation.
    for (sites, exact) in [(2, -0.75), (3, -1.0), (10, -4.258_035_207_282_9)] {
        assert!((ground_state(sites, 32).unwrap().0 - exact).abs() < 1e-9, "{sites}");
    }
}
