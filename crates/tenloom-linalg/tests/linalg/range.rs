//! Results and gradients across the range of a dtype, and matrices that defeat the plain algorithms.

use std::f64::consts::E;

use tenloom_array::{Array, Result, einsum, grad, s};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::*;

/// A function, and the power of a matrix's scale that its result has.
type Homogeneous = (&'static str, fn(&Array) -> Result<Array>, i32);

const HOMOGENEOUS: &[Homogeneous] = &[
    ("svd", |a| svd(a).and_then(|x| composed(&x.u, &x.s, &x.vh)), 1),
    ("vectors", |a| Ok(svd(a)?.u), 0),
    ("polar", |a| Ok(polar(a)?.unitary), 0),
    ("modulus", |a| Ok(polar(a)?.positive), 1),
    ("pinv", pinv, -1),
    ("lstsq", |a| Ok(lstsq(a, &a.slice(s![..;-1])?)?.solution), 0),
    ("low_rank", |a| low_rank(a, Truncation::default().max_rank(2)), 1),
    ("qr", |a| Ok(qr(a)?.q), 0),
    ("eigh", |a| Ok(eigh_with(&a.slice(s![..3])?, Hermitian::Lower)?.vectors), 0),
    ("norm", |a| matrix_norm(a, Norm::Frobenius)?.reshape([1, 1]), 1),
];

#[test]
fn results_and_gradients_scale_as_their_matrix_does() -> Result<()> {
    for (dtype, reach, tolerance) in
        [(DType::F32, 110, 1e-5), (DType::Complex32, 110, 1e-5), (DType::F64, 1000, 1e-13)]
    {
        let a = random(&[4, 3], dtype, 0);
        for &(name, function, power) in HOMOGENEOUS {
            let gradient =
                grad(|a| function(&a).and_then(|y| y.multiply(counting(&y)?)?.real()?.sum(..)));
            let (value, slope) = (function(&a)?, gradient(a.clone())?);
            // Both the result and the gradient must be representable.
            let most = reach / (1 - power).max(1);
            for k in [-most, most] {
                let (scaled, what) = (&a * 2_f64.powi(k), format!("{name} of {dtype} at 2^{k}"));
                assert_close(
                    &(function(&scaled)? * 2_f64.powi(-k * power)),
                    &value,
                    tolerance,
                    &what,
                );
                assert_close(
                    &(gradient(scaled)? * 2_f64.powi(-k * (power - 1))),
                    &slope,
                    tolerance,
                    &what,
                );
            }
        }
    }
    let tiny = (Array::eye(2)? * 1e-14).astype(DType::F32)?;
    gives(grad(|a| pinv(&a)?.sum(..)), &tiny, &Array::full([2, 2], -1e28)?, 1e-6);
    Ok(())
}

#[test]
fn a_large_part_of_a_matrix_leaves_the_exponential_of_the_rest() -> Result<()> {
    let element = |i: usize| move |a: Array| expm(&a)?.slice(s![i, i]);
    gives(element(1), &diagonal(&[-1e18, -1.0]), &Array::scalar(1.0 / E)?, 1e-14);
    gives(element(0), &square([[-1.0, 1.0], [0.0, -1e300]]), &Array::scalar(1.0 / E)?, 1e-14);
    gives(element(0), &diagonal(&[-50.0, -1.0]), &Array::scalar((-50_f64).exp())?, 1e-13);
    for shear in [1e6, 1e12] {
        let slope = |a| grad(|a| einsum("ii", [expm(&a)?]))(a)?.slice(s![0, 0]);
        gives(slope, &square([[1.0, shear], [0.0, -1.0]]), &Array::scalar(E)?, 1e-14);
    }
    // Only the product of the two corners counts: these are a rotation by 1, and [[1, 1], [1, 2]].
    gives(element(0), &square([[0.0, 1e200], [-1e-200, 0.0]]), &Array::scalar(1_f64.cos())?, 1e-14);
    let corner = |a| expm(&a)?.slice(s![0, 1]);
    gives(
        corner,
        &square([[0.0, 1e200], [-1e-200, 0.0]]),
        &Array::scalar(1e200 * 1_f64.sin())?,
        1e-14,
    );
    let half_gap = 1.25_f64.sqrt();
    let expected =
        Array::scalar(1.5_f64.exp() * (half_gap.cosh() - 0.5 * half_gap.sinh() / half_gap))?;
    gives(element(0), &square([[1.0, 1e160], [1e-160, 2.0]]), &expected, 1e-14);
    // A fast decay into a slow one.
    let rates = square([[-1e15, 0.0], [1e15, -2.0]]);
    gives(|a| expm(&a)?.slice(s![1]), &rates, &Array::full([2], (-2_f64).exp())?, 1e-14);
    Ok(())
}

#[test]
fn growth_in_an_elimination_costs_no_digits() -> Result<()> {
    for (n, dtype, tolerance) in
        [(70, DType::F64, 1e-13), (200, DType::F32, 1e-5), (40, DType::Complex64, 1e-13)]
    {
        let wilkinson = (Array::eye(n)? - Array::ones([n, n])?.tril(-1)?)
            .with_slice(s![.., -1], 1.0)?
            .astype(dtype)?;
        let x = random(&[n], dtype, 0);
        let (b, c) = (wilkinson.matmul(&x)?, x.matmul(&wilkinson)?);
        gives(|a| solve(&a, &b), &wilkinson, &x, tolerance);
        gives(
            grad(|b| solve(&wilkinson, &b)?.multiply(&c)?.real()?.sum(..)),
            &b,
            &x.conj()?,
            tolerance,
        );
        let LogDet { sign, log_abs } = slogdet(&wilkinson)?;
        assert_close(
            &(sign * log_abs),
            &Array::scalar((n - 1) as f64 * 2_f64.ln())?,
            tolerance,
            "slogdet",
        );
    }
    let b = Array::from_vec([2], vec![1e20, 2.0])?;
    gives(|a| solve(&a, &b), &square([[2.0, 1e20], [1.0, 1.0]]), &Array::ones([2])?, 1e-15);
    Ok(())
}

#[test]
fn one_cofactor_that_overflows_leaves_the_others_of_a_determinants_gradient() -> Result<()> {
    let a = square([[2e150, 1e150, 0.0], [1e-150, 3e-150, 0.0], [0.0, 0.0, 1e200]]);
    gives(
        |a| grad(|a| det(&a))(a)?.slice(s![0, ..2]),
        &a,
        &Array::from_vec([2], vec![3e50, -1e50])?,
        1e-14,
    );
    Ok(())
}

#[test]
fn an_inverse_at_the_top_of_the_range_is_never_finite_and_wrong() -> Result<()> {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [(dtype, 5), (dtype, 49)]) {
        let a = random(&[n, n], dtype, 2);
        for k in 1018..1023 {
            if let Ok(inverse) = inv(&(&a * 2_f64.powi(k)))
                && inverse.isfinite()?.all(..)?.item()?
            {
                assert_close(
                    &(inverse * 2_f64.powi(k)),
                    &inv(&a)?,
                    1e-10,
                    &format!("{dtype}[{n}, {n}] at 2^{k}"),
                );
            }
        }
    }
    Ok(())
}

/// `scipy.linalg.lu` takes the second row: its parts add up to more, although its modulus is less.
#[test]
fn a_complex_pivot_is_measured_as_in_lapack() -> Result<()> {
    let a = Array::complex(&square([[5.0, 1.0], [3.0, 1.0]]), square([[0.0, 0.0], [3.0, 0.0]]))?;
    assert_eq!(lu(&a)?.rows.to_vec::<i64>()?, [1, 0]);
    Ok(())
}
