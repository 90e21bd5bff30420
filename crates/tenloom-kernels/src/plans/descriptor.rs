//! What a plan knows of a tensor.

use std::fmt;

use tenloom_schedule::{BufferId, BufferView};
use tenloom_tensor::{DType, Element, Layout, Strided, View, ViewMut};

use crate::{Error, Result};

/// A tensor's dtype, shape and strides.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Descriptor {
    dtype: DType,
    layout: Layout,
}

impl Descriptor {
    /// Describes tensors with this layout, at any offset.
    pub fn new(dtype: DType, layout: Layout) -> Result<Self> {
        layout.byte_span(dtype)?;
        Ok(Self { dtype, layout })
    }

    /// Describes tensors with these extents, and these strides in elements, which may be negative.
    pub fn strided(dtype: DType, extents: &[usize], strides: &[isize]) -> Result<Self> {
        Self::new(dtype, Layout::strided(extents, strides)?)
    }

    /// Describes dense tensors whose last axis varies fastest.
    pub fn row_major(dtype: DType, extents: &[usize]) -> Result<Self> {
        Self::new(dtype, Layout::row_major(extents)?)
    }

    /// Describes a tensor or a view.
    pub fn of<M>(tensor: &Strided<M>) -> Self {
        Self { dtype: tensor.dtype(), layout: tensor.layout().clone() }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and the strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Reads a slice as such a tensor. It must have the dtype, and be long enough.
    pub fn view<'a, T: Element>(&self, elements: &'a [T]) -> Result<View<'a>> {
        self.need_dtype("view", T::DTYPE)?;
        Ok(View::new(self.layout.clone(), elements)?.erased())
    }

    /// As [`Self::view`], for an output, whose elements must not overlap.
    pub fn view_mut<'a, T: Element>(&self, elements: &'a mut [T]) -> Result<ViewMut<'a>> {
        self.need_dtype("view", T::DTYPE)?;
        Ok(ViewMut::new(self.layout.clone(), elements)?.erased())
    }

    fn need_dtype(&self, plan: &'static str, found: DType) -> Result<()> {
        let needed = self.dtype;
        if found == needed { Ok(()) } else { Err(Error::DType { plan, found, needed }) }
    }

    /// For a kernel that is planned outside any schedule, and so has no use for the buffer's number.
    pub(crate) fn as_view(&self) -> BufferView {
        BufferView { buffer: BufferId(0), dtype: self.dtype, layout: self.layout.clone() }
    }

    /// Fails unless the tensor has this dtype, shape and strides. `role` names it in the error.
    #[inline]
    pub(crate) fn check<M>(
        &self,
        plan: &'static str,
        role: &dyn fmt::Display,
        tensor: &Strided<M>,
    ) -> Result<()> {
        let matches = self.dtype == tensor.dtype() && self.layout.is_like(tensor.layout());
        if matches { Ok(()) } else { Err(self.mismatch(plan, role, tensor)) }
    }

    #[cold]
    pub(crate) fn mismatch<M>(
        &self,
        plan: &'static str,
        role: &dyn fmt::Display,
        tensor: &Strided<M>,
    ) -> Error {
        let (planned, found) = (self.clone().into(), Self::of(tensor).into());
        Error::Mismatch { plan, operand: role.to_string(), planned, found }
    }
}

impl fmt::Display for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        write!(f, "{}, shape {shape:?}, strides {strides:?}", self.dtype)
    }
}
