//! Factorisations and their gradients, beside the CPU's own. The exports call LAPACK, which shares no code with those.

use tenloom_array::{Array, Result, concatenate, grad, jit, s, stack};
use tenloom_linalg::{
    BlockDiagonal, Hermitian, Truncation, det, eig, eigh_with, eigvalsh_with, full_svd, lu,
    pivoted_qr, qr, slogdet, solve, svd, svdvals, truncated_eigh_with, truncated_svd,
};
use tenloom_stablehlo::export;
use tenloom_tensor::DType::{self, Complex32, Complex64, F32, F64};

use crate::Exported;

type Function = fn(&Array) -> Result<Vec<Array>>;

/// With one row or column too many, even the extra vector of `full_svd` is unique.
fn rectangular(a: &Array) -> Result<Vec<Array>> {
    let (thin, full, qr, pivoted, lu) = (svd(a)?, full_svd(a)?, qr(a)?, pivoted_qr(a)?, lu(a)?);
    let kept = truncated_svd(a, Truncation::default().max_rank(2))?;
    let singular = [thin.u, thin.s, thin.vh, kept.vh, full.u, full.vh, svdvals(a)?];
    let triangular = [qr.q, qr.r, pivoted.q, pivoted.r, pivoted.columns, lu.l, lu.u, lu.rows];
    Ok(singular.into_iter().chain(triangular).collect())
}

fn square(a: &Array) -> Result<Vec<Array>> {
    let (hermitian, general, log) = (eigh_with(a, Hermitian::Part)?, eig(a)?, slogdet(a)?);
    let values = eigvalsh_with(a, Hermitian::Part)?;
    let pairs = [hermitian.vectors, hermitian.values, general.vectors, general.values];
    Ok(pairs.into_iter().chain([values, det(a)?, log.sign, log.log_abs]).collect())
}

fn grouped(elements: &Array) -> Result<Vec<Array>> {
    let blocks = BlockDiagonal::new(elements, vec![[3, 2], [1, 1], [2, 3]])?;
    Ok([blocks.svd()?.keep(&[1, 0, 2], None)?.factors, vec![blocks.qr()?.q]].concat())
}

/// The gradient of a sum that depends on every element of the result.
fn gradient(a: &Array, function: impl Fn(&Array) -> Result<Array>) -> Result<Vec<Array>> {
    Ok(vec![grad(|a: Array| function(&a)?.real()?.exp()?.sum(..))(a.clone())?])
}

fn of_a_vector(a: &Array) -> Result<Vec<Array>> {
    let largest = Truncation::default().max_rank(1);
    gradient(a, |a| Ok(truncated_eigh_with(a, largest, Hermitian::Part)?.vectors))
}

/// Single vectors have no derivative at repeated values, but this has.
fn of_a_rebuilt_matrix(a: &Array) -> Result<Vec<Array>> {
    gradient(a, |a| {
        let it = eigh_with(a, Hermitian::Part)?;
        let scaled = &it.vectors * it.values.log()?.expand_dims(-2)?;
        scaled.matmul(&it.vectors.swapaxes(-1, -2)?)
    })
}

/// Elements grow under partial pivoting, so the constant factors of this matrix come from complete pivoting.
fn with_constant_factors(b: &Array) -> Result<Vec<Array>> {
    let growing = Array::eye(12)? - Array::ones([12, 12])?.tril(-1)?;
    let a = concatenate([growing.slice(s![.., ..11])?, Array::ones([12, 1])?], 1)?;
    Ok([vec![solve(&a, b)?], gradient(b, |b| solve(&a, b))?].concat())
}

/// Results are made complex, so that an error counts relative to 1 and not to an element that is nearly 0.
fn complex(results: Vec<Array>, like: &Array) -> Result<Vec<Array>> {
    let dtype = if like.dtype().real() == F32 { Complex32 } else { Complex64 };
    results.iter().map(|y| y.astype(dtype)).collect()
}

fn exported(name: &str, function: Function, a: Array, expected: Vec<Array>) -> Result<Exported> {
    let program = jit(|a: Array| complex(function(&a)?, &a)).program(a.clone())?;
    Ok(Exported {
        name: name.into(),
        operands: vec![a.to_tensor()?],
        ulps: 256.0,
        text: export(&program, &[&a.shape()?]).unwrap(),
        expected: complex(expected, &a)?.iter().map(Array::to_tensor).collect::<Result<_>>()?,
    })
}

fn agreeing(name: &str, function: Function, a: Array) -> Result<Exported> {
    exported(name, function, a.clone(), function(&a)?)
}

/// A batch of a good matrix, and of one for which the CPU fails and the export must give NaN.
fn failing(name: &str, function: Function, bad: Array) -> Result<Exported> {
    assert!(function(&bad).is_err(), "{name}");
    let good = Array::normal(bad.shape()?, bad.dtype(), 1)?;
    let with_nan = |y: &Array| stack([y, &y.full_like(f64::NAN)?], 0);
    let expected = function(&good)?.iter().map(with_nan).collect::<Result<_>>()?;
    exported(name, function, stack([good, bad], 0)?, expected)
}

/// For the tests that run exports, here and in XLA.
pub(crate) fn exports() -> Vec<Exported> {
    let random = |shape: &[usize], dtype: DType| Array::normal(shape, dtype, 0).unwrap();
    let matrix = |elements: [f64; 4]| Array::from_vec([2, 2], elements.into()).unwrap();
    let (repeated, singular) = (matrix([2.0, 0.0, 0.0, 2.0]), matrix([1.0, 2.0, 2.0, 4.0]));
    let nearly = matrix([1.0, 1.0, 1.0, 1.0 + f64::from(f32::EPSILON)]);
    let solution: Function = |a| Ok(vec![solve(a, &a.exp()?)?]);
    let values: Function = |a| Ok(vec![svdvals(a)?, eig(a)?.values, qr(a)?.r, det(a)?]);
    let determinants: Function = |a| Ok([vec![slogdet(a)?.sign], gradient(a, det)?].concat());
    let scales = Array::from_vec([4], vec![1e200, 1e200, 1e-200, 1e-200]).unwrap();
    [
        agreeing("tall", rectangular, random(&[2, 4, 3], F32)),
        agreeing("wide", rectangular, random(&[3, 4], Complex64)),
        agreeing("real", square, random(&[2, 2, 4, 4], F64)),
        agreeing("complex", square, random(&[3, 3], Complex32)),
        agreeing("grouped", grouped, random(&[13], F64)),
        agreeing("gradient of a vector", of_a_vector, random(&[2, 3, 3], Complex64)),
        agreeing("gradient at repeated values", of_a_rebuilt_matrix, repeated.clone()),
        agreeing("singular determinant", determinants, stack([&repeated, &singular], 0).unwrap()),
        agreeing("determinant in range", |a| Ok(vec![det(a)?]), scales.embed_diagonal().unwrap()),
        agreeing("constant factors", with_constant_factors, random(&[12, 2], F64)),
        failing("not finite", values, matrix([1.0, f64::INFINITY, 0.0, 1.0])),
        failing("singular in single precision", solution, nearly.astype(Complex32).unwrap()),
        failing("a vector of a repeated value", of_a_vector, repeated),
        failing("deficient", |a| gradient(a, |a| Ok(lu(a)?.l)), matrix([0.0, 1.0, 0.0, 2.0])),
    ]
    .map(Result::unwrap)
    .into()
}
