//! Reductions along axes.

use std::convert::identity;

use tenloom_ops::{CumulativeOp, Extreme, Op, ReduceOp};
use tenloom_tensor::DType;

use crate::composite::composite;
use crate::dispatch::emit;
use crate::promotion::accumulated;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Axis, Dim, ReducedAxes, Result};

/// Each row is a method, with its body for the array `x` and its axes.
macro_rules! reductions {
    ($($(#[$doc:meta])+ $name:ident($x:ident, $axes:ident) $body:block)+) => {
        impl Array {$(
            $(#[$doc])+
            #[track_caller]
            pub fn $name(&self, axes: impl Into<ReducedAxes>) -> Result<Array> {
                let ($x, $axes) = (self, &axes.into());
                call(stringify!($name), || $body)
            }
        )+}
    };
}
pub(super) use reductions;

reductions! {
    /// The sum, taken pairwise. Booleans and integers are widened to 64 bits.
    sum(x, axes) { x.accumulate(ReduceOp::Sum, axes) }
    /// The sum of squared magnitudes, which is real for complex numbers.
    sum_of_squares(x, axes) { x.accumulate(ReduceOp::SumOfSquares, axes) }
    /// The product. Booleans and integers are widened to 64 bits.
    prod(x, axes) { x.accumulate(ReduceOp::Product, axes) }
    /// The largest element, or NaN if there is one. An empty axis is an error.
    max(x, axes) { x.not_empty_along(axes)?.reduce(ReduceOp::Max, axes) }
    /// The smallest element, or NaN if there is one. An empty axis is an error.
    min(x, axes) { x.not_empty_along(axes)?.reduce(ReduceOp::Min, axes) }
    /// Whether any element is true or not zero.
    any(x, axes) { x.astype(DType::Bool)?.reduce(ReduceOp::Any, axes) }
    /// Whether every element is true or not zero.
    all(x, axes) { x.astype(DType::Bool)?.reduce(ReduceOp::All, axes) }
    /// How many elements are true or not zero.
    count_nonzero(x, axes) { x.astype(DType::Bool)?.accumulate(ReduceOp::Sum, axes) }
    /// The position of the first NaN, or else of the first largest element. Several axes count as
    /// one, in row-major order.
    argmax(x, axes) { x.not_empty_along(axes)?.position_of(Extreme::Max, axes) }
    /// As [`argmax`](Self::argmax), for the smallest element.
    argmin(x, axes) { x.not_empty_along(axes)?.position_of(Extreme::Min, axes) }
}

macro_rules! cumulative {
    ($($name:ident $Op:ident $dtype:ident $doc:literal)+) => {
        impl Array {$(
            #[doc = $doc]
            #[track_caller]
            pub fn $name(&self, axis: impl Into<Axis>) -> Result<Array> {
                let axis = axis.into();
                call(stringify!($name), || {
                    let op = Op::Cumulative { op: CumulativeOp::$Op, axis: axis.resolve(self.rank())? };
                    emit(op, &[&self.astype($dtype(self.dtype()))?])
                })
            }
        )+}
    };
}

cumulative! {
    cumsum Sum accumulated "The running sum. Booleans and integers are widened to 64 bits."
    cumprod Product accumulated "The running product. Booleans and integers are widened to 64 bits."
    cummax Max identity "The running maximum."
    cummin Min identity "The running minimum."
}

impl Array {
    /// Each element less the one before it along an axis, which is then shorter by one. For `bool`, where they differ.
    #[track_caller]
    pub fn diff(&self, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("diff", || {
            let axis = axis.resolve(self.rank())?;
            let earlier = self.slice_axis(axis, (..-1).into())?;
            let later = self.slice_axis(axis, (1..).into())?;
            if self.dtype() == DType::Bool {
                later.not_equal(earlier)
            } else {
                later.subtract(earlier)
            }
        })
    }

    pub(super) fn reduce(&self, op: ReduceOp, axes: &ReducedAxes) -> Result<Array> {
        let mut reduced = axes.resolve(self.rank())?;
        reduced.sort_unstable();
        self.restore(emit(Op::Reduce { op, axes: reduced }, &[self])?, axes)
    }

    /// As [`Self::reduce`], with booleans and integers widened on the way.
    fn accumulate(&self, op: ReduceOp, axes: &ReducedAxes) -> Result<Array> {
        if accumulated(self.dtype()) == self.dtype() {
            return self.reduce(op, axes);
        }
        composite((op, axes.clone()), [self], |(op, axes), [x]| {
            x.astype(accumulated(x.dtype()))?.reduce(*op, axes)
        })
    }

    /// The number of elements that a reduction combines into one.
    pub(super) fn count_along(&self, axes: &ReducedAxes) -> Result<Dim> {
        Ok(axes.resolve(self.rank())?.into_iter().map(|axis| self.extent(axis)).product())
    }

    fn not_empty_along(&self, axes: &ReducedAxes) -> Result<&Array> {
        let shape = self.dims();
        for axis in axes.resolve(self.rank())? {
            Need("an axis that is searched must not be empty", &[&shape])
                .at_least(&shape[axis], 1)?;
        }
        Ok(self)
    }

    fn position_of(&self, extreme: Extreme, axes: &ReducedAxes) -> Result<Array> {
        let searched = axes.resolve(self.rank())?;
        let (last, first): (Vec<_>, Vec<_>) =
            (0..self.rank()).partition(|axis| searched.contains(axis));
        let (rows, axis) = match last[..] {
            [axis] => (self.clone(), axis),
            _ => {
                let outer = first.iter().map(|&axis| self.extent(axis));
                let shape: Vec<_> = outer.chain([self.count_along(axes)?]).collect();
                (self.transpose([&first[..], &last].concat())?.reshaped(&shape)?, first.len())
            }
        };
        self.restore(emit(Op::ArgReduce { extreme, axis }, &[&rows])?, axes)
    }

    /// Gives a reduction of this array its axes back, if they were to be kept.
    pub(super) fn restore(&self, reduced: Array, axes: &ReducedAxes) -> Result<Array> {
        if axes.are_kept { reduced.expand_dims(axes.resolve(self.rank())?) } else { Ok(reduced) }
    }
}
