//! Making tensors, and moving their legs.

use tenloom_array::{Array, Result};
use tenloom_symmetric::{Charge, Direction, Leg, SymmetricTensor, U1, Z, einsum};
use tenloom_tensor::{Complex64, DType};

use crate::random::{BOSONS, FERMIONS, assert_close, assert_same, cases, dense};

#[test]
fn blocks_lie_where_their_charges_are() -> Result<()> {
    let rows = Leg::new(Direction::Out, [(U1(1), 2), (U1(5), 0), (U1(0), 1)])?;
    let columns = Leg::new(Direction::In, [(U1(-1), 1), (U1(0), 2), (U1(7), 1)])?;
    let block = |charges: &[Charge], shape: &[usize]| {
        Array::full(shape, 1.0 + charges[0].values().sum::<i64>() as f64)
    };
    let tensor = SymmetricTensor::from_fn([&rows, &columns], U1(1), block)?;
    assert_eq!(dense(&tensor).to_vec::<f64>()?, [0., 2., 2., 0., 0., 2., 2., 0., 1., 0., 0., 0.]);
    let expected = "f64[3, 4] with the charge 1 of U(1), 5 elements in 2 blocks\n\
                    leg 0: out {1: 2, 0: 1}\nleg 1: in {-1: 1, 0: 2, 7: 1}\nblock [1, 0]:\n";
    assert!(tensor.to_string().starts_with(expected), "{tensor}");

    let clock = Leg::new(Direction::Out, [-3, 1, 5].map(|n| (Z::<3>(n), 1)))?;
    let ones = SymmetricTensor::project([&clock, &clock], Z::<3>(1), &Array::ones([3, 3])?)?;
    assert_eq!(dense(&ones).to_vec::<f64>()?, [0., 1., 0., 1., 0., 0., 0., 0., 1.]);
    Ok(())
}

#[test]
fn the_work_follows_the_blocks_that_there_are() -> Result<()> {
    let site = Leg::new(Direction::Out, [(U1(0), 1), (U1(1), 1)])?;
    let one_particle = SymmetricTensor::normal(vec![site; 60], U1(1), DType::F64, 0)?;
    assert_close(&one_particle.transpose(..)?.data().flip(0)?, one_particle.data());
    assert_eq!(one_particle.blocks()?.len(), 60);
    Ok(())
}

#[test]
fn arithmetic_and_permutations_are_the_dense_ones() -> Result<()> {
    for mut random in cases(&BOSONS, 5) {
        let rank = random.below(5);
        let (legs, order) = (random.legs(rank), random.order(rank));
        let a = random.tensor(&legs, DType::Complex64);
        let b = SymmetricTensor::normal(&legs, a.charge(), DType::F64, 1)?;
        let (x, y, z) = (dense(&a), dense(&b), Complex64::new(0.5, 2.0));
        assert_same(&SymmetricTensor::from_dense(&legs, a.charge(), &x)?, &a);
        assert_close(&dense(&a.transpose(&order)?), &x.transpose(&order)?);
        assert_close(&dense(&a.conj()?), &x.conj()?);
        assert_close(&dense(&(&(&(&a * z) + &b) - &(&-&b / 4.0))), &(&x * z + &y * 1.25));
        assert_close(&a.vdot(&b)?, &x.vdot(&y)?);
        assert_close(&a.norm()?, &x.norm(..)?);
        if let Some(last) = legs.last() {
            let factors = Array::normal([last.size()], DType::F64, 2)?;
            assert_close(&dense(&a.scale_axis(-1, &factors)?), &(x * factors));
        }
    }
    Ok(())
}

#[test]
fn fusing_sorts_the_dense_indices_by_charge() -> Result<()> {
    let (a, b) = (
        Leg::new(Direction::Out, [(U1(1), 2), (U1(0), 1)])?,
        Leg::new(Direction::In, [(U1(0), 1), (U1(1), 2)])?,
    );
    let other = Leg::new(Direction::In, (-1..2).map(|n| (U1(n), 2)))?;
    let tensor = SymmetricTensor::normal([&a, &other, &b], U1(0), DType::F64, 0)?;
    let fused = tensor.fuse_axes([0, 2])?;
    assert_eq!(
        fused.legs()[0].to_string(),
        "out {-1: 2, 0: 5, 1: 2} of [out {1: 2, 0: 1}, in {0: 1, 1: 2}]"
    );
    let rows = Array::from_vec([9], vec![7_i64, 8, 1, 2, 4, 5, 6, 0, 3])?;
    assert_close(&dense(&fused), &dense(&tensor).fuse_axes([0, 2])?.take(&rows, 0)?);
    Ok(())
}

#[test]
fn fused_legs_contract_and_split_as_their_parts_do() -> Result<()> {
    for mut random in cases(&BOSONS, 2).chain(cases(&FERMIONS, 6)) {
        let [i, j, k, l, m] = [(); 5].map(|()| random.leg());
        let a = random.tensor(&[j.clone(), i, l.clone(), k.clone()], DType::F64);
        let b = random.tensor(&[k.dual(), m, j.dual(), l.dual()], DType::F64);
        let expected = einsum("jilk,kmjl->im", [&a, &b])?;
        let (left, right) =
            (a.fuse_axes([3, 0])?.fuse_axes([2, 0])?, b.fuse_axes([0, 2])?.fuse_axes([2, 0])?);
        assert_same(&einsum("xi,xm->im", [&left, &right])?, &expected);

        let restored = SymmetricTensor::from_arrays(left.to_arrays()?)?;
        assert_same(&restored.split_axis(0)?.split_axis(1)?, &a.transpose([2, 3, 0, 1])?);
    }
    Ok(())
}
