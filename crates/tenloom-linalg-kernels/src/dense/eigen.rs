//! Eigenvalues and eigenvectors of any square matrix.

use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{Mat, MatRef, Par, c64};
use tenloom_ops::linalg::Defect;

use super::schur::Schur;
use super::{
    Field, Result, as_complex, as_diagonal, fix_phase, identity, multiply, normalised, product,
    unit_for, with_workspace, zeros,
};

/// Values, and a column for each.
pub(crate) type Pairs = (Vec<c64>, Mat<c64>);

/// Eigenvalues by descending modulus, and right eigenvectors of length 1.
pub(crate) fn eig<T: Field>(a: MatRef<'_, T>, threads: Par) -> Result<Pairs> {
    let ((a, unit), n) = (normalised(a)?, a.nrows());
    let ((balanced, scales), unscaled) = (balanced(a.clone()), vec![1.0; n]);
    let complex = |a: &Mat<T>| as_complex(a.as_ref());
    // Each route is slower and safer than the one before. Balancing usually helps, but can do harm.
    let routes: [(&dyn Fn() -> Result<Pairs>, _); 3] = [
        (&|| T::eigenpairs(balanced.as_ref(), threads), &scales),
        (&|| by_schur_form(complex(&balanced), threads), &scales),
        (&|| by_schur_form(complex(&a), threads), &unscaled),
    ];
    for (route, scales) in routes {
        let (values, vectors) = match route() {
            Err(Defect::NoConvergence) => continue,
            outcome => in_gauge(outcome?, scales),
        };
        let images = product(complex(&a).as_ref(), vectors.as_ref(), threads)?;
        let allowed = 2e-14 * a.norm_l2();
        let residual = |i, j| (images[(i, j)] - vectors[(i, j)] * values[j]).l1_norm();
        if (0..n).all(|j| (0..n).all(|i| residual(i, j) <= allowed)) {
            return Ok((values.into_iter().map(|value| value * unit).collect(), vectors));
        }
    }
    Err(Defect::NoConvergence)
}

/// `D⁻¹ A D` with rows about as long as their columns, and the powers of two in `D` (Osborne, 1960).
pub(super) fn balanced<T: Field>(mut a: Mat<T>) -> (Mat<T>, Vec<f64>) {
    const MOST_SWEEPS: usize = 100;
    let mut scales = vec![1.0; a.nrows()];
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for (k, scale) in scales.iter_mut().enumerate() {
            let (row, column) = (a.row(k).norm_l1(), a.col(k).norm_l1());
            let ratio = row.sqrt() / column.sqrt();
            let factor = unit_for(std::f64::consts::SQRT_2 * ratio);
            let is_better = column * factor + row / factor < 0.95 * (column + row);
            if ratio.is_normal() && is_better {
                a.row_mut(k).iter_mut().for_each(|x| *x = *x / factor);
                multiply(a.col_as_slice_mut(k), factor.into());
                (*scale, is_settled) = (*scale * factor, false);
            }
        }
        if is_settled {
            break;
        }
    }
    (a, scales)
}

/// Undoes the balancing, sorts the pairs, and fixes each vector's length and phase.
fn in_gauge((values, vectors): Pairs, scales: &[f64]) -> Pairs {
    let (n, mut order) = (values.len(), Vec::from_iter(0..values.len()));
    order.sort_by(|&i, &j| {
        let [x, y] = [values[j], values[i]];
        x.norm().total_cmp(&y.norm()).then(x.re.total_cmp(&y.re)).then(x.im.total_cmp(&y.im))
    });
    let mut sorted = Mat::from_fn(n, n, |i, j| vectors[(i, order[j])] * scales[i]);
    for j in 0..n {
        let length = sorted.col(j).norm_l2();
        multiply(sorted.col_as_slice_mut(j), length.recip().into());
        fix_phase(sorted.col_as_slice_mut(j));
    }
    (order.iter().map(|&j| values[j]).collect(), sorted)
}

fn workspace<T: Field>(n: usize, threads: Par) -> faer::dyn_stack::StackReq {
    let (left, right) = (ComputeEigenvectors::No, ComputeEigenvectors::Yes);
    evd::evd_scratch::<T>(n, left, right, threads, Default::default())
}

pub(super) fn of_complex(a: MatRef<'_, c64>, threads: Par) -> Result<Pairs> {
    let n = a.nrows();
    let (mut values, mut vectors) = (vec![c64::ZERO; n], zeros(n, n)?);
    let outcome = with_workspace(workspace::<c64>(n, threads), |stack| {
        let right = Some(vectors.as_mut());
        evd::evd_cplx(a, as_diagonal(&mut values), None, right, threads, stack, Default::default())
    })?;
    outcome.map(|()| (values, vectors)).map_err(|_| Defect::NoConvergence)
}

/// Real values come out exactly real, and the others in exactly conjugate pairs.
pub(super) fn of_real(a: MatRef<'_, f64>, threads: Par) -> Result<Pairs> {
    let n = a.nrows();
    let (mut real, mut imaginary, mut parts) = (vec![0.0; n], vec![0.0; n], zeros(n, n)?);
    let outcome = with_workspace(workspace::<f64>(n, threads), |stack| {
        let (re, im) = (as_diagonal(&mut real), as_diagonal(&mut imaginary));
        let right = Some(parts.as_mut());
        evd::evd_real(a, re, im, None, right, threads, stack, Default::default())
    })?;
    outcome.map_err(|_| Defect::NoConvergence)?;
    let (mut values, mut vectors) = (Vec::new(), zeros(n, n)?);
    while let j = values.len()
        && j < n
    {
        if imaginary[j] == 0.0 {
            values.push(real[j].into());
            (0..n).for_each(|i| vectors[(i, j)] = parts[(i, j)].into());
            continue;
        }
        // Two columns hold the real and the imaginary part of a pair's first vector.
        values.extend([1.0, -1.0].map(|sign| c64::new(real[j], sign * imaginary[j])));
        for i in 0..n {
            let z = c64::new(parts[(i, j)], parts[(i, j + 1)]);
            (vectors[(i, j)], vectors[(i, j + 1)]) = (z, z.conj());
        }
    }
    Ok((values, vectors))
}

/// It is slow, but takes defective and rank-deficient matrices.
fn by_schur_form(a: Mat<c64>, threads: Par) -> Result<Pairs> {
    let Schur { t, z } = Schur::new(a.as_ref(), threads)?;
    let values = Vec::from_iter((0..t.nrows()).map(|i| t[(i, i)]));
    Ok((values, product(z.as_ref(), triangular_vectors(&t)?.as_ref(), threads)?))
}

/// The eigenvectors of an upper triangular matrix, by back substitution.
fn triangular_vectors(t: &Mat<c64>) -> Result<Mat<c64>> {
    let least_gap = (t.norm_max() * f64::EPSILON).max(1e-100);
    let mut vectors = identity::<c64>(t.nrows(), t.nrows())?;
    for k in 0..t.nrows() {
        let x = &mut vectors.col_as_slice_mut(k)[..=k];
        for j in (0..=k).rev() {
            if j < k {
                let gap = t[(k, k)] - t[(j, j)];
                x[j] /= if gap.size() < least_gap { least_gap.into() } else { gap };
            }
            // Where values repeat, the elements grow by 1/ε in each row.
            if x[j].size() > 1.0 {
                multiply(x, x[j].size().recip().into());
            }
            let (factor, above) = (x[j], x[..j].iter_mut().zip(t.col_as_slice(j)));
            above.for_each(|(x, t)| *x += t * factor);
        }
    }
    Ok(vectors)
}
