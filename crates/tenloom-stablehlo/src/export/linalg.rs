//! Linear algebra: StableHLO's own ops, and calls into LAPACK. Where a core op would fail, these give NaN or an infinity.

mod derivatives;
mod elimination;
mod lapack;
mod orthogonal;

use tenloom_ops::linalg::{FourierOp, FourierScale, LeadingOp, MatrixOp, Triangular, epsilon};
use tenloom_ops::{DimExpr, Direction, Op, ReduceOp, Term, UnaryOp, ValueType};
use tenloom_tensor::{DType, Scalar};

use super::native::array;
use super::{Printer, Terms, refusal};

impl Printer {
    pub(super) fn linalg<'p>(
        &'p self,
        op: &Op,
        x: &[Term<'p>],
        results: &[ValueType],
    ) -> Terms<'p> {
        let zeros = |of: &ValueType| {
            Term::constant(self, of.dtype(), Scalar::Int(0)).broadcast(of.shape(), &[])
        };
        if !results.is_empty() && results.iter().all(|of| of.shape().contains(&0.into())) {
            return Ok(results.iter().map(zeros).collect());
        }
        let with = |name: &str, operands: &[Term<'p>], properties: String| {
            let middle = format!("<{{{properties}}}>");
            self.operation(&format!("stablehlo.{name}"), operands, &middle, results)
                .map(|all| all[0])
        };
        Ok(vec![match *op {
            Op::Fourier { op, ref length, scale } => {
                let n = length.as_constant().unwrap_or(1) as f64;
                // StableHLO's inverses divide by the length.
                let (name, divisor) = match op {
                    FourierOp::Forward => ("FFT", 1.0),
                    FourierOp::FromReal => ("RFFT", 1.0),
                    FourierOp::Inverse => ("IFFT", n),
                    _ => ("IRFFT", n),
                };
                let wanted = match scale {
                    FourierScale::One => 1.0,
                    FourierScale::OverRoot => n.sqrt(),
                    FourierScale::OverLength => n,
                };
                let lengths = array("fft_length", [length]);
                let y =
                    with("fft", x, format!("fft_type = #stablehlo<fft_type {name}>, {lengths}"))?;
                if divisor == wanted { y } else { y * (divisor / wanted) }
            }
            Op::Matrix(MatrixOp::Cholesky | MatrixOp::CholeskyOrNan) => {
                let l = with("cholesky", &[x[0].hermitian_part()], "lower = true".into())?.tril(0);
                nan_where(l, !in_all(l.is_finite()))
            }
            Op::TriangularSolve { form } => {
                let is_lower = matches!(form, Triangular::Lower | Triangular::UnitLower);
                let is_unit = matches!(form, Triangular::UnitLower | Triangular::UnitUpper);
                let properties = format!(
                    "left_side = true, lower = {is_lower}, unit_diagonal = {is_unit}, \
                     transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
                );
                with("triangular_solve", x, properties)?
            }
            Op::Matrix(MatrixOp::CheckRightSide | MatrixOp::ExtraVectors) => x[0],
            Op::Matrix(MatrixOp::CheckHermitian) => {
                // The same limit as on a device.
                let (a, precision) = (x[0], epsilon(x[0].dtype()));
                let peaks = a.abs().reduce(ReduceOp::Max, &[a.row_axis()]);
                let floor = peaks.reduce(ReduceOp::Max, &[a.row_axis()]) * (64.0 * precision);
                let [of_row, of_column] = peaks.sqrt().pairs();
                let limit = (of_row * of_column * precision.sqrt()).maximum(floor.repeated(a));
                let is_skew = (a - a.h()).abs().greater(limit);
                self.check(!is_skew, "the matrix must be Hermitian");
                return Ok(Vec::new());
            }
            Op::Matrix(MatrixOp::AbsorbingMatmul) => derivatives::absorbing_matmul(x[0], x[1]),
            Op::Matrix(op) => return self.of_finite(op, x, results),
            Op::Leading { op, ref count } => return self.leading(op, count, x[0]),
            Op::Track { of, .. } => {
                let (factors, others) = (&x[1..=of.factor_count()], &results[of.factor_count()..]);
                return Ok(factors.iter().copied().chain(others.iter().map(zeros)).collect());
            }
            Op::MissingDerivative(_) => nan_where(x[0].zeros_like(), !in_all(x[1].equal(0.0))),
            Op::DivideByGaps { .. } => return Ok(vec![derivatives::over_gaps(x[2], x[0]), x[2]]),
            Op::DivideByGapsTransposed { basis } => derivatives::over_gaps_transposed(basis, x),
            _ => return Err(refusal(op.name(), "StableHLO has no such op")),
        }])
    }

    /// LAPACK's partial methods are not among JAX's targets, so this cuts the whole factors.
    fn leading<'p>(&'p self, op: LeadingOp, count: &DimExpr, a: Term<'p>) -> Terms<'p> {
        if op == LeadingOp::Svd {
            let [u, s, vh] = a.results(MatrixOp::Svd.into(), &[]);
            return Ok(vec![u.first_columns(count), s, vh.first_rows(count)]);
        }
        let [vectors, values] = a.results(MatrixOp::Eigh.into(), &[]);
        let (axis, direction) = (values.last_axis(), Direction::Descending);
        let order = values.abs().apply(Op::Argsort { axis, direction }, &[]);
        let vectors = vectors.take_along(axis + 1, order.per_column(vectors).first_columns(count));
        Ok(vec![vectors, values.take_along(axis, order)])
    }

    /// The ops that fail for a matrix that is not finite. LAPACK might never return from one, so it sees zeros instead.
    ///
    /// They compute in double precision as a device does, on which the tolerances of their derivatives rely.
    fn of_finite<'p>(&'p self, op: MatrixOp, x: &[Term<'p>], results: &[ValueType]) -> Terms<'p> {
        let double = if x[0].is_complex() { DType::Complex64 } else { DType::F64 };
        let tamed = |x: Term<'p>| x.masked(x.is_finite()).convert(double);
        let (a, mut is_finite) = (tamed(x[0]), in_all(x[0].is_finite()));
        let values = match op {
            MatrixOp::Svd | MatrixOp::FullSvd => self.svd(a, op)?,
            MatrixOp::Svdvals => vec![self.gesdd(a, b'N')?[1]],
            MatrixOp::Eigh => self.eigh(a)?,
            MatrixOp::Eigvalsh => vec![self.syevd(a.hermitian_part(), b'N')?[1]],
            MatrixOp::Eig => self.eig(a)?,
            MatrixOp::Qr => self.qr(self.geqrf(a)?)?,
            MatrixOp::PivotedQr => {
                let [packed, tau, columns] = self.geqp3(a)?;
                [self.qr([packed, tau])?, vec![columns]].concat()
            }
            MatrixOp::Lu => self.lu(a)?,
            MatrixOp::SolveFactors => self.solve_factors(a, epsilon(x[0].dtype()))?,
            MatrixOp::Solve | MatrixOp::SolveTransposed => {
                is_finite = in_all(x[1].is_finite()) & in_all(x[3].is_finite());
                let solve = match op {
                    MatrixOp::Solve => elimination::solve,
                    _ => elimination::solve_transposed,
                };
                vec![solve(x[1].convert(double), x[2], x[3].convert(double))]
            }
            MatrixOp::Det => vec![self.eliminate(a)?.det()],
            MatrixOp::Slogdet => self.eliminate(a)?.slogdet().into(),
            MatrixOp::Adjugate => self.adjugate(a)?,
            MatrixOp::Scale => vec![derivatives::matrix_scale(a)],
            _ => return Err(refusal(op.info().name, "StableHLO has no such op")),
        };
        let finish = |(y, of): (Term<'p>, &ValueType)| nan_where(y.convert(of.dtype()), !is_finite);
        Ok(values.into_iter().zip(results).map(finish).collect())
    }
}

/// For each matrix, whether a mask is true everywhere.
fn in_all(mask: Term<'_>) -> Term<'_> {
    mask.reduce(ReduceOp::All, &[mask.row_axis(), mask.last_axis()])
}

/// NaN for each matrix of a batch that has failed. Integers stay as they are.
fn nan_where<'p>(x: Term<'p>, has_failed: Term<'p>) -> Term<'p> {
    if x.dtype().is_inexact() { x.unless(has_failed.repeated(x), f64::NAN) } else { x }
}

/// The larger of each element's two parts, which cannot overflow.
fn size(x: Term<'_>) -> Term<'_> {
    if x.is_complex() { x.real().abs().maximum(x.imag().abs()) } else { x.abs() }
}

/// The largest [`size`] in each matrix. That of no elements is 0.
fn peak(x: Term<'_>) -> Term<'_> {
    size(x).reduce(ReduceOp::Max, &[x.row_axis(), x.last_axis()]).maximum(0.0)
}

/// Of modulus 1, also for zero.
fn phase(x: Term<'_>) -> Term<'_> {
    x.unary(UnaryOp::Sign).unless(x.equal(0.0), 1.0)
}
