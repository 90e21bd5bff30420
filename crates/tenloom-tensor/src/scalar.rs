//! A single value of any built-in dtype.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Complex64, DType, Primitive, dispatch};

/// The exact value of one element, whatever its width.
///
/// Equality compares bits, so that a scalar can be a key: NaN equals itself, and `-0.0` differs
/// from `0.0`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Real(f64),
    Complex(Complex64),
}

impl Scalar {
    /// The value after a conversion to `dtype`, by the rules of [`Primitive::from_scalar`].
    pub fn cast(self, dtype: DType) -> Scalar {
        dispatch!(dtype, T => T::from_scalar(self).into(), _ => self)
    }

    fn bits(self) -> (u8, u128) {
        match self {
            Self::Bool(x) => (0, x.into()),
            Self::Int(x) => (1, x as u128),
            Self::Real(x) => (2, x.to_bits().into()),
            Self::Complex(x) => (3, u128::from(x.re.to_bits()) << 64 | u128::from(x.im.to_bits())),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::display::element_text(*self, DType::F64, f.precision()))
    }
}
