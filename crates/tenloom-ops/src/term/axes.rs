//! The ops that move, join and reduce a term's elements along its axes.

use std::sync::Arc;

use tenloom_tensor::DType;

use super::{IntoTerm, Term};
use crate::{CumulativeOp, DimExpr, IndexAxes, Op, ReduceOp};

impl<'a> Term<'a> {
    /// The same elements under another shape.
    pub fn reshape(self, shape: &[DimExpr]) -> Self {
        if shape == self.value_type().shape() {
            return self;
        }
        self.apply(Op::Reshape { shape: shape.into() }, &[])
    }

    /// The same elements, with the shape spelled as that of `other`.
    pub fn like(self, other: Self) -> Self {
        self.reshape(other.value_type().shape())
    }

    /// Axis `i` of the result is axis `axes[i]` of this term.
    pub fn transpose(self, axes: &[usize]) -> Self {
        if axes.iter().copied().eq(0..self.rank()) {
            return self;
        }
        self.apply(Op::Transpose { axes: axes.into() }, &[])
    }

    /// The other axes keep their order.
    pub fn with_axis_moved(self, from: usize, to: usize) -> Self {
        let mut axes = Vec::from_iter((0..self.rank()).filter(|&axis| axis != from));
        axes.insert(to.min(axes.len()), from);
        self.transpose(&axes)
    }

    /// Two axes change places.
    pub fn swapped(self, first: usize, second: usize) -> Self {
        let other = |axis| if axis == first { second } else { first };
        let place = |axis| if axis == first || axis == second { other(axis) } else { axis };
        self.transpose(&Vec::from_iter((0..self.rank()).map(place)))
    }

    /// An axis and the next become one.
    pub fn merged(self, axis: usize) -> Self {
        let mut shape = self.shape();
        if let Some([outer, inner]) = shape.get(axis..axis + 2) {
            shape.splice(axis..axis + 2, [outer * inner]);
        }
        self.reshape(&shape)
    }

    /// An axis becomes two with these extents.
    pub fn split(self, axis: usize, extents: [DimExpr; 2]) -> Self {
        let mut shape = self.shape();
        shape.splice(axis.min(shape.len())..(axis + 1).min(shape.len()), extents);
        self.reshape(&shape)
    }

    /// See [`Op::Broadcast`].
    pub fn broadcast(self, shape: &[DimExpr], axes: &[usize]) -> Self {
        if axes.iter().copied().eq(0..shape.len()) && shape == self.value_type().shape() {
            return self;
        }
        self.apply(Op::Broadcast { shape: shape.into(), axes: axes.into() }, &[])
    }

    /// Along one axis, `size` elements from `start` on, `step` apart.
    pub fn slice(
        self,
        axis: usize,
        start: impl Into<DimExpr>,
        size: impl Into<DimExpr>,
        step: usize,
    ) -> Self {
        let mut sizes = self.shape();
        // An axis that does not exist makes the op fail.
        sizes.resize(sizes.len().max(axis + 1), 0.into());
        let (mut starts, mut steps) = (vec![0.into(); sizes.len()], vec![1; sizes.len()]);
        (starts[axis], sizes[axis], steps[axis]) = (start.into(), size.into(), step);
        self.apply(Op::Slice { starts, sizes, steps }, &[])
    }

    /// In the opposite order along one axis.
    pub fn reversed(self, axis: usize) -> Self {
        self.apply(Op::Reverse { axes: vec![axis] }, &[])
    }

    /// With zeros before and after along one axis. A negative amount cuts elements off.
    pub fn padded(self, axis: usize, low: DimExpr, high: DimExpr) -> Self {
        self.padded_with(axis, [low, high], 0.0)
    }

    /// Each element moves to the next position along an axis, and `first` takes the first.
    pub fn shifted(self, axis: usize, first: f64) -> Self {
        self.padded_with(axis, [1.into(), (-1).into()], first)
    }

    fn padded_with(self, axis: usize, amounts: [DimExpr; 2], filler: f64) -> Self {
        let [low, high] = amounts.map(|amount| {
            (0..self.rank()).map(|a| if a == axis { amount.clone() } else { 0.into() }).collect()
        });
        self.apply(Op::Pad { low, high, interior: vec![0; self.rank()] }, &[filler.beside(self)])
    }

    /// Cut, or padded with zeros, at the end of each axis.
    pub fn resized(self, shape: &[DimExpr]) -> Self {
        let changed =
            self.shape().into_iter().zip(shape).enumerate().filter(|(_, (own, new))| own != *new);
        changed.fold(self, |x, (axis, (own, new))| x.padded(axis, 0.into(), new - own))
    }

    /// This term and then the `others` along an axis.
    pub fn concatenate(self, axis: usize, others: &[Self]) -> Self {
        self.apply(Op::Concatenate { axis }, others)
    }

    /// This term and the `others`, of the same shape, side by side along a new last axis.
    pub fn stack(self, others: &[Self]) -> Self {
        let shape = [self.shape(), vec![1.into()]].concat();
        let columns = Vec::from_iter(others.iter().map(|term| term.reshape(&shape)));
        let first = self.reshape(&shape);
        if others.is_empty() { first } else { first.concatenate(self.rank(), &columns) }
    }

    /// Each element's `i64` position along an axis.
    pub fn positions(self, axis: usize) -> Self {
        let shape = self.shape();
        let length = shape.get(axis).cloned().unwrap_or(0.into());
        Self::of(self.emitter, Op::Iota { dtype: DType::I64, length }, &[])
            .broadcast(&shape, &[axis])
    }

    /// Each lane along an axis, in the order of the same lane of `positions`.
    pub fn take_along(self, axis: usize, positions: Self) -> Self {
        let batch = (0..self.rank()).filter(|&a| a != axis).map(|other| [other; 2]).collect();
        let axes = IndexAxes { window: vec![], collapsed: vec![axis], batch, indexed: vec![axis] };
        self.apply(Op::Gather { axes: Arc::new(axes), window: vec![] }, &[positions.stack(&[])])
    }

    /// A reduction along some axes. With none, the term stays as it is.
    pub fn reduce(self, op: ReduceOp, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.apply(Op::Reduce { op, axes: axes.into() }, &[]) }
    }

    /// The sum along some axes.
    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(ReduceOp::Sum, axes)
    }

    /// Repeats a reduction along the axes that it took out of `shape`.
    pub fn unreduce(self, shape: &[DimExpr], axes: &[usize]) -> Self {
        self.broadcast(shape, &Vec::from_iter((0..shape.len()).filter(|a| !axes.contains(a))))
    }

    /// A running reduction along an axis.
    pub fn cumulative(self, op: CumulativeOp, axis: usize) -> Self {
        self.apply(Op::Cumulative { op, axis }, &[])
    }
}
