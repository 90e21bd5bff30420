//! Infinities, NaN, and sums that leave the range.

use tenloom::ops::{BinaryOp, Op, UnaryOp};
use tenloom::tensor::{Primitive, Scalar};
use tenloom::{Array, Complex64, DType, Runtime, Tensor, default_device};

use crate::adapter::gpu_with;

pub(crate) const SPECIAL: [f64; 11] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

pub(crate) fn tensor(dtype: DType, values: Vec<impl Primitive>) -> Tensor {
    Array::from_vec([values.len()], values).unwrap().astype(dtype).unwrap().to_tensor().unwrap()
}

pub(crate) fn run(runtime: &Runtime, op: &Op, operands: &[Tensor; 2]) -> Tensor {
    let operands = operands.each_ref().map(|x| runtime.upload(x).unwrap());
    let count = if matches!(op, Op::Unary(_)) { 1 } else { 2 };
    runtime.download(&runtime.run_op(op, &operands.each_ref()[..count]).unwrap()[0]).unwrap()
}

/// The CPU's are compared with NumPy's. The reference has none.
#[test]
fn complex_functions_have_the_special_values_of_the_cpu() {
    use UnaryOp::{Abs, Cos, Exp, Log, Log1p, Sign, Sin, Sqrt, Tan, Tanh};
    let Some(gpu) = gpu_with(&[DType::Complex64]) else { return };
    let numbers =
        Vec::from_iter(SPECIAL.into_iter().flat_map(|x| SPECIAL.map(|y| Complex64::new(x, y))));
    let (x, y): (Vec<_>, Vec<_>) =
        numbers.iter().flat_map(|&x| numbers.iter().map(move |&y| (x, y))).unzip();
    let operands = [x, y].map(|values| tensor(DType::Complex64, values));
    let ops = [Abs, Sign, Sqrt, Exp, Log, Log1p, Sin, Cos, Tan, Tanh].map(Op::Unary);
    for op in ops.into_iter().chain([Op::Binary(BinaryOp::Div)]) {
        let [found, expected] =
            [&gpu, default_device().runtime()].map(|runtime| run(runtime, &op, &operands));
        for at in 0..numbers.len().pow(2) {
            let read =
                |x: &Tensor| Complex64::from_scalar(x.view().unwrap().scalar(&[at]).unwrap());
            let (found, expected) = (read(&found), read(&expected));
            // A complex number's error is relative to its modulus.
            let size = |y: f64| if expected.is_finite() { expected.norm() } else { y.abs() };
            let agree = |x: f64, y: f64| {
                x == y
                    || x.is_nan() && y.is_nan()
                    || y.is_finite() && (x - y).abs() <= 1e-15 * size(y)
            };
            let [x, y] = operands.each_ref().map(read).map(Scalar::Complex);
            assert!(
                agree(found.re, expected.re) && agree(found.im, expected.im),
                "{} of {x} and {y} is {found}, not {expected}",
                op.name()
            );
        }
    }
}

#[test]
fn statistics_hold_where_their_sums_leave_the_range() -> tenloom::Result<()> {
    let Some(gpu) = gpu_with(&[]) else { return Ok(()) };
    // The longest needs a second dispatch, which joins scaled sums of different sizes.
    for length in [4, 1000, 40_000] {
        let pattern = || [3.0, 4.0, 0.0, 1e-6].into_iter().cycle().take(length);
        let root = pattern().map(|x: f64| x * x).sum::<f64>().sqrt();
        let mean = pattern().sum::<f64>() / length as f64;
        for scale in [1e-30, 1e-20, 1.0, 1e20, 1e35] {
            let x = Array::from_vec([length], pattern().map(|x| (x * scale) as f32).collect())?;
            let x = x.to(&gpu.device())?;
            for (found, expected) in [(x.norm(..)?, root * scale), (x.mean(..)?, mean * scale)] {
                let found = f64::from(found.item::<f32>()?);
                assert!((found / expected - 1.0).abs() < 2e-6, "{length}: {found} for {expected}");
            }
        }
    }
    Ok(())
}
