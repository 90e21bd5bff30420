//! Reading elements at positions that are values.

use std::slice::from_ref;
use std::sync::Arc;

use tenloom_ops::{IndexAxes, Op, ReduceOp, ScatterOp};
use tenloom_tensor::DType;

use crate::broadcast::common_shape;
use crate::control::require_bool;
use crate::dim::exprs;
use crate::dispatch::{emit_beside, emit_sized};
use crate::error::dtype_error;
use crate::promotion::is_integer;
use crate::shape::Need;
use crate::thread_state::{call, function_name};
use crate::{Array, Axis, Dim, Operand, Result, Shape, check, select, truncate};

impl Array {
    /// The elements at `indices` along an axis, whose place the indices' axes take. A negative index
    /// counts from the end, and one out of range is an error.
    #[track_caller]
    pub fn take(&self, indices: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("take", || {
            let axis = axis.resolve(self.rank())?;
            self.rows_at(&checked_indices(indices, &self.extent(axis))?, axis)
        })
    }

    /// One element of each row along an axis, for each index in the matching row of `indices`, such
    /// as those from [`argsort`](Self::argsort). The other axes broadcast.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("take_along_axis", || {
            let axis = axis.resolve(self.rank())?;
            let (mut own, mut others) = along_axis_shapes(self, indices)?;
            let (extent, count) = (own.remove(axis), others.remove(axis));
            let rows = common_shape(&own, &others)?;
            let with = |extent: &Dim| [&rows[..axis], from_ref(extent), &rows[axis..]].concat();
            let indices = checked_indices(indices, &extent)?.stretched(&with(&count))?;
            let axes = along_axis(self.rank(), axis);
            self.stretched(&with(&extent))?.gather(&indices.expand_dims(-1)?, axes, ())
        })
    }

    /// NumPy's `x[mask]`: the elements where a `bool` array is true, in row-major order. The mask
    /// covers the leading axes, and they become one, whose extent a trace knows only at run time.
    #[track_caller]
    pub fn extract(&self, mask: &Array) -> Result<Array> {
        call("extract", || {
            require_bool(mask, "the mask")?;
            let (own, covered) = (self.dims(), mask.dims());
            let need =
                Need("the mask must have the extents of the leading axes", &[&own, &covered]);
            need.holds(covered.len() <= own.len())?;
            own.iter().zip(&covered).try_for_each(|(x, y)| need.equal(x, y))?;
            let rows = self.reshaped(&[&[mask.size()], &own[covered.len()..]].concat())?;
            rows.rows_at(&mask.flatnonzero()?, 0)
        })
    }

    /// The row-major positions of the elements that are true or not zero.
    #[track_caller]
    pub fn flatnonzero(&self) -> Result<Array> {
        call("flatnonzero", || {
            let is_kept = self.astype(DType::Bool)?.ravel()?;
            let positions = Op::Iota { dtype: DType::I64, length: self.size().expr().clone() };
            let all = emit_beside(self, positions, &[self.size()])?;
            // A scatter drops what is sent past the end.
            let slots = select(&is_kept, is_kept.cumsum(0)?.subtract(1)?, self.size())?;
            let packed =
                all.scatter(ScatterOp::Set, &slots.expand_dims(-1)?, &all, whole_rows(1, 0, 1))?;
            truncate([(&packed, 0)], &is_kept.sum(..)?).map(|[kept]| kept)
        })
    }

    /// A window of this shape from one start for each axis: an integer, or an integer array of rank 0.
    /// Starts are clamped so that the window fits.
    #[track_caller]
    pub fn dynamic_slice(
        &self,
        starts: impl IntoIterator<Item: Into<Operand>>,
        shape: impl Into<Shape>,
    ) -> Result<Array> {
        let (starts, Shape(shape)) = (starts.into_iter().map(Into::into).collect(), shape.into());
        call("dynamic_slice", || {
            let starts = self.window_starts(starts)?;
            let operands: Vec<_> = [self].into_iter().chain(&starts).collect();
            emit_sized(Op::DynamicSlice { sizes: exprs(&shape) }, &operands, &shape)
        })
    }

    /// StableHLO's general gather: a `window` from each index, clamped so that it fits.
    #[track_caller]
    pub fn gather(
        &self,
        indices: &Array,
        axes: IndexAxes,
        window: impl Into<Shape>,
    ) -> Result<Array> {
        let Shape(window) = window.into();
        let op = Op::Gather { axes: Arc::new(axes), window: exprs(&window) };
        call("gather", || emit_sized(op, &[self, indices], &window))
    }

    /// As `take`, for indices that are known to be in range.
    fn rows_at(&self, indices: &Array, axis: usize) -> Result<Array> {
        let mut window = self.dims();
        window.remove(axis);
        let axes = whole_rows(self.rank(), axis, indices.rank());
        self.gather(&indices.expand_dims(-1)?, axes, window)
    }

    pub(super) fn window_starts(&self, starts: Vec<Operand>) -> Result<Vec<Array>> {
        Need("there must be one start for each axis", &[&self.dims()])
            .holds(starts.len() == self.rank())?;
        starts.into_iter().map(|start| signed_indices(&start.into_array()?)).collect()
    }
}

/// Each index picks everything at one position of `axis`.
pub(super) fn whole_rows(rank: usize, axis: usize, index_rank: usize) -> IndexAxes {
    let window = (0..axis).chain(axis + index_rank..rank - 1 + index_rank).collect();
    IndexAxes { window, collapsed: vec![axis], batch: Vec::new(), indexed: vec![axis] }
}

/// Each index picks one element of its own row along `axis`.
pub(super) fn along_axis(rank: usize, axis: usize) -> IndexAxes {
    let batch = (0..rank).filter(|&other| other != axis).map(|other| [other; 2]).collect();
    IndexAxes { window: Vec::new(), collapsed: vec![axis], batch, indexed: vec![axis] }
}

pub(super) fn along_axis_shapes(array: &Array, indices: &Array) -> Result<(Vec<Dim>, Vec<Dim>)> {
    let (own, others) = (array.dims(), indices.dims());
    Need("the indices must have the array's rank", &[&own, &others])
        .holds(own.len() == others.len())?;
    Ok((own, others))
}

/// Indices that count from the start of an axis, with a check that they lie within it.
pub(super) fn checked_indices(indices: &Array, extent: &Dim) -> Result<Array> {
    let given = signed_indices(indices)?;
    let wrapped = select(&given.less(0)?, given.add(extent)?, &given)?;
    let is_within = wrapped.greater_equal(0)?.bitwise_and(wrapped.less(extent)?)?;
    let culprit = select(&is_within, i64::MIN, given)?.reduce(ReduceOp::Max, &(..).into())?;
    let message =
        format!("{}: index {{}} is out of range for an axis of extent {{}}", function_name());
    check(&is_within, &message, &[&culprit, &extent.to_array()?]).map(|()| wrapped)
}

fn signed_indices(indices: &Array) -> Result<Array> {
    match indices.dtype() {
        // A huge index must not wrap round to a valid negative one.
        DType::U64 => indices.minimum(i64::MAX)?.astype(DType::I64),
        dtype if is_integer(dtype) => indices.astype(DType::I64),
        found => Err(dtype_error("an index", "an integer", found)),
    }
}
