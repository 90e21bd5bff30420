//! The matrix exponential.

use tenloom_array::{Array, Result, call_as};
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{matrices, one_result};

/// The exponential of any square matrix.
#[track_caller]
pub fn expm(a: &Array) -> Result<Array> {
    call_as("expm", || one_result(MatrixOp::Expm, [matrices(a)?]))
}
