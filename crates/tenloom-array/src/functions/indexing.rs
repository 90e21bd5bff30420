//! Reading elements at positions that are values.

use std::slice::from_ref;
use std::sync::Arc;

use tenloom_ops::{IndexAxes, Op, ReduceOp, ScatterOp};
use tenloom_tensor::{DType, Element, Layout, dispatch};

use crate::array::collect;
use crate::broadcast::common_shape;
use crate::composite::composite;
use crate::control::require_bool;
use crate::dim::exprs;
use crate::dispatch::{default_device, emit_beside, emit_sized};
use crate::error::dtype_error;
use crate::promotion::is_integer;
use crate::shape::Need;
use crate::thread_state::{call, function_name};
use crate::{
    Array, Axis, Dim, Operand, Result, Shape, broadcast_arrays, check, select, stack, truncate,
};

impl Array {
    /// The elements at `indices` along an axis, whose place the indices' axes take. A negative index
    /// counts from the end, and one out of range is an error.
    #[track_caller]
    pub fn take(&self, indices: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("take", || {
            let axis = axis.resolve(self.rank())?;
            composite(axis, [self, indices], |&axis, [x, indices]| {
                x.rows_at(&checked_indices(indices, &x.extent(axis))?, axis)
            })
        })
    }

    /// One element of each row along an axis, for each index in the matching row of `indices`, such
    /// as those from [`argsort`](Self::argsort). The other axes broadcast.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("take_along_axis", || {
            composite(axis.resolve(self.rank())?, [self, indices], |&axis, [x, indices]| {
                let (mut own, mut others) = along_axis_shapes(x, indices)?;
                let (extent, count) = (own.remove(axis), others.remove(axis));
                let rows = common_shape(&own, &others)?;
                let with = |extent: &Dim| [&rows[..axis], from_ref(extent), &rows[axis..]].concat();
                let indices = checked_indices(indices, &extent)?.stretched(&with(&count))?;
                x.stretched(&with(&extent))?.gather(
                    &indices.expand_dims(-1)?,
                    along_axis(x.rank(), axis),
                    (),
                )
            })
        })
    }

    /// NumPy's `x[i, j, ...]`: arrays of indices into the leading axes, which broadcast together. Their axes come first
    /// in the result. Indices count as in [`take`](Self::take).
    #[track_caller]
    pub fn take_at(&self, indices: impl IntoIterator<Item: AsRef<Array>>) -> Result<Array> {
        let indices = collect(indices);
        call("take_at", || match &indices[..] {
            [only] => self.take(only, 0),
            all => {
                let (points, axes) = self.points(all)?;
                self.gather(&points, axes, &self.dims()[all.len()..])
            }
        })
    }

    /// Checked indices into the leading axes, stacked along a last axis, and how a gather or a scatter reads them.
    pub(super) fn points(&self, indices: &[Array]) -> Result<(Array, IndexAxes)> {
        let (own, count) = (self.dims(), indices.len());
        Need("there are more indices than axes", &[&own]).holds(count <= own.len())?;
        let checked =
            indices.iter().zip(&own).map(|(indices, extent)| checked_indices(indices, extent));
        let points = stack(broadcast_arrays(checked.collect::<Result<Vec<_>>>()?)?, -1)?;
        let (window, leading) =
            ((points.rank() - 1..).take(own.len() - count).collect(), Vec::from_iter(0..count));
        Ok((
            points,
            IndexAxes { window, collapsed: leading.clone(), batch: Vec::new(), indexed: leading },
        ))
    }

    /// For each axis, the indices of the elements that are true or not zero, in row-major order.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Array>> {
        call("nonzero", || {
            Need("the array must have an axis", &[&[]]).holds(self.rank() > 0)?;
            let (mut rest, mut indices) = (self.flatnonzero()?, Vec::new());
            for extent in self.dims()[1..].iter().rev() {
                indices.insert(0, rest.remainder(extent)?);
                rest = rest.floor_divide(extent)?;
            }
            Ok([vec![rest], indices].concat())
        })
    }

    /// NumPy's `x[mask]`: the elements where a `bool` array is true, in row-major order. The mask
    /// covers the leading axes, and they become one, whose extent a trace knows only at run time.
    #[track_caller]
    pub fn extract(&self, mask: &Array) -> Result<Array> {
        call("extract", || {
            require_bool(mask, "the mask")?;
            if let (Some(x), Some(kept)) = (self.plain(), mask.plain())
                && x.shape() == kept.shape()
                && let Some(kept) = kept.view()?.typed().ok().and_then(|view| view.as_slice())
                && let Some(found) = dispatch!(x.dtype(), T => x.view()?.typed::<T>()?.as_slice().map(|x| compacted(x.iter().copied(), kept)), _ => None)
            {
                return found;
            }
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
            if let Some(mask) =
                is_kept.plain().and_then(|mask| mask.view().ok()?.typed().ok()?.as_slice())
            {
                return compacted(0_i64.., mask);
            }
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
    pub(super) fn rows_at(&self, indices: &Array, axis: usize) -> Result<Array> {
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

/// The values where a mask is true. Every value is written, and the next overwrites it unless it is wanted, so there is
/// no branch to mispredict.
fn compacted<T: Element>(values: impl Iterator<Item = T>, mask: &[bool]) -> Result<Array> {
    // Bytes are added up far quicker than they are widened.
    let count = mask
        .chunks(255)
        .map(|part| usize::from(part.iter().map(|&it| u8::from(it)).fold(0, u8::wrapping_add)))
        .sum();
    let mut tensor =
        default_device().runtime().memory().allocate(T::DTYPE, &Layout::row_major(&[count])?)?;
    let (slots, mut next) = (tensor.view_mut()?.typed::<T>()?.into_slice().unwrap_or_default(), 0);
    for (&is_true, value) in mask.iter().zip(values) {
        let Some(slot) = slots.get_mut(next) else { break };
        (*slot, next) = (value, next + usize::from(is_true));
    }
    Ok(tensor.into())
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
    let [least, greatest] = [ReduceOp::Min, ReduceOp::Max].map(|op| given.reduce(op, &(..).into()));
    let (least, greatest, size) = (least?, greatest?, extent.to_array()?);
    let is_below_end = greatest.less(&size)?;
    let is_within = is_below_end.bitwise_and(least.greater_equal(size.negative()?)?)?;
    let culprit = select(&is_below_end, least, greatest)?;
    let message =
        format!("{}: index {{}} is out of range for an axis of extent {{}}", function_name());
    check(&is_within, &message, &[&culprit, &size]).map(|()| wrapped)
}

fn signed_indices(indices: &Array) -> Result<Array> {
    match indices.dtype() {
        // A huge index must not wrap round to a valid negative one.
        DType::U64 => indices.minimum(i64::MAX)?.astype(DType::I64),
        dtype if is_integer(dtype) => indices.astype(DType::I64),
        found => Err(dtype_error("an index", "an integer", found)),
    }
}
