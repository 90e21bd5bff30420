//! Some eigenvectors of a real, symmetric tridiagonal matrix whose eigenvalues are known (Golub and Van Loan,
//! section 8.4).

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use super::band::Band;
use super::{Result, product, zeros};

/// The values are right to rounding, so each pass gains nearly all digits.
const PASSES: usize = 3;

/// A step of Gaussian elimination: whether it swaps two rows, its multiplier, and its row of `U`.
struct Step {
    swaps: bool,
    multiplier: f64,
    row: [f64; 3],
}

/// An orthonormal vector for each value. The caller must check their residuals.
pub(super) fn vectors(band: &Band, values: &[f64]) -> Result<Mat<f64>> {
    let (n, mut seed) = (band.diagonal.len(), 1_u64);
    let mut vectors = zeros(n, values.len())?;
    for (j, &value) in values.iter().enumerate() {
        let steps = eliminate(band, value);
        let mut x = Mat::from_fn(n, 1, |_, _| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            seed as i64 as f64 / i64::MAX as f64
        });
        for pass in 0..=PASSES {
            // The last pass only orthogonalises again, since the one before may have cancelled digits.
            if pass < PASSES {
                substitute(&steps, x.col_as_slice_mut(0));
            }
            let earlier = vectors.subcols(0, j);
            let overlaps = product(earlier.transpose(), x.as_ref(), Par::Seq)?;
            matmul(x.as_mut(), Accum::Add, earlier, overlaps.as_ref(), -1.0, Par::Seq);
            let length = x.norm_l2();
            super::scale(&mut x, length.recip());
        }
        vectors.col_mut(j).copy_from(x.col(0));
    }
    Ok(vectors)
}

/// Factorises the matrix less a shift, with partial pivoting. No pivot is smaller than rounding.
fn eliminate(band: &Band, shift: f64) -> Vec<Step> {
    let (Band { diagonal, beside }, least) = (band, band.rounding());
    let mut left = [diagonal[0] - shift, beside[0], 0.0];
    let step = |i: usize| {
        let next = diagonal.get(i + 1).map_or([0.0; 3], |d| [beside[i], d - shift, beside[i + 1]]);
        let swaps = next[0].abs() > left[0].abs();
        let (mut row, other) = if swaps { (next, left) } else { (left, next) };
        row[0] = row[0].abs().max(least).copysign(row[0]).recip();
        let multiplier = other[0] * row[0];
        left = [other[1] - multiplier * row[1], other[2] - multiplier * row[2], 0.0];
        Step { swaps, multiplier, row }
    };
    (0..diagonal.len()).map(step).collect()
}

/// Solves in place. The first element of each step's row is the reciprocal of its pivot.
fn substitute(steps: &[Step], x: &mut [f64]) {
    for (i, step) in steps.iter().enumerate().take(x.len() - 1) {
        if step.swaps {
            x.swap(i, i + 1);
        }
        x[i + 1] -= step.multiplier * x[i];
    }
    let mut later = [0.0; 2];
    for (x, Step { row, .. }) in x.iter_mut().zip(steps).rev() {
        *x = (*x - row[2] * later[1] - row[1] * later[0]) * row[0];
        later = [*x, later[0]];
    }
}
