//! Views of a schedule's buffers.

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::{DType, Layout, Slice};

use crate::error::ensure;
use crate::{Axes, BufferId, Error, Result};

/// Where some elements will be when a schedule runs. The step that uses a view checks it against its buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct BufferView {
    pub buffer: BufferId,
    pub dtype: DType,
    pub layout: Layout,
}

impl BufferView {
    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.layout.strides()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The stride of an axis in bytes, or 0 if the axis is too short to take a step.
    #[inline]
    pub fn byte_stride(&self, axis: usize) -> isize {
        let size = if self.shape()[axis] > 1 { self.dtype.size() as isize } else { 0 };
        self.strides()[axis].saturating_mul(size)
    }

    /// The bytes from the start of the buffer to the first element.
    #[inline]
    pub fn byte_offset(&self) -> usize {
        self.layout.offset().saturating_mul(self.dtype.size())
    }

    /// The bytes that the elements take, counting those that repeat once.
    pub fn stored_bytes(&self) -> usize {
        let axes = self.shape().iter().zip(self.strides());
        let stored = axes.filter(|&(&extent, &stride)| stride != 0 || extent == 0);
        stored.fold(self.dtype.size(), |bytes, (&extent, _)| bytes.saturating_mul(extent))
    }

    /// The same buffer under another layout.
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// The view with one position along each axis that only repeats.
    pub fn without_repeats(&self) -> Result<Self> {
        let extent =
            |(&extent, &stride): (&usize, &isize)| if stride == 0 { extent.min(1) } else { extent };
        let shape: Axes = self.shape().iter().zip(self.strides()).map(extent).collect();
        Ok(self.with_layout(Layout::new(&shape, self.strides(), self.layout.offset())?))
    }

    /// A view of this `shape` in which axis `i` runs along axis `axes[i]`. Axes that go to the same
    /// one give their diagonal, and the view repeats along an axis that none goes to.
    pub fn spread(&self, axes: &[usize], shape: &[usize]) -> Result<Self> {
        if !axes.iter().map(|&axis| shape.get(axis)).eq(self.shape().iter().map(Some)) {
            return Err(Error::Axes { axes: axes.into(), shape: shape.into() });
        }
        let mut strides: SmallVec<[isize; 8]> = smallvec![0; shape.len()];
        for (&axis, &stride) in axes.iter().zip(self.strides()) {
            strides[axis] += if shape[axis] > 1 { stride } else { 0 };
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }

    /// As [`Self::spread`], for axes of any extents. An axis for which `follows` gives none stays at index 0.
    pub fn following(
        &self,
        shape: &[usize],
        follows: impl Fn(usize) -> Option<usize>,
    ) -> Result<Self> {
        let mut strides = vec![0; shape.len()];
        for (own, &stride) in self.strides().iter().enumerate() {
            if let Some(axis) = follows(own) {
                strides[axis] += stride;
            }
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }

    /// Repeats the elements along new leading axes.
    pub fn repeat_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast(shape)?))
    }

    /// `count` positions of an axis, from `start` on and `step` apart. As after [`Self::spread`], an axis that takes
    /// no step has no stride, so that views of the same elements are equal.
    pub fn narrow(&self, axis: usize, start: usize, count: usize, step: usize) -> Result<Self> {
        let Some(steps) = count.checked_sub(1) else {
            return Ok(self.with_layout(self.layout.slice_axis(axis, Slice::from(0..0))?));
        };
        let last = steps.saturating_mul(step).saturating_add(start);
        let is_within = self.shape().get(axis).is_some_and(|&extent| last < extent);
        ensure(is_within, "a slice reaches beyond its axis")?;
        let slice = Slice::from(start as isize..last as isize + 1);
        if steps > 0 {
            return Ok(self.with_layout(self.layout.slice_axis(axis, slice.step(step as isize))?));
        }
        let (one, all) = (self.with_layout(self.layout.slice_axis(axis, slice)?), 0..self.rank());
        one.spread(&Axes::from_iter(all), one.shape())
    }

    /// Fixes one axis at `index`, and removes it.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.index_axis(axis, index)?))
    }

    /// Each element as parts of a dtype that is no wider and no more aligned, along a new last axis.
    pub fn parts(&self, dtype: DType) -> Result<Self> {
        if !is_part_of(dtype, self.dtype) {
            return Err(Error::DType { found: dtype, needed: self.dtype });
        }
        let count = self.dtype.size() / dtype.size();
        let stride = |axis| self.byte_stride(axis) / dtype.size() as isize;
        let strides = Vec::from_iter((0..self.rank()).map(stride).chain([1]));
        let offset = self.layout.offset().saturating_mul(count);
        let layout = Layout::new(&[self.shape(), &[count]].concat(), &strides, offset)?;
        Ok(Self { buffer: self.buffer, dtype, layout })
    }

    /// The layout of one row along the first axis, at the lowest offset that its strides allow.
    pub(crate) fn row_layout(&self) -> Result<Layout> {
        ensure(self.rank() > 0, "a sequence must have a row for each turn of its loop")?;
        Ok(Layout::strided(&self.shape()[1..], &self.strides()[1..])?)
    }
}

pub(crate) fn is_part_of(part: DType, whole: DType) -> bool {
    whole.size().is_multiple_of(part.size()) && part.alignment() <= whole.alignment()
}
