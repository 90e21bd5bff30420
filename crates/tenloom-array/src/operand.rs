//! What may stand beside an array in arithmetic.

use tenloom_ops::Relation;
use tenloom_tensor::{Complex32, Complex64, DType, Scalar, Tensor, bf16, f16};

use crate::promotion::{is_integer, promote_types, promote_weak};
use crate::{Array, Dim, ErrorKind, Result, check};

/// An array, a Rust scalar or a [`Dim`]. Functions take `impl Into<Operand>`.
///
/// Scalars and sizes are weakly typed, as Python's numbers are in NumPy 2: an `f32` array times
/// `2.0` is `f32`. An integer scalar that the array's dtype cannot hold is an error.
#[derive(Clone, Debug)]
pub struct Operand(Source);

#[derive(Clone, Debug)]
enum Source {
    Array(Array),
    /// An array that stands for a scalar.
    Weak(Array),
    /// A value, and the dtype of its Rust type.
    Scalar(Scalar, DType),
    Size(Dim),
}

impl Operand {
    /// An array that is weakly typed, as a scalar is. It can stand for a scalar whose value is traced.
    pub fn weak(array: Array) -> Self {
        Self(Source::Weak(array))
    }

    /// The dtype in which these operands meet.
    pub fn common_dtype(operands: &[Operand]) -> Result<DType> {
        let (mut strong, mut weak) = (None, None);
        for operand in operands {
            let (so_far, dtype) = match &operand.0 {
                Source::Array(array) => (&mut strong, array.dtype()),
                Source::Weak(array) => (&mut weak, array.dtype()),
                Source::Scalar(Scalar::Bool(_), _) => (&mut weak, DType::Bool),
                Source::Scalar(Scalar::Int(_), _) | Source::Size(_) => (&mut weak, DType::I64),
                Source::Scalar(Scalar::Real(_), _) => (&mut weak, DType::F64),
                Source::Scalar(Scalar::Complex(_), _) => (&mut weak, DType::Complex64),
            };
            *so_far = Some(promote_types(so_far.unwrap_or(dtype), dtype)?);
        }
        match (strong, weak) {
            (Some(strong), Some(weak)) => promote_weak(strong, weak),
            _ => Ok(strong.or(weak).unwrap_or(DType::F64)),
        }
    }

    /// The dtype that the operand has on its own.
    pub(crate) fn dtype(&self) -> DType {
        match &self.0 {
            Source::Array(array) | Source::Weak(array) => array.dtype(),
            Source::Scalar(_, dtype) => *dtype,
            Source::Size(_) => DType::I64,
        }
    }

    /// The tensor of an array that is [plain](Array::plain).
    #[inline]
    pub(crate) fn plain(&self) -> Option<&Tensor> {
        if let Source::Array(array) = &self.0 { array.plain() } else { None }
    }

    /// The value of a scalar, or of a size that is a number.
    pub(crate) fn as_scalar(&self) -> Option<Scalar> {
        match &self.0 {
            Source::Array(_) | Source::Weak(_) => None,
            Source::Scalar(value, _) => Some(*value),
            Source::Size(size) => size.expr().as_constant().map(Scalar::from),
        }
    }

    /// The operand as an array of this dtype.
    pub fn to_array(&self, dtype: DType) -> Result<Array> {
        match &self.0 {
            Source::Weak(array) if is_integer(dtype) && is_integer(array.dtype()) => {
                let converted = array.astype(dtype)?;
                let message = format!("{{}} is out of range for {dtype}");
                check(&converted.equal(array)?, &message, &[array]).map(|()| converted)
            }
            Source::Array(array) | Source::Weak(array) => array.astype(dtype),
            &Source::Scalar(value @ Scalar::Int(_), _)
                if is_integer(dtype) && value.cast(dtype) != value =>
            {
                Err(ErrorKind::ScalarRange { value, dtype }.into())
            }
            Source::Scalar(value, _) => Ok(Tensor::from_scalar(dtype, *value)?.into()),
            Source::Size(size) => {
                if is_integer(dtype) && dtype != DType::I64 {
                    size.require_within(dtype)?;
                }
                size.to_array_of(dtype)
            }
        }
    }

    /// An integer scalar that `dtype` cannot hold becomes the nearest that it can.
    pub(crate) fn saturated(self, dtype: DType) -> Self {
        match (&self.0, limits(dtype)) {
            (&Source::Scalar(Scalar::Int(value), own), [low, high]) if is_integer(dtype) => {
                Self(Source::Scalar(Scalar::Int(value.clamp(low, high)), own))
            }
            _ => self,
        }
    }

    pub(crate) fn into_array(self) -> Result<Array> {
        self.to_array(self.dtype())
    }
}

/// The lowest and the highest value of an integer dtype.
fn limits(dtype: DType) -> [i128; 2] {
    // Floats saturate as they convert.
    [f64::NEG_INFINITY, f64::INFINITY]
        .map(|end| if let Scalar::Int(limit) = Scalar::Real(end).cast(dtype) { limit } else { 0 })
}

impl Dim {
    /// Requires that an integer dtype holds the size.
    fn require_within(&self, dtype: DType) -> Result<()> {
        const NEED: &str = "a size must fit in the dtype of the array that it meets";
        let [lowest, highest] = limits(dtype).map(|limit| i64::try_from(limit).unwrap_or(i64::MAX));
        if self.assume(Relation::AtLeast, lowest, NEED)?
            && self.assume(Relation::AtMost, highest, NEED)?
        {
            return Ok(());
        }
        let value = self.example().unwrap_or(i64::MAX).into();
        Err(ErrorKind::ScalarRange { value, dtype }.into())
    }
}

impl From<Array> for Operand {
    #[inline]
    fn from(array: Array) -> Self {
        Self(Source::Array(array))
    }
}

impl From<&Array> for Operand {
    #[inline]
    fn from(array: &Array) -> Self {
        array.clone().into()
    }
}

impl From<Dim> for Operand {
    fn from(size: Dim) -> Self {
        Self(Source::Size(size))
    }
}

impl From<&Dim> for Operand {
    fn from(size: &Dim) -> Self {
        size.clone().into()
    }
}

macro_rules! from_scalar {
    ($($T:ty),+) => {$(
        impl From<$T> for Operand {
            fn from(value: $T) -> Self {
                Self(Source::Scalar(value.into(), <$T as tenloom_tensor::Element>::DTYPE))
            }
        }
    )+};
}
from_scalar!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, Complex32, Complex64);

impl From<usize> for Operand {
    fn from(value: usize) -> Self {
        Self(Source::Scalar(Scalar::Int(value as i128), DType::I64))
    }
}

impl From<isize> for Operand {
    fn from(value: isize) -> Self {
        Self(Source::Scalar(Scalar::Int(value as i128), DType::I64))
    }
}
