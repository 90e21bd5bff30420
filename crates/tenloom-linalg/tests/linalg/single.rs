//! The QR factors of large single-precision matrices, which are computed in their own precision where that is safe.

use tenloom_array::{Array, Result};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::{adjoint, largest, random, rotated};

const N: usize = 200;

/// The Frobenius norm of `x·y - a` over that of `a`, in units of the rounding of `f32`.
fn residual([x, y, a]: [&Array; 3]) -> Result<f64> {
    let [x, y, a] = [x, y, a].map(|it| it.astype(DType::Complex64).unwrap());
    Ok((x.matmul(&y)? - &a).norm(..)?.item::<f64>()?
        / a.norm(..)?.item::<f64>()?
        / f64::from(f32::EPSILON))
}

/// LAPACK's residuals on such matrices are 3.0 for real ones and 4.2 for complex ones, through PyTorch.
#[test]
fn residuals_are_within_a_fifth_of_lapacks() -> Result<()> {
    for (dtype, of_lapack) in [(DType::F32, 3.0), (DType::Complex32, 4.2)] {
        for (shape, scale) in
            [([2 * N, N], 1.0), ([N, N + 30], 1e11), ([2 * N, N], 1e-30), ([N, N], 1e30)]
        {
            let a = random(&shape, dtype, 0) * scale;
            let Qr { q, r } = qr(&a)?;
            let found = [residual([&q, &r, &a])?, residual([&adjoint(&q)?, &q, &Array::eye(N)?])?];
            assert!(found.iter().all(|&it| it < 1.2 * of_lapack), "{dtype} at {scale}: {found:?}");
            let diagonal = r.diagonal(0, [0, 1])?;
            assert_eq!([largest(&r.tril(-1)?), largest(&(diagonal.abs()? - diagonal))], [0.0; 2]);
        }
    }
    Ok(())
}

/// In single precision, the small pivots would have few digits.
#[test]
fn nearly_singular_matrices_keep_their_small_pivots() -> Result<()> {
    let values = Vec::from_iter((0..N).map(|i| if i + 3 < N { 1.0 } else { 4e-7 }));
    let a = rotated(&values, [N, N], DType::F64, [0, 0]).astype(DType::F32)?;
    let pivots = |a: &Array| qr(a)?.r.diagonal(0, [0, 1]);
    assert!(largest(&(pivots(&a)? / pivots(&a.astype(DType::F64)?)? - 1.0)) < 1e-6);
    Ok(())
}
