//! Derivatives of matrices that are rebuilt from their factors, against the same functions without a decomposition.

use tenloom_array::{Array, Result, einsum, grad, hvp, jvp, s, scan, select, value_and_grad, vmap};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::*;

type Function = fn(&Array) -> Result<Array>;

fn all() -> Truncation {
    Truncation::default()
}

fn weighted(function: impl Fn(&Array) -> Result<Array>) -> impl Fn(Array) -> Result<Array> {
    move |a| {
        let y = function(&a)?;
        y.multiply(counting(&y)?)?.real()?.sum(..)
    }
}

fn joined(a: &Array, absorb: Absorb) -> Result<Array> {
    split(a, [0], all(), absorb).and_then(|parts| parts.left.matmul(&parts.right))
}

/// Each gives its argument.
const IDENTITIES: &[Function] = &[
    |a| svd(a).and_then(|x| composed(&x.u, &x.s, &x.vh)),
    |a| svd(a).and_then(|x| x.u.matmul(&x.s.embed_diagonal()?)?.matmul(&x.vh)),
    |a| svd(a).and_then(|x| x.u.matmul(&x.s.expand_dims(-1)?.multiply(&x.vh)?)),
    |a| split_svd(a, [0], all()).and_then(|x| einsum("ik,k,kj->ij", [&x.u, &x.s, &x.vh])),
    |a| joined(a, Absorb::Left),
    |a| joined(a, Absorb::Right),
    |a| joined(a, Absorb::Evenly),
];

#[test]
fn a_rebuilt_matrix_has_the_gradient_of_the_matrix() -> Result<()> {
    let points = [
        (Array::eye(2)?, 1e-14),
        (square([[0.6, -0.8], [0.8, 0.6]]), 1e-14),
        (diagonal(&[1.0, 4e-6, 1e-6]).astype(DType::F32)?, 1e-5),
        (diagonal(&[1.0, 0.0, 0.0]), 1e-14),
        (diagonal(&[1.0, 0.0]).pad([(0, 2), (0, 0)], 0)?, 1e-14),
        (Array::zeros([2, 3])?, 1e-14),
        (rotated(&[1.0], [3, 5], DType::Complex64, [0, 1]), 1e-13),
    ];
    for (a, tolerance) in points {
        for identity in IDENTITIES {
            gives(grad(weighted(identity)), &a, &counting(&a)?, tolerance);
            assert_close(
                &jvp(|a| identity(&a))((a.clone(), counting(&a)?))?.1,
                &counting(&a)?,
                tolerance,
                "forward",
            );
        }
    }
    let of_eigh =
        |a: &Array| eigh(a).and_then(|x| composed(&x.vectors, &x.values, &adjoint(&x.vectors)?));
    gives(grad(weighted(of_eigh)), &Array::eye(2)?, &square([[1.0, 2.5], [2.5, 4.0]]), 1e-14);
    Ok(())
}

#[test]
fn a_kernel_matrix_has_the_gradient_of_its_logarithm() -> Result<()> {
    let t = Array::linspace(0.0, 1.0, 20)?;
    let kernel = (-(t.expand_dims(1)? - &t).pow(2)?).exp()? + Array::eye(20)? * 0.02;
    let element = |a: Array| {
        let Eigen { values, vectors } = eigh(&a)?;
        composed(&vectors, &values.log()?, &adjoint(&vectors)?)?.slice(s![0, 1])
    };
    let expected = Array::from_vec([3], vec![-8.6635, 15.051, -1.725])?;
    for dtype in [DType::F64, DType::F32] {
        gives(|a| grad(element)(a)?.slice(s![0, ..3]), &kernel.astype(dtype)?, &expected, 1e-4);
    }
    Ok(())
}

fn gram(a: &Array) -> Result<Array> {
    a.matmul(&adjoint(a)?)
}

fn of_eigenvalues(a: &Array, f: fn(Array) -> Result<Array>) -> Result<Array> {
    let Eigen { values, vectors } = eigh(&hermitian_part(a)?)?;
    composed(&vectors, &f(values)?, &adjoint(&vectors)?)
}

fn shifted(a: &Array) -> Result<Array> {
    a.add(Array::eye(a.dim(-1)?)?.astype(a.dtype())?.multiply(2)?)
}

/// A function through a decomposition, and the same without.
type Pair = (&'static str, Function, Function);

const OF_SINGULAR_VALUES: &[Pair] = &[
    ("cube", |a| svd(a).and_then(|x| composed(&x.u, &x.s.pow(3)?, &x.vh)), |a| gram(a)?.matmul(a)),
    ("gram", |a| svd(a).and_then(|x| composed(&x.u, &x.s.pow(2)?, &adjoint(&x.u)?)), gram),
    (
        "ridge",
        |a| {
            svd(a).and_then(|x| {
                composed(&adjoint(&x.vh)?, &(&x.s / (x.s.pow(2)? + 2)), &adjoint(&x.u)?)
            })
        },
        |a| adjoint(a)?.matmul(&inv(&shifted(&gram(a)?)?)?),
    ),
    (
        "normalised",
        |a| split_svd(a, [0], all()).and_then(|x| composed(&x.u, &(&x.s / x.s.norm(..)?), &x.vh)),
        |a| a.divide(a.norm(..)?),
    ),
    ("twice", |a| joined(&joined(a, Absorb::Right)?.sin()?, Absorb::Evenly), |a| a.sin()),
    (
        "values",
        |a| svdvals(a)?.pow(4)?.sum(..)?.reshape([1, 1]),
        |a| gram(a)?.sum_of_squares(..)?.reshape([1, 1]),
    ),
];

const OF_EIGENVALUES: &[Pair] = &[
    ("exponential", |a| of_eigenvalues(a, |x| x.exp()), |a| expm(&hermitian_part(a)?)),
    (
        "resolvent",
        |a| of_eigenvalues(a, |x| (x + 2).pow(-1)),
        |a| inv(&shifted(&hermitian_part(a)?)?),
    ),
    (
        "descending",
        |a| {
            truncated_eigh_with(a, all(), Hermitian::Part)
                .and_then(|x| composed(&x.vectors, &x.values.exp()?, &adjoint(&x.vectors)?))
        },
        |a| expm(&hermitian_part(a)?),
    ),
    (
        "thermal",
        |a| of_eigenvalues(a, |x| Ok(x.exp()? / x.exp()?.sum(..)?)),
        |a| expm(&hermitian_part(a)?).and_then(|e| e.divide(einsum("ii", [&e])?)),
    ),
];

/// Repeated, nearly repeated, decaying and vanishing.
const SPECTRA: &[[f64; 4]] = &[
    [1.0, 1.0, 1.0, 1.0],
    [1.0, 1.0, 0.5, 0.5],
    [1.0, 1.0 + 1e-13, 0.5, 0.5 + 1e-9],
    [1.0, 1.0 + 1e-6, 0.5, 0.5 + 1e-4],
    [1.0, 1e-3, 1e-6, 1e-9],
    [1.0, 1.0, 0.0, 0.0],
];

fn compare(&(name, through_factors, direct): &Pair, a: &Array, has_kink: bool) -> Result<()> {
    let wide = if a.dtype().real() == a.dtype() { DType::F64 } else { DType::Complex64 };
    let (exact, direction) = (a.astype(wide)?, random(&a.shape()?, a.dtype(), 7));
    let tolerance = if a.dtype() == wide { 1e-9 } else { 3e-4 };
    let what = |mode: &str| format!("{mode} of {name} at {a:?}");

    let (value, gradient) = value_and_grad(weighted(through_factors))(a.clone())?;
    let (expected_value, expected) = value_and_grad(weighted(direct))(exact.clone())?;
    assert_close(&value, &expected_value, tolerance * 0.1, &what("value"));
    assert_close(&gradient, &expected, tolerance, &what("gradient"));
    let expected = jvp(|a| direct(&a))((exact.clone(), direction.astype(wide)?))?.1;
    assert_close(
        &jvp(|a| through_factors(&a))((a.clone(), direction.clone()))?.1,
        &expected,
        tolerance,
        &what("tangent"),
    );
    if a.dtype() == wide {
        let second = hvp(weighted(through_factors))((a.clone(), direction.clone()))?;
        if !(has_kink && largest(&second).is_nan()) {
            assert_close(
                &second,
                &hvp(weighted(direct))((exact, direction))?,
                1e-6,
                &what("second derivative"),
            );
        }
    }
    Ok(())
}

#[test]
fn functions_of_the_values_have_their_derivatives_at_any_spectrum() -> Result<()> {
    let dtypes = [DType::F64, DType::Complex64, DType::F32];
    for (seed, values) in SPECTRA.iter().enumerate() {
        for (number, pair) in OF_SINGULAR_VALUES.iter().enumerate() {
            let shape = [[4, 4], [6, 4], [4, 5]][(seed + number) % 3];
            for dtype in [dtypes[(seed + number) % 2], DType::F32] {
                compare(
                    pair,
                    &rotated(values, shape, dtype, [seed, seed + 1]).astype(dtype)?,
                    values[3] == 0.0,
                )?;
            }
        }
        for (pair, dtype) in
            OF_EIGENVALUES.iter().flat_map(|pair| dtypes.map(|dtype| (pair, dtype)))
        {
            compare(pair, &rotated(values, [4, 4], dtype, [seed; 2]).astype(dtype)?, false)?;
        }
    }
    Ok(())
}

#[test]
fn factors_may_go_on_into_other_decompositions_loops_and_batches() -> Result<()> {
    // Every bond of this state has two equal Schmidt values.
    let ghz = Array::zeros([16])?.with_slice(s![..;15], 1.0)?.reshape([4, 4])?;
    let through_sites = |state: &Array| {
        let (mut rest, mut sites) = (state.reshape([1, 2, 8])?, Vec::new());
        for _ in 0..2 {
            let parts = split(&rest, [0, 1], all().max_rank(2), Absorb::Right)?;
            rest = parts.right.reshape([2, 2, -1])?;
            sites.push(parts.left);
        }
        einsum("xab,bcd,def->acef", [&sites[0], &sites[1], &rest])?.reshape([4, 4])
    };
    // A change that keeps the bonds' ranks passes through as it is.
    let gate = random(&[4, 4], DType::F64, 0);
    let along = |function: Function| {
        let moved = |t: Array| weighted(function)(ghz.add(gate.matmul(&ghz)?.multiply(t)?)?);
        grad(moved)(Array::scalar(0.0)?)
    };
    assert_close(&along(through_sites)?, &along(|a| Ok(a.clone()))?, 1e-13, "sites");

    let (a, w) = (Array::eye(3)?, counting(&Array::eye(3)?)?);
    let in_a_loop = |a: &Array| {
        Ok(scan(|a: Array, _: Array| Ok((IDENTITIES[0](&a)?, ())), a.clone(), Array::ones([3])?)?.0)
    };
    gives(grad(weighted(in_a_loop)), &a, &w, 1e-14);
    let (batch, expected) = (a.broadcast_to([2, 3, 3])?, w.broadcast_to([2, 3, 3])?);
    for identity in IDENTITIES {
        gives(grad(weighted(|a| vmap(|a| identity(&a))(a.clone()))), &batch, &expected, 1e-14);
    }
    let with_cutoff =
        |a: &Array| truncated_svd(a, all().cutoff(1e-8)).and_then(|x| composed(&x.u, &x.s, &x.vh));
    gives(grad(weighted(with_cutoff)), &a, &w, 1e-14);
    gives(grad(weighted(with_cutoff)), &batch, &expected, 1e-14);
    Ok(())
}

#[test]
fn sums_over_repeated_values_have_second_derivatives() -> Result<()> {
    let (a, swap) = (Array::eye(2)?, square([[0.0, 1.0], [1.0, 0.0]]));
    let sums: [fn(Array) -> Result<Array>; 4] = [
        |a| svdvals(&a)?.pow(2)?.sum(..),
        |a| svd(&a)?.s.sum_of_squares(..),
        |a| eigvalsh(&a)?.pow(2)?.sum(..),
        |a| eig(&a)?.values.pow(2)?.sum(..)?.real(),
    ];
    for sum in sums {
        gives(|a| hvp(sum)((a, swap.clone())), &a, &(&swap * 2), 1e-14);
    }
    Ok(())
}

#[test]
fn single_vectors_of_distinct_values_have_their_derivatives_at_any_gap() -> Result<()> {
    let corner = |a: Array| {
        eigh(&a)?
            .vectors
            .slice(s![0, 0])
            .and_then(|x| x.multiply(eigh(&a)?.vectors.slice(s![1, 0])?))
    };
    for (dtype, gap) in [
        (DType::F64, 0.5_f64.powi(20)),
        (DType::F64, 0.5_f64.powi(42)),
        (DType::F32, 0.5_f64.powi(17)),
    ] {
        let (a, swap) =
            (diagonal(&[1.0, 1.0 + gap]).astype(dtype)?, square([[0.0, 1.0], [1.0, 0.0]]));
        gives(grad(corner), &a, &(&swap * (-0.5 / gap)), 1e-6);
        gives(
            |a| Ok(jvp(corner)((a, swap.astype(dtype)?))?.1),
            &a,
            &Array::scalar(-1.0 / gap)?,
            1e-6,
        );
    }
    Ok(())
}

#[test]
fn what_has_no_derivative_gets_no_finite_one() -> Result<()> {
    let a = Array::eye(3)?;
    fails(grad(|a| eigh(&a)?.vectors.slice(s![.., 0])?.sum(..)), &a, "has repeated values");
    let cut =
        |a: &Array| truncated_svd(a, all().max_rank(2)).and_then(|x| composed(&x.u, &x.s, &x.vh));
    fails(grad(weighted(cut)), &a, "has repeated values");
    let squares = |a: Array| eig(&a)?.values.pow(2)?.sum(..)?.real();
    fails(
        grad(squares),
        &square([[1.0, 1.0], [0.0, 1.0]]),
        "the matrix lacks a basis of eigenvectors",
    );

    // Here the values meet the vectors where the coupling cannot follow.
    let one_by_one = |a: &Array| {
        let Svd { u, s, vh } = svd(a)?;
        let term =
            |k: usize| einsum("i,,j->ij", [u.slice(s![.., k])?, s.slice(s![k])?, vh.slice(s![k])?]);
        term(0)?.add(term(1)?)?.add(term(2)?)
    };
    let third = |a: Array| {
        let along = |t: Array| weighted(OF_EIGENVALUES[0].1)(a.add(counting(&a)?.multiply(t)?)?);
        grad(grad(grad(along)))(Array::scalar(0.0)?)
    };
    for outcome in
        [both_ways(grad(weighted(one_by_one)), &a), both_ways(third, &a)].into_iter().flatten()
    {
        assert!(largest(&outcome?).is_nan());
    }
    gives(grad(weighted(one_by_one)), &diagonal(&[3.0, 2.0, 1.0]), &counting(&a)?, 1e-14);
    Ok(())
}

#[test]
fn a_mask_on_the_values_keeps_those_that_vanish_out() -> Result<()> {
    let entropy = |a: Array| {
        let p = svdvals(&a)?.pow(2)?;
        select(&p.greater(1e-20)?, &p * p.log()?, 0)?.sum(..)
    };
    gives(grad(entropy), &diagonal(&[1.0, 1.0, 0.0]), &diagonal(&[2.0, 2.0, 0.0]), 1e-14);
    Ok(())
}

#[test]
fn a_deficient_matrix_has_the_gradient_of_its_qr_if_q_is_square() -> Result<()> {
    let product = |a: &Array| qr(a).and_then(|x| x.q.matmul(&x.r));
    let deficient = |shape, dtype| rotated(&[2.0, 1.0], shape, dtype, [0, 1]);
    let points = [
        diagonal(&[1.0, 0.0]),
        diagonal(&[0.0, 1.0, 0.0]),
        deficient([4, 4], DType::F64),
        deficient([4, 6], DType::Complex64),
    ];
    for a in points {
        gives(grad(weighted(product)), &a, &counting(&a)?, 1e-13);
        gives(
            grad(weighted(|a| gram(&lq(&adjoint(a)?)?.l))),
            &a,
            &grad(weighted(|a| gram(&adjoint(a)?)))(a.clone())?,
            1e-13,
        );
    }
    fails(
        grad(|a| qr(&a)?.q.slice(s![.., 2])?.sum(..)),
        &deficient([4, 4], DType::F64),
        "qr: the matrix has less than full rank",
    );
    let tall = deficient([5, 3], DType::F64);
    fails(grad(weighted(product)), &tall, "qr: the matrix has less than full rank");
    let first = |a: Array| a.slice(s![.., 0])?.sum(..)?.divide(a.slice(s![.., 0])?.norm(..)?);
    gives(grad(|a| qr(&a)?.q.slice(s![.., 0])?.sum(..)), &tall, &grad(first)(tall.clone())?, 1e-13);
    let of_lu = |a: &Array| lu(a).and_then(|x| x.l.matmul(&x.u));
    fails(
        grad(weighted(of_lu)),
        &deficient([4, 4], DType::F64),
        "lu: the matrix has less than full rank",
    );
    Ok(())
}

/// Each element eagerly and under `jit`, unless it is NaN.
#[track_caller]
fn is_right_or_nan(
    function: impl Fn(Array) -> Result<Array>,
    at: &Array,
    expected: &Array,
    tolerance: f64,
) {
    for found in both_ways(function, at) {
        let found = found.unwrap();
        let is_wrong = (&found - expected).abs().unwrap().greater(tolerance).unwrap();
        assert!(!is_wrong.any(..).unwrap().item::<bool>().unwrap(), "{found} at {at}");
    }
}

#[test]
fn pieces_of_a_bond_do_not_lose_their_coupling() -> Result<()> {
    let in_pieces = weighted(|a| {
        let Svd { u, s, vh } = svd(a)?;
        let first = composed(&u.slice(s![.., ..2])?, &s.slice(s![..2])?, &vh.slice(s![..2])?)?;
        first.add(composed(&u.slice(s![.., 2..])?, &s.slice(s![2..])?, &vh.slice(s![2..])?)?)
    });
    let [between, within] = [[2.0, 2.0, 1.0], [2.0, 1.0, 1.0]].map(|values| diagonal(&values));
    let weights = counting(&between)?;
    gives(grad(&in_pieces), &between, &weights, 1e-14);
    is_right_or_nan(grad(&in_pieces), &within, &weights, 1e-13);

    let squares = |a: Array| {
        let s = svdvals(&a)?.pow(2)?;
        s.slice(s![..2])?.sum(..)?.add(s.slice(s![2..])?.sum(..)?)
    };
    let curvature = |a: Array| hvp(squares)((a, weights.clone()));
    gives(curvature, &between, &(&weights * 2), 1e-14);
    is_right_or_nan(curvature, &within, &(&weights * 2), 1e-13);
    Ok(())
}

#[test]
fn a_product_state_may_be_normalised_after_it_is_split() -> Result<()> {
    let normalised = |a: &Array| a.divide(a.norm(..)?);
    let through_factors = weighted(|a| {
        let parts = split(a, [0], all(), Absorb::Right)?;
        parts.left.matmul(&normalised(&parts.right)?)
    });
    for a in [diagonal(&[1.0, 0.0]), rotated(&[2.0], [3, 4], DType::Complex64, [0, 1])] {
        gives(grad(&through_factors), &a, &grad(weighted(normalised))(a.clone())?, 1e-13);
    }
    Ok(())
}

#[test]
fn close_values_out_of_sight_give_no_rounding_error_for_a_derivative() -> Result<()> {
    let twice = weighted(|a| {
        let parts = split(a, [0], all(), Absorb::Right)?;
        parts.left.matmul(&joined(&parts.right, Absorb::Right)?)
    });
    let corner = |a: Array| {
        let Eigen { values, vectors } = eigh(&a)?;
        vectors.slice(s![0])?.pow(2)?.multiply(values.exp()?)?.sum(..)
    };
    let direction = square([[0.28, 0.96], [0.96, -0.28]]);
    let points = [(DType::F64, [1e-13, 1e-10, 1e-8], 1e-3), (DType::F32, [3e-6, 1e-5, 1e-3], 0.05)];
    for (dtype, gaps, tolerance) in points {
        for gap in gaps {
            let a = (Array::eye(2)? + &direction * gap).astype(dtype)?;
            let curvature = |a: Array| hvp(&twice)((a.clone(), counting(&a)?));
            is_right_or_nan(curvature, &a, &a.full_like(0)?, tolerance);
            let exact = grad(|a: Array| expm(&a)?.slice(s![0, 0]))(a.clone())?;
            is_right_or_nan(grad(corner), &a, &exact, tolerance);
        }
    }
    Ok(())
}
