//! Points at which other libraries give NaN or a wrong number.

use std::f64::consts::LN_2;

use tenloom_array::{
    Array, Result, check_gradients, cond, custom_vjp, einsum, grad, hessian, jacobian, jit, jvp, s,
    scan, select, stop_gradient, vmap,
};
use tenloom_ops::ScatterOp;
use tenloom_tensor::{Complex64, DType};

use crate::{assert_close, gives, normal, scalar, vector};

#[test]
fn an_untaken_branch_poisons_nothing() {
    let root = |x: Array| select(&x.greater(0)?, x.sqrt()?, 0);
    gives(grad(root), scalar(-1.0), &[0.0]);
    gives(grad(grad(root)), scalar(-1.0), &[0.0]);
    gives(|x| Ok(jvp(root)((x, scalar(1.0)))?.1), scalar(-1.0), &[0.0]);
    gives(grad(|x: Array| select(&x.equal(0)?, 1, x.sin()? / &x)), scalar(0.0), &[0.0]);
    gives(
        grad(|x: Array| select(&x.greater(0)?, &x * x.log()?, 0)?.sum(..)),
        vector(&[0.0, 1.0]),
        &[0.0, 1.0],
    );
}

#[test]
fn a_zero_tangent_stays_zero() {
    gives(grad(|x: Array| x.norm(..)?.pow(2)), vector(&[0.0; 3]), &[0.0; 3]);
    gives(jacobian(|x: Array| x.sqrt()?.slice(s![1])), vector(&[0.0, 4.0]), &[0.0, 0.25]);
    gives(
        |x: Array| Ok(jvp(|x: Array| x.log())((x, vector(&[0.0, 1.0])))?.1),
        vector(&[0.0, 4.0]),
        &[0.0, 0.25],
    );
}

#[test]
fn powers_at_zero() {
    let power = |x: Array| x.slice(s![0])?.pow(x.slice(s![1])?);
    gives(hessian(power), vector(&[2.0, 0.0]), &[0.0, 0.5, 0.5, 2_f64.ln().powi(2)]);
    gives(jacobian(grad(power)), vector(&[2.0, 0.0]), &[0.0, 0.5, 0.5, 2_f64.ln().powi(2)]);
    gives(grad(power), vector(&[0.0, 2.0]), &[0.0, 0.0]);
    gives(grad(|x: Array| x.pow(0)), scalar(0.0), &[0.0]);
    gives(grad(grad(|x: Array| x.pow(1))), scalar(0.0), &[0.0]);
    gives(grad(grad(|x: Array| x.pow(2))), scalar(0.0), &[2.0]);
    gives(grad(|x: Array| x.pow(-3)), scalar(-2.0), &[-3.0 / 16.0]);
    gives(grad(grad(|x: Array| x.astype(DType::Complex64)?.pow(2)?.real())), scalar(0.0), &[2.0]);
}

#[test]
fn a_zero_factor_keeps_its_second_derivative() {
    gives(grad(grad(|x: Array| (x.exp()? - 1).pow(2))), scalar(0.0), &[2.0]);
    gives(hessian(|x: Array| Ok(x.expm1()? * x.expm1()?)), scalar(0.0), &[2.0]);
}

#[test]
fn complex_gradients_point_uphill() {
    let (slope, z) = (
        grad(|z: Array| (&z * z.conj()?).real()),
        Array::scalar(Complex64::new(1.0, 2.0)).unwrap(),
    );
    for found in [slope(z.clone()), jit(&slope).call(z)] {
        assert_eq!(found.unwrap().item::<Complex64>().unwrap(), Complex64::new(2.0, 4.0));
    }
}

#[test]
fn a_trace_has_the_identity_for_its_gradient() {
    gives(
        grad(|x: Array| einsum("ii->", [x])),
        normal([3, 3], 0),
        &[1., 0., 0., 0., 1., 0., 0., 0., 1.],
    );
}

#[test]
fn ties_share_equally() {
    let x = || vector(&[3.0, 1.0, 3.0, 3.0, 1.0]);
    let third = 1.0 / 3.0;
    gives(grad(|x: Array| x.max(..)), x(), &[third, 0.0, third, third, 0.0]);
    gives(grad(|x: Array| x.min(..)), x(), &[0.0, 0.5, 0.0, 0.0, 0.5]);
    gives(grad(|x: Array| x.maximum(1)?.sum(..)), x(), &[1.0, 0.5, 1.0, 1.0, 0.5]);
    gives(grad(|x: Array| x.clip(0, 3)?.sum(..)), x(), &[0.5, 1.0, 0.5, 0.5, 1.0]);
    gives(
        grad(|x: Array| x.cummax(0)?.sum(..)),
        x(),
        &[2.5 + 2.0 * third, 0.0, 0.5 + 2.0 * third, 2.0 * third, 0.0],
    );
    let into_one =
        |x: Array| vector(&[3.0]).put(ScatterOp::Max, &Array::full([5], 0)?, x, 0)?.sum(..);
    gives(grad(into_one), x(), &[0.25, 0.0, 0.25, 0.25, 0.0]);
}

#[test]
fn products_with_zero_factors() {
    let products: [fn(Array) -> Result<Array>; 3] = [
        |x| x.prod(..),
        |x| x.cumprod(0)?.slice(s![-1]),
        |x| vector(&[1.0]).put(ScatterOp::Mul, &Array::full([3], 0)?, x, 0)?.sum(..),
    ];
    for product in products {
        for [a, b, c] in [[2.0, 0.0, 3.0], [0.0, 5.0, 0.0], [0.0; 3]] {
            gives(grad(product), vector(&[a, b, c]), &[b * c, a * c, a * b]);
            gives(hessian(product), vector(&[a, b, c]), &[0.0, c, b, c, 0.0, a, b, a, 0.0]);
        }
    }
}

#[test]
fn compositions_are_smooth_where_their_formulas_have_seams() {
    let odd = [
        Array::sinh,
        Array::asin,
        Array::atan,
        Array::asinh,
        Array::atanh,
        Array::tan,
        Array::tanh,
    ];
    for function in odd {
        gives(grad(|x: Array| function(&x)), scalar(0.0), &[1.0]);
        gives(grad(|x: Array| function(&x.astype(DType::Complex64)?)?.real()), scalar(0.0), &[1.0]);
    }
    let seams = [(0.0, 0.0), (0.5, 0.0), (-0.5, 0.0), (0.0, 0.5), (0.0, -0.5), (0.3, -0.4)]
        .map(|(re, im)| Complex64::new(re, im));
    for function in odd.into_iter().chain([Array::cosh, Array::acos]) {
        check_gradients(|x: Array| function(&x), vector(&[-0.5, 0.0, 0.5])).unwrap();
        check_gradients(|z: Array| function(&z), Array::from_vec([6], seams.into()).unwrap())
            .unwrap();
    }
    gives(grad(|x: Array| x.acosh()), scalar(1e100), &[1e-100]);
    gives(
        grad(|x: Array| x.logsumexp(..)),
        vector(&[1000.0, f64::NEG_INFINITY, 1000.0]),
        &[0.5, 0.0, 0.5],
    );
    check_gradients(
        |x: Array| Ok((x.softmax(1)?, x.logsumexp(0)?, x.std(..)?, x.remainder(0.7)?)),
        normal([3, 4], 1),
    )
    .unwrap();
}

#[test]
fn stop_gradient_holds_at_every_order() {
    let cube = |x: Array| Ok(&x * &x * stop_gradient(x.clone())?);
    gives(grad(cube), scalar(3.0), &[18.0]);
    gives(grad(grad(cube)), scalar(3.0), &[6.0]);
    assert_close(&cube(scalar(3.0)).unwrap(), &scalar(27.0));
}

#[test]
fn examples_that_do_not_take_a_branch_poison_nothing() -> Result<()> {
    let branch =
        |w: &Array, x: Array| cond(&x.min(..)?.greater(0)?, || x.log()?.matmul(w), || x.matmul(w));
    for (rows, expected) in [
        (&[1.0, 2.0, -1.0, 3.0][..], [-1.0, 3.0 + LN_2]),
        (&[-1.0, 3.0], [-1.0, 3.0]),
        (&[], [0.0; 2]),
    ] {
        let rows = vector(rows).reshape([rows.len() / 2, 2])?;
        gives(
            grad(|w: Array| vmap(|x| branch(&w, x))(rows.clone())?.sum(..)),
            vector(&[1.0; 2]),
            &expected,
        );
    }
    let root = custom_vjp(|x: Array| x.sqrt(), |_, y, c| Ok(c * 0.5 / y));
    let piecewise = vmap(|x: Array| cond(&x.greater(0)?, || root(x.clone()), || Ok(x.clone())));
    gives(grad(|x| piecewise(x)?.sum(..)), vector(&[4.0, -1.0]), &[0.25, 1.0]);
    Ok(())
}

#[test]
fn narrow_floats_lose_nothing_on_the_way() -> Result<()> {
    let narrowed = |dtype, function: fn(Array) -> Result<Array>| {
        move |x: Array| grad(function)(x.astype(dtype)?)?.astype(DType::F64)
    };
    let first = |x| narrowed(DType::BF16, |x| x.cumprod(0)?.sum(..))(x)?.slice(s![0]);
    gives(first, vector(&[1.0; 1024]), &[1024.0]);
    let thousands = |w: Array| {
        scan(|(), x: Array| Ok(((), x * &w)), (), Array::ones([4096])?.astype(w.dtype())?)?
            .1
            .sum(..)
    };
    gives(narrowed(DType::F16, thousands), scalar(1.0), &[4096.0]);
    // The reciprocal of this point is beyond `f16`, and the square of the next beyond `f32`.
    gives(narrowed(DType::F16, |x| x.log()?.divide(1024)), scalar(0.5_f64.powi(20)), &[1024.0]);
    gives(
        narrowed(DType::F32, |x| x.atan2(0.5_f64.powi(80))),
        scalar(0.5_f64.powi(80)),
        &[2_f64.powi(79)],
    );
    Ok(())
}
