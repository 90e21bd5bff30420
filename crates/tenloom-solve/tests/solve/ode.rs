//! Differential equations whose solutions are known.

use tenloom_array::{Array, Result, grad, jit, jvp, s, vmap};
use tenloom_solve::{Solution, odeint};
use tenloom_tensor::Complex64;

use crate::fixtures::{assert_close, both_ways, fails, gives, usual, vector};

#[test]
fn solutions_are_those_of_the_formulas() -> Result<()> {
    // The times repeat, and turn back.
    let times = vector(&[0.0, 0.5, 0.5, 4.0, -1.0]);
    let spring = |_, (x, v): (Array, Array)| Ok((v, -x));
    let position =
        |x: Array| Ok(odeint(spring, (x.clone(), x.full_like(0)?), &times, usual())?.result.0);
    for size in [1e-30, 1.0] {
        gives(position, &Array::scalar(size)?, &(times.cos()? * size), 1e-6);
    }
    gives(
        vmap(position),
        &vector(&[1.0, 0.0]),
        &(vector(&[1.0, 0.0]).expand_dims(1)? * times.cos()?),
        1e-6,
    );
    let phase =
        |z| odeint(|t, z: Array| Ok(Complex64::I * t * z), z, &times, usual().tolerance(1e-11));
    let found = jit(phase).call(Array::scalar(Complex64::ONE)?)?.result;
    assert_close(&found, &(Complex64::new(0.0, 0.5) * times.pow(2)?).exp()?, 1e-8);
    // A solution that starts as a high power has no scale of its own.
    let power = odeint(|t: Array, _| t.pow(7), Array::scalar(0.0)?, &vector(&[0.0, 2.0]), usual())?;
    assert_close(&power.result, &vector(&[0.0, 32.0]), 1e-7);
    Ok(())
}

#[test]
fn a_singularity_ends_the_solution() -> Result<()> {
    let blow_up = |y| odeint(|_, y: Array| y.pow(2), y, &vector(&[0.0, 0.5, 2.0, 3.0]), usual());
    for outcome in both_ways(blow_up, &Array::scalar(1.0)?) {
        let reached = Solution::<Array>::of_error(&outcome.unwrap_err()).unwrap().result;
        assert_close(&reached.slice(s![..2])?, &vector(&[1.0, 2.0]), 1e-7);
        assert!(reached.slice(s![2..])?.isnan()?.all(..)?.item::<bool>()?);
    }
    fails(
        |t: Array| odeint(|_, y| Ok(y), Array::scalar(1.0)?, &t, usual()),
        &vector(&[0.0, f64::NAN]),
        "odeint: no convergence",
    );
    Ok(())
}

#[test]
fn derivatives_reach_the_start_the_times_and_what_is_captured() -> Result<()> {
    let last = |p: Array| {
        let [start, rate] = [p.slice(s![0])?, p.slice(s![1])?];
        odeint(|_, y: Array| Ok(-&rate * y), start, &p.slice(s![2..])?, usual())?
            .result
            .slice(s![-1])
    };
    // At the equilibrium, the solution alone would allow steps of any length.
    for (start, end) in [(2.0, 1.5), (0.0, 3.0), (2.0, 0.5)] {
        let (p, decay) = (vector(&[start, 3.0, 0.5, end]), (-3.0 * (end - 0.5)).exp());
        let expected = vector(&[1.0, -start * (end - 0.5), 3.0 * start, -3.0 * start]) * decay;
        gives(grad(last), &p, &expected, 1e-6);
        assert_close(&jvp(last)((p.clone(), p.full_like(1)?))?.1, &expected.sum(..)?, 1e-6);
    }
    let driven = |force: Array| {
        odeint(
            |t: Array, _| Ok(&force * (t * 40).cos()?),
            Array::scalar(0.0)?,
            &vector(&[0.0, 1.0]),
            usual().tolerance(1e-10),
        )?
        .result
        .sum(..)
    };
    gives(grad(driven), &Array::scalar(0.0)?, &Array::scalar(40_f64.sin() / 40.0)?, 1e-7);
    Ok(())
}
