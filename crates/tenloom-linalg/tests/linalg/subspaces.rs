//! Null spaces, and eigenvectors in the metric of a second matrix.

use tenloom_array::{Array, Result, check_gradients};
use tenloom_linalg::{Eigen, generalized_eigh, null_space};

use crate::fixtures::{
    DTYPES, assert_close, both_ways, fails, hermitian_part, largest, random, rotated,
};

#[test]
fn a_null_space_is_orthonormal_and_smooth() -> Result<()> {
    for dtype in DTYPES {
        for (values, shape) in [
            (&[3.0, 1.0][..], [6, 5]),
            (&[1.0, 1.0], [2, 5]),
            (&[2.0, 1.0], [4, 2]),
            (&[0.0], [2, 3]),
        ] {
            let (a, rank) = (
                rotated(values, shape, dtype, [0, 1]),
                values.iter().filter(|&&x| x > 0.0).count(),
            );
            for basis in both_ways(|a| null_space(&a), &a) {
                let basis = basis?;
                assert_close(
                    &basis.adjoint()?.matmul(&basis)?,
                    &Array::eye(shape[1] - rank)?,
                    1e-14,
                    "the overlaps",
                );
                assert!(largest(&a.matmul(&basis)?) < 1e-14);
            }
        }
        check_gradients(|a: Array| null_space(&a), rotated(&[1.0, 1.0], [2, 4], dtype, [0, 1]))?;
    }
    Ok(())
}

#[test]
fn generalized_eigenpairs_meet_their_definition() -> Result<()> {
    for dtype in DTYPES {
        let (a, b) = (
            hermitian_part(&random(&[4, 4], dtype, 0))?,
            rotated(&[9.0, 2.0, 1.0, 0.5], [4, 4], dtype, [1; 2]),
        );
        let Eigen { values, vectors } = generalized_eigh(&a, &b)?;
        assert_close(&a.matmul(&vectors)?, &(b.matmul(&vectors)? * &values), 1e-13, "the images");
        assert_close(
            &vectors.adjoint()?.matmul(&b)?.matmul(&vectors)?,
            &Array::eye(4)?,
            1e-14,
            "the overlaps",
        );
        assert!(values.to_vec::<f64>()?.is_sorted());
        fails(
            |b| Ok(generalized_eigh(&a, &b)?.values),
            &-&b,
            "generalized_eigh: the matrix is not positive definite",
        );
        check_gradients(
            |[a, b]: [Array; 2]| generalized_eigh(&hermitian_part(&a)?, &hermitian_part(&b)?),
            [a, b],
        )?;
    }
    Ok(())
}
