//! Derivatives where values coincide, exactly, to rounding or nearly.

use tenloom_array::{
    Array, GradientCheckOptions, Result, Tree, check_gradients, check_gradients_with, grad,
    hessian, jit, jvp, s,
};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::{
    DTYPES, adjoint, assert_close, composed, diagonal, hermitian_part, random, rotated, square,
};

fn top(rank: usize) -> Truncation {
    Truncation::default().max_rank(rank)
}

fn norm_of_product(a: Array) -> Result<Array> {
    let Svd { u, s, vh } = svd(&a)?;
    composed(&u, &s, &vh)?.sum_of_squares(..)
}

fn of_top_vector(a: Array) -> Result<Array> {
    let v = eigh(&hermitian_part(&a)?)?.vectors.slice(s![.., -1])?;
    v.slice(s![0])?.multiply(v.slice(s![2])?.conj()?)?.real()
}

fn of_rank_two(a: Array) -> Result<Array> {
    let b = low_rank(&a, top(2))?.real()?;
    Ok(b.slice(s![0, 1])? + b.slice(s![1, 0])? + b.slice(s![0, 2])?)
}

type Loss = fn(Array) -> Result<Array>;

#[test]
fn gradients_that_are_known() -> Result<()> {
    let cases: [(Loss, _, _); 4] = [
        (|a| det(&a), square([[1.0, 2.0], [2.0, 4.0]]), square([[4.0, -2.0], [-2.0, 1.0]])),
        (norm_of_product, diagonal(&[2.0, 2.0, 1.0]), diagonal(&[4.0, 4.0, 2.0])),
        (
            of_top_vector,
            diagonal(&[1.0, 1.0, 3.0]),
            square([[0.0, 0.0, 0.25], [0.0; 3], [0.25, 0.0, 0.0]]),
        ),
        (
            of_rank_two,
            diagonal(&[2.0, 2.0, 1.0]),
            square([[0.0, 1.0, 4.0 / 3.0], [1.0, 0.0, 0.0], [2.0 / 3.0, 0.0, 0.0]]),
        ),
    ];
    for (loss, a, expected) in cases {
        assert_close(&grad(loss)(a.clone())?, &expected, 1e-14, "eager");
        assert_close(&jit(grad(loss)).call(a)?, &expected, 1e-14, "compiled");
    }
    Ok(())
}

#[test]
fn the_same_losses_in_rotated_bases() -> Result<()> {
    for (dtype, seed) in DTYPES.into_iter().flat_map(|dtype| [(dtype, 0), (dtype, 2), (dtype, 4)]) {
        let a = rotated(&[2.0, 2.0, 1.0], [3, 3], dtype, [seed, seed + 1]);
        check_gradients(norm_of_product, a.clone())?;
        check_gradients(of_rank_two, a)?;
        check_gradients(of_top_vector, rotated(&[1.0, 1.0, 3.0], [3, 3], dtype, [seed; 2]))?;
    }
    Ok(())
}

#[test]
fn functions_of_subspaces_hold_to_second_order() {
    // A step splits the values by its own length, and first derivatives then have that much less precision.
    fn check<Out: Tree>(function: impl Fn(Array) -> Result<Out>, a: Array) -> Result<()> {
        check_gradients_with(function, a, GradientCheckOptions::default().step(1e-4))
    }
    let projector = |vectors: Array| vectors.matmul(&adjoint(&vectors)?);
    for dtype in DTYPES {
        for shape in [[5, 5], [7, 5], [5, 6]] {
            let all = |a: Array| {
                let (parts, Polar { unitary, positive }) = (truncated_svd(&a, top(2))?, polar(&a)?);
                let of_parts =
                    [projector(parts.u.clone())?, parts.u.matmul(&parts.vh)?, parts.s.sum(..)?];
                Ok((
                    of_parts,
                    [
                        unitary,
                        positive,
                        low_rank(&a, top(2))?,
                        pinv(&a)?,
                        matrix_norm(&a, Norm::Nuclear)?,
                    ],
                ))
            };
            check(all, rotated(&[3.0, 3.0, 1.0, 1.0, 1.0], shape, dtype, [0, 1])).unwrap();
        }
        let all = |a: Array| {
            let a = hermitian_part(&a)?;
            Ok([
                projector(truncated_eigh(&a, top(3))?.vectors)?,
                hermitian_function(&a, |x| x.sin())?,
            ])
        };
        check(all, rotated(&[-3.0, 2.0, 2.0, 1.0, 1.0], [5, 5], dtype, [2; 2])).unwrap();

        let spectral_projector = |a: Array| {
            let v = eig(&a)?.vectors;
            v.slice(s![.., ..2])?.matmul(&inv(&v)?.slice(s![..2])?)
        };
        let basis = random(&[3, 3], dtype, 3) + diagonal(&[4.0; 3]);
        let a = basis
            .matmul(&diagonal(&[3.0, 3.0, 1.0]))
            .unwrap()
            .matmul(&inv(&basis).unwrap())
            .unwrap();
        check(spectral_projector, a).unwrap();
    }
}

#[test]
fn functions_of_matrices_keep_their_digits_at_any_gap() -> Result<()> {
    let direction = random(&[4, 4], DType::F64, 0);
    let direction = &direction + adjoint(&direction)?;
    let change = |function: &dyn Fn(Array) -> Result<Array>, a: &Array| {
        jvp(function)((a.clone(), direction.clone())).map(|(_, change)| change)
    };
    for gap in (1..17).map(|digits| 0.1_f64.powi(digits)) {
        let (a, what) =
            (rotated(&[0.0, gap, 2.0, 2.0 + gap], [4, 4], DType::F64, [1; 2]), format!("{gap:e}"));
        let spectral = change(&|a| hermitian_function(&a, |x| x.exp()), &a)?;
        assert_close(&spectral, &change(&|a| expm(&a), &a)?, 1e-9, &what);
        let a = a + Array::eye(4)?;
        assert_close(&change(&|a| pinv(&a), &a)?, &change(&|a| inv(&a), &a)?, 1e-9, &what);
        assert_close(&change(&|a| low_rank(&a, top(4)), &a)?, &direction, 1e-9, &what);
    }
    Ok(())
}

#[test]
fn truncating_a_deficient_matrix_holds_to_second_order() -> Result<()> {
    let all = |a: Array| {
        let parts = truncated_svd(&a, top(1))?;
        Ok([low_rank(&a, top(1))?, pinv_with(&a, top(1))?, parts.u.matmul(&adjoint(&parts.u)?)?])
    };
    for (dtype, shape) in
        DTYPES.into_iter().flat_map(|dtype| [[3, 3], [5, 3], [3, 4]].map(|shape| (dtype, shape)))
    {
        for values in [[3.0, 0.0, 0.0], [3.0, 1.0, 0.0], [3.0, 1e-13, 1e-14]] {
            let options = GradientCheckOptions::default().step(1e-4);
            check_gradients_with(all, rotated(&values, shape, dtype, [0, 1]), options)?;
        }
    }
    Ok(())
}

#[test]
fn tiny_values_that_count_have_their_derivatives() -> Result<()> {
    let unit =
        |shape: [usize; 2], i: usize, j: usize| Array::zeros(shape)?.with_slice(s![i, j], 1.0);
    let tall = diagonal(&[1.0, 1e-13]).pad([(0, 1), (0, 0)], 0)?;
    let (_, change) = jvp(|a| pinv(&a))((tall, unit([3, 2], 2, 1)?))?;
    assert_close(&change, &(unit([2, 3], 1, 2)? * 1e26), 1e-14, "pinv");

    let (_, change) =
        jvp(|a| low_rank(&a, top(3)))((diagonal(&[1.0, 0.0, 0.0]), unit([3, 3], 1, 2)?))?;
    assert_close(&change, &unit([3, 3], 1, 2)?, 1e-14, "low_rank");

    let both = unit([3, 3], 1, 2)? + unit([3, 3], 2, 1)?;
    let (_, change) = jvp(|a| hermitian_function(&a, |x| x.log()))((
        diagonal(&[1.0, 1e-12, 1e-14]),
        both.clone(),
    ))?;
    assert_close(&change, &(both * (100_f64.ln() / 0.99e-12)), 1e-14, "log");
    Ok(())
}

#[test]
fn an_infinite_slope_leaves_a_compiled_value_as_it_is() -> Result<()> {
    let root = jit(|a| hermitian_function(&a, |x| x.sqrt())).call(diagonal(&[0.0, 0.0, 4.0]))?;
    assert_close(&root, &diagonal(&[0.0, 0.0, 2.0]), 1e-15, "root");
    let filled = jit(|a| hermitian_function(&a, |x| x.less(0))).call(diagonal(&[1.0, -1.0]))?;
    assert_close(&filled, &diagonal(&[0.0, 1.0]), 1e-15, "step");
    Ok(())
}

#[test]
fn a_determinant_has_two_derivatives_at_any_rank() -> Result<()> {
    for dtype in DTYPES {
        for values in [&[2.0, 1.0, 1.0][..], &[2.0, 2.0]] {
            check_gradients(|a| det(&a).map(|x| x + 1.0), rotated(values, [4, 4], dtype, [0, 1]))?;
        }
    }
    let expected = square([
        [0.0, 0.0, 0.0, 1.0],
        [0.0, 0.0, -1.0, 0.0],
        [0.0, -1.0, 0.0, 0.0],
        [1.0, 0.0, 0.0, 0.0],
    ]);
    assert_close(
        &hessian(|a| det(&a))(Array::zeros([2, 2])?)?.reshape([4, 4])?,
        &expected,
        1e-15,
        "at zero",
    );
    Ok(())
}
