//! Statistics and derivatives at the ends of a dtype's range, and in the tails of functions.

use tenloom_array::{Array, Ddof, Result, grad, hvp, jit, jvp, s, value_and_grad};
use tenloom_tensor::{Complex64, DType};

use crate::{gives, scalar, vector};

type Function = fn(&Array) -> Result<Array>;

/// Each element to a relative tolerance, eagerly and under `jit`.
#[track_caller]
fn agrees(function: impl Fn(Array) -> Result<Array>, at: &Array, expected: &Array, tolerance: f64) {
    for found in [function(at.clone()), jit(&function).call(at.clone())] {
        let found = found.unwrap().astype(DType::Complex64).unwrap();
        let is_near =
            (&found - expected).abs().unwrap().less_equal(expected.abs().unwrap() * tolerance);
        assert!(
            is_near.unwrap().all(..).unwrap().item::<bool>().unwrap(),
            "{found} is not {expected}"
        );
    }
}

fn single(values: &[f64]) -> Array {
    vector(values).astype(DType::F32).unwrap()
}

#[test]
fn statistics_whose_sums_would_leave_the_range() {
    let cases: [(Function, &[f64], f64); 10] = [
        (|x| x.norm(..), &[3e19, 4e19], 5e19),
        (|x| x.norm(..), &[3e-24, 4e-24], 5e-24),
        (|x| x.std(..), &[-3e19, 3e19], 3e19),
        (|x| x.std(..), &[3e38, -3e38, -3e38], 8_f64.sqrt() * 1e38),
        (|x| x.std_with(.., Ddof(1)), &[-1e-30, 0.0, 1e-30], 1e-30),
        (|x| x.var(..), &[1e7, 1e7 + 1.0, 1e7 + 1.0], 2.0 / 9.0),
        (|x| x.std(..), &[1e7, 1e7 + 1.0, 1e7 + 1.0], 2_f64.sqrt() / 3.0),
        (|x| x.var(..), &[-1.5e19, 1.5e19, -1.5e19, 1.5e19], 2.25e38),
        (|x| x.var(..), &[1.1e38; 7], 0.0),
        (|x| x.mean(..), &[3e38, 3e38, -1.5e38], 1.5e38),
    ];
    for (function, values, expected) in cases {
        agrees(|x| function(&x), &single(values), &scalar(expected), 1e-6);
    }
    agrees(grad(|x: Array| x.norm(..)), &single(&[3e19, 4e19]), &vector(&[0.6, 0.8]), 1e-6);
}

#[test]
fn statistics_scale_as_their_elements_do() -> Result<()> {
    type Statistic = fn(&Array, usize) -> Result<Array>;
    let statistics: [(Statistic, i32); 4] = [
        (|x, axis| x.mean(axis), 1),
        (|x, axis| x.norm(axis), 1),
        (|x, axis| x.std(axis), 1),
        (|x, axis| x.var(axis), 2),
    ];
    let dtypes =
        [(DType::F32, 124, 1e-5), (DType::Complex32, 124, 1e-5), (DType::F64, 1020, 1e-13)];
    // Short and long rows and columns, and a fold that is split between tasks.
    for (seed, (shape, axis)) in
        [([700, 3], 1), ([5, 3000], 1), ([3000, 5], 0), ([40, 900], 0), ([3, 150_000], 1)]
            .into_iter()
            .enumerate()
    {
        for (dtype, reach, tolerance) in dtypes {
            let x = Array::normal(shape, dtype, seed)?.tanh()?.astype(dtype)?;
            let x = x.divide(x.abs()?.maximum(1)?)?.add(3)?;
            for (statistic, power) in statistics {
                // Each lane has a scale of its own, as far as its norm stays in range.
                let exponents = Array::arange(shape[1 - axis])?
                    .remainder(3)?
                    .subtract(1)?
                    .multiply((reach - 9) / power)?;
                let scales = Array::scalar(2.0)?.pow(exponents)?;
                let scaled = x.multiply(scales.astype(dtype.real())?.expand_dims(axis)?)?;
                let expected = statistic(&x, axis)?.multiply(scales.pow(power)?)?;
                agrees(|x| statistic(&x, axis), &scaled, &expected, tolerance);
            }
        }
    }
    let largest = Array::full([3, 150_000], f64::MAX / 2.0)?;
    agrees(|x| x.mean(1), &largest, &vector(&[f64::MAX / 2.0; 3]), 1e-14);
    // The deviations overwrite an array that a second attempt at their norm would need.
    let in_a_chain = |x: Array| {
        let doubled = x.cumsum(0)? * 2;
        Ok(doubled.norm(..)? + doubled.slice(s![0])? * 0.0 + doubled.cumsum(0)?.slice(s![0])? * 0.0)
    };
    let first = Array::zeros([1 << 16])?.with_slice(s![0], 1e200)?;
    agrees(in_a_chain, &first, &scalar(512e200), 1e-14);
    Ok(())
}

#[test]
fn saturating_functions_keep_the_digits_of_their_slopes() -> Result<()> {
    type Slope = fn(f64) -> f64;
    let cases: [(Function, Slope); 6] = [
        (Array::tanh, |x| x.cosh().powi(-2)),
        (Array::logistic, |x| (2.0 * (x / 2.0).cosh()).powi(-2)),
        (Array::expm1, f64::exp),
        (Array::atan, |x| 1.0 / (1.0 + x * x)),
        (Array::asinh, |x| 1.0 / x.hypot(1.0)),
        (
            |x| tenloom_array::stack([x, &x.full_like(0)?], 0)?.softmax(0)?.slice(s![0]),
            |x| (2.0 * (x / 2.0).cosh()).powi(-2),
        ),
    ];
    for (dtype, far, tolerance) in [(DType::F32, 40.0, 2e-6), (DType::F64, 300.0, 1e-14)] {
        let points = [-far, -20.0, -8.0, -0.5, 0.0, 1e-10, 8.0, 10.0, 20.0, far];
        for (function, slope) in cases {
            let (x, expected) = (vector(&points).astype(dtype)?, vector(&points.map(slope)));
            agrees(grad(|x| function(&x)?.sum(..)), &x, &expected, tolerance);
            agrees(
                |x| Ok(jvp(|x| function(&x))((x.clone(), x.full_like(1)?))?.1),
                &x,
                &expected,
                tolerance,
            );
        }
    }
    let z = Complex64::new(0.5, 30.0);
    let tangent = |z: Array| Ok(jvp(|z: Array| z.tan())((z.clone(), z.full_like(1)?))?.1);
    agrees(tangent, &Array::scalar(z)?, &Array::scalar(z.cos().powi(-2))?, 1e-14);
    gives(grad(grad(grad(|x: Array| x.tanh()))), scalar(0.0), &[-2.0]);
    gives(grad(|x: Array| x.logsumexp(..)), vector(&[1.0, f64::INFINITY]), &[0.0, 1.0]);
    Ok(())
}

#[test]
fn second_derivatives_hold_across_the_range() {
    let along_first = |f: fn(Array) -> Result<Array>| move |x| hvp(f)((x, single(&[1.0, 0.0])));
    for scale in [1e-30, 1e23, 1e30] {
        let (at, expected) =
            (single(&[3.0 * scale, 4.0 * scale]), vector(&[0.128, -0.096]) / scale);
        agrees(along_first(|x| x.norm(..)), &at, &expected, 1e-5);
    }
    let tail = vector(&[1.0, -1.0]) * (-30_f64).exp();
    agrees(along_first(|x| x.logsumexp(..)), &single(&[30.0, 0.0]), &tail, 1e-5);
}

#[test]
fn a_square_has_the_same_value_under_a_derivative() -> Result<()> {
    let half = |values| vector(values).astype(DType::F16);
    let cases: [(Function, Array, f64); 4] = [
        (|x| x.norm(..)?.astype(DType::F32)?.pow(2), half(&[300.0, 400.0])?, 250_000.0),
        (
            |x| x.abs()?.astype(DType::F32)?.pow(2)?.sum(..),
            half(&[1.0 / 16384.0])?,
            0.5_f64.powi(28),
        ),
        (|x| (x.abs()? * single(&[1.0, 0.0])).pow(2)?.sum(..), single(&[1.0, 4e20]), 1.0),
        (|x| (x.norm(..)? / 1e-25).pow(2), single(&[0.0, 0.0]), 0.0),
    ];
    for (function, at, expected) in cases {
        agrees(|x| Ok(value_and_grad(|x| function(&x))(x)?.0), &at, &scalar(expected), 1e-6);
    }
    Ok(())
}
