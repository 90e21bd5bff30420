//! The ground state of the square-lattice Heisenberg model as an infinite PEPS, by differentiating through its corner
//! transfer matrices (Liao, Liu, Wang and Xiang, Phys. Rev. X 9, 031041).
//!
//! `cargo run --release --example ipeps -- --bond 2 --chi 16 --plot ipeps.svg`

mod plot;

use std::ops::ControlFlow;

use plot::{Mark, Panel, Series};
use tenloom::linalg::{Truncation, truncated_eigh};
use tenloom::solve::{Method, Options, Progress, Unconverged, minimize_with};
use tenloom::{Array, DType, Dim, Error, Result, checkpoint, einsum, stop_gradient, while_loop};

/// A corner of the lattice, a half row with the axes (along, along, inwards), and the corner's spectrum.
type Boundary = [Array; 3];

/// The site's tensor, with the axes (spin, up, left, down, right) and the symmetries of a square.
fn symmetric(a: &Array) -> Result<Array> {
    let mirrors = [[0, 1, 4, 3, 2], [0, 3, 2, 1, 4], [0, 4, 3, 2, 1]];
    let a = mirrors.into_iter().try_fold(a.clone(), |a, mirror| a.add(a.transpose(mirror)?))?;
    Ok(&a / a.norm(..)?)
}

/// Adds a site to the corner and to the row, and cuts both back to `chi` states.
fn renormalise([corner, row, _]: Boundary, site: &Array, chi: usize) -> Result<Boundary> {
    let grown = einsum("ab,acs,bdt,stuv->cvdu", [&corner, &row, &row, site])?
        .fuse_axes([2, 3])?
        .fuse_axes([0, 1])?;
    let kept = truncated_eigh(&grown, Truncation::default().max_rank(chi))?;
    // The eigenvalues would give the same corner, but not its derivative where they repeat.
    let corner = einsum("ia,ij,jb->ab", [&kept.vectors, &grown, &kept.vectors])?;
    let (spectrum, kept) =
        (stop_gradient(kept.values)?.abs()?, kept.vectors.split_axis(0, (chi, -1))?);
    let row = einsum("atc,abs,stuv,bvd->cdu", [&kept, &row, site, &kept])?;
    Ok([&corner / corner.norm(..)?, &row / row.norm(..)?, &spectrum / spectrum.norm(..)?])
}

/// The energy per site, with the boundary grown until its spectrum settles.
fn energy(a: Array, chi: usize) -> Result<Array> {
    let (a, bond) = (symmetric(&a)?, a.dim(1)?);
    let (pair, spare) = (&bond * &bond, Dim::from(chi) - &bond * &bond);
    let open =
        einsum("sabcd,tefgh->staebfcgdh", [&a, &a])?.reshape((2, 2, &pair, &pair, &pair, &pair))?;
    let (site, end) = (einsum("ssabcd->abcd", [&open])?, Array::eye(&bond)?.ravel()?);
    let corner = einsum("abcd,c,d->ab", [&site, &end, &end])?.pad([(0, &spare), (0, &spare)], 0)?;
    let row = einsum("abcd,d->acb", [&site, &end])?
        .pad([(0, spare.clone()), (0, spare), (0, 0.into())], 0)?;

    type State = (Boundary, Array, Array);
    let goes_on = |(_, change, steps): &State| change.greater(1e-8)?.bitwise_and(steps.less(200)?);
    let step = |(old, _, steps): State| {
        let new = checkpoint(|old| renormalise(old, &site, chi))(old.clone())?;
        Ok((new.clone(), (&new[2] - &old[2]).norm(..)?, steps + 1))
    };
    let first = ([corner, row, Array::zeros([chi])?], Array::scalar(1.0)?, Array::scalar(0)?);
    let ([c, t, _], ..) = while_loop(goes_on, step, first)?;

    // Turning every other spin over lets one tensor stand for both sublattices: S·S becomes -SᶻSᶻ - (S⁺S⁺ + S⁻S⁻) / 2.
    let h = [
        [-0.25, 0.0, 0.0, -0.5],
        [0.0, 0.25, 0.0, 0.0],
        [0.0, 0.0, 0.25, 0.0],
        [-0.5, 0.0, 0.0, -0.25],
    ];
    let half = einsum("ab,bcl,cd,aeu,dfw,stulwr->sterf", [&c, &t, &c, &t, &t, &open])?;
    let density = einsum("sterf,vwerf->svtw", [&half, &half])?.reshape([4, 4])?;
    Ok(2.0 * density.vdot(&Array::from_vec([4, 4], h.concat())?)? / density.trace()?)
}

/// Gives the energy, and a plot of the way to it.
fn ground_state(bond: usize, chi: usize, tolerance: f64) -> Result<(f64, String)> {
    let mut history = Vec::new();
    let report = |Progress { iterations, value, residual, .. }| {
        println!("step {iterations}: energy {value:.8}, gradient {residual:.1e}");
        history.push([value, residual.log10()]);
        ControlFlow::Continue(())
    };
    // The truncation makes the energy a little rough, so the search may stall short of its tolerance.
    let options = Options::default()
        .tolerance(tolerance)
        .history(50)
        .max_iterations(300)
        .unconverged(Unconverged::Return);
    let guess = symmetric(&Array::uniform([2, bond, bond, bond, bond], DType::F64, 0)?)?;
    let found = minimize_with(|a| energy(a, chi), guess, Method::Lbfgs, options, report)?;
    let panel = |title, mark, i: usize| {
        let series =
            Series::new("", mark, (1..).map(f64::from), history.iter().map(|step| step[i]));
        Panel { title, x_label: "step of L-BFGS", series: vec![series] }
    };
    let panels =
        [panel("Energy per site", Mark::Line, 0), panel("log10 of the gradient", Mark::Dots, 1)];
    Ok((found.result.value.item()?, plot::svg(&panels)))
}

fn main() -> Result<()> {
    const USAGE: &str =
        "usage: ipeps [--bond D] [--chi X] [--plot OUT.svg], with D at least 2 and X at least D²";
    let (mut bond, mut chi, mut path) = (2, 16, "ipeps.svg".to_owned());
    for option in Vec::from_iter(std::env::args().skip(1)).chunks(2) {
        match option {
            [name, value] if name == "--bond" => {
                bond = value.parse().or(Err(Error::custom(USAGE)))?
            }
            [name, value] if name == "--chi" => {
                chi = value.parse().or(Err(Error::custom(USAGE)))?
            }
            [name, value] if name == "--plot" => path.clone_from(value),
            _ => return Err(Error::custom(USAGE)),
        }
    }
    if bond < 2 || chi / bond < bond {
        return Err(Error::custom(USAGE));
    }
    let (energy, plot) = ground_state(bond, chi, 1e-5)?;
    println!("The energy per site is {energy:.6}. The plot is {path}.");
    Ok(std::fs::write(path, plot)?)
}

#[test]
fn the_energy_is_the_published_one() {
    assert!((ground_state(2, 8, 1e-4).unwrap().0 + 0.6602).abs() < 1e-4);
}
