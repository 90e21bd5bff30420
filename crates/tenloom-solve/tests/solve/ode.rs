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
    let late =
        odeint(|_, y: Array| Ok(-y), Array::scalar(1_f32)?, &vector(&[1e7, 1e7 + 0.25]), usual())?;
    assert_close(&late.result, &vector(&[1.0, (-0.25_f64).exp()]), 1e-4);
    // A solution that starts as a high power has no scale of its own.
    let power = odeint(|t: Array, _| t.pow(7), Array::scalar(0.0)?, &vector(&[0.0, 2.0]), usual())?;
    assert_close(&power.result, &vector(&[0.0, 32.0]), 1e-7);
    Ok(())
}

#[test]
fn a_singularity_ends_the_solution() -> Result<()> {
    let blow_up = |y| odeint(|_, y: Array| y.pow(2), y, &vector(&[0.0, 0.5, 2.0, 3.0]), usual());
    for outcome in both_ways(blow_up, &Array::scalar(1.0)?) {
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("the steps vanish at the time"), "{error}");
        let reached = Solution::<Array>::of_error(&error).unwrap().result;
        assert_close(&reached.slice(s![..2])?, &vector(&[1.0, 2.0]), 1e-7);
        assert!(reached.slice(s![2..])?.isnan()?.all(..)?.item::<bool>()?);
    }
    fails(
        |t: Array| odeint(|_, y| Ok(y), Array::scalar(1.0)?, &t, usual()),
        &vector(&[0.0, f64::NAN]),
        "odeint: the times must be finite",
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

/// The solution is at rest in each, so only the probes can see the force.
#[test]
fn no_other_array_hides_a_derivative_from_the_error_control() -> Result<()> {
    let driven = |force: &dyn Fn(Array) -> Result<Array>, start: Array| {
        odeint(|t: Array, _| force((t * 50).cos()?), start, &vector(&[0.0, 1.0]), usual())?
            .result
            .slice(s![1])?
            .sum(..)
    };
    let expected = Array::scalar(50_f64.sin() / 50.0)?;
    let beside_a_kink = |(q, z): (Array, Array)| {
        grad(|q: Array| driven(&|wave| Ok(&q * wave + z.sqrt()? * z.exp()?), Array::scalar(1.0)?))(
            q,
        )
    };
    assert_close(
        &jit(beside_a_kink).call((Array::scalar(0.0)?, Array::scalar(0.0)?))?,
        &expected,
        1e-5,
    );
    let in_other_units = |p: Array| {
        driven(&|wave| Ok(p.slice(s![0])? * 1e12 + p.slice(s![1])? * wave), Array::scalar(1.0)?)
    };
    assert_close(&grad(in_other_units)(vector(&[1e-12, 0.0]))?.slice(s![1])?, &expected, 1e-4);
    let squared = |p: Array| driven(&|wave| Ok(&p * &p * wave), Array::scalar(0.0)?);
    assert_close(&grad(grad(squared))(Array::scalar(0.0)?)?, &(expected * 2), 1e-4);
    Ok(())
}
