//! NumPy 2's rules for the dtype of a result.

use tenloom_tensor::{DType, Kind};

use crate::{Array, ErrorKind, Result};

/// The narrowest dtype that holds the values of both.
pub fn promote_types(x: DType, y: DType) -> Result<DType> {
    let [low, high] = if level(x) <= level(y) { [x, y] } else { [y, x] };
    let size = low.size().max(high.size());
    let common = match (low.kind(), high.kind()) {
        _ if x == y => Some(x),
        (_, Kind::Custom) => None,
        (Kind::Bool, _) => Some(high),
        (_, Kind::Complex) => Some(complex_of(promote_types(low.real(), high.real())?)),
        // The two 16-bit floats meet in `f32`.
        (Kind::Float, _) => DType::from_kind(Kind::Float, size.max(4)),
        (_, Kind::Float) if 2 * low.size() <= high.size() => Some(high),
        (_, Kind::Float) => DType::from_kind(Kind::Float, (2 * low.size()).min(8)),
        (kind, other) if kind == other => DType::from_kind(kind, size),
        _ => {
            let unsigned = if low.kind() == Kind::Unsigned { low } else { high };
            DType::from_kind(Kind::Signed, size.max(2 * unsigned.size())).or(Some(DType::F64))
        }
    };
    Ok(common.ok_or(ErrorKind::Promotion { dtypes: [x, y] })?)
}

/// The dtype in which an array meets a Rust scalar, which on its own would be a `weak`. The scalar
/// counts only if it is of a higher kind.
pub(crate) fn promote_weak(array: DType, weak: DType) -> Result<DType> {
    match (array.kind(), weak.kind()) {
        (Kind::Custom, _) => promote_types(array, weak),
        _ if level(weak) <= level(array) => Ok(array),
        (Kind::Float, _) => Ok(complex_of(array)),
        _ => Ok(weak),
    }
}

/// The dtype in which a function such as `exp` takes `dtype`.
pub(crate) fn inexact(dtype: DType) -> DType {
    if is_exact(dtype) { promote_types(dtype, DType::F16).unwrap_or(dtype) } else { dtype }
}

/// The dtype of a quotient or a mean.
pub(crate) fn fractional(dtype: DType) -> DType {
    if is_exact(dtype) { DType::F64 } else { dtype }
}

/// The dtype of a sum or a product along an axis.
pub(crate) fn accumulated(dtype: DType) -> DType {
    match dtype.kind() {
        Kind::Bool | Kind::Signed => DType::I64,
        Kind::Unsigned => DType::U64,
        _ => dtype,
    }
}

/// The dtype of a composite function's intermediates, so that its result is rounded only once.
pub(crate) fn working(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

pub(crate) fn is_exact(dtype: DType) -> bool {
    dtype == DType::Bool || is_integer(dtype)
}

pub(crate) fn is_integer(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Signed | Kind::Unsigned)
}

pub(crate) fn is_complex(dtype: DType) -> bool {
    dtype.kind() == Kind::Complex
}

fn complex_of(float: DType) -> DType {
    if float == DType::F64 { DType::Complex64 } else { DType::Complex32 }
}

fn level(dtype: DType) -> u8 {
    match dtype.kind() {
        Kind::Bool => 0,
        Kind::Signed | Kind::Unsigned => 1,
        Kind::Float => 2,
        Kind::Complex => 3,
        _ => 4,
    }
}

/// One or more arrays in their common dtype.
pub(crate) fn promoted(arrays: &[Array]) -> Result<Vec<Array>> {
    let first = arrays.first().ok_or(ErrorKind::Argument("there must be at least one array"))?;
    // Highest kind first: `i8` and `u8` would meet in `i16`, although `f16` holds them both.
    let highest = arrays.iter().map(Array::dtype).max_by_key(|&dtype| level(dtype));
    let dtype = arrays
        .iter()
        .map(Array::dtype)
        .try_fold(highest.unwrap_or(first.dtype()), promote_types)?;
    arrays.iter().map(|array| array.astype(dtype)).collect()
}
