//! Tensors under `jit`, `grad` and `vmap`.

use tenloom_array::{Array, Result, check_gradients, grad, jit, s, stack, vmap};
use tenloom_linalg::{self as linalg, Absorb, Truncation};
use tenloom_symmetric::{
    Charge, SymmetricTensor, einsum, expm, split, split_eigh, split_qr, split_svd,
};
use tenloom_tensor::DType;

use crate::random::{BOSONS, FERMIONS, assert_close, assert_same, cases, dense};

#[test]
fn gradients_are_the_allowed_part_of_the_dense_ones() -> Result<()> {
    let two = Truncation::default().max_rank(2);
    let loss = |a: SymmetricTensor| {
        let parts = split(&a, [0, 2], two, Absorb::Left)?;
        dense(&einsum("acx,xb,adc->bd", [&parts.left, &parts.right, &a.conj()?])?).sin()?.norm(..)
    };
    let dense_loss = |a: Array| {
        let parts = linalg::split(&a, [0, 2], two, Absorb::Left)?;
        tenloom_array::einsum("acx,xb,adc->bd", [&parts.left, &parts.right, &a.conj()?])?
            .sin()?
            .norm(..)
    };
    for mut random in cases(&BOSONS, 1) {
        let legs = random.legs(3);
        let a = random.tensor(&legs, DType::Complex64);
        let expected = SymmetricTensor::project(&legs, a.charge(), &grad(dense_loss)(dense(&a))?)?;
        assert_same(&grad(loss)(a)?, &expected);
    }
    Ok(())
}

#[test]
fn derivatives_agree_with_finite_differences() -> Result<()> {
    let mut random = cases(&FERMIONS, 1).next().unwrap();
    let (i, j) = (random.leg(), random.leg());
    let a = SymmetricTensor::normal([&i, &j, &i.dual()], Charge::neutral(), DType::F64, 0)?;
    let kept = split_svd(&a, [0, 1], Truncation::default().max_rank(2))?.u;
    let all = |a: SymmetricTensor| {
        let b = SymmetricTensor::normal([&i, &i.dual()], Charge::neutral(), DType::F64, 1)?;
        let (qr, svd) = (
            split_qr(&a.fuse_axes([2, 0])?.split_axis(0)?, [2, 1])?,
            split_svd(&a, [0, 1], &kept)?,
        );
        let square = einsum("abi,abj,jk->ik", [&a.conj()?, &a.twist(0)?, &b])?.multiply(0.1)?;
        let values =
            split_eigh(&einsum("abi,abj->ij", [&a.conj()?, &a])?, 0, Truncation::default())?.values;
        Ok((qr, svd.u.scale_axis(2, &svd.s)?, svd.discarded_weight, expm(&square, 0)?, values))
    };
    check_gradients(all, a)
}

#[test]
fn a_compiled_function_serves_every_structure() -> Result<()> {
    let square = |a: SymmetricTensor| einsum("abc,dbc->ad", [&a, &a.conj()?]);
    let compiled = jit(square);
    for mut random in cases(&FERMIONS, 2) {
        let legs = random.legs(3);
        // The conjugate has the same number of elements.
        let a = random.tensor(&legs, DType::F64);
        for a in [a.conj()?, &a * 2.0, a] {
            assert_same(&compiled.call(a.clone())?, &square(a)?);
        }
    }
    Ok(())
}

#[test]
fn a_batch_has_its_examples_on_the_first_axis_of_its_data() -> Result<()> {
    let mut random = cases(&FERMIONS, 1).next().unwrap();
    let legs = random.legs(3);
    let a = random.tensor(&legs, DType::F64);
    let (b, q) = (a.with_data(a.data().sin()?)?, |a: SymmetricTensor| Ok(split_qr(&a, [2, 0])?.q));
    let both = vmap(q)(a.with_data(stack([a.data(), b.data()], 0)?)?)?;
    assert_close(&both.data().slice(s![1])?, q(b)?.data());
    assert!(both.norm().unwrap_err().to_string().contains("outside `vmap`"));
    Ok(())
}
