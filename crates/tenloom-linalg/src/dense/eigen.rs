//! Eigenvalues and eigenvectors.

use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{Mat, MatRef, Par, c64};

use super::svd::{Factors, Vectors};
use super::{
    Field, Result, as_diagonal, copy, fix_phase, has_the_norm_of, is_factorisation, is_finite,
    jacobi, make_hermitian, multiply, normalised, small, with_workspace, zeros,
};
use crate::Defect;

/// The ascending eigenvalues of the Hermitian part, and its eigenvectors if they are wanted.
pub(crate) fn eigh<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<(Vec<f64>, Mat<T>)> {
    let (mut a, unit) = normalised(a)?;
    make_hermitian(&mut a);
    let quickly = match small::suits(a.as_ref()) {
        true => small::eigh(a.as_ref(), vectors),
        false => in_blocks(a.as_ref(), vectors, threads)?,
    };
    let (values, mut u) = match quickly {
        Some(pairs) => pairs,
        None => by_rotations(a, threads)?,
    };
    (0..u.ncols()).for_each(|j| _ = fix_phase(u.col_as_slice_mut(j)));
    Ok((values.into_iter().map(|value| value * unit).collect(), u))
}

/// `None` if it does not converge, or its result is wrong.
fn in_blocks<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<Option<(Vec<f64>, Mat<T>)>> {
    let (n, has_vectors) = (a.nrows(), vectors != Vectors::None);
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let (mut values, mut u) = (vec![T::from(0.0); n], zeros(n, if has_vectors { n } else { 0 })?);
    let size = evd::self_adjoint_evd_scratch::<T>(n, wanted, threads, Default::default());
    let outcome = with_workspace(size, |stack| {
        let u = has_vectors.then_some(u.as_mut());
        evd::self_adjoint_evd(a, as_diagonal(&mut values), u, threads, stack, Default::default())
    })?;
    let values = Vec::from_iter(values.into_iter().map(T::real_part));
    let is_right = outcome.is_ok()
        && values.is_sorted()
        && match has_vectors {
            true => is_factorisation(a, [u.as_ref(); 2], &values)?,
            false => has_the_norm_of(a, &values),
        };
    Ok(is_right.then_some((values, u)))
}

/// Once a shift has made every eigenvalue positive, they are singular values.
fn by_rotations<T: Field>(mut a: Mat<T>, threads: Par) -> Result<(Vec<f64>, Mat<T>)> {
    let shift = 2.0 * a.norm_l2();
    (0..a.nrows()).for_each(|i| a[(i, i)] += T::from(shift));
    let Factors { s, v, .. } = jacobi::svd(a.as_ref(), Vectors::Thin, threads)?;
    Ok((s.iter().rev().map(|value| value - shift).collect(), copy(v.reverse_cols())?))
}

/// Eigenvalues by descending modulus, and right eigenvectors of length 1.
pub(crate) fn eig<T: Field>(a: MatRef<'_, T>, threads: Par) -> Result<(Vec<c64>, Mat<c64>)> {
    let ((a, unit), n) = (normalised(a)?, a.nrows());
    let (values, vectors) = T::eigenpairs(a.as_ref(), threads)?;
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| {
        let [x, y] = [values[j], values[i]];
        x.norm().total_cmp(&y.norm()).then(x.re.total_cmp(&y.re)).then(x.im.total_cmp(&y.im))
    });
    let mut sorted = Mat::from_fn(n, n, |i, j| vectors[(i, order[j])]);
    for j in 0..n {
        let length = sorted.col(j).norm_l2();
        multiply(sorted.col_as_slice_mut(j), length.recip().into());
        fix_phase(sorted.col_as_slice_mut(j));
    }
    if !is_finite(&sorted) || values.iter().any(|value| !value.is_finite()) {
        return Err(Defect::NoConvergence);
    }
    Ok((order.iter().map(|&j| values[j] * unit).collect(), sorted))
}

fn workspace<T: Field>(n: usize, threads: Par) -> faer::dyn_stack::StackReq {
    evd::evd_scratch::<T>(
        n,
        ComputeEigenvectors::No,
        ComputeEigenvectors::Yes,
        threads,
        Default::default(),
    )
}

pub(super) fn of_complex(a: MatRef<'_, c64>, threads: Par) -> Result<(Vec<c64>, Mat<c64>)> {
    let n = a.nrows();
    let (mut values, mut vectors) = (vec![c64::ZERO; n], zeros(n, n)?);
    let outcome = with_workspace(workspace::<c64>(n, threads), |stack| {
        let right = Some(vectors.as_mut());
        evd::evd_cplx(a, as_diagonal(&mut values), None, right, threads, stack, Default::default())
    })?;
    outcome.map(|()| (values, vectors)).map_err(|_| Defect::NoConvergence)
}

/// Real values come out exactly real, and the others in exactly conjugate pairs.
pub(super) fn of_real(a: MatRef<'_, f64>, threads: Par) -> Result<(Vec<c64>, Mat<c64>)> {
    let n = a.nrows();
    let (mut real, mut imaginary, mut parts) = (vec![0.0; n], vec![0.0; n], zeros(n, n)?);
    let outcome = with_workspace(workspace::<f64>(n, threads), |stack| {
        let (re, im, right) =
            (as_diagonal(&mut real), as_diagonal(&mut imaginary), Some(parts.as_mut()));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotations_tell_opposite_eigenvalues_apart() {
        let hopping = Mat::from_fn(6, 6, |i, j| f64::from(i.abs_diff(j) == 1));
        let (values, u) = by_rotations(hopping.clone(), Par::Seq).unwrap();
        assert!(is_factorisation(hopping.as_ref(), [u.as_ref(); 2], &values).unwrap());
        for (value, k) in values.iter().zip(1..) {
            assert!(
                (value + 2.0 * (f64::from(k) * std::f64::consts::PI / 7.0).cos()).abs() < 1e-14
            );
        }
    }
}
