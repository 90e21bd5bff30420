//! Matrices that a function cannot take.

use tenloom_array::{Array, Result, jit, s, vmap};
use tenloom_linalg::*;
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{adjoint, fails, gives, random, rotated, square};

type Function = fn(&Array) -> Result<Array>;

/// A batch of identities but for two, at (1, 2) and later.
fn batch_with(bad: &Array) -> Result<Array> {
    let n = bad.shape()?[0];
    Array::eye(n)?.broadcast_to([3, 4, n, n])?.with_slice(s![1.., 2], bad)
}

#[test]
fn the_error_names_the_first_bad_matrix() -> Result<()> {
    let (nan, counting) =
        (square([[1.0, f64::NAN], [0.0, 1.0]]), Array::arange(9)?.add(1.0)?.reshape([3, 3])?);
    let cases: [(Function, _, _); 15] = [
        (|b| Ok(lstsq(&Array::eye(2)?, b)?.solution), nan.clone(), Defect::RightSideNotFinite),
        (inv, square([[1.0, 2.0], [2.0, 4.0]]), Defect::Singular),
        (inv, Array::ones([300, 300])?, Defect::Singular),
        (|a| solve(a, &Array::ones([3])?), counting, Defect::Singular),
        (
            |a| solve_triangular(a, a, Triangular::Upper),
            square([[1.0, 2.0], [3.0, 0.0]]),
            Defect::Singular,
        ),
        (cholesky, square([[1.0, 2.0], [2.0, 1.0]]), Defect::NotPositiveDefinite),
        (cholesky, Array::ones([40, 40])?, Defect::NotPositiveDefinite),
        (|b| solve(&Array::eye(2)?, b), nan.clone(), Defect::RightSideNotFinite),
        (svdvals, square([[f64::INFINITY]]), Defect::NotFinite),
        (|a| Ok(eig(a)?.values), nan.clone(), Defect::NotFinite),
        (|a| Ok(qr(a)?.q), nan.clone(), Defect::NotFinite),
        (eigvalsh, nan.clone(), Defect::NotFinite),
        (pinv, nan.clone(), Defect::NotFinite),
        (expm, nan.clone(), Defect::NotFinite),
        (det, nan, Defect::NotFinite),
    ];
    for (function, bad, defect) in cases {
        let (batch, function) = (batch_with(&bad)?, |a: Array| function(&a));
        for outcome in
            [function(batch.clone()), jit(function).call(batch.clone()), vmap(function)(batch)]
        {
            let error = outcome.unwrap_err();
            let cause = MatrixError::of(&error).unwrap_or_else(|| panic!("{error}"));
            assert_eq!((&cause.index[..], cause.defect), (&[1, 2][..], defect));
        }
    }
    Ok(())
}

#[test]
fn rounding_does_not_hide_that_a_matrix_is_singular() -> Result<()> {
    for (n, seed) in [4, 9, 50, 200].into_iter().flat_map(|n| (0..8).map(move |seed| (n, seed))) {
        let integers =
            |shape: [usize; 2], seed| random(&shape, DType::F64, seed).multiply(3)?.round();
        let error = inv(&integers([n, n - 1], seed)?.matmul(&integers([n - 1, n], seed + 100)?)?)
            .unwrap_err();
        assert_eq!(MatrixError::of(&error).unwrap().defect, Defect::Singular);

        let values = Vec::from_iter((0..n).map(|i| if i == 0 { 1e-12 } else { 1.0 }));
        let grades = Array::linspace(-100.0, 100.0, n)?.exp()?;
        inv(&(rotated(&values, [n, n], DType::F64, [seed, 9]) * grades))?;
    }
    Ok(())
}

#[test]
fn messages_open_with_the_function() -> Result<()> {
    let (wide, vector) = (random(&[2, 3], DType::F64, 0), Array::ones([3])?);
    let messages = [
        (
            inv(&batch_with(&Array::zeros([2, 2])?)?),
            "inv: the matrix at batch index [1, 2] is singular",
        ),
        (cholesky(&-Array::eye(2)?), "cholesky: the matrix is not positive definite"),
        (det(&wide), "det: the matrix must be square, but 2 == 3 is false; given f64[2, 3]"),
        (expm(&vector), "expm: a matrix must have two axes at least; given [3]"),
        (
            solve(&Array::eye(2)?, &vector),
            "solve: the sizes must match the matrix's, but 2 == 3 is false",
        ),
        (
            low_rank(&wide, Truncation::default().cutoff(f64::NAN)),
            "low_rank: a truncation's tolerances must not be",
        ),
        (rfft(&vector.astype(DType::Complex64)?, 0), "rfft: the array must be real"),
        (fft(&Array::zeros([0])?, 0), "fft: a transform needs one point at least"),
        (fft(&vector, 1), "fft: axis 1 is out of range for rank 1"),
        (
            svdvals(&Array::ones([1 << 24, 1 << 24])?),
            "svdvals: the matrix needs more memory than there is",
        ),
    ];
    for (outcome, opening) in messages {
        let message = outcome.unwrap_err().to_string();
        assert!(message.starts_with(opening), "{message}");
    }
    Ok(())
}

#[test]
fn single_precision_has_its_own_rounding() -> Result<()> {
    let tenths = (Array::arange(9)?.add(1.0)? * 0.1).reshape([3, 3])?;
    fails(|a| inv(&a), &tenths.astype(DType::F32)?, "the matrix is singular");
    for (n, seed) in [3, 8, 40].into_iter().flat_map(|n| (0..10).map(move |seed| (n, seed))) {
        for (dtype, wide) in [(DType::F32, DType::F64), (DType::Complex32, DType::Complex64)] {
            let with_least = |least| {
                let values = Vec::from_iter((0..n).map(|i| if i == 0 { least } else { 1.0 }));
                inv(&rotated(&values, [n, n], wide, [seed, seed + 50]).astype(dtype)?)
            };
            assert_eq!(
                MatrixError::of(&with_least(0.0).unwrap_err()).unwrap().defect,
                Defect::Singular
            );
            with_least(1e-4)?;
        }
    }
    Ok(())
}

#[test]
fn a_matrix_must_be_hermitian_or_say_how_it_is_read() -> Result<()> {
    let lopsided = square([[4.0, 0.0], [2.0, 4.0]]);
    let functions: [Function; 5] = [
        eigvalsh,
        cholesky,
        |a| Ok(eigh(a)?.vectors),
        |a| hermitian_function(a, |x| x.exp()),
        |a| Ok(truncated_eigh(a, Truncation::default())?.values),
    ];
    for function in functions {
        fails(|a| function(&a), &lopsided, "is not Hermitian");
        fails(|a| function(&a), &(&lopsided * 1e-30).astype(DType::F32)?, "is not Hermitian");
        fails(
            vmap(|a| function(&a)),
            &batch_with(&lopsided)?,
            "at batch index [1, 2] is not Hermitian",
        );
        fails(|a| function(&a), &(Array::eye(2)? * Complex64::new(1.0, 0.1)), "is not Hermitian");
        for dtype in [DType::F16, DType::BF16] {
            function(&square([[4.0, 1.0], [1.0 + 1.0 / 128.0, 4.0]]).astype(dtype)?)?;
            fails(|a| function(&a), &lopsided.astype(dtype)?, "is not Hermitian");
        }
        for dtype in [DType::F32, DType::Complex64] {
            let x = random(&[30, 30], dtype, 0);
            function(&inv(&(x.matmul(&adjoint(&x)?)? + Array::eye(30)?.astype(dtype)?))?)?;
        }
    }
    for (reading, values) in [
        (Hermitian::Part, [3.0, 5.0]),
        (Hermitian::Lower, [2.0, 6.0]),
        (Hermitian::Upper, [4.0; 2]),
    ] {
        gives(
            |a| eigvalsh_with(&a, reading),
            &lopsided,
            &Array::from_vec([2], values.into())?,
            1e-15,
        );
    }
    Ok(())
}

#[test]
fn a_captured_matrix_is_checked_before_it_is_factorised() -> Result<()> {
    let skewed = Array::from_vec([2, 2], vec![1.0, 2.0, 3.0, 6.0])?;
    let shifted = jit(|x: Array| cholesky(&skewed)?.add(x));
    let message = shifted.call(Array::scalar(1.0)?).unwrap_err().to_string();
    assert!(message.contains("is not Hermitian"), "{message}");
    Ok(())
}
