//! Copies of an array with changes at positions that are values.

use std::sync::Arc;

use tenloom_ops::{IndexAxes, Op, ScatterOp};

use super::indexing::{along_axis, along_axis_shapes, checked_indices, whole_rows};
use crate::array::collect;
use crate::composite::composite;
use crate::dispatch::emit;
use crate::thread_state::call;
use crate::{Array, Axis, Operand, Result};

/// Values are converted to the array's dtype.
impl Array {
    /// The array with `values` set at, added to or otherwise combined with what
    /// [`take`](Self::take) would read. With `ScatterOp::Add` this is `numpy.add.at`: every one of a
    /// repeated index counts.
    #[track_caller]
    pub fn put(
        &self,
        op: ScatterOp,
        indices: &Array,
        values: impl Into<Operand>,
        axis: impl Into<Axis>,
    ) -> Result<Array> {
        let (values, axis) = (values.into(), axis.into());
        call("put", || {
            let (axis, values) = (axis.resolve(self.rank())?, values.to_array(self.dtype())?);
            composite((op, axis), [self, indices, &values], |&(op, axis), [x, indices, values]| {
                let own = x.dims();
                let values = values
                    .stretched(&[&own[..axis], &indices.dims(), &own[axis + 1..]].concat())?;
                let axes = whole_rows(x.rank(), axis, indices.rank());
                x.scatter(
                    op,
                    &checked_indices(indices, &own[axis])?.expand_dims(-1)?,
                    &values,
                    axes,
                )
            })
        })
    }

    /// As [`put`](Self::put), for what [`take_along_axis`](Self::take_along_axis) would read.
    #[track_caller]
    pub fn put_along_axis(
        &self,
        op: ScatterOp,
        indices: &Array,
        values: impl Into<Operand>,
        axis: impl Into<Axis>,
    ) -> Result<Array> {
        let (values, axis) = (values.into(), axis.into());
        call("put_along_axis", || {
            let (axis, values) = (axis.resolve(self.rank())?, values.to_array(self.dtype())?);
            composite((op, axis), [self, indices, &values], |&(op, axis), [x, indices, values]| {
                let (mut shape, given) = along_axis_shapes(x, indices)?;
                let extent = std::mem::replace(&mut shape[axis], given[axis].clone());
                let indices =
                    checked_indices(indices, &extent)?.stretched(&shape)?.expand_dims(-1)?;
                x.scatter(op, &indices, &values.stretched(&shape)?, along_axis(x.rank(), axis))
            })
        })
    }

    /// As [`put`](Self::put), for what [`take_at`](Self::take_at) would read.
    #[track_caller]
    pub fn put_at(
        &self,
        op: ScatterOp,
        indices: impl IntoIterator<Item: AsRef<Array>>,
        values: impl Into<Operand>,
    ) -> Result<Array> {
        let (indices, values) = (collect(indices), values.into());
        call("put_at", || {
            let (points, axes) = self.points(&indices)?;
            let shape =
                [&points.dims()[..points.rank() - 1], &self.dims()[indices.len()..]].concat();
            self.scatter(op, &points, &values.to_array(self.dtype())?.stretched(&shape)?, axes)
        })
    }

    /// The array with the window that [`dynamic_slice`](Self::dynamic_slice) would read replaced.
    #[track_caller]
    pub fn dynamic_update_slice(
        &self,
        starts: impl IntoIterator<Item: Into<Operand>>,
        values: &Array,
    ) -> Result<Array> {
        let starts = starts.into_iter().map(Into::into).collect();
        call("dynamic_update_slice", || {
            let (starts, values) = (self.window_starts(starts)?, values.astype(self.dtype())?);
            let operands = Vec::from_iter([self, &values].into_iter().chain(&starts));
            emit(Op::DynamicUpdateSlice, &operands)
        })
    }

    /// StableHLO's general scatter. An update that falls outside the array is dropped.
    #[track_caller]
    pub fn scatter(
        &self,
        op: ScatterOp,
        indices: &Array,
        values: &Array,
        axes: IndexAxes,
    ) -> Result<Array> {
        let op = Op::Scatter { op, axes: Arc::new(axes) };
        call("scatter", || emit(op, &[self, indices, &values.astype(self.dtype())?]))
    }
}
