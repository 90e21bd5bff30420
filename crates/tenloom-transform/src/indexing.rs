//! Formulas for indexed ops that several rules share.

use tenloom_ops::{DimExpr, IndexAxes, Term};
use tenloom_tensor::DType;

/// Integers as `i64`. Those that are too large for one saturate.
pub(crate) fn widened(indices: Term<'_>) -> Term<'_> {
    let fitting =
        if indices.dtype() == DType::U64 { indices.minimum(i128::from(i64::MAX)) } else { indices };
    fitting.convert(DType::I64)
}

/// `sizes` for the components of every index.
fn per_component<'a>(indices: Term<'a>, sizes: impl Iterator<Item = DimExpr>) -> Term<'a> {
    match Vec::from_iter(sizes.map(|size| indices.size(DType::I64, size)))[..] {
        [] => indices,
        [only] => only,
        [first, ref others @ ..] => {
            first.stack(others).broadcast(&indices.shape(), &[indices.last_axis()])
        }
    }
}

/// The extent of a window along each axis of an operand of this rank.
fn full_window(axes: &IndexAxes, rank: usize, window: &[DimExpr]) -> Vec<DimExpr> {
    let mut full = vec![DimExpr::from(1); rank];
    axes.window_in_operand(rank).zip(window).for_each(|(axis, size)| full[axis] = size.clone());
    full
}

/// Indices that are moved as a gather moves them, so that each window lies within `shape`.
pub(crate) fn clamped<'a>(
    indices: Term<'a>,
    axes: &IndexAxes,
    shape: &[DimExpr],
    window: &[DimExpr],
) -> Term<'a> {
    let (indices, window) = (widened(indices), full_window(axes, shape.len(), window));
    let highest = axes.indexed.iter().map(|&axis| &shape[axis] - &window[axis]);
    indices.minimum(per_component(indices, highest)).maximum(0)
}
