//! Symmetric tensors on a device, against the CPU.

use tenloom::linalg::{Absorb, Truncation};
use tenloom::symmetric::{Direction, Fermionic, Leg, SymmetricTensor, U1, einsum, split};
use tenloom::{DType, Result, grad, jit};

use crate::adapter::gpu_that_factorises;

fn leg(sectors: i64) -> Result<Leg> {
    Leg::new(Direction::Out, (0..sectors).map(|n| (Fermionic(U1(n)), 1 + n as usize % 2)))
}

fn distance(found: &SymmetricTensor, expected: &SymmetricTensor) -> Result<f64> {
    (found - expected).norm()?.divide(expected.norm()?)?.item()
}

#[test]
fn a_gradient_over_thousands_of_blocks_takes_few_launches() -> Result<()> {
    let Some(gpu) = gpu_that_factorises() else { return Ok(()) };
    let (gpu, leg) = (gpu.device(), leg(70)?);
    let a = SymmetricTensor::normal([&leg, &leg, &leg.dual()], Fermionic(U1(0)), DType::F64, 0)?;
    let loss = |a: SymmetricTensor| einsum("abc,dbc->da", [&a, &a.conj()?])?.norm();
    let (gradient, there) = (jit(grad(loss)), a.to(&gpu)?);
    assert!(distance(&gradient.call(there.clone())?, &grad(loss)(a.clone())?)? < 1e-14);
    assert!(20 * gradient.explain(there)?.kernels.len() < a.blocks()?.len());
    Ok(())
}

#[test]
fn a_truncation_keeps_the_same_part() -> Result<()> {
    let Some(gpu) = gpu_that_factorises() else { return Ok(()) };
    let leg = leg(3)?;
    let a = SymmetricTensor::normal([&leg, &leg, &leg.dual()], Fermionic(U1(1)), DType::F64, 0)?;
    let kept = |a: &SymmetricTensor| {
        let parts = split(a, [2, 0], Truncation::default().max_rank(2), Absorb::Right)?;
        einsum("cax,xb->abc", [parts.left, parts.right])
    };
    let found = kept(&a.to(&gpu.device())?)?;
    assert_eq!(found.data().device(), Some(&gpu.device()));
    assert!(distance(&found, &kept(&a)?)? < 1e-13);
    Ok(())
}
