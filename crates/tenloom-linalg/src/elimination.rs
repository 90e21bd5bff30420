//! Triangular factors, and the solutions and determinants that follow from them.

use tenloom_array::{Array, ErrorKind, Result, call_as, impl_tree, stop_gradient};
use tenloom_ops::Op;
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{
    identity_like, in_one_batch, matrices, one_result, results, solution_for, system,
};
use crate::{Hermitian, Triangular};

/// `a[rows] = l · u`.
#[derive(Clone, Debug)]
pub struct Lu {
    /// Lower triangular, with ones on its diagonal.
    pub l: Array,
    /// Upper triangular.
    pub u: Array,
    /// The order in which the rows were taken, as `i64`.
    pub rows: Array,
}
impl_tree!(Lu { l, u, rows });

/// The LU factorisation with partial pivoting: for an m×n matrix, `l` has `min(m, n)` columns.
///
/// A singular matrix has one too, but no derivative.
#[track_caller]
pub fn lu(a: &Array) -> Result<Lu> {
    call_as("lu", || results(MatrixOp::Lu, [matrices(a)?]).map(|[l, u, rows]| Lu { l, u, rows }))
}

/// The `x` of `a · x = b` for a square `a` that is not singular.
///
/// `b` is a vector if it has one axis, and else a stack of matrices. The two batches broadcast.
#[track_caller]
pub fn solve(a: &Array, b: &Array) -> Result<Array> {
    call_as("solve", || {
        let [a, columns] = system(a, b)?;
        let [packed, rows] = results(MatrixOp::SolveFactors, [stop_gradient(a.clone())?])?;
        let operands = in_one_batch([(&a, 2), (&packed, 2), (&rows, 1), (&columns, 2)])?;
        solution_for(b, one_result(MatrixOp::Solve, operands)?)
    })
}

/// The inverse of a square matrix that is not singular.
#[track_caller]
pub fn inv(a: &Array) -> Result<Array> {
    call_as("inv", || {
        let a = matrices(a)?;
        solve(&a, &identity_like(&a)?)
    })
}

/// A square matrix to an integer power, by repeated squaring. A negative power is that of the inverse.
#[track_caller]
pub fn matrix_power(a: &Array, power: i64) -> Result<Array> {
    call_as("matrix_power", || {
        const NEED: &str = "the matrix must be square";
        let shapes = vec![a.dims().iter().map(|extent| extent.expr().clone()).collect()];
        if a.rank() < 2 || !a.dim(-1)?.require_equal(a.dim(-2)?, NEED)? {
            return Err(ErrorKind::Shape { need: NEED, shapes }.into());
        }
        if power == 0 {
            return identity_like(a)?.broadcast_to(a.dims());
        }
        let (base, power) = (if power < 0 { inv(a)? } else { a.clone() }, power.unsigned_abs());
        (0..power.ilog2()).rev().try_fold(base.clone(), |x, bit| match x.matmul(&x)? {
            square if power >> bit & 1 == 1 => square.matmul(&base),
            square => Ok(square),
        })
    })
}

/// The `x` of `a · x = b` for a triangular `a`. Shapes are as for [`solve`].
#[track_caller]
pub fn solve_triangular(a: &Array, b: &Array, form: Triangular) -> Result<Array> {
    call_as("solve_triangular", || {
        let [a, columns] = system(a, b)?;
        let operands = in_one_batch([(&a, 2), (&columns, 2)])?;
        solution_for(b, one_result(Op::TriangularSolve { form }, operands)?)
    })
}

/// The lower triangular `l` with a positive diagonal for which `l · lᴴ` is a Hermitian, positive definite matrix.
#[track_caller]
pub fn cholesky(a: &Array) -> Result<Array> {
    call_as("cholesky", || cholesky_with(a, Hermitian::Checked))
}

/// As [`cholesky`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn cholesky_with(a: &Array, reading: Hermitian) -> Result<Array> {
    call_as("cholesky_with", || one_result(MatrixOp::Cholesky, [reading.read(a)?]))
}

/// A determinant as `sign · exp(log_abs)`.
#[derive(Clone, Debug)]
pub struct LogDet {
    /// Of modulus 1, or 0 for a singular matrix.
    pub sign: Array,
    /// Real.
    pub log_abs: Array,
}
impl_tree!(LogDet { sign, log_abs });

/// The determinant. Its first and second derivatives hold for singular matrices too.
#[track_caller]
pub fn det(a: &Array) -> Result<Array> {
    call_as("det", || one_result(MatrixOp::Det, [matrices(a)?]))
}

/// The determinant in a form that cannot overflow.
#[track_caller]
pub fn slogdet(a: &Array) -> Result<LogDet> {
    call_as("slogdet", || {
        results(MatrixOp::Slogdet, [matrices(a)?]).map(|[sign, log_abs]| LogDet { sign, log_abs })
    })
}
