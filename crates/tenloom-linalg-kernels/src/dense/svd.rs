//! The singular value decomposition.

use faer::linalg::svd::{self as faer_svd, ComputeSvdVectors};
use faer::{Mat, MatRef, Par};

use super::{
    Field, Result, as_diagonal, fix_phase, has_the_norm_of, is_factorisation, jacobi, multiply,
    normalised, small, with_workspace, zeros,
};

/// Which singular vectors are wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Vectors {
    None,
    Thin,
    Full,
}

/// `U · diag(s) · Vᴴ`, with descending values.
pub(crate) struct Factors<T> {
    pub u: Mat<T>,
    pub s: Vec<f64>,
    pub v: Mat<T>,
}

pub(crate) fn svd<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<Factors<T>> {
    let (a, unit) = normalised(a)?;
    let quickly = match small::suits(a.as_ref()) {
        true => small::svd(a.as_ref(), vectors),
        false => in_blocks(a.as_ref(), vectors, threads)?,
    };
    let Factors { mut u, s, mut v } = match quickly {
        Some(factors) => factors,
        None => jacobi::svd(a.as_ref(), vectors, threads)?,
    };
    for j in 0..u.ncols().max(v.ncols()) {
        if j < s.len() {
            multiply(v.col_as_slice_mut(j), fix_phase(u.col_as_slice_mut(j)));
        } else {
            fix_phase(if j < u.ncols() { u.col_as_slice_mut(j) } else { v.col_as_slice_mut(j) });
        }
    }
    Ok(Factors { u, s: s.into_iter().map(|value| value * unit).collect(), v })
}

/// `None` if it does not converge, or its result is wrong.
fn in_blocks<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<Option<Factors<T>>> {
    let ((m, n), k) = (a.shape(), a.nrows().min(a.ncols()));
    let (wanted, [left, right]) = match vectors {
        Vectors::None => (ComputeSvdVectors::No, [0, 0]),
        Vectors::Thin => (ComputeSvdVectors::Thin, [k, k]),
        Vectors::Full => (ComputeSvdVectors::Full, [m, n]),
    };
    let (mut u, mut s, mut v) = (zeros(m, left)?, vec![T::from(0.0); k], zeros(n, right)?);
    let size = faer_svd::svd_scratch::<T>(m, n, wanted, wanted, threads, Default::default());
    let outcome = with_workspace(size, |stack| {
        let [u, v] = [u.as_mut(), v.as_mut()].map(|x| (vectors != Vectors::None).then_some(x));
        faer_svd::svd(a, as_diagonal(&mut s), u, v, threads, stack, Default::default())
    })?;
    let s = Vec::from_iter(s.into_iter().map(T::real_part));
    let is_right = outcome.is_ok()
        && s.is_sorted_by(|x, y| x >= y && *y >= 0.0)
        && match vectors {
            Vectors::None => has_the_norm_of(a.squared_norm_l2(), &s),
            _ => is_factorisation(a, [u.as_ref(), v.as_ref()], &s)?,
        };
    Ok(is_right.then_some(Factors { u, s, v }))
}
