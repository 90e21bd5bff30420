//! The exponential of a matrix, its logarithm and its square root.

use tenloom_array::{Array, Result, call_as};
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{matrices, one_result};

/// The exponential of any square matrix.
#[track_caller]
pub fn expm(a: &Array) -> Result<Array> {
    call_as("expm", || one_result(MatrixOp::Expm, [matrices(a)?]))
}

/// The principal logarithm of a square matrix that is not singular.
///
/// A real matrix with a negative eigenvalue is an error, since the result would be complex. Convert it first.
#[track_caller]
pub fn logm(a: &Array) -> Result<Array> {
    call_as("logm", || one_result(MatrixOp::Logm, [matrices(a)?]))
}

/// The principal square root. Negative eigenvalues are as for [`logm`].
///
/// A singular matrix has no derivative of its root, and may have no root.
#[track_caller]
pub fn sqrtm(a: &Array) -> Result<Array> {
    call_as("sqrtm", || one_result(MatrixOp::Sqrtm, [matrices(a)?]))
}
