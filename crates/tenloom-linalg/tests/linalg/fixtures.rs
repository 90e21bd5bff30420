//! Matrices to test with, and ways to compare them.

use tenloom_array::{Array, Result, jit};
use tenloom_linalg::qr;
use tenloom_tensor::DType;

pub(crate) const DTYPES: [DType; 2] = [DType::F64, DType::Complex64];

pub(crate) fn random(shape: &[usize], dtype: DType, seed: usize) -> Array {
    Array::normal(shape, dtype, seed).unwrap()
}

pub(crate) fn square<const N: usize>(rows: [[f64; N]; N]) -> Array {
    Array::from_vec([N, N], rows.as_flattened().to_vec()).unwrap()
}

pub(crate) fn diagonal(values: &[f64]) -> Array {
    Array::from_vec([values.len()], values.to_vec()).unwrap().embed_diagonal().unwrap()
}

pub(crate) fn adjoint(a: &Array) -> Result<Array> {
    a.swapaxes(-1, -2)?.conj()
}

/// `u · diag(values) · vh`.
pub(crate) fn composed(u: &Array, values: &Array, vh: &Array) -> Result<Array> {
    u.multiply(values.expand_dims(-2)?)?.matmul(vh)
}

/// A matrix with these singular values in random bases. If the two seeds agree, they are its eigenvalues.
pub(crate) fn rotated(values: &[f64], shape: [usize; 2], dtype: DType, seeds: [usize; 2]) -> Array {
    let [u, v] = [0, 1].map(|i| qr(&random(&[shape[i], values.len()], dtype, seeds[i])).unwrap().q);
    u.matmul(&diagonal(values)).unwrap().matmul(&adjoint(&v).unwrap()).unwrap()
}

pub(crate) fn largest(x: &Array) -> f64 {
    let moduli = x.astype(DType::Complex64).unwrap().abs().unwrap().to_vec::<f64>().unwrap();
    moduli.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// Relative to the largest element that is expected, or absolute if all are zero.
#[track_caller]
pub(crate) fn assert_close(found: &Array, expected: &Array, tolerance: f64, what: &str) {
    assert_eq!(found.shape().unwrap(), expected.shape().unwrap(), "{what}");
    let (error, size) = (largest(&(found - expected)), largest(expected));
    let allowed = tolerance * if size == 0.0 { 1.0 } else { size };
    assert!(error <= allowed, "{what}: off by {error:e}, where {allowed:e} is allowed");
}

pub(crate) fn hermitian_part(a: &Array) -> Result<Array> {
    a.add(adjoint(a)?)?.multiply(0.5)
}

/// 1, 2, 3, ... in the shape and dtype of a matrix.
pub(crate) fn counting(like: &Array) -> Result<Array> {
    let count = like.dim(-1)? * like.dim(-2)?;
    Array::arange(count)?.add(1)?.astype(like.dtype())?.reshape([like.dim(-2)?, like.dim(-1)?])
}

/// What a function gives eagerly, and under `jit`.
pub(crate) fn both_ways(
    function: impl Fn(Array) -> Result<Array>,
    at: &Array,
) -> [Result<Array>; 2] {
    [function(at.clone()), jit(&function).call(at.clone())]
}

#[track_caller]
pub(crate) fn gives(
    function: impl Fn(Array) -> Result<Array>,
    at: &Array,
    expected: &Array,
    tolerance: f64,
) {
    for found in both_ways(function, at) {
        assert_close(&found.unwrap(), expected, tolerance, &format!("at {at}"));
    }
}

#[track_caller]
pub(crate) fn fails(function: impl Fn(Array) -> Result<Array>, at: &Array, cause: &str) {
    for outcome in both_ways(function, at) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
