//! Orthogonal factorisations by reflections.

use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, Col, Mat, MatMut, MatRef, Par};

use super::parts::in_strips;
use super::reflections::{Householder, apply_block};
use super::{Field, Result, copy, identity, multiply, normalised, product, small, unit_for, zeros};

/// The columns that are factorised together.
const PANEL: usize = 32;

/// `width` columns of Q, and R with a real diagonal that is not negative.
pub(crate) fn qr<T: Field>(
    a: MatRef<'_, T>,
    width: usize,
    threads: Par,
) -> Result<(Mat<T>, Mat<T>)> {
    let ((m, n), mut a) = (a.shape(), copy(a)?);
    let units = Vec::from_iter((0..n).map(|j| unit_for(a.col(j).norm_max())));
    (0..n).for_each(|j| multiply(a.col_as_slice_mut(j), units[j].recip().into()));
    let (mut q, mut r) = match small::suits(a.as_ref()) {
        true => small::qr(a.as_ref(), width),
        false => in_blocks(a, width, &factorise, threads)?,
    };
    r.truncate(m.min(n), n);
    let phases = Vec::from_iter((0..m.min(n)).map(|i| r[(i, i)].phase()));
    for (j, unit) in units.into_iter().enumerate() {
        let (upper, lower) = r.col_as_slice_mut(j).split_at_mut(phases.len().min(j + 1));
        upper.iter_mut().zip(&phases).for_each(|(x, phase)| *x = *x * phase.conjugate() * unit);
        lower.fill(0.0.into());
    }
    for (j, &phase) in phases.iter().enumerate() {
        multiply(q.col_as_slice_mut(j), phase);
        r[(j, j)] = r[(j, j)].real_part().into();
    }
    Ok((q, r))
}

/// Leaves R in a panel's upper triangle, and gives `V` and `T` of its Q, which is `I − V T Vᴴ`.
type Factorise<'a, T> = &'a dyn Fn(MatMut<'_, T>) -> Result<[Mat<T>; 2]>;

/// As [`small::qr`]. Each panel is factorised on one thread, and all threads apply its reflections.
pub(super) fn in_blocks<T: ComplexField>(
    mut a: Mat<T>,
    width: usize,
    factorise: Factorise<'_, T>,
    threads: Par,
) -> Result<(Mat<T>, Mat<T>)> {
    let (m, k) = (a.nrows(), a.nrows().min(a.ncols()));
    let mut panels = Vec::new();
    for first in (0..k).step_by(PANEL) {
        let count = PANEL.min(k - first);
        let (panel, rest) = a.get_mut(first.., first..).split_at_col_mut(count);
        let [v, t] = factorise(panel)?;
        let weighted = copy(t.adjoint())?;
        in_strips(rest, threads, &|strip, _| apply_block(v.as_ref(), weighted.as_ref(), strip))?;
        panels.push((first, v, t));
    }
    // From the last panel back, each leaves the rows and the columns before its own as they are.
    let mut q = identity(m, width)?;
    for (first, v, t) in panels.into_iter().rev() {
        in_strips(q.get_mut(first.., first..), threads, &|strip, _| {
            apply_block(v.as_ref(), t.as_ref(), strip)
        })?;
    }
    Ok((q, a))
}

pub(super) fn factorise<T: Field>(panel: MatMut<'_, T>) -> Result<[Mat<T>; 2]> {
    let (mut v, mut t) =
        (zeros(panel.nrows(), panel.ncols())?, zeros(panel.ncols(), panel.ncols())?);
    by_halves(panel, v.as_mut(), t.as_mut()).map(|()| [v, t])
}

/// Nearly all the work is in products (Elmroth and Gustavson, 2000).
fn by_halves<T: Field>(
    mut panel: MatMut<'_, T>,
    mut v: MatMut<'_, T>,
    mut t: MatMut<'_, T>,
) -> Result<()> {
    if panel.ncols() == 1 {
        v.copy_from(panel.as_ref());
        let column = v.col_mut(0).try_as_col_major_mut().expect("a `Mat` has dense columns");
        let Householder { weight, image, .. } = Householder::in_place(column.as_slice_mut());
        (t[(0, 0)], panel[(0, 0)]) = (weight, image.into());
        return Ok(());
    }
    let half = panel.ncols() / 2;
    let ((left, mut right), (mut left_v, mut right_v)) =
        (panel.split_at_col_mut(half), v.split_at_col_mut(half));
    let (mut left_t, between, _, mut right_t) = t.split_at_mut(half, half);
    by_halves(left, left_v.as_mut(), left_t.as_mut())?;
    apply_block(left_v.as_ref(), copy(left_t.as_ref().adjoint())?.as_ref(), right.as_mut())?;
    by_halves(right.get_mut(half.., ..), right_v.as_mut().get_mut(half.., ..), right_t.as_mut())?;
    let overlaps = product(left_v.as_ref().adjoint(), right_v.as_ref(), Par::Seq)?;
    let weighted = product(left_t.as_ref(), overlaps.as_ref(), Par::Seq)?;
    matmul(between, Accum::Replace, weighted, right_t, T::from(-1.0), Par::Seq);
    Ok(())
}

/// The order in which pivoting takes the columns, found by Gram-Schmidt.
pub(crate) fn pivots<T: Field>(a: MatRef<'_, T>) -> Result<Vec<usize>> {
    let ((m, n), (mut rest, _)) = (a.shape(), normalised(a)?);
    let mut left = Vec::from_iter((0..n).map(|j| (j, rest.col(j).norm_l2())));
    let mut order = Vec::new();
    while order.len() < m
        && let Some(best) = (0..left.len()).rev().max_by(|&i, &j| left[i].1.total_cmp(&left[j].1))
        && left[best].1.is_normal()
    {
        let (pivot, length) = left.remove(best);
        order.push(pivot);
        let unit = Col::from_fn(m, |i| rest[(i, pivot)] / length);
        for (j, length) in &mut left {
            let overlap: T = unit.adjoint() * rest.col(*j);
            let pairs = rest.col_as_slice_mut(*j).iter_mut().zip(unit.iter());
            pairs.for_each(|(x, &u)| *x -= u * overlap);
            *length = rest.col(*j).norm_l2();
        }
    }
    order.extend(left.into_iter().map(|(j, _)| j));
    Ok(order)
}
