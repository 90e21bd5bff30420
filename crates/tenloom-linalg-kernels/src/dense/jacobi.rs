//! The one-sided Jacobi SVD (Hestenes, 1958). It is slow, but converges for any matrix.

use faer::{Mat, MatRef, Par};
use tenloom_ops::linalg::Defect;

use super::svd::{Factors, Vectors};
use super::{Field, Result, copy, identity, qr, zeros};

const MOST_SWEEPS: usize = 100;

/// The largest element of `a` must be near 1.
pub(super) fn svd<T: Field>(
    a: MatRef<'_, T>,
    vectors: Vectors,
    threads: Par,
) -> Result<Factors<T>> {
    let (m, n) = a.shape();
    if m < n {
        let Factors { u, s, v } = svd(copy(a.adjoint())?.as_ref(), vectors, threads)?;
        return Ok(Factors { u: v, s, v: u });
    }
    let (mut columns, mut v) = (copy(a)?, identity(n, n)?);
    (0..MOST_SWEEPS).find(|_| !sweep(&mut columns, &mut v)).ok_or(Defect::NoConvergence)?;

    let mut order = Vec::from_iter((0..n).map(|j| (columns.col(j).norm_l2(), j)));
    order.sort_by(|x, y| y.0.total_cmp(&x.0));
    let s = order.iter().map(|&(norm, _)| norm).collect();
    let sorted = |x: &Mat<T>| Mat::from_fn(x.nrows(), n, |i, j| x[(i, order[j].1)]);
    // Reflections normalise the columns, and complete them to a basis where they are zero.
    let basis = |width| qr::qr(sorted(&columns).as_ref(), width, threads).map(|(q, _)| q);
    Ok(match vectors {
        Vectors::NONE => Factors { u: zeros(m, 0)?, s, v: zeros(n, 0)? },
        Vectors::Leading(_) | Vectors::Thin => Factors { u: basis(n)?, s, v: sorted(&v) },
        Vectors::Full => Factors { u: basis(m)?, s, v: sorted(&v) },
    })
}

/// Rotates each pair of columns to be orthogonal, and says whether any were not.
fn sweep<T: Field>(columns: &mut Mat<T>, v: &mut Mat<T>) -> bool {
    const NEGLIGIBLE: f64 = f64::EPSILON * f64::EPSILON;
    let (tolerance, mut has_rotated) = (f64::EPSILON * (columns.nrows() as f64).sqrt(), false);
    for (p, q) in (0..v.ncols()).flat_map(|q| (0..q).map(move |p| (p, q))) {
        let (x, y) = (columns.col(p), columns.col(q));
        let [xx, yy] = [x, y].map(|column| column.squared_norm_l2());
        let pairs = x.iter().zip(y.iter());
        let xy = pairs.fold(T::from(0.0), |sum, (&x, &y)| sum + x.conjugate() * y);
        if xx.min(yy) <= NEGLIGIBLE || xy.modulus() <= tolerance * (xx * yy).sqrt() {
            continue;
        }
        let ratio = (yy - xx) / (2.0 * xy.modulus());
        let tangent = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
        let cosine = tangent.hypot(1.0).recip();
        let sine = xy.phase() * (cosine * tangent);
        for matrix in [&mut *columns, &mut *v] {
            let (x, y) = matrix.two_cols_mut(p, q);
            for (x, y) in x.iter_mut().zip(y.iter_mut()) {
                (*x, *y) = (*x * cosine - sine.conjugate() * *y, sine * *x + *y * cosine);
            }
        }
        has_rotated = true;
    }
    has_rotated
}

#[cfg(test)]
pub(super) mod tests {
    use faer::c64;

    use super::super::product;
    use super::*;

    /// Whether `a = left · diag(values) · rightᴴ`, with orthonormal columns.
    pub(in crate::dense) fn is_factorisation<T: Field>(
        a: &Mat<T>,
        [left, right]: [&Mat<T>; 2],
        values: &[f64],
    ) -> bool {
        let is_orthonormal = |x: &Mat<T>| {
            (x.adjoint() * x - identity::<T>(x.ncols(), x.ncols()).unwrap()).norm_max() < 1e-13
        };
        let scaled = Mat::from_fn(left.nrows(), values.len(), |i, j| left[(i, j)] * values[j]);
        let error = (scaled * right.subcols(0, values.len()).adjoint() - a).norm_l2();
        is_orthonormal(left) && is_orthonormal(right) && error <= 1e-13 * a.norm_l2()
    }

    #[test]
    fn any_shape_and_rank_is_factorised() {
        let noise = |rows, columns| {
            Mat::from_fn(rows, columns, |i, j| c64::cis((i * i * 7 + j * j * j + 3 * i * j) as f64))
        };
        for [m, n, rank] in [[9, 9, 9], [12, 5, 5], [5, 12, 2], [40, 40, 1], [6, 4, 0], [3, 0, 0]] {
            let a = product(noise(m, rank).as_ref(), noise(rank, n).as_ref(), Par::Seq).unwrap();
            for vectors in [Vectors::Thin, Vectors::Full] {
                let Factors { u, s, v } = svd(a.as_ref(), vectors, Par::Seq).unwrap();
                assert!(is_factorisation(&a, [&u, &v], &s));
                assert_eq!(s.iter().filter(|&&value| value > 1e-10).count(), rank);
                assert!(s.is_sorted_by(|x, y| x >= y));

                let spoilt = Vec::from_iter(s.iter().map(|value| value * (1.0 + 1e-9)));
                let passes = is_factorisation(&a, [&u, &v], &spoilt);
                assert_eq!(passes, rank == 0);
            }
        }
    }
}
