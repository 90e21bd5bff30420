//! Every function under `jit`, `vmap` and derivatives, and as saved text.

use tenloom_array::{Array, Result, check_gradients, grad, jit, run, s, stack, vmap};
use tenloom_linalg::*;
use tenloom_program::BoundProgram;
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{DTYPES, adjoint, assert_close, hermitian_part, random};

type Function = fn(&Array) -> Result<Vec<Array>>;

fn top(rank: usize) -> Truncation {
    Truncation::default().max_rank(rank)
}

/// A second operand that moves with the first.
fn other(a: &Array) -> Result<Array> {
    a.slice(s![..., ..2])?.cos()
}

const OF_ANY_SHAPE: &[(&str, Function)] = &[
    ("svd", |a| svd(a).map(|x| vec![x.u, x.s, x.vh])),
    ("svdvals", |a| Ok(vec![svdvals(a)?])),
    ("truncated_svd", |a| {
        truncated_svd(a, top(2)).map(|x| vec![x.u, x.s, x.vh, x.discarded_weight])
    }),
    ("qr", |a| qr(a).map(|x| vec![x.q, x.r])),
    ("lq", |a| lq(a).map(|x| vec![x.l, x.q])),
    ("pivoted_qr", |a| pivoted_qr(a).map(|x| vec![x.q, x.r])),
    ("lu", |a| lu(a).map(|x| vec![x.l, x.u])),
    ("polar", |a| polar(a).map(|x| vec![x.unitary, x.positive])),
    ("low_rank", |a| Ok(vec![low_rank(a, top(2))?])),
    ("pinv", |a| Ok(vec![pinv(a)?, pinv_with(a, top(2))?])),
    ("lstsq", |a| lstsq(a, &other(a)?).map(|x| vec![x.solution, x.singular_values])),
    ("matrix_norm", |a| {
        let norms = [Norm::Frobenius, Norm::Nuclear, Norm::Spectral, Norm::One, Norm::Infinity];
        norms.into_iter().map(|norm| matrix_norm(a, norm)).collect()
    }),
    ("fft", |a| Ok(vec![fft(a, [-1, -2])?, ifft_with(a, -2, FftOptions::default().lengths([6]))?])),
    ("rfft", |a| {
        let odd = FftOptions::default().lengths([5]).normalization(Normalization::Ortho);
        Ok(vec![rfft(&a.real()?, [-2, -1])?, irfft(a, [-2, -1])?, irfft_with(a, -1, odd)?])
    }),
];

const OF_SQUARES: &[(&str, Function)] = &[
    ("svd", |a| svd(a).map(|x| vec![x.u, x.s, x.vh])),
    ("full_svd", |a| full_svd(a).map(|x| vec![x.u, x.s, x.vh])),
    ("eigh", |a| eigh_with(a, Hermitian::Lower).map(|x| vec![x.values, x.vectors])),
    ("eigvalsh", |a| Ok(vec![eigvalsh_with(a, Hermitian::Upper)?])),
    ("truncated_eigh", |a| {
        truncated_eigh_with(a, top(2), Hermitian::Part).map(|x| vec![x.values, x.vectors])
    }),
    ("eig", |a| eig(a).map(|x| vec![x.values, x.vectors])),
    ("cholesky", |a| {
        Ok(vec![cholesky_with(&a.matmul(&adjoint(a)?)?.add(a.multiply(0.001)?)?, Hermitian::Part)?])
    }),
    ("solve", |a| Ok(vec![solve(a, &other(a)?)?, inv(a)?])),
    ("solve_triangular", |a| {
        let forms =
            [Triangular::Lower, Triangular::Upper, Triangular::UnitLower, Triangular::UnitUpper];
        forms.into_iter().map(|form| solve_triangular(a, &other(a)?, form)).collect()
    }),
    ("det", |a| slogdet(a).and_then(|x| Ok(vec![x.sign, x.log_abs, det(a)?]))),
    ("expm", |a| Ok(vec![expm(a)?, expm(&a.multiply(3)?)?])),
    ("hermitian_function", |a| {
        Ok(vec![hermitian_function(&hermitian_part(a)?, |x| x.multiply(Complex64::I)?.exp())?])
    }),
];

fn for_each_case(dtype: DType, check: impl Fn(&str, Function, &[usize])) {
    for (table, shape) in [(OF_ANY_SHAPE, [5, 3]), (OF_ANY_SHAPE, [3, 4]), (OF_SQUARES, [4, 4])] {
        for &(name, function) in table {
            check(&format!("{name} of {dtype}{shape:?}"), function, &shape);
        }
    }
}

fn check_derivatives(dtype: DType) {
    for_each_case(dtype, |what, function, shape| {
        let batch = random(&[&[2], shape].concat(), dtype, 1);
        check_gradients(|a| function(&a), batch).unwrap_or_else(|error| panic!("{what}: {error}"));
    });
}

#[test]
fn real_derivatives_match_finite_differences_to_second_order() {
    check_derivatives(DType::F64);
}

#[test]
fn complex_derivatives_match_finite_differences_to_second_order() {
    check_derivatives(DType::Complex64);
}

fn loss(function: Function) -> impl Fn(Array) -> Result<Array> {
    move |a| {
        function(&a)?
            .iter()
            .try_fold(Array::scalar(0.0)?, |sum, x| sum.add(x.real()?.sin()?.sum(..)?))
    }
}

#[test]
fn compiled_batched_and_saved_gradients_match_a_loop_of_eager_ones() {
    for dtype in DTYPES {
        for_each_case(dtype, |what, function, shape| {
            let all = |a: Array| Ok([function(&a)?, vec![grad(loss(function))(a)?]].concat());
            let examples = [2, 3].map(|seed| random(shape, dtype, seed));
            let (each, batch) =
                (examples.clone().map(|a| all(a).unwrap()), stack(&examples, 0).unwrap());
            let text = jit(vmap(all)).program(batch.clone()).unwrap().to_text().unwrap();
            let found = run(&BoundProgram::parse(&text, &LinalgOps).unwrap(), [batch]).unwrap();
            for (i, found) in found.iter().enumerate() {
                assert_close(found, &stack([&each[0][i], &each[1][i]], 0).unwrap(), 1e-10, what);
            }
        });
    }
}

#[test]
fn one_trace_serves_all_sizes_and_single_precision_follows_double() {
    for &(name, function) in OF_ANY_SHAPE {
        let traces = std::cell::Cell::new(0);
        let gradient = jit(|a| {
            traces.set(traces.get() + 1);
            grad(loss(function))(a)
        });
        for shape in [[2, 6, 4], [3, 4, 6], [0, 3, 3]] {
            let a = random(&shape, DType::Complex32, 4);
            let found = gradient.call(a.clone()).unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!(found.dtype(), DType::Complex32);
            let expected = grad(loss(function))(a.astype(DType::Complex64).unwrap()).unwrap();
            assert_close(&found, &expected, 1e-4, name);
        }
        assert_eq!(traces.get(), 1, "{name}");
    }
}

#[test]
fn a_solution_has_derivatives_in_each_operand_and_batches_broadcast() {
    let (a, b) = (random(&[3, 1, 4, 4], DType::F64, 0), random(&[2, 4, 5], DType::Complex64, 1));
    let x = solve(&a, &b).unwrap();
    assert_close(&a.matmul(&x).unwrap(), &b.broadcast_to([3, 2, 4, 5]).unwrap(), 1e-12, "solve");
    check_gradients(|a| solve(&a, &b), a.clone()).unwrap();
    check_gradients(|b| solve(&a, &b), random(&[4], DType::F64, 2)).unwrap();
}

#[test]
fn only_the_extra_vectors_of_a_full_svd_lack_a_derivative() {
    let a = random(&[5, 3], DType::F64, 0);
    let of_columns = |count: usize| grad(move |a| full_svd(&a)?.u.slice(s![.., ..count])?.sum(..));
    let thin = grad(|a| svd(&a)?.u.sum(..))(a.clone()).unwrap();
    assert_close(&of_columns(3)(a.clone()).unwrap(), &thin, 1e-12, "thin part");
    let forward = tenloom_array::jvp(|a| Ok(full_svd(&a)?.u))((a.clone(), a.clone()));
    for error in [of_columns(4)(a).unwrap_err(), forward.unwrap_err()] {
        assert_eq!(MatrixError::of(&error).unwrap().defect, Defect::NoDerivative);
    }
}
