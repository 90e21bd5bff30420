//! Differentiation and batching.

#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
#[allow(dead_code)]
mod draw;
#[path = "../compiled/generator.rs"]
mod generator;
#[path = "../../../tenloom-cpu/tests/ops/table.rs"]
#[allow(dead_code)]
mod table;

mod batching;
mod cases;
mod control;
mod custom;
mod every_op;
mod growth;
mod nesting;
mod networks;
mod oracles;
mod products;
mod range;
mod repeated;
mod zeros;

use tenloom_array::{Array, Result, jit};
use tenloom_tensor::DType;

fn scalar(value: f64) -> Array {
    Array::scalar(value).unwrap()
}

fn vector(values: &[f64]) -> Array {
    Array::from_vec([values.len()], values.into()).unwrap()
}

fn normal<const N: usize>(shape: [usize; N], seed: u64) -> Array {
    Array::normal(shape, DType::F64, seed).unwrap()
}

#[track_caller]
fn assert_close(found: &Array, expected: &Array) {
    assert_eq!(found.shape().unwrap(), expected.shape().unwrap());
    let size = |x: &Array| x.norm(..).unwrap().item::<f64>().unwrap();
    assert!(size(&(found - expected)) <= 1e-13 * size(expected), "{found} is not {expected}");
}

/// Eagerly and under `jit`, in row-major order.
#[track_caller]
fn gives(function: impl Fn(Array) -> Result<Array>, at: Array, expected: &[f64]) {
    for found in [function(at.clone()), jit(&function).call(at)] {
        assert_close(&found.unwrap().ravel().unwrap(), &vector(expected));
    }
}

#[track_caller]
fn fails<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(message.contains(cause), "{message}");
}
