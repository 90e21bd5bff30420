//! The ground state of the Heisenberg or the Hubbard chain, by DMRG with conserved charges.
//!
//! `cargo run --release --example symmetric_dmrg -- --model hubbard --sites 16 --chi 64 --u 4 --checkpoint state.npz`

mod chain;
mod models;
mod operator;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Instant;

use chain::{Chain, first_state};
use models::Model;
use tenloom::linalg::Truncation;
use tenloom::symmetric::{SymmetricTensor, load_all, save_all};
use tenloom::{Error, Result};

const USAGE: &str = "usage: symmetric_dmrg [--model heisenberg | --model hubbard [--u U]] [--sites L] [--chi X] [--sweeps N] \
                     [--checkpoint FILE.npz], with L from 2 to 2000, and X and N at least 1";

/// Sweeps until the energy settles. A checkpoint is read if it exists, and written after each sweep.
fn ground_state(
    model: &Model,
    chi: usize,
    sweeps: usize,
    checkpoint: Option<&Path>,
) -> Result<f64> {
    let mut sites = first_state(model)?;
    if let Some(path) = checkpoint.filter(|path| path.exists()) {
        sites = resumed(path, &sites)?;
    }
    // A file that cannot be written fails now, and not after a long sweep.
    checkpoint.map_or(Ok(()), |path| save(path, &sites))?;
    let (mut chain, mut last) = (Chain::new(model, sites)?, f64::INFINITY);
    for sweep in 1..=sweeps {
        let start = Instant::now();
        let [energy, weight] = chain.sweep(Truncation::default().max_rank(chi).cutoff(1e-12))?;
        let bond = chain.sites.iter().map(|site| site.legs()[2].size()).fold(1, usize::max);
        println!(
            "sweep {sweep}: energy {energy:.10}, bond {bond}, discarded {weight:.1e}, {:.3} s",
            start.elapsed().as_secs_f64()
        );
        checkpoint.map_or(Ok(()), |path| save(path, &chain.sites))?;
        if (energy - std::mem::replace(&mut last, energy)).abs() < 1e-10 {
            return Ok(last);
        }
    }
    println!("The energy has not settled in {sweeps} sweep(s).");
    Ok(last)
}

fn save(path: &Path, sites: &[SymmetricTensor]) -> Result<()> {
    let names = Vec::from_iter((0..sites.len()).map(|i| format!("site{i}")));
    save_all(path, &Vec::from_iter(names.iter().map(String::as_str).zip(sites)))
}

/// The state in a checkpoint, if it has the sites and the total charge of `first`.
fn resumed(path: &Path, first: &[SymmetricTensor]) -> Result<Vec<SymmetricTensor>> {
    let sites = Vec::from_iter(load_all(path)?.into_iter().map(|(_, site)| site));
    let outline =
        |site: &SymmetricTensor| (site.rank(), site.legs().get(1).cloned(), site.charge().clone());
    if !sites.iter().map(outline).eq(first.iter().map(outline)) {
        return Err(Error::custom(format!(
            "{} is of another model or number of sites",
            path.display()
        )));
    }
    println!("Resuming from {}.", path.display());
    Ok(sites)
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().or(Err(Error::custom(USAGE)))
}

fn main() -> Result<()> {
    let (mut name, mut sites, mut chi, mut u, mut sweeps) =
        ("heisenberg".to_owned(), 20, 64, None, 30);
    let mut checkpoint = None;
    for option in Vec::from_iter(std::env::args().skip(1)).chunks(2) {
        let [option, value] = option else { return Err(Error::custom(USAGE)) };
        match option.as_str() {
            "--model" => name.clone_from(value),
            "--sites" => sites = parse(value)?,
            "--chi" => chi = parse(value)?,
            "--u" => u = Some(parse(value)?),
            "--sweeps" => sweeps = parse(value)?,
            "--checkpoint" => checkpoint = Some(PathBuf::from(value)),
            _ => return Err(Error::custom(USAGE)),
        }
    }
    let is_valid =
        (2..=2000).contains(&sites) && chi.min(sweeps) > 0 && u.is_none_or(f64::is_finite);
    let model = match name.as_str() {
        "heisenberg" if is_valid && u.is_none() => models::heisenberg(sites)?,
        "hubbard" if is_valid => models::hubbard(sites, u.unwrap_or(4.0))?,
        _ => return Err(Error::custom(USAGE)),
    };
    let energy = ground_state(&model, chi, sweeps, checkpoint.as_deref())?;
    println!("The energy of {sites} sites is {energy:.10}.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::{Term, heisenberg, hubbard};

    #[test]
    fn a_resumed_run_reaches_the_exact_energy() -> Result<()> {
        let (folder, model) = (tempfile::tempdir()?, heisenberg(6)?);
        let path = folder.path().join("state.npz");
        let energies = [(); 3].map(|()| ground_state(&model, 8, 1, Some(&path)).unwrap());
        // From exact diagonalisation.
        let errors = energies.map(|energy| (energy + 2.493_577_133_887_9).abs());
        assert!(errors[0] > 1e-9 && errors[2] < 1e-9, "{errors:?}");
        assert!(ground_state(&heisenberg(4)?, 8, 1, Some(&path)).is_err());
        Ok(())
    }

    #[test]
    fn electrons_have_their_exact_energies() -> Result<()> {
        assert!((ground_state(&hubbard(2, 3.0)?, 4, 2, None)? + 1.0).abs() < 1e-9);
        // Only a closed loop tells fermions from bosons. Free ones on a ring of three have the levels -2, 1 and 1.
        let mut ring = hubbard(3, 0.0)?;
        let closing = ring.terms[..4]
            .iter()
            .map(|hop| Term { factors: vec![hop.factors[0], (2, hop.factors[1].1)], ..*hop });
        ring.terms.extend(Vec::from_iter(closing));
        assert!((ground_state(&ring, 16, 4, None)? + 3.0).abs() < 1e-9);
        Ok(())
    }
}
