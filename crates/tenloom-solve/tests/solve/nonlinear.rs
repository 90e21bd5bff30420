//! Fixed points and minima.

use std::ops::ControlFlow;

use tenloom_array::{Array, Result, s, vmap};
use tenloom_linalg::solve;
use tenloom_solve::{
    Adam, Method, Minimum, Progress, Solution, fixed_point, minimize, minimize_with,
};
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{
    assert_close, both_ways, fails, gives, random, usual, vector, with_spectrum,
};

#[test]
fn acceleration_reaches_the_same_fixed_point_sooner() -> Result<()> {
    let a =
        with_spectrum(&Vec::from_iter((0..20).map(|i| 0.99 * 0.7_f64.powi(i))), DType::Complex64)?;
    let b = random(&[20], DType::Complex64, 0);
    let (exact, affine) = (solve(&(Array::eye(20)? - &a), &b)?, |x: Array| a.matmul(&x)?.add(&b));
    for (history, iterations) in [(0, 1000..3000), (10, 1..80)] {
        for found in both_ways(|x| fixed_point(affine, x, usual().history(history)), &b) {
            let found = found?;
            assert_close(&found.result, &exact, 2e-8);
            assert!(iterations.contains(&found.iterations.item::<i64>()?), "{}", found.iterations);
        }
    }
    let halving = |offset: f64, options| {
        move |x| Ok(fixed_point(|x: Array| Ok(x / 2 + offset), x, options)?.result)
    };
    gives(halving(1e-30, usual()), &vector(&[1.0]), &vector(&[2e-30]), 1e-9);
    gives(
        halving(0.0, usual().absolute_tolerance(1e-12).max_iterations(50)),
        &vector(&[1.0]),
        &vector(&[0.0]),
        2e-12,
    );
    fails(
        |x| fixed_point(|x: Array| x.pow(2)?.add(1), x, usual()),
        &vector(&[1.0]),
        "the function's result has a NaN or an infinity",
    );
    fails(
        |x| fixed_point(|x: Array| x.multiply(Complex64::I), x, usual()),
        &vector(&[1.0]),
        "must agree in structure, dtypes",
    );
    Ok(())
}

fn rosenbrock(x: Array) -> Result<Array> {
    let (first, rest) = (x.slice(s![..-1])?, x.slice(s![1..])?);
    ((rest - first.pow(2)?).pow(2)? * 100 + (1.0 - first).pow(2)?).sum(..)
}

#[test]
fn lbfgs_follows_a_curved_valley() -> Result<()> {
    for found in both_ways(|x| minimize(rosenbrock, x, usual()), &vector(&[-1.2, 1.0])) {
        let found = found?;
        assert_close(&found.result.point, &Array::ones([2])?, 1e-8);
        assert!(found.iterations.item::<i64>()? < 50 && found.result.value.item::<f64>()? < 1e-16);
    }
    let starts = random(&[3, 2], DType::F64, 0);
    gives(
        vmap(|x| Ok(minimize(rosenbrock, x, usual())?.result.point)),
        &starts,
        &Array::ones([3, 2])?,
        1e-7,
    );
    Ok(())
}

#[test]
fn a_minimum_may_be_complex_or_beside_a_pole() -> Result<()> {
    let target = Complex64::new(1.0, -2.0);
    // The first trial leaves the logarithm's domain, and the constant hides the last decreases in rounding.
    let cost = |(z, x): (Array, Array)| Ok((z - target).abs()?.pow(2)? + &x * 50 - x.log()? + 1e6);
    let (z, x) = minimize(cost, (Array::scalar(Complex64::ZERO)?, Array::scalar(0.3)?), usual())?
        .result
        .point;
    assert_close(&z, &Array::scalar(target)?, 1e-8);
    assert_close(&x, &Array::scalar(0.02)?, 1e-8);
    fails(
        |x| minimize(|x: Array| x.sum(..), x, usual().max_iterations(3)),
        &vector(&[1.0]),
        "minimize: no convergence",
    );
    fails(
        |x| minimize(|x: Array| x.log()?.sum(..), x, usual()),
        &vector(&[-1.0]),
        "the residual is NaN",
    );
    fails(
        |x| minimize(|x: Array| Ok(x), x, usual()),
        &vector(&[1.0]),
        "minimize: the function's result must be one float",
    );
    Ok(())
}

#[test]
fn a_callback_sees_each_step_and_can_stop() -> Result<()> {
    let mut values = Vec::new();
    let watch = |progress: Progress<Array>| {
        values.push(progress.value);
        assert_eq!(progress.iterations, values.len());
        if values.len() == 7 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let found = minimize_with(rosenbrock, vector(&[-1.2, 1.0]), Method::Lbfgs, usual(), watch)?;
    assert!(values.is_sorted_by(|x, y| x > y) && !found.converged.item::<bool>()?);
    assert_eq!((values.len(), found.result.value.item::<f64>()?), (7, values[6]));
    Ok(())
}

#[test]
fn adam_takes_the_steps_of_its_formula() -> Result<()> {
    let (mut x, mut mean, mut square) = (2.0_f64, 0.0, 0.0);
    for step in 1..=5 {
        let gradient = 4.0 * x.powi(3);
        (mean, square) =
            (0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient);
        x -= 0.1 * mean
            / (1.0 - 0.9_f64.powi(step))
            / ((square / (1.0 - 0.999_f64.powi(step))).sqrt() + 1e-8);
    }
    let (method, go_on) = (Method::Adam(Adam::new(0.1)), |_| ControlFlow::Continue(()));
    let error = minimize_with(
        |x: Array| x.pow(4),
        Array::scalar(2.0)?,
        method,
        usual().max_iterations(5),
        go_on,
    )
    .unwrap_err();
    assert_close(
        &Solution::<Minimum<Array>>::of_error(&error).unwrap().result.point,
        &Array::scalar(x)?,
        1e-14,
    );
    Ok(())
}
