//! Formulas for indexed ops that several rules share.

use std::sync::Arc;

use tenloom_ops::{DimExpr, IndexAxes, Op, Term};
use tenloom_tensor::DType;

use crate::arrivals::Arrivals;
use crate::terms::{TermExt, other_axes};

/// Integers as `i64`. Those that are too large for one saturate.
pub(crate) fn widened(indices: Term<'_>) -> Term<'_> {
    let fitting =
        if indices.dtype() == DType::U64 { indices.minimum(i128::from(i64::MAX)) } else { indices };
    fitting.convert(DType::I64)
}

/// Puts terms of one shape side by side along a new last axis.
pub(crate) fn side_by_side<'a>(terms: &[Term<'a>]) -> Term<'a> {
    let shape = [terms[0].shape(), vec![1.into()]].concat();
    let columns = Vec::from_iter(terms.iter().map(|term| term.reshape(&shape)));
    columns[0].apply(Op::Concatenate { axis: shape.len() - 1 }, &columns[1..])
}

/// `sizes` for the components of every index.
fn per_component<'a>(indices: Term<'a>, sizes: impl Iterator<Item = DimExpr>) -> Term<'a> {
    match Vec::from_iter(sizes.map(|size| indices.size(size)))[..] {
        [] => indices,
        [only] => only,
        ref each => {
            side_by_side(each).broadcast(&indices.shape(), &[indices.rank().saturating_sub(1)])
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
    indices
        .minimum(per_component(
            indices,
            axes.indexed.iter().map(|&axis| &shape[axis] - &window[axis]),
        ))
        .maximum(0)
}

/// The element of `target` that each update of a scatter goes to, or zero if the update is dropped.
pub(crate) fn destinations<'a>(
    target: Term<'a>,
    indices: Term<'a>,
    axes: &IndexAxes,
    updates: &[DimExpr],
) -> Term<'a> {
    Arrivals::new(&target.shape(), indices, axes, updates).read(target)
}

/// Each lane of `x` along an axis, in the order of the same lane of `positions`.
pub(crate) fn reordered<'a>(x: Term<'a>, positions: Term<'a>, axis: usize) -> Term<'a> {
    let batch = other_axes(&[axis], x.rank()).into_iter().map(|other| [other; 2]).collect();
    let axes = IndexAxes { window: Vec::new(), collapsed: vec![axis], batch, indexed: vec![axis] };
    x.apply(Op::Gather { axes: Arc::new(axes), window: Vec::new() }, &[side_by_side(&[positions])])
}
