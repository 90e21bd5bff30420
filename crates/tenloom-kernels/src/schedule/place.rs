//! A tensor that does not exist yet.

use smallvec::{SmallVec, smallvec};
use tenloom_tensor::{DType, Layout, Slice};

use crate::pass::Stream;
use crate::{Descriptor, Error, Result};

/// One of a [`Scheduler`](crate::schedule::Scheduler)'s buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct BufferId(pub usize);

/// Where some elements will be when a schedule runs: a view of one of its buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub(super) buffer: BufferId,
    pub(super) dtype: DType,
    pub(super) layout: Layout,
}

impl Place {
    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub(crate) fn descriptor(&self) -> Result<Descriptor> {
        Descriptor::new(self.dtype, self.layout.clone())
    }

    pub(super) fn stream(&self) -> Stream {
        let strides = (0..self.rank()).map(|axis| self.byte_stride(axis)).collect();
        Stream { size: self.dtype.size(), strides, is_total: false }
    }

    /// 0 for an axis too short to take a step.
    pub(super) fn byte_stride(&self, axis: usize) -> isize {
        if self.shape()[axis] > 1 {
            self.layout.strides()[axis] * self.dtype.size() as isize
        } else {
            0
        }
    }

    pub(super) fn byte_offset(&self) -> usize {
        self.layout.offset() * self.dtype.size()
    }

    /// The bytes that the elements take, counting those that repeat once.
    pub(super) fn stored_bytes(&self) -> usize {
        let stored = self
            .shape()
            .iter()
            .zip(self.layout.strides())
            .filter(|&(&extent, &stride)| stride != 0 || extent == 0);
        stored.fold(self.dtype.size(), |bytes, (&extent, _)| bytes.saturating_mul(extent))
    }

    /// The same buffer under another layout, which a step that uses it checks to fit.
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// Whether the two are views of one buffer.
    pub fn shares_buffer_with(&self, other: &Self) -> bool {
        self.buffer == other.buffer
    }

    /// The view with one position along each axis that only repeats.
    pub fn without_repeats(&self) -> Result<Self> {
        let extent =
            |(&extent, &stride): (&usize, &isize)| if stride == 0 { extent.min(1) } else { extent };
        let shape: Vec<_> = self.shape().iter().zip(self.layout.strides()).map(extent).collect();
        Ok(self.with_layout(Layout::new(&shape, self.layout.strides(), self.layout.offset())?))
    }

    /// A view of this `shape` in which axis `i` runs along axis `axes[i]`. Axes that go to the same
    /// one give their diagonal, and the view repeats along an axis that none goes to.
    pub fn spread(&self, axes: &[usize], shape: &[usize]) -> Result<Self> {
        if !axes.iter().map(|&axis| shape.get(axis)).eq(self.shape().iter().map(Some)) {
            return Err(Error::Axes { plan: "spread", axes: axes.into(), shape: shape.into() });
        }
        let mut strides: SmallVec<[isize; 8]> = smallvec![0; shape.len()];
        for (&axis, &stride) in
            axes.iter().zip(self.layout.strides()).filter(|&(&axis, _)| shape[axis] > 1)
        {
            strides[axis] += stride;
        }
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())?))
    }

    /// Repeats the elements along new leading axes.
    pub fn repeat_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast(shape)?))
    }

    /// `count` positions of an axis, from `start` on and `step` apart.
    pub fn narrow(&self, axis: usize, start: usize, count: usize, step: usize) -> Result<Self> {
        let Some(steps) = count.checked_sub(1) else {
            return Ok(self.with_layout(self.layout.slice_axis(axis, Slice::from(0..0))?));
        };
        let last = steps.saturating_mul(step).saturating_add(start);
        if self.shape().get(axis).is_none_or(|&extent| last >= extent) {
            let (shape, reason) = (self.shape().into(), "the positions reach beyond it");
            return Err(Error::Indexing { plan: "narrow", axis, shape, reason });
        }
        let step = if steps == 0 { 1 } else { step as isize };
        let slice = Slice::from(start as isize..last as isize + 1).step(step);
        Ok(self.with_layout(self.layout.slice_axis(axis, slice)?))
    }

    /// Fixes one axis at `index`, and removes it.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.with_layout(self.layout.index_axis(axis, index)?))
    }

    /// Each element as pieces of a dtype that is no wider and no more aligned, along a new last axis.
    pub fn pieces(&self, dtype: DType) -> Result<Self> {
        if !is_piece_of(dtype, self.dtype) {
            return Err(Error::DType { plan: "pieces", found: dtype, needed: self.dtype });
        }
        let count = self.dtype.size() / dtype.size();
        let steps = self.layout.strides().iter().zip(self.shape());
        let strides: Vec<_> = steps
            .map(
                |(stride, &extent)| {
                    if extent > 1 { stride.saturating_mul(count as isize) } else { 0 }
                },
            )
            .chain([1])
            .collect();
        let offset = self.layout.offset().saturating_mul(count);
        let layout = Layout::new(&[self.shape(), &[count]].concat(), &strides, offset)?;
        Ok(Self { buffer: self.buffer, dtype, layout })
    }
}

pub(super) fn is_piece_of(piece: DType, whole: DType) -> bool {
    whole.size().is_multiple_of(piece.size()) && piece.alignment() <= whole.alignment()
}
