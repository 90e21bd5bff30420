use std::fmt;

use smallvec::SmallVec;
use tenloom_tensor::{DType, Strided};

use crate::DimExpr;

/// The types of an op's results.
pub type ValueTypes = SmallVec<[ValueType; 1]>;

/// A dtype and a shape whose extents may be symbolic. The rank is always known.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ValueType {
    dtype: DType,
    shape: SmallVec<[DimExpr; 3]>,
}

impl ValueType {
    /// A type with these extents.
    pub fn new(dtype: DType, shape: impl IntoIterator<Item: Into<DimExpr>>) -> Self {
        Self { dtype, shape: shape.into_iter().map(Into::into).collect() }
    }

    /// A type of rank 0.
    pub fn scalar(dtype: DType) -> Self {
        Self { dtype, shape: SmallVec::new() }
    }

    /// The type of a tensor or a view.
    pub fn of<M>(tensor: &Strided<M>) -> Self {
        Self::new(tensor.dtype(), tensor.shape().iter().copied())
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[DimExpr] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn element_count(&self) -> DimExpr {
        self.shape.iter().product()
    }

    /// The same shape with another dtype.
    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, shape: self.shape.clone() }
    }

    /// The same type with each extent replaced by `f(axis, extent)`.
    pub fn map_extents(&self, mut f: impl FnMut(usize, &DimExpr) -> DimExpr) -> Self {
        Self::new(self.dtype, self.shape.iter().enumerate().map(|(axis, extent)| f(axis, extent)))
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl fmt::Debug for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
