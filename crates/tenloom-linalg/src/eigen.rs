//! Eigenvalues and eigenvectors.

use tenloom_array::{Array, Result, call_as, impl_tree};
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{identity_like, matrices, one_result, results};
use crate::{Hermitian, Triangular, cholesky, solve_triangular};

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

/// The ascending values of `a · v = λ b · v`, for Hermitian matrices of which `b` is positive definite.
///
/// The vectors have `vᴴ · b · v = 1`. Times the adjoint of `b`'s Cholesky factor, they are in the gauge of [`eigh`].
#[track_caller]
pub fn generalized_eigh(a: &Array, b: &Array) -> Result<Eigen> {
    call_as("generalized_eigh", || {
        let (a, factor) = (Hermitian::Checked.read(a)?, cholesky(b)?);
        let divided = |x: &Array| solve_triangular(&factor, x, Triangular::Lower);
        let Eigen { values, vectors } =
            eigh_with(&divided(&divided(&a)?.adjoint()?)?, Hermitian::Part)?;
        // Derivatives at repeated values can follow the vectors through a product, but not through a solve.
        Ok(Eigen {
            values,
            vectors: divided(&identity_like(&factor)?)?.adjoint()?.matmul(&vectors)?,
        })
    })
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
