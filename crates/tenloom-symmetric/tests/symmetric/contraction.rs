//! Random networks, against the dense einsum.

use tenloom_array::{Array, Result};
use tenloom_symmetric::{Charge, Direction, Leg, SymmetricTensor, U1, einsum};
use tenloom_tensor::DType;

use crate::random::{
    BOSONS, FERMIONS, Random, assert_close, assert_same, cases, charges, dense, norm,
};

struct Network {
    inputs: Vec<Vec<usize>>,
    output: Vec<usize>,
    tensors: Vec<SymmetricTensor>,
    /// One end of each label.
    legs: Vec<Leg>,
}

impl Network {
    /// Labels join any two tensors, or one with itself. A tensor may be left with no leg.
    fn new(random: &mut Random, count: usize, labels: usize) -> Self {
        let (legs, open) = (random.legs(labels), random.below(3));
        let mut ends = vec![Vec::new(); count];
        for label in random.order(labels) {
            ends[random.below(count)].push((label, legs[label].clone()));
            if label >= open {
                ends[random.below(count)].insert(0, (label, legs[label].dual()));
            }
        }
        let (inputs, of_tensors): (_, Vec<Vec<_>>) =
            ends.into_iter().map(|it| it.into_iter().unzip()).unzip();
        let tensors = of_tensors.iter().map(|legs| random.tensor(legs, DType::F64)).collect();
        Self { inputs, output: random.order(open), tensors, legs }
    }

    fn subscripts(&self) -> String {
        let term = |labels: &Vec<usize>| {
            String::from_iter(labels.iter().map(|&n| char::from(b'a' + n as u8)))
        };
        format!(
            "{}->{}",
            Vec::from_iter(self.inputs.iter().map(term)).join(","),
            term(&self.output)
        )
    }

    /// The sign of each combination of indices, from sorting all odd ends into their final order: the output, and then
    /// each bra before its ket.
    fn signs(&self) -> Result<Array> {
        let ends = self
            .inputs
            .iter()
            .zip(&self.tensors)
            .flat_map(|(labels, it)| labels.iter().zip(it.legs()));
        let place =
            |(&label, leg): (&usize, &Leg)| match self.output.iter().position(|&it| it == label) {
                Some(position) => (label, position),
                None => (label, 10 + 2 * label + usize::from(leg.direction() == Direction::Out)),
            };
        let (ends, shape) =
            (Vec::from_iter(ends.map(place)), Vec::from_iter(self.legs.iter().map(Leg::size)));
        let charges = Vec::from_iter(self.legs.iter().map(charges));
        let sign = |flat: usize| {
            let index =
                |label: usize| flat / shape[label + 1..].iter().product::<usize>() % shape[label];
            let odd = Vec::from_iter(
                ends.iter().filter(|&&(label, _)| charges[label][index(label)].is_odd()),
            );
            let swaps =
                (0..odd.len()).map(|i| odd[..i].iter().filter(|it| it.1 > odd[i].1).count());
            [1.0, -1.0][swaps.sum::<usize>() % 2]
        };
        Array::from_vec(&shape, (0..shape.iter().product()).map(sign).collect())
    }
}

#[test]
fn networks_of_bosons_have_their_dense_values() -> Result<()> {
    let mut filled = 0;
    for (mut random, count) in cases(&BOSONS, 12).zip([1, 2, 3, 4, 9].into_iter().cycle()) {
        let network = Network::new(&mut random, count, 2 * count + 1);
        let expected =
            tenloom_array::einsum(network.subscripts(), network.tensors.iter().map(dense))?;
        assert_close(&dense(&einsum(network.subscripts(), &network.tensors)?), &expected);
        filled += usize::from(norm(&expected) > 0.0);
    }
    assert!(filled >= 10, "{filled}");
    Ok(())
}

#[test]
fn networks_of_fermions_have_the_signs_of_sorting_their_legs() -> Result<()> {
    let mut signed = 0;
    for (mut random, count) in cases(&FERMIONS, 40).zip([1, 2, 3, 4].into_iter().cycle()) {
        let network = Network::new(&mut random, count, count + 2);
        let (subscripts, operands) =
            (network.subscripts(), Vec::from_iter(network.tensors.iter().map(dense)));
        let with_signs = subscripts.replace("->", &format!(",{}->", &"abcdef"[..count + 2]));
        let expected =
            tenloom_array::einsum(with_signs, operands.iter().chain([&network.signs()?]))?;
        assert_close(&dense(&einsum(&subscripts, &network.tensors)?), &expected);
        signed +=
            usize::from(norm(&(expected - tenloom_array::einsum(subscripts, operands)?)) > 1e-6);
    }
    assert!(signed >= 10, "{signed}");
    Ok(())
}

#[test]
fn neither_parentheses_nor_conjugation_change_a_network() -> Result<()> {
    for mut random in cases(&FERMIONS, 8) {
        let [i, j, k, l, m] = [(); 5].map(|()| random.leg());
        let legs =
            [vec![i, j.clone(), m.clone()], vec![k.clone(), m.dual()], vec![k.dual(), l, j.dual()]];
        let [a, b, c] = legs.map(|legs| random.tensor(&legs, DType::Complex64));
        let whole = einsum("(ijm,km),klj->li", [&a, &b, &c])?;
        assert_same(&einsum("ijm,(km,klj)->li", [&a, &b, &c])?, &whole);
        assert_same(&einsum("klj,km,ijm->li", [c.conj()?, b.conj()?, a.conj()?])?, &whole.conj()?);
    }
    Ok(())
}

#[test]
fn tensors_without_blocks_or_legs_contract() -> Result<()> {
    let (leg, none) =
        (Leg::new(Direction::Out, [(U1(0), 2)])?, Leg::new(Direction::In, [(U1(0), 0)])?);
    let (eye, two) = (
        SymmetricTensor::eye(&leg)?,
        SymmetricTensor::from_dense(Vec::<Leg>::new(), Charge::neutral(), &Array::scalar(2.0)?)?,
    );
    assert_same(&einsum(",ij->ij", [&two, &eye])?, &(&eye * 2.0));
    let thin = SymmetricTensor::zeros([&leg, &none], U1(0), DType::Complex64)?;
    assert_same(
        &einsum("ij,kj->ik", [&thin, &thin.conj()?])?,
        &(&eye * 0.0).astype(DType::Complex64)?,
    );
    assert_close(
        &dense(&einsum("ii,jj->", [&SymmetricTensor::eye(&none)?, &eye])?),
        &Array::scalar(0.0)?,
    );
    Ok(())
}
