//! Finds a pendulum's stiffness and damping from noisy angles, by differentiating through its integrator.
//!
//! The trajectory is a `scan` of Runge-Kutta steps. Its Jacobian by the two parameters drives Gauss-Newton.
//! The plot goes to `pendulum.svg`, or to the path that is given.

mod plot;

use tenloom::{
    Array, DType, Mode, Result, ScanOptions, jacobians, jit, s, scan_with, stack, value_and_grad,
};

use plot::{Mark, Panel, Series};

const STEPS: usize = 120;
const STEP: f64 = 0.05;
const TRUTH: [f64; 2] = [9.81, 0.4];
const NOISE: f64 = 0.05;

/// The angle after each step, from rest at 2 radians.
fn angles(parameters: Array) -> Result<Array> {
    let (stiffness, damping) = (parameters.slice(s![0])?, parameters.slice(s![1])?);
    let slope = |state: &Array| {
        let (angle, speed) = (state.slice(s![0])?, state.slice(s![1])?);
        stack([&speed, &(-&stiffness * angle.sin()? - &damping * &speed)], 0)
    };
    let step = |state: Array, ()| {
        let first = slope(&state)?;
        let second = slope(&(&state + &first * (STEP / 2.0)))?;
        let third = slope(&(&state + &second * (STEP / 2.0)))?;
        let fourth = slope(&(&state + &third * STEP))?;
        let next = state + (first + 2.0 * (second + third) + fourth) * (STEP / 6.0);
        Ok((next.clone(), next.slice(s![0])?))
    };
    let start = Array::from_vec([2], vec![2.0, 0.0])?;
    Ok(scan_with(step, start, (), ScanOptions::default().length(STEPS))?.1)
}

/// The solution of two linear equations.
fn solve(matrix: &[f64], right: &[f64]) -> Result<Array> {
    let determinant = matrix[0] * matrix[3] - matrix[1] * matrix[2];
    let scaled =
        [matrix[3] * right[0] - matrix[1] * right[1], matrix[0] * right[1] - matrix[2] * right[0]];
    Array::from_vec([2], scaled.into())?.divide(determinant)
}

/// The fitted parameters, and the plot.
fn fit() -> Result<(Vec<f64>, String)> {
    let trajectory = jit(angles);
    let observed = trajectory.call(Array::from_vec([2], TRUTH.into())?)?
        + NOISE * Array::normal([STEPS], DType::F64, 1)?;
    let misfit = |parameters| Ok(0.5 * (angles(parameters)? - &observed).sum_of_squares(..)?);
    let linearise = jit(|parameters: Array| {
        let sensitivity = jacobians(angles, Mode::Forward)(parameters.clone())?.remove(0);
        Ok((value_and_grad(misfit)(parameters)?, sensitivity.transpose(..)?.matmul(&sensitivity)?))
    });

    let guess = Array::from_vec([2], vec![7.0, 1.0])?;
    let (mut parameters, mut history) = (guess.clone(), Vec::new());
    for _ in 0..12 {
        let ((value, gradient), curvature) = linearise.call(parameters.clone())?;
        println!("misfit {:8.4} at {parameters}", value.item::<f64>()?);
        history.push(value.item::<f64>()?.log10());
        // Whole steps overshoot while the guess is out of phase.
        parameters -= 0.7 * solve(&curvature.to_vec()?, &gradient.to_vec()?)?;
    }

    let times = || (1..=STEPS).map(|step| step as f64 * STEP);
    let curves = vec![
        Series::new("observed", Mark::Dots, times(), observed.to_vec()?),
        Series::new("fitted", Mark::Line, times(), trajectory.call(parameters.clone())?.to_vec()?),
        Series::new("first guess", Mark::Line, times(), trajectory.call(guess)?.to_vec()?),
    ];
    let progress = vec![Series::new("", Mark::Line, (0..).map(f64::from), history)];
    let panels = [
        Panel { title: "Angle", x_label: "time", series: curves },
        Panel { title: "log10 of the misfit", x_label: "iteration", series: progress },
    ];
    Ok((parameters.to_vec()?, plot::svg(&panels)))
}

fn main() -> Result<()> {
    let ((fitted, plot), path) = (fit()?, std::env::args().nth(1).unwrap_or("pendulum.svg".into()));
    println!("Fitted {fitted:.3?}, where the truth is {TRUTH:?}. The plot is {path}.");
    Ok(std::fs::write(path, plot)?)
}

#[test]
fn the_fit_finds_the_truth() {
    let (fitted, _) = fit().unwrap();
    assert!(
        fitted.iter().zip(TRUTH).all(|(found, truth)| (found / truth - 1.0).abs() < 0.03),
        "{fitted:?}"
    );
}
