//! The derivatives of the factorisations, the solvers and the Fourier transforms.

mod gaps;
mod spectral;
mod spectrum;
mod transpose;
mod triangular;

use tenloom_ops::linalg::{MatrixOp, MissingDerivative, Triangular, epsilon};
use tenloom_ops::{CumulativeOp, Dual, Op, ReduceOp, RuleError, Term};
use tenloom_tensor::{Complex64, DType, Scalar};

use crate::terms::{difference, total};
pub(crate) use spectral::{BondUsage, Coupled, Factors, Usage, coupled, factors};
pub(crate) use transpose::transpose;

const I: Scalar = Scalar::Complex(Complex64::I);

/// The tangents of the results `y` of an op for which [`Op::is_linalg`] holds. `None` is zero.
pub(crate) fn tangents<'a>(
    op: &Op,
    x: &[Dual<'a>],
    y: &[Term<'a>],
) -> Result<Vec<Option<Term<'a>>>, RuleError> {
    let (a, da) = (x[0].value, || x[0].tangent_or_zero());
    // The op itself, with another last operand.
    let applied_to = |last: Term<'a>| {
        let others = x[..x.len() - 1].iter().map(|x| x.value);
        Term::of(a.emitter(), op.clone(), &Vec::from_iter(others.chain([last])))
    };
    let all = |tangents: &[Term<'a>]| {
        let padded = tangents.iter().copied().map(Some).chain(std::iter::repeat(None));
        Ok(padded.take(y.len()).collect())
    };
    Ok(vec![match *op {
        Op::Fourier { .. } | Op::MissingDerivative(_) => x[x.len() - 1].tangent.map(applied_to),
        Op::TriangularSolve { form } => {
            let moved = x[0].tangent.map(|da| triangular::part(form, da).matmul(y[0]));
            difference(x[1].tangent, moved).map(applied_to)
        }
        Op::Track { of, usage, masks } => return all(&spectral::tangents(of, usage, masks, x, y)?),
        Op::DivideByGaps { basis } => return all(&gaps::tangents(basis, x, y[0])),
        Op::DivideByGapsTransposed { basis } => Some(gaps::tangent_of_transposed(basis, x, y[0])),
        Op::Matrix(op) => match op {
            MatrixOp::Qr | MatrixOp::PivotedQr => return all(&triangular::qr(da(), y)),
            MatrixOp::Lu => return all(&triangular::lu(da(), [y[0], y[1], y[2]])),
            MatrixOp::Cholesky => Some(triangular::cholesky(da(), y[0])),
            MatrixOp::CholeskyOrNan => {
                // The rule's solves would fail on NaN. The product brings it back.
                let (is_finite, l) = (y[0].is_finite(), a.identity_like());
                let factor = y[0].stop_gradient().unless(is_finite, 1.0);
                Some(triangular::cholesky(da(), l.unless(is_finite, y[0])) * factor)
            }
            MatrixOp::Solve | MatrixOp::SolveTransposed => {
                let oriented = |da: Term<'a>| if op == MatrixOp::Solve { da } else { da.t() };
                let moved = x[0].tangent.map(|da| oriented(da).matmul(y[0]));
                difference(x[3].tangent, moved).map(applied_to)
            }
            MatrixOp::Det => Some(trace_of_product(a.apply(MatrixOp::Adjugate.into(), &[]), da())),
            MatrixOp::Slogdet => {
                let change = trace_of_product(solve(a, a.identity_like()), da());
                let of_sign = a.is_complex().then(|| change.imag().convert(a.dtype()) * (y[0] * I));
                return Ok(vec![of_sign, Some(change.real_part())]);
            }
            MatrixOp::Adjugate => Some(adjugate(a, da())),
            MatrixOp::Expm => Some(a.apply(MatrixOp::ExpmDerivative.into(), &[da()])),
            MatrixOp::Sqrtm => Some(a.apply(MatrixOp::SqrtmDerivative.into(), &[da()])),
            MatrixOp::Logm => Some(a.apply(MatrixOp::LogmDerivative.into(), &[da()])),
            _ if is_function_derivative(op) => match x[0].tangent {
                None => x[1].tangent.map(applied_to),
                Some(_) => Some(second_derivative(op, x[0], x[1])),
            },
            MatrixOp::AbsorbingMatmul => total([
                x[0].tangent.map(|da| da.absorbing_matmul(x[1].value)),
                x[1].tangent.map(applied_to),
            ]),
            MatrixOp::Scale => None,
            MatrixOp::CheckRightSide => x[0].tangent,
            MatrixOp::ExtraVectors => {
                let missing = Op::MissingDerivative(MissingDerivative::FullSvd);
                Some(a.apply(missing, &[x[1].tangent_or_zero()]))
            }
            // The spectral decompositions have become tracked ones by now.
            _ => return Err(RuleError::Missing),
        },
        _ => return Err(RuleError::Missing),
    }])
}

fn trace_of_product<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    (a.t() * b).sum(&[a.row_axis(), a.last_axis()])
}

/// In the bases of the singular vectors, where `a` is diagonal, it needs no division.
fn adjugate<'a>(a: Term<'a>, da: Term<'a>) -> Term<'a> {
    let [u, s, vh] = a.results(MatrixOp::Svd.into(), &[]);
    let (change, last) = (u.h().matmul(da).matmul(vh.h()), a.last_axis());

    // Element `(i, j)` is the product of all values but those two.
    let before = |x: Term<'a>| x.cumulative(CumulativeOp::Product, last).shifted(last, 1.0);
    let but_one = s.per_column(a).unless(a.is_diagonal(), 1.0);
    let but_two = before(but_one) * before(but_one.reversed(last)).reversed(last);
    let but_two = but_two.unless(a.is_diagonal(), 0.0).convert(a.dtype());

    let diagonal = but_two.scale_columns(change.diagonal()).sum(&[last]);
    let inner = diagonal.embed_diagonal() - but_two * change;
    vh.h().matmul(inner).matmul(u.h()) * u.matmul(vh).apply(MatrixOp::Det.into(), &[]).repeated(a)
}

/// Whether the op is the derivative of an analytic function at one matrix, along another.
fn is_function_derivative(op: MatrixOp) -> bool {
    matches!(op, MatrixOp::ExpmDerivative | MatrixOp::SqrtmDerivative | MatrixOp::LogmDerivative)
}

/// A function's derivative at `a` along `e` is the upper right block of the function of `[[a, e], [0, a]]`.
fn second_derivative<'a>(derivative: MatrixOp, a: Dual<'a>, e: Dual<'a>) -> Term<'a> {
    let ([n, _], rows, columns) = (a.value.matrix_shape(), a.value.row_axis(), a.value.last_axis());
    let blocks = |a: Term<'a>, e| {
        a.concatenate(columns, &[e]).concatenate(rows, &[a.zeros_like().concatenate(columns, &[a])])
    };
    let change = blocks(a.tangent_or_zero(), e.tangent_or_zero());
    let whole = blocks(a.value, e.value).apply(derivative.into(), &[change]);
    whole.first_rows(&n).slice(columns, &n, &n, 1)
}

/// `a⁻¹ · b`.
fn solve<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    let [packed, pivots] = a.stop_gradient().results(MatrixOp::SolveFactors.into(), &[]);
    a.apply(MatrixOp::Solve.into(), &[packed, pivots, b])
}

/// `a⁻¹ · b` for a triangular `a`.
fn divide_left<'a>(form: Triangular, a: Term<'a>, b: Term<'a>) -> Term<'a> {
    a.apply(Op::TriangularSolve { form }, &[b])
}

/// The same tangent, which fails the call if the result depends on it `where_wrong`.
fn guarded<'a>(missing: MissingDerivative, tangent: Term<'a>, where_wrong: Term<'a>) -> Term<'a> {
    let zero =
        tangent.zeros_like().apply(Op::MissingDerivative(missing), &[tangent.masked(where_wrong)]);
    // The NaN makes a cotangent count even if its value happens to be zero.
    tangent + (zero * f64::NAN).masked(where_wrong)
}

/// The share of a norm that rounding alone may leave in a value that should be zero. Single-precision matrices are
/// factorised in double precision, so only their own rounding counts.
fn rounding(dtype: DType) -> f64 {
    epsilon(dtype) * if dtype.real() == DType::F32 { 8.0 } else { 64.0 }
}

/// The largest modulus along some axes. That of no elements is 0.
fn peak<'a>(x: Term<'a>, axes: &[usize]) -> Term<'a> {
    x.abs().reduce(ReduceOp::Max, axes).maximum(0.0)
}

/// A complex number is divided by a real one part by part, because a complex quotient could overflow on the way.
fn quotient<'a>(x: Term<'a>, divisor: Term<'a>) -> Term<'a> {
    let is_mixed = x.dtype() != divisor.dtype();
    if is_mixed { (x.real() / divisor).complex(x.imag() / divisor) } else { x / divisor }
}

/// The quotient, and 0 where `is_left_out`.
fn quotient_unless<'a>(x: Term<'a>, divisor: Term<'a>, is_left_out: Term<'a>) -> Term<'a> {
    quotient(x.unless(is_left_out, 0.0), divisor.unless(is_left_out, 1.0))
}

/// The reciprocal, and 0 where `is_left_out`.
fn reciprocal_unless<'a>(x: Term<'a>, is_left_out: Term<'a>) -> Term<'a> {
    (1.0 / x.unless(is_left_out, 1.0)).unless(is_left_out, 0.0)
}
