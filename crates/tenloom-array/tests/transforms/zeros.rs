//! Zeros that meet an infinite partial, and smooth functions that are written through a kink.

use tenloom_array::{
    Array, Result, checkpoint, cond, custom_jvp, einsum, grad, hessian, jacobians, jit, jvp, run,
    s, scan, select, vmap,
};
use tenloom_ops::{Mode, ScatterOp};
use tenloom_tensor::DType;

use crate::{fails, gives, scalar, vector};

type Function = fn(Array) -> Result<Array>;

/// The derivative along the first element.
fn slope(
    function: impl Fn(Array) -> Result<Array> + Copy,
    mode: Mode,
) -> impl Fn(Array) -> Result<Array> + Copy {
    move |x| match mode {
        Mode::Reverse => grad(function)(x)?.slice(s![0]),
        Mode::Forward => Ok(jvp(function)((x.clone(), x.full_like(0)?.with_slice(s![0], 1)?))?.1),
    }
}

const MODES: [Mode; 2] = [Mode::Forward, Mode::Reverse];

#[track_caller]
fn is_right_or_nan(
    function: impl Fn(Array) -> Result<Array>,
    at: Array,
    expected: f64,
    what: &str,
) {
    for found in [function(at.clone()), jit(&function).call(at)] {
        let found = found.unwrap().item::<f64>().unwrap();
        assert!(
            found.is_nan() || (found - expected).abs() < 1e-12,
            "{what}: {found}, not {expected}"
        );
    }
}

/// Each is the identity on a vector, written so that zeros of both kinds pass through many ops.
const DETOURS: &[Function] = &[
    Ok,
    |y| y.flip(0)?.pad([(1, 0)], 0)?.slice(s![1..])?.flip(0),
    |y| y.take(&Array::arange(y.dim(0)?)?, 0),
    |y| y.full_like(0)?.put(ScatterOp::Add, &Array::arange(y.dim(0)?)?, &y, 0),
    |y| select(&y.greater(-1)?, &y, 7),
    |y| y.maximum(-1),
    |y| y.embed_diagonal()?.sum(0),
    |y| vmap(|y: Array| Ok(y * 2 / 2))(y),
    |y| checkpoint(|y: Array| Ok(y * 1))(y),
    |y| cond(&y.sum(..)?.greater(-1)?, || Ok(&y * 1), || Ok(&y * 2)),
    |y| Ok(scan(|(), y: Array| Ok(((), y * 1)), (), y)?.1),
    |y| Ok(scan(|y: Array, _: Array| Ok((y * 1, ())), y, Array::ones([2])?)?.0),
    |y| custom_jvp(|y: Array| Ok(y), |_, _, t| Ok(t))(y),
];

#[test]
fn a_value_that_happens_to_be_zero_hides_no_infinite_partial() {
    // The two functions undo each other.
    let inverses: [[Function; 2]; 6] = [
        [|x| x.sqrt(), |y| y.pow(2)],
        [|x| x.pow(0.25), |y| Ok(&y * &y * &y * &y)],
        [|x| x.pow(3), |y| y.cbrt()],
        [|x| x.log(), |y| y.exp()],
        [|x| x.sqrt(), |y| Ok(1.0 - (&y + 1) * (1.0 - &y))],
        [|x| custom_jvp(|x: Array| x.sqrt(), |_, y, t| Ok(t * (0.5 / y)))(x), |y| Ok(&y * &y)],
    ];
    for (i, [inner, outer]) in inverses.into_iter().enumerate() {
        for (j, detour) in DETOURS.iter().enumerate().filter(|&(j, _)| i != 3 || j < 4) {
            let first = |x| outer(detour(inner(x)?)?)?.slice(s![0]);
            for mode in MODES {
                is_right_or_nan(
                    slope(first, mode),
                    vector(&[0.0, 1.0]),
                    1.0,
                    &format!("pair {i}, detour {j}, {mode:?}"),
                );
            }
        }
    }
    let dot = |x: Array| einsum("i,i", [&x.sqrt()?; 2]);
    is_right_or_nan(slope(dot, Mode::Reverse), vector(&[0.0, 0.0]), 1.0, "dot");
    is_right_or_nan(grad(|x: Array| x.sqrt()?.pow(2)), scalar(0.0), 1.0, "scalar");
}

#[test]
fn a_structural_zero_stays_zero_through_any_op() {
    for detour in DETOURS {
        let second = |x: Array| detour(x.sqrt()?)?.pow(2)?.slice(s![1]);
        gives(grad(second), vector(&[0.0, 4.0]), &[0.0, 1.0]);
        let masked = |x: Array| select(&x.greater(0)?, detour(x.sqrt()?)?.pow(3)?, 0)?.sum(..);
        gives(grad(masked), vector(&[0.0, 4.0]), &[0.0, 3.0]);
        gives(hessian(masked), vector(&[0.0, 4.0]), &[0.0, 0.0, 0.0, 0.375]);
        let of_first = |x: Array| detour(&x * &x)?.sqrt()?.sum(..);
        gives(slope(of_first, Mode::Forward), vector(&[3.0, 0.0]), &[1.0]);
    }
    gives(
        grad(|x: Array| (x.sqrt()? * vector(&[0.0, 4.0])).sum(..)),
        vector(&[0.0, 4.0]),
        &[0.0, 1.0],
    );
    gives(grad(|x: Array| x.maximum(0)?.sqrt()?.sum(..)), vector(&[-1.0, 4.0]), &[0.0, 0.25]);
    let rows = |x: Array| {
        let sums = x.reshape([2, 1])?.sqrt()?.matmul(&Array::ones([1, 3])?)?;
        select(&x.greater(0)?, sums.sum(1)?, 0)?.sum(..)
    };
    gives(grad(rows), vector(&[0.0, 4.0]), &[0.0, 0.75]);
}

#[test]
fn squares_of_magnitudes_are_smooth() {
    fn complex(x: Array) -> Result<Array> {
        x.slice(s![0])?.complex(x.slice(s![1])?)
    }
    // Each is the sum of the squares.
    let squares: [Function; 10] = [
        |x| x.norm(..)?.pow(2),
        |x| Ok(x.norm(..)? * x.norm(..)?),
        |x| x.norm(..).map(|r| 0.5 * &r * &r * 2),
        |x| Ok((x.norm(..)? / 2).pow(2.0)? * 4),
        |x| x.abs()?.pow(2)?.sum(..),
        |x| x.abs()?.sum_of_squares(..),
        |x| x.abs()?.norm(tenloom_array::keepdims(0))?.pow(2)?.sum(..),
        |x| complex(x)?.abs()?.pow(2),
        |x| complex(x)?.expand_dims(0)?.norm(..)?.pow(2),
        |x| x.astype(DType::F32)?.norm(..)?.astype(DType::F64)?.pow(2),
    ];
    for square in squares {
        gives(hessian(square), vector(&[0.0; 2]), &[2.0, 0.0, 0.0, 2.0]);
        for [inner, outer] in MODES.into_iter().flat_map(|inner| MODES.map(|outer| [inner, outer]))
        {
            gives(slope(slope(square, inner), outer), vector(&[0.0; 2]), &[2.0]);
        }
    }
    let fourth = |x: Array| x.expand_dims(0)?.norm(..)?.pow(4);
    gives(grad(grad(grad(grad(fourth)))), scalar(0.0), &[24.0]);

    let (a, b) = (vector(&[1.0, 2.0, 3.0, 4.0]).reshape([2, 2]).unwrap(), vector(&[3.0, 7.0]));
    gives(
        hessian(|x| (a.matmul(&x)? - &b).norm(..)?.pow(2)),
        vector(&[1.0; 2]),
        &[20.0, 28.0, 28.0, 40.0],
    );
    for level in [0.0, 0.1, 3e200] {
        let curvature = [4.0, -2.0, -2.0, -2.0, 4.0, -2.0, -2.0, -2.0, 4.0].map(|x| x / 9.0);
        gives(hessian(|x: Array| x.std(..)?.pow(2)), vector(&[level; 3]), &curvature);
        gives(hessian(|x: Array| x.var(..)), vector(&[level; 3]), &curvature);
    }
}

#[test]
fn other_smooth_functions_of_a_kink_have_no_wrong_curvature() {
    let cases: [(Function, f64); 5] = [
        (|x| x.norm(..)?.cos(), -1.0),
        (|x| x.abs()?.cos()?.sum(..), -1.0),
        (|x| x.astype(DType::Complex64)?.abs()?.cos()?.sum(..), -1.0),
        (|x| x.std(..)?.cos(), -0.25),
        (|x| (x.maximum(0)? + (-x.abs()?).exp()?.log1p()?).sum(..), 0.25),
    ];
    for (number, (function, curvature)) in cases.into_iter().enumerate() {
        for [inner, outer] in MODES.into_iter().flat_map(|inner| MODES.map(|outer| [inner, outer]))
        {
            let what = format!("case {number}, {outer:?} over {inner:?}");
            is_right_or_nan(
                slope(slope(function, inner), outer),
                vector(&[0.0; 2]),
                curvature,
                &what,
            );
        }
    }
    gives(
        grad(|x: Array| x.norm(..)?.add(x.abs()?.sum(..)?)?.add(x.std(..)?)),
        vector(&[0.0; 2]),
        &[0.0; 2],
    );
    gives(
        |x| jacobians(|x: Array| x.abs(), Mode::Forward)(x).map(|mut blocks| blocks.remove(0)),
        vector(&[0.0, -1.0]),
        &[0.0, 0.0, 0.0, -1.0],
    );

    let product =
        |t: Array| vector(&[1.0]).put(ScatterOp::Mul, &Array::full([3], 0)?, t, 0)?.sum(..);
    is_right_or_nan(grad(grad(grad(product))), scalar(0.0), 6.0, "three zero factors");
}

#[test]
fn a_custom_rule_is_never_dropped_in_silence() -> Result<()> {
    fn decay(x: Array) -> Result<Array> {
        let opaque = |x: Array| tenloom_array::stop_gradient(x.multiply(-2)?.exp()?);
        custom_jvp(opaque, |x, _, tangent| Ok(decay(x)? * tangent * -2))(x)
    }
    let frozen = jit(decay).program(scalar(0.0))?;
    let call = |x: Array| Ok(run(&frozen, [x])?.remove(0));
    gives(grad(grad(call)), scalar(0.0), &[4.0]);
    fails(grad(grad(grad(call)))(scalar(0.0)), "holds a custom rule only to a lower order");

    let mixed = |x: Array| {
        let of_capture =
            |w: Array| custom_jvp(|x: Array| Ok(x * &w), |_, _, t| Ok(t * &w))(x.clone());
        grad(of_capture)(scalar(2.0))
    };
    gives(mixed, scalar(3.0), &[3.0]);
    fails(grad(mixed)(scalar(3.0)), "has no mixed derivative");
    Ok(())
}
