//! The transposes of the ops of linear algebra that rules apply to tangents.

use tenloom_ops::linalg::{Basis, FourierOp, MatrixOp};
use tenloom_ops::{Op, Term};
use tenloom_tensor::DType;

use super::{divide_left, is_function_derivative};

/// The cotangents of the `linear` operands for the results' `c`, or `None` if the op is not linear in those. Of a linear
/// operand, `x` has only the type right.
pub(crate) fn transpose<'a>(
    op: &Op,
    x: &[Term<'a>],
    linear: &[usize],
    c: &[Term<'a>],
) -> Option<Vec<Term<'a>>> {
    Some(vec![match (op, linear) {
        (&Op::Fourier { op, ref length, scale }, _) => {
            let transform =
                |op, c: Term<'a>| c.apply(Op::Fourier { op, length: length.clone(), scale }, &[]);
            match op {
                FourierOp::FromReal => {
                    transform(FourierOp::Forward, c[0].resized(&x[0].shape())).real()
                }
                FourierOp::ToReal => {
                    // Each frequency but the lowest and the highest stands for its negative too.
                    let half = transform(FourierOp::FromReal, c[0]).conj();
                    let doubled = half.positions(half.last_axis()) * 2;
                    let n = half.size(DType::I64, length.clone());
                    (half * 2.0).unless(doubled.equal(0) | doubled.equal(n), half)
                }
                // The matrix of a complex transform is symmetric.
                _ => transform(op, c[0]),
            }
        }
        (Op::TriangularSolve { form }, [1]) => divide_left(form.transposed(), x[0].t(), c[0]),
        (Op::Matrix(MatrixOp::Solve), [3]) => {
            x[0].apply(MatrixOp::SolveTransposed.into(), &[x[1], x[2], c[0]])
        }
        (Op::Matrix(MatrixOp::SolveTransposed), [3]) => {
            x[0].apply(MatrixOp::Solve.into(), &[x[1], x[2], c[0]])
        }
        (&Op::Matrix(own), [1])
            if is_function_derivative(own) || own == MatrixOp::AbsorbingMatmul =>
        {
            x[0].t().apply(op.clone(), c)
        }
        (Op::Matrix(MatrixOp::AbsorbingMatmul), [0]) => c[0].absorbing_matmul(x[1].t()),
        (Op::MissingDerivative(_), [1]) => x[1].apply(op.clone(), c),
        (&Op::DivideByGaps { basis }, [2]) => {
            c[1] + x[0].apply(Op::DivideByGapsTransposed { basis }, &[x[1], c[1], c[0]])
        }
        (&Op::DivideByGapsTransposed { basis }, [2] | [3] | [2, 3]) => {
            let quotient = x[0].apply(Op::DivideByGaps { basis }, &[x[1], c[0]]);
            // An orthonormal basis rotates only by a skew matrix.
            let [_, k] = quotient.matrix_shape();
            let rotation = match basis {
                Basis::Oblique => quotient,
                _ => quotient - quotient.first_rows(&k).hermitian_part().resized(&quotient.shape()),
            };
            let cotangent = |&i: &usize| if i == 3 { rotation } else { x[2].zeros_like() };
            return Some(linear.iter().map(cotangent).collect());
        }
        _ => return None,
    }])
}
