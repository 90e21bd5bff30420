//! Finding elements at positions that are data.
//!
//! Both plans pair each element of a *dense* tensor, which is a gather's output or a scatter's
//! updates, with one element of an *indexed* tensor.

mod gather;
mod scatter;
mod totals;
mod window;

use smallvec::SmallVec;
use tenloom_ops::IndexAxes;
use tenloom_schedule::{BufferView, followed_axes};
use tenloom_tensor::DType;

pub(crate) use self::gather::Gather;
pub(crate) use self::scatter::Scatter;
pub(crate) use self::window::{Iota, Window};
use crate::strides::{Axes, Axis, coalesce};
use crate::{Error, Result};

/// The order of the tensors in [`Addressing::loops`].
const DENSE: usize = 0;
const INDICES: usize = 1;
const INDEXED: usize = 2;

/// Moving an element at an index of its own costs as much as so many visits.
const WORK_PER_INDEX: usize = 4;

#[derive(Debug)]
struct Addressing {
    /// Over the dense tensor in row-major order, with the indexed one's strides for an index of zeros.
    loops: Axes<3>,
    components: SmallVec<[Component; 2]>,
    index_dtype: DType,
    len: usize,
    size: usize,
}

/// An axis of the indexed tensor whose position has a term from the index.
#[derive(Clone, Copy, Debug)]
struct Component {
    /// The offset of the term within an index.
    offset: isize,
    stride: isize,
    extent: i64,
    /// The extent of the axis that is followed, and the number of dense elements per step along it.
    window: i64,
    period: usize,
}

impl Addressing {
    /// The views must fit the shape rule of an op with these axes.
    fn new(axes: &IndexAxes, [indexed, indices, dense]: [&BufferView; 3]) -> Result<Self> {
        let found = indices.dtype;
        if !matches!(found, DType::I32 | DType::U32 | DType::I64 | DType::U64) {
            return Err(Error::DType { plan: "indexing", found, needed: DType::I64 });
        }
        let (shape, follows) = (dense.shape(), followed_axes(axes, indexed.rank(), dense.rank()));
        let window = |axis: usize| follows[axis].map_or(1, |followed| shape[followed]);
        let outer = Vec::from_iter(axes.indices_in_dense(dense.rank()));
        let stride =
            |view: &BufferView, axis: Option<usize>| axis.map_or(0, |axis| view.byte_stride(axis));
        let loops = coalesce((0..shape.len()).rev().map(|axis| Axis {
            extent: shape[axis],
            strides: [
                dense.byte_stride(axis),
                stride(indices, outer.iter().position(|&it| it == axis)),
                stride(indexed, follows.iter().position(|&it| it == Some(axis))),
            ],
        }));
        let components = axes.indexed.iter().enumerate().map(|(component, &axis)| {
            let later = &shape[follows[axis].map_or(shape.len(), |followed| followed + 1)..];
            Component {
                offset: component as isize * indices.byte_stride(outer.len()),
                stride: indexed.byte_stride(axis),
                extent: indexed.shape()[axis] as i64,
                window: window(axis) as i64,
                period: later.iter().fold(1, |period, &extent| period.saturating_mul(extent)),
            }
        });
        let (len, size) = (dense.layout.len(), dense.dtype.size());
        Ok(Self { loops, components: components.collect(), index_dtype: found, len, size })
    }

    /// Whether all elements of a run along the fastest loop have one index.
    fn has_windows(&self) -> bool {
        self.loops[0].strides[INDICES] == 0
    }

    /// The cost of moving all elements, in visits of one.
    fn work(&self) -> usize {
        self.len.saturating_mul(if self.has_windows() { 1 } else { WORK_PER_INDEX })
    }

    /// Whether the windows of two different indices can have an element in common.
    fn has_overlapping_windows(&self) -> bool {
        self.components.iter().any(|component| component.window != 1)
    }

    /// # Safety
    ///
    /// `index` must lead to one of the bound indices.
    #[inline(always)]
    unsafe fn term(&self, index: *const u8, component: &Component) -> i64 {
        // SAFETY: the shape rule gave the indices this component, and `new` found that they have one of these dtypes.
        unsafe {
            let term = index.offset(component.offset);
            match self.index_dtype {
                DType::I32 => term.cast::<i32>().read().into(),
                DType::U32 => term.cast::<u32>().read().into(),
                DType::I64 => term.cast::<i64>().read(),
                _ => term.cast::<u64>().read().try_into().unwrap_or(i64::MAX),
            }
        }
    }

    /// The offset of an index's window, moved to fit. As for [`Self::term`].
    #[inline(always)]
    unsafe fn clamped(&self, index: *const u8) -> isize {
        let mut offset = 0;
        for c in &self.components {
            // SAFETY: passed on to the caller.
            offset +=
                unsafe { self.term(index, c) }.min(c.extent - c.window).max(0) as isize * c.stride;
        }
        offset
    }

    /// The offset of an index's window, if all of that is in range. As for [`Self::term`].
    #[inline(always)]
    unsafe fn inside(&self, index: *const u8) -> Option<isize> {
        self.components.iter().try_fold(0, |offset, c| {
            // SAFETY: passed on to the caller.
            let term = unsafe { self.term(index, c) };
            (0..=c.extent - c.window).contains(&term).then(|| offset + term as isize * c.stride)
        })
    }

    /// As [`Self::inside`], where only the dense element of this number must be in range.
    #[cold]
    unsafe fn partly_inside(&self, index: *const u8, element: usize) -> Option<isize> {
        self.components.iter().try_fold(0_isize, |offset, c| {
            // SAFETY: passed on to the caller.
            let term = unsafe { self.term(index, c) };
            let position = term.checked_add((element / c.period % c.window as usize) as i64)?;
            let moved = offset.wrapping_add((term as isize).wrapping_mul(c.stride));
            (0..c.extent).contains(&position).then_some(moved)
        })
    }
}
