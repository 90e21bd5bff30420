//! Eigenvalues and eigenvectors of Hermitian matrices.

use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{Mat, MatRef, Par};

use super::svd::{Factors, Vectors};
use super::{
    Field, Result, as_diagonal, copy, fix_phase, has_the_norm_of, is_factorisation, jacobi,
    make_hermitian, mirrored_pairs, normalised, small, with_workspace, zeros,
};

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

/// Whether each element is its mirror image's conjugate, in half the digits of their two rows or in all but
/// the last few of the whole matrix.
pub(crate) fn is_hermitian<T: Field>(a: MatRef<'_, T>, precision: f64) -> bool {
    let error = |(i, j): (usize, usize)| (a[(i, j)] - a[(j, i)].conjugate()).size();
    let (n, floor) = (a.nrows(), 64.0 * precision * a.norm_max());
    // A NaN passes here, and is reported by the factorisation.
    if !mirrored_pairs(n).fold(false, |any, pair| any | (error(pair) > floor)) {
        return true;
    }
    let scales = Vec::from_iter((0..n).map(|j| a.col(j).norm_max().sqrt()));
    !mirrored_pairs(n)
        .any(|(i, j)| error((i, j)) > floor.max(precision.sqrt() * scales[i] * scales[j]))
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
            false => has_the_norm_of(a.squared_norm_l2(), &values),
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
