//! What preparing needs to know of an argument.

use std::fmt;

use tenloom_tensor::{DType, Layout, Placement, Tensor};

/// An argument's dtype, shape, strides and placement, without its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InputSignature {
    dtype: DType,
    layout: Layout,
    placement: Placement,
}

impl InputSignature {
    /// The signature of host tensors with this layout, at any offset.
    pub fn new(dtype: DType, layout: &Layout) -> Self {
        // Taking the offset away cannot make a valid layout invalid.
        let layout =
            Layout::strided(layout.shape(), layout.strides()).unwrap_or_else(|_| layout.clone());
        Self { dtype, layout, placement: Placement::Host }
    }

    /// The signature of a tensor.
    pub fn of(tensor: &Tensor) -> Self {
        Self { placement: tensor.placement(), ..Self::new(tensor.dtype(), tensor.layout()) }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and the strides, at the lowest offset that they allow.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Where the memory is.
    pub fn placement(&self) -> Placement {
        self.placement
    }

    /// Whether a tensor has this signature.
    #[inline]
    pub fn matches(&self, tensor: &Tensor) -> bool {
        self.dtype == tensor.dtype()
            && self.placement == tensor.placement()
            && self.layout.is_like(tensor.layout())
    }
}

impl fmt::Display for InputSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        write!(f, "{}{shape:?} with strides {strides:?} on {}", self.dtype, self.placement)
    }
}
