//! Eigenvalues and eigenvectors.

use tenloom_array::{Array, Result, call_as, impl_tree};
use tenloom_ops::linalg::MatrixOp;

use crate::Hermitian;
use crate::matrix::{matrices, one_result, results};

/// `a · vectors = vectors · diag(values)`.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// One for each column of `vectors`.
    pub values: Array,
    /// Columns of length 1. In each, the first element with 0.9 of the largest modulus is real and positive.
    pub vectors: Array,
}
impl_tree!(Eigen { values, vectors });

/// The ascending eigenvalues and the orthonormal eigenvectors of a Hermitian matrix.
#[track_caller]
pub fn eigh(a: &Array) -> Result<Eigen> {
    call_as("eigh", || eigh_with(a, Hermitian::Checked))
}

/// As [`eigh`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn eigh_with(a: &Array, reading: Hermitian) -> Result<Eigen> {
    call_as("eigh_with", || decompose(MatrixOp::Eigh, reading.read(a)?))
}

/// The values of [`eigh`] alone.
#[track_caller]
pub fn eigvalsh(a: &Array) -> Result<Array> {
    call_as("eigvalsh", || eigvalsh_with(a, Hermitian::Checked))
}

/// The values of [`eigh_with`] alone.
#[track_caller]
pub fn eigvalsh_with(a: &Array, reading: Hermitian) -> Result<Array> {
    call_as("eigvalsh_with", || one_result(MatrixOp::Eigvalsh, [reading.read(a)?]))
}

/// The complex eigenvalues and right eigenvectors of any square matrix.
///
/// The values descend in modulus, then in real part, then in imaginary part. A matrix that lacks a basis
/// of eigenvectors has no derivative, and asking for one is an error.
#[track_caller]
pub fn eig(a: &Array) -> Result<Eigen> {
    call_as("eig", || decompose(MatrixOp::Eig, matrices(a)?))
}

fn decompose(op: MatrixOp, a: Array) -> Result<Eigen> {
    results(op, [a]).map(|[vectors, values]| Eigen { values, vectors })
}
