//! The QR factors of a large matrix in single precision, if it was given in that.
//!
//! They are as accurate as LAPACK's. The other factorisations stay in double precision, since in single their residuals
//! are larger than LAPACK's: about twice for Cholesky's, and 3 to 7 times for eigenvectors and singular vectors.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef, Par};

use super::{Field, Result, copy, qr};

/// A smaller matrix gains nothing.
pub(crate) const SMALLEST: usize = 64;
/// The length of each column must be in this range, so that no square leaves that of `f32`.
const MODERATE: Range<f64> = 1e-12..1e12;
/// A smaller pivot, relative to its column, would have few digits, and rounding would decide whether the rank is full.
const LEAST_PIVOT: f64 = 1e-4;

/// As [`qr::qr`], for the thin factors. `None` if double precision is needed.
pub(crate) fn qr<T: Field>(
    a: MatRef<'_, T::Single>,
    threads: Par,
) -> Result<Option<[Mat<T::Single>; 2]>> {
    let (n, k, a) = (a.ncols(), a.nrows().min(a.ncols()), copy(a)?);
    let lengths = Vec::from_iter((0..n).map(|j| f64::from(a.col(j).norm_l2())));
    if !lengths.iter().all(|length| MODERATE.contains(length)) {
        return Ok(None);
    }
    // A panel is a small part of the work, and its rounding errors would reach all the rest.
    let factorise = |mut panel: MatMut<'_, T::Single>| {
        let narrow = |x: &Mat<T>| faer::zip!(x).map(|faer::unzip!(x)| x.to_single());
        let mut wide = faer::zip!(panel.as_ref()).map(|faer::unzip!(x)| T::from_single(*x));
        let factors = qr::factorise(wide.as_mut())?;
        panel.copy_from(narrow(&wide));
        Ok(factors.each_ref().map(narrow))
    };
    let (mut q, mut r) = qr::in_blocks(a, k, &factorise, threads)?;
    let pivots = Vec::from_iter((0..k).map(|j| T::from_single(r[(j, j)])));
    if !pivots.iter().zip(&lengths).all(|(pivot, length)| pivot.size() > LEAST_PIVOT * length) {
        return Ok(None);
    }
    r.truncate(k, n);
    let phases = Vec::from_iter(pivots.iter().map(|pivot| pivot.phase()));
    let turn = |x: &mut T::Single, phase: T| *x = (T::from_single(*x) * phase).to_single();
    for j in 0..n {
        let (upper, lower) = r.col_as_slice_mut(j).split_at_mut(k.min(j + 1));
        upper.iter_mut().zip(&phases).for_each(|(x, phase)| turn(x, phase.conjugate()));
        lower.fill(T::from(0.0).to_single());
    }
    for (j, &phase) in phases.iter().enumerate() {
        q.col_as_slice_mut(j).iter_mut().for_each(|x| turn(x, phase));
        r[(j, j)] = T::from(pivots[j].modulus()).to_single();
    }
    Ok(Some([q, r]))
}
