//! Factorisations, solvers and Fourier transforms.
//!
//! NVIDIA's libraries factorise, in double precision. Kernels around them scale, check, and fix the signs and phases, so
//! that the factors are those that the CPU gives.

mod derivatives;
mod determinant;
mod elimination;
mod exponential;
mod fourier;
mod matrices;
mod matrix;
mod orthogonal;
mod spectral;

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::linalg::{Defect, LeadingOp, MatrixOp};
use tenloom_schedule::BufferView;
use tenloom_tensor::Scalar;

use self::matrices::{Matrices, named};
use self::matrix::Matrix;
use crate::driver::Vectors;
use crate::encoder::Encoder;
use crate::{Outcome, unsupported};

impl Encoder<'_> {
    /// Adds the commands of an op that [is linear algebra](Op::is_linalg).
    pub(crate) fn linalg(
        &mut self,
        op: &Arc<Op>,
        x: &[BufferView],
        y: &[BufferView],
    ) -> Outcome<()> {
        match **op {
            Op::Fourier { op, scale, .. } => self.fourier(op, scale, &x[0], &y[0]),
            Op::Track { of, .. } => self.pass_on(&x[1..=of.factor_count()], y),
            Op::Matrix(MatrixOp::ExtraVectors) => self.pass_on(&x[..1], y),
            _ => {
                let mut matrices = Matrices::new(self, op, &x[0]);
                let [x, y] = [x, y].map(|views| {
                    views.iter().map(|it| matrices.of(it)).collect::<Outcome<Vec<_>>>()
                });
                matrices.compute_op(op, &x?, &y?)
            }
        }
    }

    /// Copies the operands to the leading results, and fills the others with zeros.
    fn pass_on(&mut self, x: &[BufferView], y: &[BufferView]) -> Outcome<()> {
        for (number, result) in y.iter().enumerate() {
            let zeros = self.constant(result.dtype, Scalar::Int(0))?.repeat_to(result.shape())?;
            self.copy(x.get(number).unwrap_or(&zeros), result)?;
        }
        Ok(())
    }
}

impl Matrices<'_, '_> {
    fn compute_op(&mut self, op: &Op, x: &[Matrix], y: &[Matrix]) -> Outcome<()> {
        match *op {
            Op::Matrix(op @ (MatrixOp::Solve | MatrixOp::SolveTransposed)) => {
                self.require_finite(&x[3], Defect::RightSideNotFinite)?;
                let factors = self.decoded(&x[1], &x[2])?;
                let factors = if op == MatrixOp::Solve { factors } else { factors.transposed()? };
                self.solve(&factors, &x[3], &y[0])
            }
            Op::Matrix(MatrixOp::AbsorbingMatmul) => self.absorbing_matmul(&x[0], &x[1], &y[0]),
            Op::Matrix(MatrixOp::CholeskyOrNan) => self.cholesky_or_nan(&x[0], &y[0]),
            Op::Matrix(MatrixOp::CheckHermitian) => self.check_hermitian(&x[0]),
            Op::Matrix(MatrixOp::CheckRightSide) => {
                self.require_finite(&x[0], Defect::RightSideNotFinite)?;
                self.copy(&x[0], &y[0])
            }
            Op::Matrix(op) => {
                self.require_finite(&x[0], Defect::NotFinite)?;
                self.of_finite(op, x, y)
            }
            Op::Leading { op, .. } => {
                self.require_finite(&x[0], Defect::NotFinite)?;
                match op {
                    LeadingOp::Svd => self.leading_svd(&x[0], [&y[0], &y[1], &y[2]]),
                    _ => self.leading_eigh(&x[0], &y[0], &y[1]),
                }
            }
            Op::TriangularSolve { form } => self.triangular_solve(form, &x[0], &x[1], &y[0]),
            Op::MissingDerivative(of) => self.missing_derivative(of, &x[1], &y[0]),
            Op::DivideByGaps { .. } => {
                let (gaps, change) = (&x[0], &x[2]);
                self.assign(&y[0], "over_gap(change, gaps)", named![change, gaps])?;
                self.copy(change, &y[1])
            }
            Op::DivideByGapsTransposed { basis } => {
                self.divide_by_gaps_transposed(basis, [&x[0], &x[1], &x[2], &x[3]], &y[0])
            }
            _ => Err(unsupported(op.name())),
        }
    }

    /// The ops whose first operand must be finite.
    fn of_finite(&mut self, op: MatrixOp, x: &[Matrix], y: &[Matrix]) -> Outcome<()> {
        let a = &x[0];
        match op {
            MatrixOp::Svd => self.svd_into(a, Vectors::Thin, y),
            MatrixOp::FullSvd => self.svd_into(a, Vectors::Full, y),
            MatrixOp::Svdvals => self.svd_into(a, Vectors::None, y),
            MatrixOp::Eigh => self.eigh(a, Some(&y[0]), &y[1]),
            MatrixOp::Eigvalsh => self.eigh(a, None, &y[0]),
            MatrixOp::Eig => self.eig(a, &y[0], &y[1]),
            MatrixOp::Qr => self.qr(a, &y[0], &y[1]),
            MatrixOp::PivotedQr => self.pivoted_qr(a, [&y[0], &y[1], &y[2]]),
            MatrixOp::Cholesky => self.cholesky(a, &y[0]),
            MatrixOp::Lu => self.lu(a, [&y[0], &y[1], &y[2]]),
            MatrixOp::SolveFactors => self.solve_factors(a, &y[0], &y[1]),
            MatrixOp::Det => {
                let determinant = self.determinant(a)?;
                self.copy(&determinant, &y[0])
            }
            MatrixOp::Slogdet => self.slogdet(a, &y[0], &y[1]),
            MatrixOp::Adjugate => self.adjugate(a, &y[0]),
            MatrixOp::Expm | MatrixOp::ExpmDerivative => self.exponential(a, x.get(1), &y[0]),
            MatrixOp::Scale => {
                let unit = self.unit(a)?;
                self.copy(&unit, &y[0])
            }
            _ => Err(unsupported(op.info().name)),
        }
    }
}
