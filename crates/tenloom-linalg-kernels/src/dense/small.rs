//! Factorising a matrix that fits the cache, one reflection or rotation at a time.
//!
//! At these sizes blocking costs more than it saves. The algorithms are those of Golub and Van Loan, Matrix
//! Computations, sections 5.2, 8.3 and 8.6. The largest element of each matrix must be near 1.

mod bands;
mod columns;

use faer::{Mat, MatRef};

use self::columns::{Columns, Reflection};
use super::Field;
use super::svd::{Factors, Vectors};

/// Up to 128×128 real numbers, or 64×64 complex ones.
pub(super) fn suits<T>(a: MatRef<'_, T>) -> bool {
    a.nrows() * a.ncols() <= (1024 / size_of::<T>()).pow(2)
}

/// Runs `work`, which the compiler inlines, with the processor's vector instructions.
#[inline(always)]
fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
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

/// `None` if it does not converge.
pub(super) fn svd<T: Field>(a: MatRef<'_, T>, vectors: Vectors) -> Option<Factors<T>> {
    let (m, n) = a.shape();
    if m < n {
        let Factors { u, s, v } = svd(a.adjoint().to_owned().as_ref(), vectors)?;
        return Some(Factors { u: v, s, v: u });
    }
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
        Vectors::None => ([0, 0], false),
        Vectors::Thin => ([n, n], true),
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
    let width = if vectors == Vectors::None { 0 } else { n };
    let mut q = Columns::product_of(&reflections, n, width);
    vectorized(
        #[inline(always)]
        || bands::diagonalise_tridiagonal(&mut diagonal, &mut beside, &mut q),
    )?;
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| diagonal[i].total_cmp(&diagonal[j]));
    Some((order.iter().map(|&j| diagonal[j]).collect(), q.matrix(n, order.into_iter().take(width))))
}

/// The ascending eigenvalues of a real tridiagonal matrix. The last element `beside` the diagonal is zero.
pub(super) fn tridiagonal_values(mut diagonal: Vec<f64>, mut beside: Vec<f64>) -> Option<Vec<f64>> {
    bands::diagonalise_tridiagonal(&mut diagonal, &mut beside, &mut Columns::<f64>::zeros(0, 0))?;
    diagonal.sort_by(f64::total_cmp);
    Some(diagonal)
}

/// As [`tridiagonal_values`], for the descending singular values of a bidiagonal matrix.
pub(super) fn bidiagonal_values(mut diagonal: Vec<f64>, mut above: Vec<f64>) -> Option<Vec<f64>> {
    let [mut u, mut v] = [(); 2].map(|()| Columns::<f64>::zeros(0, 0));
    bands::diagonalise_bidiagonal(&mut diagonal, &mut above, &mut u, &mut v)?;
    diagonal.iter_mut().for_each(|value| *value = value.abs());
    diagonal.sort_by(|x, y| y.total_cmp(x));
    Some(diagonal)
}
