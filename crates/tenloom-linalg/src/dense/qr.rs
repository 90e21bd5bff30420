//! Orthogonal factorisations by reflections.

use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflection_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::qr::no_pivoting;
use faer::{Col, Conj, Mat, MatRef, Par};

use super::{Field, Result, copy, identity, multiply, normalised, unit_for, with_workspace, zeros};

/// `width` columns of Q, and R with a real diagonal that is not negative.
pub(crate) fn qr<T: Field>(
    a: MatRef<'_, T>,
    width: usize,
    threads: Par,
) -> Result<(Mat<T>, Mat<T>)> {
    let ((m, n), mut packed) = (a.shape(), copy(a)?);
    let units = Vec::from_iter((0..n).map(|j| unit_for(packed.col(j).norm_max())));
    (0..n).for_each(|j| multiply(packed.col_as_slice_mut(j), units[j].recip().into()));
    let mut blocks = zeros(no_pivoting::factor::recommended_block_size::<T>(m, n), m.min(n))?;
    let size = no_pivoting::factor::qr_in_place_scratch::<T>(
        m,
        n,
        blocks.nrows(),
        threads,
        Default::default(),
    );
    with_workspace(size, |stack| {
        no_pivoting::factor::qr_in_place(
            packed.as_mut(),
            blocks.as_mut(),
            threads,
            stack,
            Default::default(),
        )
    })?;
    unpack(&packed, &blocks, width, &units, threads)
}

/// The order in which pivoting takes the columns, found by Gram-Schmidt.
pub(crate) fn pivots<T: Field>(a: MatRef<'_, T>) -> Result<Vec<usize>> {
    let ((m, n), (mut rest, _)) = (a.shape(), normalised(a)?);
    let (mut left, mut order) =
        (Vec::from_iter((0..n).map(|j| (j, rest.col(j).norm_l2()))), Vec::new());
    while order.len() < m
        && let Some(best) = (0..left.len()).rev().max_by(|&i, &j| left[i].1.total_cmp(&left[j].1))
        && left[best].1.is_normal()
    {
        let (pivot, length) = left.remove(best);
        order.push(pivot);
        let unit = Col::from_fn(m, |i| rest[(i, pivot)] / length);
        for (j, length) in &mut left {
            let overlap: T = unit.adjoint() * rest.col(*j);
            rest.col_as_slice_mut(*j)
                .iter_mut()
                .zip(unit.iter())
                .for_each(|(x, &u)| *x -= u * overlap);
            *length = rest.col(*j).norm_l2();
        }
    }
    order.extend(left.into_iter().map(|(j, _)| j));
    Ok(order)
}

fn unpack<T: Field>(
    packed: &Mat<T>,
    blocks: &Mat<T>,
    width: usize,
    units: &[f64],
    threads: Par,
) -> Result<(Mat<T>, Mat<T>)> {
    let ((m, n), k) = (packed.shape(), blocks.ncols());
    let (mut q, mut r) = (identity(m, width)?, zeros(k, n)?);
    // From the last block back, each leaves the rows and the columns before its own as they are.
    with_workspace(reflection_scratch::<T>(m, blocks.nrows(), width), |stack| {
        for first in (0..k).step_by(blocks.nrows().max(1)).rev() {
            let end = k.min(first + blocks.nrows());
            let (vectors, block) =
                (packed.get(first.., first..end), blocks.get(..end - first, first..end));
            reflect(vectors, block, Conj::No, q.get_mut(first.., first..), threads, stack);
        }
    })?;
    let phases = Vec::from_iter((0..k).map(|i| packed[(i, i)].phase()));
    for (j, &unit) in units.iter().enumerate() {
        let upper = packed.col_as_slice(j).iter().zip(&phases).take(j + 1);
        for (to, (&x, phase)) in r.col_as_slice_mut(j).iter_mut().zip(upper) {
            *to = x * phase.conjugate() * unit;
        }
    }
    for (j, &phase) in phases.iter().enumerate() {
        multiply(q.col_as_slice_mut(j), phase);
        r[(j, j)] = r[(j, j)].real_part().into();
    }
    Ok((q, r))
}
