//! Problems to test with, and ways to compare results.

use tenloom_array::{Array, Result, Tree, jit};
use tenloom_linalg::qr;
use tenloom_solve::Options;
use tenloom_tensor::DType;

pub(crate) const DTYPES: [DType; 2] = [DType::F64, DType::Complex64];

pub(crate) fn usual() -> Options {
    Options::default()
}

pub(crate) fn random(shape: &[usize], dtype: DType, seed: usize) -> Array {
    Array::normal(shape, dtype, seed).unwrap()
}

pub(crate) fn vector(values: &[f64]) -> Array {
    Array::from_vec([values.len()], values.to_vec()).unwrap()
}

/// A Hermitian matrix with these eigenvalues, in a random basis.
pub(crate) fn with_spectrum(values: &[f64], dtype: DType) -> Result<Array> {
    let basis = qr(&random(&[values.len(); 2], dtype, 7))?.q;
    (&basis * vector(values)).matmul(&basis.adjoint()?)
}

pub(crate) fn times(a: &Array) -> impl Fn(Array) -> Result<Array> + Copy {
    |x| a.matmul(&x)
}

/// What a function gives eagerly, and under `jit`.
pub(crate) fn both_ways<In: Tree + Clone, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    at: &In,
) -> [Result<Out>; 2] {
    [function(at.clone()), jit(&function).call(at.clone())]
}

/// Relative to the norm of what is expected, or absolute if that is zero.
#[track_caller]
pub(crate) fn assert_close(found: &Array, expected: &Array, tolerance: f64) {
    assert_eq!(found.shape().unwrap(), expected.shape().unwrap());
    let norm =
        |x: &Array| x.astype(DType::Complex64).and_then(|x| x.norm(..)?.item::<f64>()).unwrap();
    let (error, size) = (norm(&(found - expected)), norm(expected));
    assert!(
        error <= tolerance * if size == 0.0 { 1.0 } else { size },
        "off by {error:e}: {found}, not {expected}"
    );
}

#[track_caller]
pub(crate) fn gives<In: Tree + Clone>(
    function: impl Fn(In) -> Result<Array>,
    at: &In,
    expected: &Array,
    tolerance: f64,
) {
    for found in both_ways(function, at) {
        assert_close(&found.unwrap(), expected, tolerance);
    }
}

#[track_caller]
pub(crate) fn fails<In: Tree + Clone, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    at: &In,
    cause: &str,
) {
    for outcome in both_ways(function, at) {
        let message = outcome.map(drop).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
