//! Factorisations give the same bits on any number of threads.

use tenloom_array::{Array, Result};
use tenloom_linalg::*;
use tenloom_tensor::DType;

use crate::fixtures::{adjoint, largest, rotated};

fn factors(a: &Array) -> Result<Vec<Array>> {
    let (Svd { u, s, vh }, Qr { q, r }, positive) = (svd(a)?, qr(a)?, a.matmul(&adjoint(a)?)?);
    let (hermitian, general) = (eigh(&positive)?, eig(a)?);
    let of_elimination = [lu(a)?.u, inv(a)?, cholesky(&positive)?, expm(a)?];
    Ok([vec![u, s, vh, q, r, hermitian.vectors, general.vectors], of_elimination.into()].concat())
}

#[test]
fn repeated_values_have_the_same_vectors_on_any_number_of_threads() -> Result<()> {
    let values = Vec::from_iter((0..270).map(|i| f64::from(1 + i % 3)));
    let a = rotated(&values, [270, 270], DType::F64, [0, 1]);
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let [alone, shared] = [1, 3].map(|threads| pool(threads).install(|| factors(&a)));
    for (number, (shared, alone)) in shared?.iter().zip(&alone?).enumerate() {
        assert_eq!(largest(&(shared - alone)), 0.0, "factor {number}");
    }
    Ok(())
}
