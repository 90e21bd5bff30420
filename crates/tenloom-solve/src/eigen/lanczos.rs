//! Lanczos's three-term recurrence, for one pair near a guess and a budget that needs no restart.
//!
//! A sweep of DMRG solves hundreds of such problems, each of another size. Outside a trace the coefficients can be plain
//! numbers, so a step takes a few ops on single vectors where [`search`](super::search) takes a hundred.

use tenloom_array::{Array, Result, s};
use tenloom_linalg::{Eigen, Hermitian, eigh_with};
use tenloom_ops::linalg::epsilon;
use tenloom_tensor::{Complex64, DType};

use super::ritz::allowed_asymmetry;
use super::{End, Problem, Symmetry, pivots};
use crate::Solution;
use crate::vectors::{Map, add_scaled, counter, over, real_number};

/// An image less its part along a vector keeps at most so many roundings of that part.
const ROUNDINGS: f64 = 64.0;
const SHORTEST_GUESS: f64 = 1e-6;

/// The values and the rows, from a guess and its `image`.
///
/// Gives `None` for any other problem, and for an operator or a guess that the general search must report or mend.
pub(super) fn single_pair(
    problem: &Problem,
    operator: Map<'_>,
    [guess, image]: [&Array; 2],
) -> Result<Option<Solution<[Array; 2]>>> {
    let (wanted, limits) = (problem.wanted, problem.limits(guess)?);
    let applies = (problem.symmetry, wanted.count, wanted.looks_further)
        == (Symmetry::Hermitian, 1, false)
        && limits.iterations <= problem.room()
        && !guess.is_traced()
        && !image.is_traced();
    let length = if applies { number(&guess.norm(..)?)?.re } else { 0.0 };
    // The image of a much shorter guess may have underflowed.
    if !(SHORTEST_GUESS..f64::INFINITY).contains(&length) {
        return Ok(None);
    }
    let (tolerance, real) = (problem.tolerance_of_vectors(limits), |x| real_number(x, guess));
    let (mut basis, mut image) = (vec![over(guess, &real(length)?)?], over(image, &real(length)?)?);
    let (mut diagonal, mut beside, mut scale) = (Vec::new(), Vec::<f64>::new(), 0.0_f64);
    loop {
        let (newest, before) = (&basis[basis.len() - 1], beside.last().copied().unwrap_or(0.0));
        let mut asymmetry = 0.0;
        if let [.., previous, _] = &basis[..] {
            // The newest vector is what remained of an image, so its rounding errors are those of the whole image.
            let rounding = ROUNDINGS * epsilon(guess.dtype()) * scale * (scale / before);
            asymmetry = (number(&previous.vdot(&image)?)? - before).norm() - rounding;
            image = add_scaled(&image, &real(-before)?, previous)?;
        }
        let own = number(&newest.vdot(&image)?)?;
        let rest = add_scaled(&image, &real(-own.re)?, newest)?;
        let length = number(&rest.norm(..)?)?.re;
        scale = scale.max(own.re.hypot(before).hypot(length));
        let is_sound =
            asymmetry + own.im.abs() <= scale * allowed_asymmetry(guess.dtype(), tolerance);
        if !is_sound || !(own.re + length).is_finite() {
            return Ok(None);
        }
        diagonal.push(own.re);

        let (value, weights) = extreme_pair(&diagonal, &beside, wanted.end)?;
        let misfit = length * weights[weights.len() - 1].abs();
        let is_complete = misfit <= scale * tolerance;
        if is_complete
            || basis.len() >= limits.iterations
            || length <= scale * epsilon(guess.dtype())
        {
            let first = basis[0].multiply(real(weights[0])?)?;
            let mut terms = basis.iter().zip(weights).skip(1);
            let vector =
                terms.try_fold(first, |sum, (x, weight)| add_scaled(&sum, &real(weight)?, x))?;
            // The basis loses its orthogonality as values converge, so the sum may not have length 1.
            let length = vector.norm(..)?;
            let residual = over(&real(misfit)?, &length.multiply(scale)?)?;
            let phase = vector.dynamic_slice([pivots(&vector)?.squeeze(0)?], [1])?.sign()?;
            let vector = vector.multiply(over(&phase.conj()?, &length)?)?;
            let pair = [real(value)?.expand_dims(0)?, vector.expand_dims(0)?];
            return Solution::new(pair, counter(basis.len() as i64)?, residual, limits).map(Some);
        }
        beside.push(length);
        basis.push(over(&rest, &real(length)?)?);
        image = operator(basis[basis.len() - 1].clone())?;
        if image.is_traced() {
            return Ok(None);
        }
    }
}

fn number(x: &Array) -> Result<Complex64> {
    x.astype(DType::Complex64)?.item()
}

/// The wanted value of a symmetric tridiagonal matrix, and its vector.
fn extreme_pair(diagonal: &[f64], beside: &[f64], end: End) -> Result<(f64, Vec<f64>)> {
    let (n, mut matrix) = (diagonal.len(), vec![0.0; diagonal.len().pow(2)]);
    for (first, elements) in [(0, diagonal), (1, beside), (n, beside)] {
        elements.iter().enumerate().for_each(|(i, &x)| matrix[first + i * (n + 1)] = x);
    }
    let Eigen { values, vectors } = eigh_with(&Array::from_vec([n, n], matrix)?, Hermitian::Part)?;
    let values = values.to_vec::<f64>()?;
    let is_last = end == End::Largest || end == End::LargestModulus && values[n - 1] > -values[0];
    let chosen = if is_last { n - 1 } else { 0 };
    Ok((values[chosen], vectors.slice(s![.., chosen])?.to_vec()?))
}
