//! Arrays made of copies of another's elements.

use crate::array::collect;
use crate::broadcast::broadcast_all;
use crate::error::dtype_error;
use crate::promotion::is_exact;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Axis, Dim, Result, Shape, Side, check, concatenate};

/// The arrays in the shape that they broadcast to together. Nothing is copied.
#[track_caller]
pub fn broadcast_arrays(arrays: impl IntoIterator<Item: AsRef<Array>>) -> Result<Vec<Array>> {
    let mut arrays = collect(arrays).into_vec();
    call("broadcast_arrays", || broadcast_all(&mut arrays)).map(|()| arrays)
}

/// The coordinates of a grid: result `i` repeats array `i` along every axis but axis `i`. This is NumPy's
/// `indexing="ij"`.
#[track_caller]
pub fn meshgrid(coordinates: impl IntoIterator<Item: AsRef<Array>>) -> Result<Vec<Array>> {
    let coordinates = collect(coordinates);
    call("meshgrid", || {
        let shape = Vec::from_iter(coordinates.iter().map(Array::size));
        coordinates
            .iter()
            .enumerate()
            .map(|(axis, x)| x.ravel()?.spread(vec![axis], &shape))
            .collect()
    })
}

impl Array {
    /// Each element so many times in a row, along an axis.
    #[track_caller]
    pub fn repeat(&self, count: impl Into<Dim>, axis: impl Into<Axis>) -> Result<Array> {
        let (count, axis) = (count.into(), axis.into());
        call("repeat", || {
            let axis = axis.resolve(self.rank())?;
            self.copies(count, axis + 1)?.fuse_axes([axis, axis + 1])
        })
    }

    /// As [`repeat`](Self::repeat), with a count for each position. A trace knows the new extent only at run time.
    #[track_caller]
    pub fn repeat_each(&self, counts: &Array, axis: impl Into<Axis>) -> Result<Array> {
        let axis = axis.into();
        call("repeat_each", || {
            if !is_exact(counts.dtype()) {
                return Err(dtype_error("a count", "an integer", counts.dtype()));
            }
            let counts = counts.stretched(&[self.dim(axis)?])?;
            check(&counts.greater_equal(0)?, "repeat_each: a count must not be negative", &[])?;
            let total = counts.sum(..)?;
            let fits =
                counts.less_equal(i32::MAX)?.all(..)?.bitwise_and(total.less_equal(i32::MAX)?)?;
            check(&fits, "repeat_each: the counts must add up to less than 2^31", &[])?;
            let sources =
                counts.cumsum(0)?.searchsorted(&Array::arange(total.to_dim()?)?, Side::Right)?;
            self.take(&sources, axis)
        })
    }

    /// The whole array so many times along each axis. Of the counts and the axes, the shorter list gets leading ones.
    #[track_caller]
    pub fn tile(&self, counts: impl Into<Shape>) -> Result<Array> {
        let Shape(counts) = counts.into();
        call("tile", || {
            let padded =
                self.expand_dims(Vec::from_iter(0..counts.len().saturating_sub(self.rank())))?;
            let mut counts = (padded.rank() - counts.len()..).zip(counts);
            counts.try_fold(padded, |x, (axis, count)| {
                x.copies(count, axis)?.fuse_axes([axis, axis + 1])
            })
        })
    }

    /// Moves the elements along an axis. Those that pass one end come back at the other.
    #[track_caller]
    pub fn roll(&self, shift: impl Into<Dim>, axis: impl Into<Axis>) -> Result<Array> {
        let (shift, axis) = (shift.into(), axis.into());
        call("roll", || {
            let (extent, axis) = (self.dim(axis)?, axis.resolve(self.rank())?);
            let period = extent.maximum(1);
            let moved = &shift - shift.floor_div(&period) * &period;
            let kept = &extent - &moved;
            let parts =
                [self.narrow(axis, kept.clone(), moved)?, self.narrow(axis, 0.into(), kept)?];
            concatenate(parts, axis)?.reshaped(&self.dims())
        })
    }

    /// Copies of the array along a new axis.
    fn copies(&self, count: Dim, axis: usize) -> Result<Array> {
        Need("a count must not be negative", &[std::slice::from_ref(&count)])
            .at_least(&count, 0)?;
        let mut shape = self.dims();
        shape.insert(axis, count);
        self.spread((0..shape.len()).filter(|&other| other != axis).collect(), &shape)
    }
}
