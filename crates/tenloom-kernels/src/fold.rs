//! The ways to combine many elements into one.

use tenloom_tensor::{Complex64, DType, Kind, Scalar};

use crate::Function;
use crate::math::Number;

/// An associative, commutative way to combine elements. On booleans, `Sum` and `Max` are `or`,
/// and `Product` and `Min` are `and`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
}

impl Fold {
    pub(crate) fn function(self) -> Function {
        match self {
            Self::Sum => Function::ADD,
            Self::Product => Function::MUL,
            Self::Max => Function::MAXIMUM,
            Self::Min => Function::MINIMUM,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Max => "max",
            Self::Min => "min",
        }
    }

    /// The result for no elements, once converted to `dtype`.
    pub(crate) fn identity(self, dtype: DType) -> Scalar {
        let extreme = |x| Scalar::Complex(Complex64::new(x, x));
        match self {
            Self::Sum => Scalar::Int(0),
            Self::Product => Scalar::Int(1),
            Self::Max if dtype.kind() == Kind::Bool => Scalar::Int(0),
            Self::Max => extreme(f64::NEG_INFINITY),
            Self::Min => extreme(f64::INFINITY),
        }
    }

    #[inline(always)]
    pub(crate) fn apply<T: Number>(self, x: T, y: T) -> T {
        match self {
            Self::Sum => x.plus(y),
            Self::Product => x.times(y),
            Self::Max => x.larger(y),
            Self::Min => x.smaller(y),
        }
    }
}
