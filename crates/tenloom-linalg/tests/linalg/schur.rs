//! The Schur form, and the roots and logarithms that come from it.

use tenloom_array::{Array, Result, check_gradients, grad, s};
use tenloom_linalg::{Schur, expm, hermitian_function, logm, schur, sqrtm};
use tenloom_tensor::{Complex64, DType};

use crate::fixtures::{
    DTYPES, assert_close, diagonal, fails, gives, largest, random, rotated, square,
};

#[track_caller]
fn assert_is_form_of(Schur { t, z }: &Schur, a: &Array) -> Result<()> {
    assert_close(&z.matmul(t)?.matmul(&z.adjoint()?)?, a, 5e-14, "the product");
    assert_close(&z.adjoint()?.matmul(z)?, &Array::eye(a.dim(0)?)?, 5e-14, "the overlaps");
    assert_eq!(largest(&t.tril(if a.dtype() == DType::F64 { -2 } else { -1 })?), 0.0);
    let t = t.real()?.to_vec::<f64>()?;
    let n = t.len().isqrt();
    for i in (1..n).filter(|i| t[i * n + i - 1] != 0.0) {
        assert_eq!(t[i * n + i], t[(i - 1) * n + i - 1]);
        assert!(
            t[i * n + i - 1].signum() * t[(i - 1) * n + i] < 0.0
                && (i < 2 || t[(i - 1) * n + i - 2] == 0.0)
        );
    }
    Ok(())
}

#[test]
fn any_matrix_has_a_form_that_can_be_sorted() -> Result<()> {
    let shift = |n: usize| Array::eye(n)?.take(&(Array::arange(n)? - 1), 0);
    for dtype in DTYPES {
        let mut matrices = Vec::from_iter([0, 1, 2, 3, 8, 41].map(|n| random(&[n, n], dtype, n)));
        matrices.extend([
            shift(6)?,
            shift(7)?.tril(0)?,
            Array::zeros([4, 4])?,
            Array::ones([5, 5])?,
            shift(4)?.kron(&Array::eye(3)?)?,
        ]);
        matrices.extend([1e-200, 1e200].map(|scale| random(&[6, 6], dtype, 9) * scale));
        for a in matrices {
            let (a, form) = (a.astype(dtype)?, schur(&a.astype(dtype)?)?);
            assert_is_form_of(&form, &a)?;
            let sorted = form.sorted_by(&form.values()?.real()?)?;
            assert_is_form_of(&sorted, &a)?;
            let (keys, slack) = (sorted.values()?.real()?.to_vec::<f64>()?, 1e-12 * largest(&a));
            assert!(keys.is_sorted_by(|x, y| *x <= y + slack), "{keys:?}");
        }
    }
    let turn = schur(&square([[1.0, -4.0], [1.0, 1.0]]))?.values()?.to_vec::<Complex64>()?;
    assert_eq!(turn, [Complex64::new(1.0, 2.0), Complex64::new(1.0, -2.0)]);
    fails(grad(|a| schur(&a)?.t.sum(..)), &Array::eye(2)?, "schur cannot be differentiated");
    Ok(())
}

#[test]
fn roots_and_logarithms_undo_squares_and_exponentials() -> Result<()> {
    for dtype in DTYPES {
        let small = random(&[2, 12, 12], dtype, 0) * 0.3;
        gives(|a| logm(&expm(&a)?), &small, &small, 1e-13);
        let root = small + Array::eye(12)? * 3;
        gives(|a| sqrtm(&a.matmul(&a)?), &root, &root, 1e-14);
        let singular = rotated(&[4.0, 1.0], [30, 30], dtype, [0; 2]);
        assert_close(
            &sqrtm(&singular)?,
            &hermitian_function(&singular, |x| x.abs()?.sqrt())?,
            1e-7,
            "a singular root",
        );
        fails(|a| logm(&a), &singular, "logm: the matrix is singular");
        let near_one = random(&[3, 3], dtype, 1) * 0.4 + Array::eye(3)? * 2;
        check_gradients(|a: Array| Ok([sqrtm(&a)?, logm(&a)?]), near_one)?;
    }
    gives(
        |a| sqrtm(&a),
        &square([[4.0, 1.0], [0.0, 4.0]]),
        &square([[2.0, 0.25], [0.0, 2.0]]),
        1e-15,
    );
    gives(
        |a| logm(&a),
        &square([[1.0, 1e12], [0.0, 1.0]]),
        &square([[0.0, 1e12], [0.0, 0.0]]),
        1e-15,
    );
    gives(|a| logm(&a), &diagonal(&[1e-300, 1.0]), &diagonal(&[1e-300_f64.ln(), 0.0]), 1e-15);
    gives(
        grad(|a| logm(&a)?.slice(s![0, 1])),
        &(Array::eye(2)? * 4),
        &square([[0.0, 0.25], [0.0, 0.0]]),
        1e-15,
    );
    Ok(())
}

#[test]
fn a_value_that_is_not_real_or_does_not_exist_is_an_error() -> Result<()> {
    let minus_one = rotated(&[-1.0, -1.0, -1.0], [3, 3], DType::Complex64, [0; 2]);
    gives(|a| sqrtm(&a), &minus_one, &(Complex64::I * Array::eye(3)?), 1e-14);
    fails(|a| sqrtm(&a), &diagonal(&[1.0, -2.0]), "sqrtm: the matrix has a negative eigenvalue");
    fails(|a| logm(&a), &diagonal(&[1.0, 0.0]), "logm: the matrix is singular");
    fails(|a| sqrtm(&a), &square([[0.0, 1.0], [0.0, 0.0]]), "sqrtm: the matrix is singular");
    fails(grad(|a| sqrtm(&a)?.sum(..)), &diagonal(&[1.0, 0.0]), "sqrtm: the matrix is singular");
    Ok(())
}
