//! What the blocks of a tensor become below: a few steps, which threads share.

use tenloom_array::{Array, Result, jit};
use tenloom_linalg::{MatrixError, Truncation};
use tenloom_symmetric::{Direction, Leg, SymmetricTensor, U1, einsum, split_qr, split_svd};
use tenloom_tensor::DType;

use crate::random::{assert_close, dense};

fn leg(sizes: impl IntoIterator<Item = usize>) -> Result<Leg> {
    Leg::new(Direction::Out, (0..).map(U1).zip(sizes))
}

#[test]
fn thousands_of_matrices_are_one_product_and_one_factorisation() -> Result<()> {
    let leg = leg((0..3000).map(|i| 1 + i % 3))?;
    let a = SymmetricTensor::normal([&leg, &leg.dual()], U1(0), DType::F64, 0)?;
    let function = jit(|a: SymmetricTensor| Ok(split_qr(&einsum("ab,bc->ac", [&a, &a])?, 0)?.r));
    let explanation = function.explain(a)?;
    let names = Vec::from_iter(explanation.kernels.iter().map(|kernel| &kernel.name[..]));
    assert_eq!(names, ["grouped_product", "grouped_qr"]);
    assert_eq!(explanation.flops(), 2.0 * 1000.0 * (1.0 + 8.0 + 27.0));
    Ok(())
}

#[test]
fn blocks_of_very_different_sizes_give_the_same_bits_on_any_number_of_threads() -> Result<()> {
    let (bond, site) = (leg([1, 130, 45, 7, 2])?, leg([2, 1, 2])?);
    let a = SymmetricTensor::normal([&bond, &site, &bond.dual()], U1(1), DType::F64, 0)?;
    let w = SymmetricTensor::normal([&site, &site.dual()], U1(0), DType::F64, 1)?;
    let work = || {
        let pair = einsum("asm,ts,mub->buta", [&a, &w, &a])?;
        split_svd(&pair, [0, 1], Truncation::default().max_rank(50)).map(|parts| [pair, parts.u])
    };
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (alone, shared) = (pool(1).install(work)?, pool(3).install(work)?);
    for (alone, shared) in alone.iter().zip(&shared) {
        assert_eq!(alone.data().to_vec::<f64>()?, shared.data().to_vec::<f64>()?);
    }
    let expected = tenloom_array::einsum("asm,ts,mub->buta", [&a, &w, &a].map(dense))?;
    assert_close(&dense(&alone[0]), &expected);
    Ok(())
}

#[test]
fn a_failure_names_the_first_bad_matrix() -> Result<()> {
    let leg = leg([1, 1, 9, 2])?;
    let a = SymmetricTensor::normal([&leg, &leg.dual()], U1(0), DType::F64, 0)?;
    let a = a.with_data(a.data().divide(Array::arange(87)?.equal(0)?)?)?;
    assert!(split_qr(&a, 0).unwrap_err().to_string().contains("sector of charge 1 has"));
    let traced = jit(|a: SymmetricTensor| split_qr(&a, 0)).call(a).unwrap_err();
    assert_eq!(MatrixError::of(&traced).unwrap().index, [1]);
    Ok(())
}
