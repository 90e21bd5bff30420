//! Moving strided elements to and from contiguous tiles, converting them on the way.

use std::ops::Range;

use tenloom_schedule::BufferView;
use tenloom_tensor::DType;

use crate::Result;
use crate::fused::pipeline::{Pipeline, Staging};
use crate::strides::{Axes, copy_run, for_each_run, loops_over, offsets_at, volume};

/// The most elements in a tile: few enough that several tiles stay in the first-level cache.
pub(crate) const TILE: usize = 512;
/// The room for a tile of any built-in dtype.
pub(crate) const TILE_BYTES: usize = TILE * size_of::<tenloom_tensor::Complex64>();

/// A tensor's elements along some of its axes, as one numbered sequence.
#[derive(Clone, Debug)]
pub(crate) struct Sequence {
    axes: Axes<1>,
    size: usize,
}

impl Sequence {
    /// `axes` are listed fastest first.
    pub(crate) fn new(tensor: &BufferView, axes: &[usize]) -> Self {
        Self { axes: loops_over([tensor], axes), size: tensor.dtype.size() }
    }

    pub(crate) fn len(&self) -> usize {
        volume(&self.axes)
    }

    /// The offset in bytes of an element.
    pub(crate) fn offset(&self, index: usize) -> isize {
        offsets_at(&self.axes, index)[0]
    }

    /// The offset of the first element of `range`, if the others follow it in memory.
    pub(crate) fn contiguous(&self, range: &Range<usize>) -> Option<isize> {
        let inner = self.axes[0];
        let in_one_run = range.start % inner.extent + range.len() <= inner.extent;
        (range.len() == 1 || (inner.strides[0] == self.size as isize && in_one_run))
            .then(|| self.offset(range.start))
    }

    /// Copies the elements of `range` to `tile`, `spacing` elements apart.
    ///
    /// # Safety
    ///
    /// `first` must be the sequence's first element, and the tile must have room.
    pub(crate) unsafe fn gather(
        &self,
        first: *const u8,
        range: Range<usize>,
        tile: *mut u8,
        spacing: usize,
    ) {
        let (start, stride, step) = (range.start, self.axes[0].strides[0], spacing * self.size);
        for_each_run(&self.axes, range, |[offset], run| {
            // SAFETY: the run is part of the sequence, and of the tile.
            unsafe {
                let to = (tile.add((run.start - start) * step), step as isize);
                copy_run(self.size, (first.offset(offset), stride), to, run.len());
            }
        });
    }

    /// The reverse of [`Self::gather`], from a contiguous tile.
    unsafe fn scatter(&self, first: *mut u8, range: Range<usize>, tile: *const u8) {
        let (start, stride) = (range.start, self.axes[0].strides[0]);
        for_each_run(&self.axes, range, |[offset], run| {
            // SAFETY: the run is part of the sequence, and of the tile.
            unsafe {
                let from = (tile.add((run.start - start) * self.size), self.size as isize);
                copy_run(self.size, from, (first.offset(offset), stride), run.len());
            }
        });
    }
}

/// Reads an input as tiles of the dtype that a loop takes.
#[derive(Clone, Debug)]
pub(crate) struct Reader {
    sequence: Sequence,
    pipeline: Pipeline,
}

impl Reader {
    pub(crate) fn new(input: &BufferView, axes: &[usize], dtype: DType) -> Result<Self> {
        let pipeline = Pipeline::converting(input.dtype, dtype)?;
        Ok(Self { sequence: Sequence::new(input, axes), pipeline })
    }

    /// Returns the elements of `range`, where they lie if possible.
    ///
    /// # Safety
    ///
    /// `first` must be the sequence's first element, and `range` at most a tile of it.
    pub(crate) unsafe fn read(
        &self,
        first: *const u8,
        range: Range<usize>,
        staging: Staging,
    ) -> *const u8 {
        let len = range.len();
        // SAFETY: the range is part of the sequence and fits each staging tile.
        unsafe {
            let stored = match self.sequence.contiguous(&range) {
                Some(offset) => first.offset(offset),
                None => {
                    self.sequence.gather(first, range, staging[0], 1);
                    staging[0]
                }
            };
            self.pipeline.apply(stored, len, staging)
        }
    }
}

/// Writes an output from tiles of the dtype that a loop gives.
#[derive(Clone, Debug)]
pub(crate) struct Writer {
    sequence: Sequence,
    pipeline: Pipeline,
}

impl Writer {
    pub(crate) fn new(output: &BufferView, axes: &[usize], dtype: DType) -> Result<Self> {
        let pipeline = Pipeline::converting(dtype, output.dtype)?;
        Ok(Self { sequence: Sequence::new(output, axes), pipeline })
    }

    /// Has `fill` compute the elements of `range`, in their final place if possible.
    ///
    /// # Safety
    ///
    /// As for [`Reader::read`]. No other thread may touch the range, and `fill` must write that
    /// many valid elements.
    pub(crate) unsafe fn write_with(
        &self,
        first: *mut u8,
        range: Range<usize>,
        staging: Staging,
        fill: impl FnOnce(*mut u8),
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.sequence.contiguous(&range) {
                Some(offset) if self.pipeline.is_empty() => fill(first.offset(offset)),
                _ => {
                    fill(staging[0]);
                    self.write(first, range, staging[0], staging);
                }
            }
        }
    }

    /// Stores `tile` as the elements of `range`.
    ///
    /// # Safety
    ///
    /// As for [`Self::write_with`].
    pub(crate) unsafe fn write(
        &self,
        first: *mut u8,
        range: Range<usize>,
        tile: *const u8,
        staging: Staging,
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            let stored = self.pipeline.apply(tile, range.len(), staging);
            self.sequence.scatter(first, range, stored);
        }
    }
}
