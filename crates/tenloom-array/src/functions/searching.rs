//! The largest elements, and places in a sorted vector.

use tenloom_ops::{Direction, Op, Relation};
use tenloom_tensor::DType;

use super::indexing::along_axis;
use crate::composite::composite;
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::promotion::promoted;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Axis, Dim, Result, select};

/// Where [`Array::searchsorted`] puts a value among elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

impl Array {
    /// The `k` largest elements along an axis, largest first, and their `i64` positions. Equal elements keep their
    /// order, and NaN counts as largest.
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: impl Into<Axis>) -> Result<(Array, Array)> {
        let axis = axis.into();
        call("top_k", || {
            let axis = axis.resolve(self.rank())?;
            // In one program with its slice, a sort finds only what is kept.
            let positions = composite((k, axis), [self], |&(k, axis), [x]| {
                Need("the axis must have k elements at least", &[&x.dims()])
                    .at_least(&x.extent(axis), k)?;
                x.argsort_with(axis, Direction::Descending)?.stepping(axis, 0, &k.into(), 1)
            })?;
            let indices = positions.expand_dims(-1)?;
            Ok((self.gather(&indices, along_axis(self.rank(), axis), ())?, positions))
        })
    }

    /// For each of the `values`, the `i64` position at which it would keep this ascending vector sorted.
    #[track_caller]
    pub fn searchsorted(&self, values: &Array, side: Side) -> Result<Array> {
        call("searchsorted", || {
            composite(side, [self, values], |&side, [sorted, values]| {
                Need("the sorted array must be a vector", &[&sorted.dims()])
                    .holds(sorted.rank() == 1)?;
                let pair = promoted(&[sorted.clone(), values.clone()])?;
                bisect(&pair[0], &pair[1], side)
            })
        })
    }

    /// Along one axis, `count` elements from `start` on, `step` apart.
    pub(super) fn stepping(
        &self,
        axis: usize,
        start: usize,
        count: &Dim,
        step: usize,
    ) -> Result<Array> {
        let (mut starts, mut steps) = (vec![0.into(); self.rank()], vec![1; self.rank()]);
        let mut sizes = self.dims();
        (starts[axis], sizes[axis], steps[axis]) = (start.into(), count.clone(), step);
        emit_sized(Op::Slice { starts, sizes: exprs(&sizes), steps }, &[self], &sizes)
    }
}

/// Finds each position bit by bit, so a trace serves all lengths with as many bits.
fn bisect(sorted: &Array, values: &Array, side: Side) -> Result<Array> {
    const NEED: &str = "a vector that is searched must keep the number of bits in its length";
    let length = sorted.extent(0);
    let bits = length.example().map_or(62, |length| i64::BITS - length.leading_zeros());
    length.assume(Relation::AtMost, ((1_u64 << bits) - 1) as i64, NEED)?;
    length.assume(Relation::AtLeast, i64::from(bits.min(1)), NEED)?;
    let is_before = |x: &Array, y: &Array| match x.dtype().is_inexact() {
        true => x.less(y)?.bitwise_or(y.isnan()?.bitwise_and(x.equal(x)?)?),
        false => x.less(y),
    };
    let (mut position, end) = (Array::full(values.dims(), 0_i64)?, length.to_array_of(DType::I64)?);
    for bit in (0..bits).rev() {
        let further = position.add(1_i64 << bit)?.minimum(&end)?;
        let element = sorted.rows_at(&further.subtract(1)?, 0)?;
        position = match side {
            Side::Left => select(&is_before(&element, values)?, further, position)?,
            Side::Right => select(&is_before(values, &element)?, position, further)?,
        };
    }
    Ok(position)
}
