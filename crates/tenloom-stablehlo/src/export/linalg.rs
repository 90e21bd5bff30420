//! The linear algebra that StableHLO has ops for. Where a core op would fail, these give NaN or an infinity.

use tenloom_ops::linalg::{FourierOp, FourierScale, MatrixOp, Triangular, epsilon};
use tenloom_ops::{Op, ReduceOp, Term, ValueType};
use tenloom_tensor::Scalar;

use super::native::array;
use super::{Printer, Terms, refusal};

impl Printer {
    pub(super) fn linalg<'p>(
        &'p self,
        op: &Op,
        x: &[Term<'p>],
        results: &[ValueType],
    ) -> Terms<'p> {
        let with = |name: &str, operands: &[Term<'p>], properties: String| {
            let of = &results[0];
            if of.shape().contains(&0.into()) {
                return Ok(
                    Term::constant(self, of.dtype(), Scalar::Int(0)).broadcast(of.shape(), &[])
                );
            }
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
                l.unless(!in_all(l.is_finite()).repeated(l), f64::NAN)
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
            Op::Matrix(MatrixOp::CheckRightSide) => x[0],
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
            _ => return Err(refusal(op.name(), "StableHLO has no such op")),
        }])
    }
}

/// For each matrix, whether a mask is true everywhere.
fn in_all(mask: Term<'_>) -> Term<'_> {
    mask.reduce(ReduceOp::All, &[mask.row_axis(), mask.last_axis()])
}
