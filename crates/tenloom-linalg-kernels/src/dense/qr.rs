//! Orthogonal factorisations by reflections.

use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflection_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj as reflect_transposed,
};
use faer::linalg::qr::no_pivoting::factor::{qr_in_place, qr_in_place_scratch};
use faer::traits::ComplexField;
use faer::{Col, Conj, Mat, MatRef, Par};

use super::parts::in_strips;
use super::{
    Field, Result, copy, identity, multiply, normalised, small, unit_for, with_workspace, zeros,
};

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
        false => in_blocks(a, width, threads)?,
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

/// As [`small::qr`]. Each panel is factorised on one thread, and all threads apply its reflections.
pub(super) fn in_blocks<T: ComplexField>(
    mut a: Mat<T>,
    width: usize,
    threads: Par,
) -> Result<(Mat<T>, Mat<T>)> {
    let (m, k) = (a.nrows(), a.nrows().min(a.ncols()));
    let mut panels = Vec::new();
    for first in (0..k).step_by(PANEL) {
        let count = PANEL.min(k - first);
        let (mut panel, rest) = a.get_mut(first.., first..).split_at_col_mut(count);
        let mut factor = zeros(count, count)?;
        let size = qr_in_place_scratch::<T>(m, count, count, Par::Seq, Default::default());
        with_workspace(size, |stack| {
            qr_in_place(panel.as_mut(), factor.as_mut(), Par::Seq, stack, Default::default())
        })?;
        in_strips(rest, threads, &|strip, _| {
            let (panel, factor) = (panel.as_ref(), factor.as_ref());
            with_workspace(reflection_scratch::<T>(m, count, strip.ncols()), |stack| {
                reflect_transposed(panel, factor, Conj::Yes, strip, Par::Seq, stack)
            })
        })?;
        panels.push((first, factor));
    }
    // From the last panel back, each leaves the rows and the columns before its own as they are.
    let mut q = identity(m, width)?;
    for (first, factor) in panels.into_iter().rev() {
        let panel = a.get(first.., first..first + factor.ncols());
        in_strips(q.get_mut(first.., first..), threads, &|strip, _| {
            with_workspace(reflection_scratch::<T>(m, factor.ncols(), strip.ncols()), |stack| {
                reflect(panel, factor.as_ref(), Conj::No, strip, Par::Seq, stack)
            })
        })?;
    }
    Ok((q, a))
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
