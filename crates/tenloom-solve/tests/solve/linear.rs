//! Linear systems and exponentials.

use tenloom_array::{Array, Result, jit, s, vmap};
use tenloom_linalg::{expm, solve};
use tenloom_solve::{Hints, Solution, Unconverged, cg, cg_with, expm_multiply, gmres, gmres_with};
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{
    DTYPES, assert_close, both_ways, fails, gives, random, times, usual, vector, with_spectrum,
};

fn definite(dtype: DType) -> Result<Array> {
    with_spectrum(&Vec::from_iter((1..=40).map(|i| f64::from(i * i))), dtype)
}

#[test]
fn solutions_are_the_dense_ones() -> Result<()> {
    for dtype in DTYPES {
        // A real right-hand side suits a complex operator too.
        let (a, b) = (definite(dtype)?, random(&[40], DType::F64, 0));
        gives(|a: Array| Ok(cg(times(&a), b.clone(), usual())?.result), &a, &solve(&a, &b)?, 1e-8);
        let a = random(&[40, 40], dtype, 1) + Array::eye(40)? * 9;
        let restarted = |a: Array| Ok(gmres(times(&a), b.clone(), usual().basis_size(8))?.result);
        gives(restarted, &a, &solve(&a, &b)?, 1e-9);
    }
    for scale in [1e-200, 0.0, 1e200] {
        let (a, b) = (vector(&[1.0, 2.0, 4.0]), vector(&[scale; 3]));
        assert_close(&cg(|x: Array| x.multiply(&a), b.clone(), usual())?.result, &(&b / &a), 1e-14);
        assert_close(
            &gmres(|x: Array| x.multiply(&a), b.clone(), usual())?.result,
            &(&b / &a),
            1e-14,
        );
    }
    Ok(())
}

#[test]
fn the_unknown_is_any_tree_in_any_precision() -> Result<()> {
    let coupled = |(x, y): (Array, Vec<Array>)| Ok((&x * 5 + &y[0], vec![x.sum(..)? + &y[0] * 7]));
    let b = (Array::full([2, 2], 6_f32)?, vec![Array::scalar(11_f32)?]);
    for found in both_ways(|b| cg(coupled, b, usual()), &b) {
        let (x, y) = found?.result;
        assert_eq!(x.dtype(), DType::F32);
        assert_close(&x, &Array::ones([2, 2])?, 1e-5);
        assert_close(&y[0], &Array::scalar(1.0)?, 1e-5);
    }
    Ok(())
}

#[test]
fn hints_save_iterations() -> Result<()> {
    let scales = Array::linspace(0.0, 4.0, 40)?.exp()?;
    let a = (random(&[40, 40], DType::F64, 0) * 0.01 + Array::eye(40)?) * &scales;
    let (a, b) = (a.adjoint()?.matmul(&a)?, random(&[40], DType::F64, 1));
    let (exact, jacobi) = (solve(&a, &b)?, |x: Array| x.divide(scales.pow(2)?));
    for solver in [cg_with, gmres_with] {
        let found =
            solver(times(&a), b.clone(), Hints::default().preconditioner(&jacobi), usual())?;
        assert_close(&found.result, &exact, 1e-8);
        assert!(found.iterations.item::<i64>()? < 16);
        assert_eq!(
            solver(times(&a), b.clone(), Hints::default().guess(exact.clone()), usual())?
                .iterations
                .item::<i64>()?,
            0
        );
    }
    Ok(())
}

#[test]
fn not_converging_is_an_error_that_carries_the_best_result() -> Result<()> {
    let (a, b, few) =
        (definite(DType::F64)?, random(&[40], DType::F64, 0), usual().max_iterations(5));
    let best = gmres(times(&a), b.clone(), few.unconverged(Unconverged::Return))?;
    assert!(!best.converged.item::<bool>()?);
    assert_close(&best.residual, &((a.matmul(&best.result)? - &b).norm(..)? / b.norm(..)?), 1e-12);
    let solver = |b: Array| gmres(times(&a), b, few);
    let batch = tenloom_array::stack([b.full_like(0)?, b.clone()], 0)?;
    for outcome in both_ways(solver, &b).into_iter().chain([jit(vmap(solver)).call(batch)]) {
        let error = outcome.unwrap_err();
        assert!(
            error.to_string().starts_with("gmres: no convergence after 5 iterations"),
            "{error}"
        );
        assert_close(&Solution::<Array>::of_error(&error).unwrap().result, &best.result, 1e-12);
    }
    Ok(())
}

#[test]
fn bad_problems_are_named() -> Result<()> {
    let b = vector(&[1.0, 2.0, 3.0]);
    let singular = |x: Array| x.multiply(vector(&[1.0, 0.0, 2.0]));
    fails(|b| cg(singular, b, usual()), &b, "cg: no convergence");
    fails(|b| gmres(singular, b, usual()), &b, "gmres: no convergence");
    fails(|b| gmres(|x: Array| x.multiply(f64::NAN), b, usual()), &b, "gmres: no convergence");
    fails(
        |b| cg(|x: Array| x.slice(s![1..]), b, usual()),
        &b,
        "cg: corresponding arrays of two trees must have one shape",
    );
    fails(|b| cg(|x: Array| x.sum(3), b, usual()), &b, "sum: axis 3 is out of range");
    fails(|b| cg(Ok, b, usual().tolerance(-1.0)), &b, "cg: a tolerance must not be negative");
    fails(
        |b| expm_multiply(Ok, f64::NAN, b, usual()),
        &b,
        "expm_multiply: the vector or the operator's result has a NaN",
    );
    fails(|b| expm_multiply(Ok, 1000.0, b, usual()), &b, "expm_multiply: the result overflows");
    fails(
        |b: Array| expm_multiply(Ok, &b, b.clone(), usual()),
        &b,
        "expm_multiply: the time must have rank 0",
    );
    Ok(())
}

#[test]
fn exponentials_are_the_dense_ones() -> Result<()> {
    let (h, x) = (definite(DType::F64)? / 1600, random(&[40], DType::F64, 0));
    for time in [Complex64::new(0.0, -90.0), Complex64::new(-300.0, 0.0), Complex64::ZERO] {
        let evolved = |h: Array| Ok(expm_multiply(times(&h), time, x.clone(), usual())?.result);
        gives(evolved, &h, &expm(&(time * &h))?.matmul(&x)?, 1e-12);
    }
    // After one vector, the error's estimate at this time happens to be zero.
    let (h, up) = (Array::ones([2, 2])?, vector(&[1.0, 0.0]));
    let turned = expm_multiply(
        times(&(&h + vector(&[0.0, 0.3]).embed_diagonal()?)),
        Complex64::new(0.0, std::f64::consts::TAU),
        up.clone(),
        usual(),
    )?;
    let exponent =
        Complex64::new(0.0, std::f64::consts::TAU) * (&h + vector(&[0.0, 0.3]).embed_diagonal()?);
    assert_close(&turned.result, &expm(&exponent)?.matmul(&up)?, 1e-13);
    assert_close(
        &expm_multiply(times(&h), 1.0, up.full_like(0)?, usual())?.result,
        &up.full_like(0)?,
        0.0,
    );
    Ok(())
}
