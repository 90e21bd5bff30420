//! What tensors and views have in common.

use crate::{DType, Layout, Result};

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
