//! Where the updates of a scatter arrive. The formulas here take time for each update, and none for the
//! rest of the target.

use std::sync::Arc;

use tenloom_ops::{DimExpr, Direction, IndexAxes, Op, ScatterOp, Term};
use tenloom_tensor::DType;

use crate::indexing::widened;
use crate::terms::other_axes;

/// Sorting one key costs about as much as clearing this many entries of a table.
const ENTRIES_PER_KEY: usize = 64;

/// The updates as *slices*, which run along those axes of the window that no index moves. A slice
/// arrives whole or is dropped whole.
pub(crate) struct Arrivals<'a> {
    target: Vec<DimExpr>,
    updates: Vec<DimExpr>,
    /// The axes of the updates that tell slices apart.
    outer: Vec<usize>,
    /// The axes of a gather that has an index for each slice.
    axes: IndexAxes,
    /// For each slice, its position along each indexed axis.
    positions: Vec<Term<'a>>,
    /// Has an entry for each slice, which is 0.
    origin: Term<'a>,
}

impl<'a> Arrivals<'a> {
    pub(crate) fn new(
        target: &[DimExpr],
        indices: Term<'a>,
        axes: &IndexAxes,
        updates: &[DimExpr],
    ) -> Self {
        let window = axes.window_in_operand(target.len()).zip(axes.window.iter().copied());
        let (moved, free): (Vec<_>, Vec<_>) =
            window.partition(|pair| axes.indexed.contains(&pair.0));
        let free = Vec::from_iter(free.into_iter().map(|pair| pair.1));
        let outer = other_axes(&free, updates.len());
        let among_outer = |dense: usize| outer.partition_point(|&axis| axis < dense);
        let shape = Vec::from_iter(outer.iter().map(|&axis| updates[axis].clone()));
        let given = Vec::from_iter(axes.indices_in_dense(updates.len()).map(among_outer));

        let (indices, last) = (widened(indices), given.len());
        let origin = indices.zeros(&shape);
        let position = |(component, &axis): (usize, &usize)| {
            let start = indices.slice(last, component, 1, 1).reshape(&indices.shape()[..last]);
            let start = start.broadcast(&shape, &given);
            // A sum that wraps is negative, and so is dropped as it should be.
            let within = moved.iter().find(|pair| pair.0 == axis);
            within.map_or(start, |pair| start + origin.positions(among_outer(pair.1)))
        };
        let positions = axes.indexed.iter().enumerate().map(position).collect();
        let mut collapsed = axes.collapsed.clone();
        collapsed.extend(moved.iter().map(|pair| pair.0));
        collapsed.sort_unstable();
        let batch = axes.batch.iter().map(|&[axis, partner]| [axis, given[partner]]).collect();
        let axes = IndexAxes { window: free, collapsed, batch, indexed: axes.indexed.clone() };
        Self { target: target.into(), updates: updates.into(), outer, axes, positions, origin }
    }

    /// The element of `target` that each update goes to, or zero if the update is dropped.
    pub(crate) fn read(&self, target: Term<'a>) -> Term<'a> {
        // A gather cannot read from an empty axis. Any other gets no padding, which costs nothing.
        let filled = self.axes.collapsed.iter().fold(target, |filled, &axis| {
            let missing = (DimExpr::from(1) - &self.target[axis]).maximum(0);
            if missing == 0.into() { filled } else { filled.padded(axis, 0.into(), missing) }
        });
        let indices = match self.positions[..] {
            [] => self.origin.zeros(&[self.origin.shape(), vec![0.into()]].concat()),
            [first, ref others @ ..] => first.stack(others),
        };
        let window = self.axes.window.iter().map(|&axis| self.updates[axis].clone()).collect();
        let read =
            filled.apply(Op::Gather { axes: Arc::new(self.axes.clone()), window }, &[indices]);
        self.zeroed(read, self.is_dropped())
    }

    /// `x`, which has the updates' shape, with zeros where a later update goes to the same element.
    pub(crate) fn without_overwritten(&self, x: Term<'a>) -> Term<'a> {
        let count = self.origin.value_type().element_count();
        if count.as_constant().is_some_and(|count| count <= 1) {
            return x;
        }
        let (keys, largest) = self.keys();
        let keys = keys.reshape(std::slice::from_ref(&count));
        // Few keys are sorted, and many go through a table. Sizes may be symbols here, so both ways are
        // recorded, and the one that does not suit them gets no keys.
        let is_sparse = (&largest - &count * ENTRIES_PER_KEY).maximum(0).minimum(1);
        let (few, entries) = (&count * &is_sparse, &largest - &largest * &is_sparse + 1);
        let by_sort = recurs_by_sort(keys.slice(0, 0, &few, 1));
        let by_table = recurs_by_table(keys.slice(0, 0, count - few, 1), entries);
        let recurs = by_sort.concatenate(0, &[by_table]);
        self.zeroed(x, Some(recurs.like(self.origin)))
    }

    /// A number for each slice's destination, from 1 on or 0 if it is dropped, and the largest possible.
    fn keys(&self) -> (Term<'a>, DimExpr) {
        let batch =
            self.axes.batch.iter().map(|&[axis, along]| (axis, self.origin.positions(along)));
        let indexed = self.axes.indexed.iter().copied().zip(self.positions.iter().copied());
        let (mut keys, mut largest) = (self.origin, DimExpr::from(1));
        for (axis, at) in batch.chain(indexed) {
            keys = keys * at.size(DType::I64, self.target[axis].clone()) + at;
            largest = largest * &self.target[axis];
        }
        (self.is_dropped().map_or(keys + 1, |mask| (keys + 1).unless(mask, 0)), largest)
    }

    /// Whether each slice is out of range, or `None` if no slice can be.
    fn is_dropped(&self) -> Option<Term<'a>> {
        let is_outside = |(&at, &axis): (&Term<'a>, &usize)| {
            at.less(0) | at.greater_equal(at.size(DType::I64, self.target[axis].clone()))
        };
        self.positions.iter().zip(&self.axes.indexed).map(is_outside).reduce(|any, next| any | next)
    }

    /// `x`, which has the updates' shape, with zeros in the slices of a mask.
    fn zeroed(&self, x: Term<'a>, mask: Option<Term<'a>>) -> Term<'a> {
        mask.map_or(x, |mask| x.unless(mask.broadcast(&self.updates, &self.outer), x.zeros_like()))
    }
}

/// Whether each key of a vector comes again later. A stable sort puts its next occurrence right after it.
fn recurs_by_sort(keys: Term<'_>) -> Term<'_> {
    let order = keys.apply(Op::Argsort { axis: 0, direction: Direction::Ascending }, &[]);
    let sorted = keys.take_along(0, order);
    let recurs = sorted.equal(sorted.padded(0, (-1).into(), 1.into()));
    written(recurs.zeros_like(), order, recurs)
}

/// The same for keys below `entries`. Each writes its position to a table, where the last one stays.
fn recurs_by_table(keys: Term<'_>, entries: DimExpr) -> Term<'_> {
    let positions = keys.positions(0);
    written(keys.zeros(&[entries]), keys, positions).take_along(0, keys).not_equal(positions)
}

/// A vector with `values` set at `positions`.
fn written<'a>(vector: Term<'a>, positions: Term<'a>, values: Term<'a>) -> Term<'a> {
    let axes = IndexAxes { collapsed: vec![0], indexed: vec![0], ..IndexAxes::default() };
    let set = Op::Scatter { op: ScatterOp::Set, axes: Arc::new(axes) };
    vector.apply(set, &[positions.stack(&[]), values])
}
