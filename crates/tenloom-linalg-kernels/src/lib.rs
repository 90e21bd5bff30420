//! Factorisations, solvers and Fourier transforms on host memory, for `tenloom-kernels` to run as steps.
//!
//! ```
//! use tenloom_ops::{Op, linalg::MatrixOp};
//! use tenloom_tensor::{DType, Tensor};
//!
//! let (a, mut det) = (Tensor::from_vec(&[2, 2], vec![2.0, 0.0, 1.0, 3.0])?, Tensor::zeros(DType::F64, &[])?);
//! let copy: tenloom_linalg_kernels::CopyView = |from, to| Ok(to.copy_from(&from)?);
//! tenloom_linalg_kernels::compute(&Op::Matrix(MatrixOp::Det), &[a.view()?], &mut [det.view_mut()?], copy)?;
//! assert_eq!(det.to_vec::<f64>()?, [6.0]);
//! # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! ```
//!
//! The code of `faer` and `rustfft` takes longer to compile than all other kernels together. As a crate of its own, it
//! is built beside them, and not again when they change.

#![forbid(unsafe_code)]

mod batch;
mod dense;
mod fourier;
mod matrix_ops;

use tenloom_ops::Op;
use tenloom_tensor::{View, ViewMut};

/// The error for a bad matrix downcasts to a [`MatrixError`](tenloom_ops::linalg::MatrixError).
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Copies between two views of one dtype and shape.
pub type CopyView = fn(View<'_>, &mut ViewMut<'_>) -> Outcome;

/// Computes an op that [is linear algebra](Op::is_linalg) and does more than pass its operands on.
///
/// # Panics
///
/// It may, unless the arguments fit the op's shape rule and the results are row-major, as a verified step's are.
pub fn compute(
    op: &Op,
    operands: &[View<'_>],
    results: &mut [ViewMut<'_>],
    copy: CopyView,
) -> Outcome {
    match *op {
        Op::Fourier { op, scale, .. } => {
            fourier::transform(op, scale, &operands[0], &mut results[0], copy)
        }
        _ => batch::evaluate(op, operands, results),
    }
}
