//! Finding elements at positions that are data.
//!
//! Both plans pair each element of a *dense* tensor, which is a gather's output or a scatter's
//! updates, with one element of an *indexed* tensor. The indices have the dense tensor's shape and
//! one more axis for the components of an index; broadcast them along a window.

mod gather;
mod scatter;
mod totals;

use smallvec::SmallVec;
use tenloom_tensor::DType;

pub(crate) use self::gather::Gather;
pub(crate) use self::scatter::Scatter;
use crate::plan::Signature;
use crate::walk::{Axes, Axis, coalesce};
use crate::{Descriptor, Error, Result};

/// How the position along one axis of the indexed tensor is found: the sum of two optional terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexedAxis {
    /// The position along this axis of the dense tensor.
    pub follows: Option<usize>,
    /// This component of the index.
    pub component: Option<usize>,
}

/// The order of the tensors in [`Addressing::loops`].
const DENSE: usize = 0;
const INDICES: usize = 1;
const INDEXED: usize = 2;

#[derive(Debug)]
struct Addressing {
    /// Over the dense tensor in row-major order, with the indexed one's strides for an index of zeros.
    loops: Axes<3>,
    components: SmallVec<[Component; 2]>,
    is_unsigned: bool,
    len: usize,
    size: usize,
}

/// An axis of the indexed tensor whose position has a term from the index.
#[derive(Clone, Copy, Debug)]
struct Component {
    /// Of the term, within an index.
    offset: isize,
    stride: isize,
    extent: i64,
    /// The extent of the axis that is followed, and the number of dense elements per step along it.
    window: i64,
    period: usize,
}

impl Addressing {
    fn new(
        signature: &Signature,
        [indexed, indices, dense]: [&Descriptor; 3],
        axes: &[IndexedAxis],
    ) -> Result<Self> {
        let (shape, components) = (dense.shape(), indices.shape().last().copied().unwrap_or(0));
        signature.need_shape(indices, &[shape, &[components]].concat())?;
        if indices.dtype() != DType::U64 {
            signature.need_dtype(indices, DType::I64)?;
        }
        let followed: Vec<_> = axes.iter().filter_map(|axis| axis.follows).collect();
        signature.other_axes(dense, &followed)?;
        let refuse = |axis, reason| {
            Err(Error::Indexing {
                plan: signature.plan,
                axis,
                shape: indexed.shape().into(),
                reason,
            })
        };
        if axes.len() != indexed.shape().len() {
            return refuse(axes.len(), "there must be one rule per axis");
        }
        if let Some(axis) = axes.iter().position(|axis| axis.component >= Some(components)) {
            return refuse(axis, "the indices have no such component");
        }
        let window = |axis: usize| axes[axis].follows.map_or(1, |followed| shape[followed]);
        let may_overhang =
            |axis: usize| axes[axis].component.is_some() && signature.plan == Scatter::NAME;
        let too_short = (0..axes.len())
            .find(|&axis| window(axis) > indexed.shape()[axis] && !may_overhang(axis));
        if let Some(axis) = too_short.filter(|_| !dense.layout().is_empty()) {
            return refuse(axis, "the window does not fit");
        }

        let follower = |followed| axes.iter().position(|axis| axis.follows == Some(followed));
        let loops = coalesce((0..shape.len()).rev().map(|axis| Axis {
            extent: shape[axis],
            strides: [
                dense.byte_stride(axis),
                indices.byte_stride(axis),
                follower(axis).map_or(0, |own| indexed.byte_stride(own)),
            ],
        }));
        let components = axes.iter().enumerate().filter_map(|(axis, rule)| {
            let later = &shape[rule.follows.map_or(shape.len(), |followed| followed + 1)..];
            Some(Component {
                offset: rule.component? as isize * indices.byte_stride(shape.len()),
                stride: indexed.byte_stride(axis),
                extent: indexed.shape()[axis] as i64,
                window: window(axis) as i64,
                period: later.iter().fold(1, |period, &extent| period.saturating_mul(extent)),
            })
        });
        let (len, size) = (dense.layout().len(), dense.dtype().size());
        Ok(Self {
            loops,
            components: components.collect(),
            is_unsigned: indices.dtype() == DType::U64,
            len,
            size,
        })
    }

    /// # Safety
    ///
    /// `index` must lead to one of the bound indices.
    #[inline(always)]
    unsafe fn term(&self, index: *const u8, component: &Component) -> i64 {
        // SAFETY: `new` checked the component, and that the dtype has 64 bits.
        let term = unsafe { index.offset(component.offset).cast::<i64>().read() };
        if self.is_unsigned && term < 0 { i64::MAX } else { term }
    }

    /// The offset of an index's window, moved to fit. As for [`Self::term`].
    #[inline(always)]
    unsafe fn clamped(&self, components: &[Component], index: *const u8) -> isize {
        components
            .iter()
            .map(|c| {
                // SAFETY: passed on to the caller.
                unsafe { self.term(index, c) }.min(c.extent - c.window).max(0) as isize * c.stride
            })
            .sum()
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
            (0..c.extent)
                .contains(&position)
                .then(|| offset.wrapping_add((term as isize).wrapping_mul(c.stride)))
        })
    }
}
