//! Eigenvalues and eigenvectors of Hermitian matrices.

use faer::{Mat, MatRef, Par};
use tenloom_ops::linalg::Defect;

use super::divide::Spectrum;
use super::reduction::Tridiagonalised;
use super::svd::{Factors, Vectors};
use super::{
    Field, Result, chosen_columns, copy, embedded, fix_phase, for_mirrored_pairs, jacobi,
    make_hermitian, normalised, order_by, parts, small, unit_for,
};

/// Up to this size, QR steps on the whole matrix are quickest.
const SMALL: usize = 40;

/// The order of eigenvalues.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    Ascending,
    LargestModulusFirst,
}

/// The eigenvalues of the Hermitian part, and the vectors of the first `count`.
pub(crate) fn eigh<T: Field>(
    a: MatRef<'_, T>,
    order: Order,
    count: usize,
    threads: Par,
) -> Result<(Vec<f64>, Mat<T>)> {
    let key = match order {
        Order::Ascending => |x| x,
        Order::LargestModulusFirst => |x: f64| -x.abs(),
    };
    let unit = unit_for(a.norm_max());
    let by_band = (a.nrows() > SMALL)
        .then(|| parts::in_pool(threads, || by_band(a, unit, key, count, threads)));
    let (values, mut vectors) = match by_band {
        None | Some(Err(Defect::NoConvergence)) => {
            let (mut a, _) = normalised(a)?;
            make_hermitian(&mut a);
            let wanted = if count == 0 { Vectors::NONE } else { Vectors::Thin };
            let (values, vectors) =
                small::eigh(a.as_ref(), wanted).map_or_else(|| by_rotations(a, threads), Ok)?;
            let order = order_by(&values, key);
            (
                order.iter().map(|&i| values[i]).collect(),
                chosen_columns(vectors.as_ref(), &order[..count])?,
            )
        }
        Some(outcome) => outcome?,
    };
    (0..count).for_each(|j| _ = fix_phase(vectors.col_as_slice_mut(j)));
    Ok((values.into_iter().map(|value| value * unit).collect(), vectors))
}

fn by_band<T: Field>(
    a: MatRef<'_, T>,
    unit: f64,
    key: fn(f64) -> f64,
    count: usize,
    threads: Par,
) -> Result<(Vec<f64>, Mat<T>)> {
    let Tridiagonalised { band, q } = Tridiagonalised::new(a, unit, threads)?;
    let Spectrum { values, vectors: [vectors] } = band.eigenpairs(key, count, threads)?;
    let mut vectors = embedded(vectors, [a.nrows(), count])?;
    q.apply(vectors.as_mut(), threads).map(|()| (values, vectors))
}

/// Whether each element is its mirror image's conjugate, in half the digits of their two rows or in all but
/// the last few of the whole matrix.
pub(crate) fn is_hermitian<T: Field>(a: MatRef<'_, T>, precision: f64) -> bool {
    let error = |i, j| (a[(i, j)] - a[(j, i)].conjugate()).size();
    let (n, floor, mut is_skew) = (a.nrows(), 64.0 * precision * a.norm_max(), false);
    // A NaN passes here, and is reported by the factorisation.
    for_mirrored_pairs(n, |i, j| is_skew |= error(i, j) > floor);
    if std::mem::take(&mut is_skew) {
        let scales = Vec::from_iter((0..n).map(|j| a.col(j).norm_max().sqrt()));
        for_mirrored_pairs(n, |i, j| {
            is_skew |= error(i, j) > floor.max(precision.sqrt() * scales[i] * scales[j])
        });
    }
    !is_skew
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
        assert!(jacobi::tests::is_factorisation(&hopping, [&u; 2], &values));
        for (value, k) in values.iter().zip(1..) {
            assert!(
                (value + 2.0 * (f64::from(k) * std::f64::consts::PI / 7.0).cos()).abs() < 1e-14
            );
        }
    }
}
