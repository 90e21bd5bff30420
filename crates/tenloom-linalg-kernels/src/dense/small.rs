//! Factorising a matrix that fits the cache, one reflection or rotation at a time.
//!
//! At these sizes blocking costs more than it saves. The algorithms are those of Golub and Van Loan, Matrix
//! Computations, sections 5.2, 8.3 and 8.6. The largest element of each matrix must be near 1.

mod bands;
mod columns;

use faer::{Mat, MatRef};

use self::columns::{Columns, Reflection};
use super::Field;
use super::lanes::vectorized;
use super::svd::{Factors, Vectors};

/// Up to 128×128 real numbers, or 64×64 complex ones.
pub(super) fn suits<T>(a: MatRef<'_, T>) -> bool {
    a.nrows() * a.ncols() <= (1024 / size_of::<T>()).pow(2)
}

/// `width` columns of Q, and a matrix whose upper triangle is R.
pub(super) fn qr<T: Field>(a: MatRef<'_, T>, width: usize) -> (Mat<T>, Mat<T>) {
    let ((m, n), mut a, mut reflections) = (a.shape(), Columns::of(a), Vec::new());
    for k in 0..m.min(n) {
        let (reflection, length) = Reflection::onto_axis(&a.column(k)[..m], k);
        a.reflect_columns(&reflection, k + 1..n);
        a.column(k)[k] = length.into();
        reflections.push(reflection);
    }
    (Columns::product_of(&reflections, m, width).matrix(m, 0..width), a.matrix(m.min(n), 0..n))
}

/// For a matrix that is not wide. It gives all vectors if any are wanted, and `None` if it does not converge.
pub(super) fn svd<T: Field>(a: MatRef<'_, T>, vectors: Vectors) -> Option<Factors<T>> {
    let (m, n) = a.shape();
    let (mut a, mut left, mut right) = (Columns::of(a), Vec::new(), Vec::new());
    let (mut diagonal, mut above, mut row) = (vec![0.0; n], vec![0.0; n], vec![T::from(0.0); n]);
    for k in 0..n {
        let reflection;
        (reflection, diagonal[k]) = Reflection::onto_axis(&a.column(k)[..m], k);
        a.reflect_columns(&reflection, k + 1..n);
        left.push(reflection);
        if k + 1 < n {
            (k + 1..n).for_each(|j| row[j] = a.column(j)[k].conjugate());
            let reflection;
            (reflection, above[k]) = Reflection::onto_axis(&row, k + 1);
            a.reflect_rows(&reflection);
            right.push(reflection);
        }
    }
    let (widths, is_wanted) = match vectors {
        Vectors::NONE => ([0, 0], false),
        Vectors::Leading(_) | Vectors::Thin => ([n, n], true),
        Vectors::Full => ([m, n], true),
    };
    let mut u = Columns::product_of(&left, m, widths[0]);
    let mut v = Columns::product_of(&right, n, widths[1]);
    vectorized(
        #[inline(always)]
        || bands::diagonalise_bidiagonal(&mut diagonal, &mut above, &mut u, &mut v),
    )?;

    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| diagonal[j].abs().total_cmp(&diagonal[i].abs()));
    for j in (0..n).filter(|&j| is_wanted && diagonal[j] < 0.0) {
        super::multiply(v.column(j), T::from(-1.0));
    }
    let sorted = |width: usize| order.iter().copied().chain(n..).take(width);
    let s = order.iter().map(|&j| diagonal[j].abs()).collect();
    Some(Factors { u: u.matrix(m, sorted(widths[0])), s, v: v.matrix(n, sorted(widths[1])) })
}

/// As [`svd`], for a Hermitian matrix.
pub(super) fn eigh<T: Field>(a: MatRef<'_, T>, vectors: Vectors) -> Option<(Vec<f64>, Mat<T>)> {
    let (n, mut a, mut reflections) = (a.nrows(), Columns::of(a), Vec::new());
    let (mut diagonal, mut beside) = (vec![0.0; n], vec![0.0; n]);
    for k in 0..n {
        diagonal[k] = a.column(k)[k].real_part();
        if k + 1 < n {
            let reflection;
            (reflection, beside[k]) = Reflection::onto_axis(&a.column(k)[..n], k + 1);
            a.reflect_columns(&reflection, k + 1..n);
            a.reflect_rows(&reflection);
            reflections.push(reflection);
        }
    }
    let width = if vectors == Vectors::NONE { 0 } else { n };
    let mut q = Columns::product_of(&reflections, n, width);
    vectorized(
        #[inline(always)]
        || bands::diagonalise_tridiagonal(&mut diagonal, &mut beside, &mut q),
    )?;
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| diagonal[i].total_cmp(&diagonal[j]));
    Some((order.iter().map(|&j| diagonal[j]).collect(), q.matrix(n, order.into_iter().take(width))))
}

/// Replaces a real tridiagonal matrix's diagonal by its eigenvalues, in any order, and gives their vectors.
pub(super) fn of_tridiagonal(diagonal: &mut [f64], beside: &[f64]) -> Option<Mat<f64>> {
    let n = diagonal.len();
    let (mut beside, mut q) = ([&beside[..n - 1], &[0.0]].concat(), Columns::product_of(&[], n, n));
    vectorized(
        #[inline(always)]
        || bands::diagonalise_tridiagonal(diagonal, &mut beside, &mut q),
    )?;
    Some(q.matrix(n, 0..n))
}

/// As [`of_tridiagonal`], for a bidiagonal matrix with one column more than rows. The last right vector is its null vector.
pub(super) fn of_bidiagonal(diagonal: &mut [f64], above: &[f64]) -> Option<[Mat<f64>; 2]> {
    let (n, mut above) = (diagonal.len(), above.to_vec());
    let [mut u, mut v] = [n, n + 1].map(|size| Columns::product_of(&[], size, size));
    vectorized(
        #[inline(always)]
        || {
            bands::clear_last_column(diagonal, &mut above, &mut v);
            bands::diagonalise_bidiagonal(diagonal, &mut above, &mut u, &mut v)
        },
    )?;
    for (j, value) in diagonal.iter_mut().enumerate().filter(|(_, value)| **value < 0.0) {
        super::multiply(u.column(j), -1.0);
        *value = -*value;
    }
    Some([u.matrix(n, 0..n), v.matrix(n + 1, 0..n + 1)])
}
