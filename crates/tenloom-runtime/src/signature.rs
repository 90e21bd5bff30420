//! What preparing needs to know of an argument.

use std::fmt;

use tenloom_tensor::{Buffer, DType, Domain, Layout, Located, Placement, Strided};

use crate::{Error, Result};

/// All that there is to know of an argument but its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InputSignature {
    dtype: DType,
    layout: Layout,
    alignment: usize,
    domain: Domain,
}

/// The kinds of layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LayoutClass {
    /// Dense, with the last axis fastest. A dense vector is this.
    RowMajor,
    /// Dense, with the first axis fastest.
    ColumnMajor,
    /// Any other.
    Strided,
}

impl InputSignature {
    /// The signature of host tensors with this layout, at any offset and any alignment.
    pub fn new(dtype: DType, layout: &Layout) -> Self {
        // Taking the offset away cannot make a valid layout invalid.
        let layout =
            Layout::strided(layout.shape(), layout.strides()).unwrap_or_else(|_| layout.clone());
        Self { dtype, layout, alignment: dtype.alignment(), domain: Domain::HOST }
    }

    /// As [`Self::new`], for dense tensors whose last axis varies fastest.
    pub fn row_major(dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::addressable(dtype, &Layout::row_major(shape)?)
    }

    /// As [`Self::new`], for strides in elements, which may be negative.
    pub fn strided(dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::addressable(dtype, &Layout::strided(shape, strides)?)
    }

    fn addressable(dtype: DType, layout: &Layout) -> Result<Self> {
        layout.byte_span(dtype)?;
        Ok(Self::new(dtype, layout))
    }

    /// The signature of a tensor or a view. A pending tensor is not waited for.
    pub fn of<M: Located>(tensor: &Strided<M>) -> Self {
        let plain = Self::new(tensor.dtype(), tensor.layout());
        Self { alignment: tensor.alignment(), domain: tensor.domain(), ..plain }
    }

    /// For tensors whose first element is aligned to a power of two that suits the dtype. More than
    /// [`Buffer::ALIGNMENT`] counts as that.
    pub fn with_alignment(self, bytes: usize) -> Result<Self> {
        if !bytes.is_power_of_two() || bytes < self.dtype.alignment() {
            return Err(Error::Alignment { bytes, dtype: self.dtype });
        }
        Ok(Self { alignment: bytes.min(Buffer::ALIGNMENT), ..self })
    }

    /// For tensors in another domain than the host's, such as a [runtime's](crate::Runtime::domain).
    pub fn with_domain(self, domain: Domain) -> Self {
        Self { domain, ..self }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and the strides, at the lowest offset that they allow.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The kind of layout.
    pub fn layout_class(&self) -> LayoutClass {
        match (self.layout.is_row_major(), self.layout.is_column_major()) {
            (true, _) => LayoutClass::RowMajor,
            (_, true) => LayoutClass::ColumnMajor,
            _ => LayoutClass::Strided,
        }
    }

    /// The power of two that the first element's address is a multiple of.
    pub fn alignment(&self) -> usize {
        self.alignment
    }

    /// The allocation domain, which also tells the family of backend.
    pub fn domain(&self) -> Domain {
        self.domain
    }

    /// Where the memory is.
    pub fn placement(&self) -> Placement {
        self.domain.placement()
    }

    /// Whether a tensor or a view has this signature. It may be better aligned.
    #[inline]
    pub fn matches<M: Located>(&self, tensor: &Strided<M>) -> bool {
        self.dtype == tensor.dtype()
            && self.domain == tensor.domain()
            && self.alignment <= tensor.alignment()
            && self.layout.is_like(tensor.layout())
    }

    /// What a plan depends on: not the alignment, nor the stride of an axis that takes no step.
    pub(crate) fn for_planning(&self) -> Result<Self> {
        let (shape, mut strides) = (self.layout.shape(), self.layout.strides().to_vec());
        (0..shape.len()).filter(|&axis| shape[axis] <= 1).for_each(|axis| strides[axis] = 0);
        Ok(Self::strided(self.dtype, shape, &strides)?.with_domain(self.domain))
    }
}

impl fmt::Display for InputSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        write!(f, "{}{shape:?} with strides {strides:?} on {}", self.dtype, self.domain)
    }
}
