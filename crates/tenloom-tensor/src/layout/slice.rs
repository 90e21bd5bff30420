//! Taking part of an axis. As in `transform`, the result addresses a subset of the positions.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::Layout;
use crate::{Error, Result};

/// Python's `start:stop:step`: a negative bound counts from the end, a bound past either end is
/// clamped, and a negative step walks backwards from `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The first index taken, or `None` for the end that the step leaves from.
    pub start: Option<isize>,
    /// The first index not taken, or `None` to go on to the other end.
    pub stop: Option<isize>,
    /// The distance between indices; not zero.
    pub step: isize,
}

impl Slice {
    /// The whole axis.
    pub const ALL: Slice = Slice { start: None, stop: None, step: 1 };

    /// The same bounds with another step.
    pub fn step(self, step: isize) -> Self {
        Self { step, ..self }
    }

    /// The first index and the number of indices within an axis.
    fn resolve(self, extent: usize) -> Result<(isize, usize)> {
        let extent = extent as isize;
        let (first, past_last) = match self.step.signum() {
            0 => return Err(Error::ZeroStep),
            1 => (0, extent),
            _ => (extent - 1, -1),
        };
        let position = |bound: isize| {
            let from_start = if bound < 0 { bound + extent } else { bound };
            from_start.clamp(first.min(past_last), first.max(past_last))
        };
        let start = self.start.map_or(first, position);
        let stop = self.stop.map_or(past_last, position);
        let distance = ((stop - start) * self.step.signum()).max(0) as usize;
        Ok((start, distance.div_ceil(self.step.unsigned_abs())))
    }
}

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::ALL
    }
}

impl From<Range<isize>> for Slice {
    fn from(range: Range<isize>) -> Self {
        Self { start: Some(range.start), stop: Some(range.end), step: 1 }
    }
}

impl From<RangeFrom<isize>> for Slice {
    fn from(range: RangeFrom<isize>) -> Self {
        Self { start: Some(range.start), ..Self::ALL }
    }
}

impl From<RangeTo<isize>> for Slice {
    fn from(range: RangeTo<isize>) -> Self {
        Self { stop: Some(range.end), ..Self::ALL }
    }
}

impl Layout {
    /// Takes one slice of each of the leading axes.
    pub fn slice(&self, slices: &[Slice]) -> Result<Self> {
        let mut layout = self.clone();
        for (axis, &slice) in slices.iter().enumerate() {
            let (start, count) = slice.resolve(self.extent(axis)?)?;
            layout.narrow(axis, start, count, slice.step);
        }
        Ok(layout)
    }

    /// Takes a slice of one axis.
    pub fn slice_axis(&self, axis: usize, slice: Slice) -> Result<Self> {
        let (start, count) = slice.resolve(self.extent(axis)?)?;
        let mut layout = self.clone();
        layout.narrow(axis, start, count, slice.step);
        Ok(layout)
    }

    /// Fixes one axis at `index`, and removes it.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        if index >= self.extent(axis)? {
            return Err(Error::AxisIndex { shape: self.shape.to_vec(), axis, index });
        }
        let mut layout = Self { convention: None, ..self.clone() };
        layout.narrow(axis, index as isize, 1, 1);
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        Ok(layout)
    }

    /// The indices before `index` along `axis`, and those from it on.
    pub fn split_at(&self, axis: usize, index: usize) -> Result<(Self, Self)> {
        if index > self.extent(axis)? {
            return Err(Error::AxisIndex { shape: self.shape.to_vec(), axis, index });
        }
        let index = index as isize;
        Ok((self.slice_axis(axis, (..index).into())?, self.slice_axis(axis, (index..).into())?))
    }

    /// The `count` indices from `start` on must lie within the axis.
    fn narrow(&mut self, axis: usize, start: isize, count: usize, step: isize) {
        self.shape[axis] = count;
        if count == 0 {
            self.strides.fill(0);
            self.offset = 0;
            return;
        }
        self.offset = self.offset.wrapping_add_signed(start * self.strides[axis]);
        if count > 1 {
            self.strides[axis] *= step;
        }
    }
}
