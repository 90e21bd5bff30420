//! Factorisations give the same bits on any number of threads.

use tenloom_array::{Array, Result};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::{adjoint, largest, random, rotated};

fn factors(a: &Array) -> Result<Vec<Array>> {
    let (Svd { u, s, vh }, Qr { q, r }, positive) = (svd(a)?, qr(a)?, a.matmul(&adjoint(a)?)?);
    let (hermitian, general) = (eigh(&positive)?, eig(a)?);
    let of_elimination = [lu(a)?.u, inv(a)?, cholesky(&positive)?, expm(a)?];
    Ok([vec![u, s, vh, q, r, hermitian.vectors, general.vectors], of_elimination.into()].concat())
}

#[test]
fn repeated_values_have_the_same_vectors_on_any_number_of_threads() -> Result<()> {
    for (dtype, n) in [(DType::F64, 270), (DType::Complex64, 210)] {
        let values = Vec::from_iter((0..n).map(|i| 1.0 + (i % 3) as f64));
        let a = if dtype == DType::F64 {
            rotated(&values, [n, n], dtype, [0, 1])
        } else {
            random(&[n, n], dtype, 0)
        };
        let on = |threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| factors(&a))
        };
        let alone = on(1)?;
        for threads in [2, 5] {
            for (number, (shared, alone)) in on(threads)?.iter().zip(&alone).enumerate() {
                assert_eq!(
                    largest(&(shared - alone)),
                    0.0,
                    "factor {number} of {dtype} on {threads} threads"
                );
            }
        }
    }
    Ok(())
}
