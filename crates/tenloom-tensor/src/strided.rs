//! What tensors and views have in common.

use crate::{AxisConvention, DType, Layout, Result, Slice};

/// Elements of one dtype, arranged by a [`Layout`] in memory of kind `M`.
///
/// Use it through its aliases [`Tensor`](crate::Tensor), [`View`](crate::View) and
/// [`ViewMut`](crate::ViewMut). Methods that rearrange the elements never copy them.
///
/// # Invariants
///
/// 1. Every position of the layout holds an aligned, valid value of the dtype for as long as the
///    memory lives. A `Tensor`'s storage holds such values throughout.
/// 2. Nothing writes to those positions, except through a `ViewMut`.
/// 3. A `ViewMut` is the only way to its positions, and no two of its indices share one.
#[derive(Clone, Debug)]
pub struct Strided<M> {
    pub(crate) memory: M,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

impl<M> Strided<M> {
    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of `self`.
    pub fn permute(self, axes: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.permute(axes)?, ..self })
    }

    /// Takes one slice of each of the leading axes; see [`Slice`].
    pub fn slice(self, slices: &[Slice]) -> Result<Self> {
        Ok(Self { layout: self.layout.slice(slices)?, ..self })
    }

    /// Takes a slice of one axis.
    pub fn slice_axis(self, axis: usize, slice: impl Into<Slice>) -> Result<Self> {
        Ok(Self { layout: self.layout.slice_axis(axis, slice.into())?, ..self })
    }

    /// Fixes one axis at `index`, and removes it.
    pub fn index_axis(self, axis: usize, index: usize) -> Result<Self> {
        Ok(Self { layout: self.layout.index_axis(axis, index)?, ..self })
    }

    /// Replaces two axes by their diagonal; see [`Layout::diagonal`].
    pub fn diagonal(self, shift: isize, axes: [usize; 2]) -> Result<Self> {
        Ok(Self { layout: self.layout.diagonal(shift, axes)?, ..self })
    }

    /// Records what the axes mean; see [`AxisConvention`].
    pub fn with_convention(self, convention: AxisConvention) -> Result<Self> {
        Ok(Self { layout: self.layout.with_convention(convention)?, ..self })
    }

    /// Changes the shape, where strides can express that; see [`Layout::reshape`].
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.reshape(shape)?, ..self })
    }
}

/// Only memory that can be shared may have an element at several indices.
impl<M: Clone> Strided<M> {
    /// Repeats the elements along new leading axes and along axes of extent 1, as NumPy does.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self> {
        Ok(Self { layout: self.layout.broadcast(shape)?, ..self })
    }
}
