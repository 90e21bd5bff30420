//! Factorisations, solvers and transforms against the CPU's, which are compared with NumPy's and PyTorch's.

use tenloom::linalg::{self, MatrixError};
use tenloom::ops::Op;
use tenloom::ops::linalg::{Basis, LeadingOp, MatrixOp, Triangular};
use tenloom::{Array, DType, Result, Runtime, default_device, grad, jit, stack};

use crate::adapter::runtime;
use crate::every_op::check_every_op;
use crate::table::is_linalg;

const DTYPES: [DType; 3] = [DType::F64, DType::Complex64, DType::F32];

fn random(shape: &[usize], dtype: DType) -> Array {
    Array::normal(shape, dtype, shape.iter().sum::<usize>()).unwrap()
}

fn square<const N: usize>(rows: [[f64; N]; N]) -> Array {
    Array::from_vec([N, N], rows.as_flattened().to_vec()).unwrap()
}

fn run(runtime: &Runtime, op: &Op, operands: &[Array]) -> tenloom::runtime::Result<Vec<Array>> {
    let operands =
        Vec::from_iter(operands.iter().map(|x| runtime.upload(&x.to_tensor().unwrap()).unwrap()));
    runtime
        .run_op(op, &Vec::from_iter(&operands))?
        .iter()
        .map(|y| Ok(runtime.download(y)?.into()))
        .collect()
}

#[track_caller]
fn assert_close(found: &Array, expected: &Array, what: &str) {
    assert_eq!(
        (found.dtype(), found.shape().unwrap()),
        (expected.dtype(), expected.shape().unwrap()),
        "{what}"
    );
    let tolerance = if found.dtype().real() == DType::F32 { 1e-5 } else { 1e-10 };
    let [found, expected] = [found, expected]
        .map(|x| Array::from(x.to_tensor().unwrap()).astype(DType::Complex64).unwrap());
    let [found, expected] = [found, expected].map(|x| x.to_vec::<tenloom::Complex64>().unwrap());
    let size = expected.iter().filter(|y| y.is_finite()).fold(0.0, |peak, y| y.norm().max(peak));
    for (x, y) in found.into_iter().zip(expected) {
        assert!(x == y || (x - y).norm() <= tolerance * size, "{what}: {x} for {y}");
    }
}

/// The results must be close, or the failures the same.
#[track_caller]
fn agree(op: impl Into<Op>, operands: &[Array]) {
    let op = op.into();
    let what =
        format!("{} of {}{:?}", op.name(), operands[0].dtype(), operands[0].shape().unwrap());
    match [&runtime(), default_device().runtime()].map(|runtime| run(runtime, &op, operands)) {
        [Ok(found), Ok(expected)] => {
            found.iter().zip(&expected).for_each(|(x, y)| assert_close(x, y, &what))
        }
        [found, expected] => {
            let [found, expected] =
                [found, expected].map(|it| it.map(drop).map_err(|error| error.to_string()));
            assert_eq!(found, expected, "{what}");
        }
    }
}

/// Eagerly and under `jit`.
#[track_caller]
fn agree_on(function: impl Fn(Array) -> Result<Array>, at: &Array) {
    let (expected, moved) = (function(at.clone()).unwrap(), at.to(&runtime().device()).unwrap());
    for found in [function(moved.clone()), jit(&function).call(moved)] {
        assert_close(&found.unwrap(), &expected, &format!("at {at}"));
    }
}

/// Here the shapes may be empty, and transforms are compared with the reference backend's.
#[test]
fn no_op_depends_on_strides() {
    check_every_op(&runtime(), 0..3, &[DType::F64, DType::Complex64], |name| {
        let has_no_code =
            MatrixOp::ALL.iter().any(|op| op.info().name == name && op.needs_schur_form());
        (is_linalg(name) && !has_no_code).then_some(1)
    });
}

#[test]
fn factors_are_those_of_the_cpu() {
    use MatrixOp::{
        Adjugate, Cholesky, Det, Eigh, Eigvalsh, Expm, Lu, PivotedQr, Qr, Scale, Slogdet, Svd,
        Svdvals,
    };
    for dtype in DTYPES {
        for shape in [[2, 7, 4], [3, 4, 7], [2, 20, 20], [1, 52, 50], [2, 3, 0], [2, 0, 3]] {
            [Svd, Svdvals, Qr, PivotedQr, Lu, Scale]
                .into_iter()
                .for_each(|op| agree(op, &[random(&shape, dtype)]));
        }
        for shape in [[3, 5, 5], [1, 50, 50], [2, 0, 0]] {
            let a = random(&shape, dtype) * 0.5;
            [Eigh, Eigvalsh, Det, Slogdet, Adjugate, Expm]
                .into_iter()
                .for_each(|op| agree(op, std::slice::from_ref(&a)));
            agree(MatrixOp::ExpmDerivative, &[a.clone(), a.swapaxes(1, 2).unwrap()]);
            let definite = [a + Array::eye(shape[1]).unwrap().astype(dtype).unwrap() * 20];
            agree(Cholesky, &definite);
            agree(MatrixOp::CholeskyOrNan, &definite);
        }
        for (op, shape) in [(LeadingOp::Svd, [2, 7, 5]), (LeadingOp::Eigh, [2, 6, 6])] {
            agree(Op::Leading { op, count: 2.into() }, &[random(&shape, dtype)]);
        }
        let [gaps, given] = [random(&[2, 6, 3], dtype), random(&[2, 6, 3], dtype).sin().unwrap()];
        let operands = [gaps, random(&[2, 1, 1], dtype), given.clone(), given];
        agree(Op::DivideByGapsTransposed { basis: Basis::Orthonormal }, &operands);
        // One extra vector is unique, but for its phase.
        [[2, 5, 4], [2, 4, 5], [1, 3, 0]]
            .iter()
            .for_each(|shape| agree(MatrixOp::FullSvd, &[random(shape, dtype)]));
    }
}

/// Balancing a matrix with graded columns ruins its vectors. This needs the cuSOLVER of CUDA 12.6.2.
#[test]
fn eigenpairs_are_those_of_the_cpu() -> Result<()> {
    for dtype in DTYPES {
        [[3, 5, 5], [1, 50, 50], [2, 0, 0]]
            .iter()
            .for_each(|shape| agree(MatrixOp::Eig, &[random(shape, dtype)]));
    }
    let graded = random(&[6, 6], DType::F64) * Array::linspace(-345.0, 345.0, 6)?.exp()?;
    let [vectors, values] =
        &run(&runtime(), &MatrixOp::Eig.into(), std::slice::from_ref(&graded))?[..]
    else {
        panic!()
    };
    assert_close(&graded.matmul(vectors)?, &(vectors * values), "eig of graded columns");
    Ok(())
}

#[test]
fn systems_have_the_solutions_of_the_cpu() {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [(dtype, 6), (dtype, 50)]) {
        let (a, b) = (random(&[2, n, n], dtype), random(&[2, n, 3], dtype));
        for form in
            [Triangular::Lower, Triangular::Upper, Triangular::UnitLower, Triangular::UnitUpper]
        {
            agree(Op::TriangularSolve { form }, &[a.clone(), b.clone()]);
        }
        // The gradient solves with the transposed matrix.
        let a = a + Array::eye(n).unwrap().astype(dtype).unwrap() * 10;
        agree_on(grad(|a: Array| linalg::solve(&a, &b)?.abs()?.sum(..)), &a);
    }
}

#[test]
fn growth_range_and_lost_rank_are_handled_as_on_the_cpu() -> Result<()> {
    let element = |at: usize| {
        if at % 70 == 69 || at.is_multiple_of(71) { 1.0 } else { -f64::from(at % 70 < at / 70) }
    };
    let wilkinson = Array::from_vec([70, 70], (0..4900).map(element).collect())?;
    agree_on(|a| linalg::solve(&a, &random(&[70, 1], DType::F64)), &wilkinson);
    agree(MatrixOp::Det, &[wilkinson]);

    let singular = stack([square([[1.0, 2.0], [2.0, 4.0]]), square([[1.0, 2.0], [3.0, 4.0]])], 0)?;
    for op in [MatrixOp::Adjugate, MatrixOp::Det, MatrixOp::Slogdet, MatrixOp::Lu] {
        agree(op, std::slice::from_ref(&singular));
    }
    agree(MatrixOp::Adjugate, &[singular * tenloom::Complex64::new(1.0, 1.0)]);
    agree(
        MatrixOp::Expm,
        &[stack([square([[-1e18, 0.0], [0.0, -1.0]]), square([[0.0, 0.1], [0.0, 0.0]])], 0)?],
    );
    let lopsided =
        stack([square([[0.0, 1e200], [-1e-200, 0.0]]), square([[1.0, 2.0], [3.0, 4.0]])], 0)?;
    agree_on(|a| linalg::expm(&a)?.slice(tenloom::s![.., 0, 0]), &lopsided);
    agree_on(
        |a| grad(|a| linalg::expm(&a)?.slice(tenloom::s![0, 0, 0]))(a)?.slice(tenloom::s![0, 0]),
        &lopsided,
    );
    for scale in [1e-300, 1e300] {
        [MatrixOp::Svd, MatrixOp::Eigh, MatrixOp::Qr]
            .into_iter()
            .for_each(|op| agree(op, &[random(&[4, 4], DType::F64) * scale]));
    }
    Ok(())
}

#[test]
fn the_first_bad_matrix_of_a_batch_is_named() -> Result<()> {
    let batch = |bad: Array| {
        let good = Array::eye(bad.shape()?[0])?.astype(bad.dtype())?;
        stack([stack([&good, &good, &good], 0)?, stack([&good, &bad, &bad], 0)?], 0)
    };
    let tenths = square([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]]).astype(DType::F32)?;
    for (op, bad) in [
        (MatrixOp::Svd, square([[1.0, f64::NAN], [0.0, 1.0]])),
        (MatrixOp::Cholesky, square([[1.0, 2.0], [2.0, 1.0]])),
        (MatrixOp::CheckHermitian, square([[4.0, 0.0], [2.0, 4.0]])),
        (MatrixOp::SolveFactors, square([[1.0, 2.0], [2.0, 4.0]])),
        (MatrixOp::SolveFactors, tenths),
        (MatrixOp::SolveFactors, Array::ones([50, 50])?),
    ] {
        let operands = [batch(bad)?];
        let error = run(&runtime(), &op.into(), &operands).unwrap_err();
        assert_eq!(MatrixError::of(&error).map(|it| &it.index[..]), Some(&[1, 1][..]), "{error}");
        agree(op, &operands);
    }
    Ok(())
}

#[test]
fn derivatives_pass_through_factorisations_also_where_values_coincide() -> Result<()> {
    let weights = Array::arange(9)?.astype(DType::F64)?.reshape([3, 3])?;
    let rebuilt = |a: Array| {
        let factors = linalg::svd(&a)?;
        (factors.u * factors.s).matmul(&factors.vh)?.multiply(&weights)?.real()?.sum(..)
    };
    let top = |a: Array| {
        linalg::eigh(&(&a + a.transpose([1, 0])?.conj()?))?.vectors.slice(tenloom::s![0, -1])?.abs()
    };
    let repeated = square([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 3.0]]);
    agree_on(grad(rebuilt), &repeated);
    agree_on(grad(top), &random(&[3, 3], DType::F64));
    agree_on(
        grad(|a: Array| linalg::qr(&a)?.q.multiply(&weights)?.sum(..)),
        &random(&[3, 3], DType::F64),
    );
    Ok(())
}

#[test]
fn a_truncation_finds_its_rank_on_the_device() -> Result<()> {
    let kept =
        |a: Array| Ok(linalg::truncated_svd(&a, linalg::Truncation::default().cutoff(1e-8))?.s);
    agree_on(kept, &square([[3.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1e-12]]));
    Ok(())
}
