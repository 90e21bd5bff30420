//! Seeded structures, and comparisons.

use tenloom_array::Array;
use tenloom_symmetric::{Charge, Direction, Fermionic, Leg, SymmetricTensor, ToCharge, U1, Z};
use tenloom_tensor::DType;

pub(crate) type Group = fn(i64) -> Charge;

pub(crate) const BOSONS: [Group; 3] =
    [|n| U1(n - 1).to_charge(), |n| Z::<3>(n).to_charge(), |n| (U1(n / 2), Z::<2>(n)).to_charge()];
pub(crate) const FERMIONS: [Group; 2] =
    [|n| Fermionic(U1(n - 1)).to_charge(), |n| (Fermionic(Z::<2>(n)), U1(n / 2)).to_charge()];

pub(crate) struct Random {
    state: u64,
    group: Group,
}

/// A generator for each group and each of so many seeds.
pub(crate) fn cases(groups: &[Group], seeds: u64) -> impl Iterator<Item = Random> {
    let each = move |(i, &group): (usize, &Group)| {
        (0..seeds).map(move |seed| Random { state: seed + 1000 * i as u64, group })
    };
    groups.iter().enumerate().flat_map(each)
}

impl Random {
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        // Knuth's linear congruential generator, whose high bits are the good ones.
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    pub(crate) fn order(&mut self, count: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..count);
        (0..count).for_each(|i| order.swap(i, self.below(i + 1)));
        order
    }

    /// Two or three sectors in any order, of one or two indices.
    pub(crate) fn leg(&mut self) -> Leg {
        let (direction, count) =
            ([Direction::Out, Direction::In][self.below(2)], 2 + self.below(2));
        let (group, charges) = (self.group, self.order(3).into_iter().take(count));
        Leg::new(direction, Vec::from_iter(charges.map(|n| (group(n as i64), 1 + self.below(2)))))
            .unwrap()
    }

    pub(crate) fn legs(&mut self, count: usize) -> Vec<Leg> {
        (0..count).map(|_| self.leg()).collect()
    }

    /// Its total charge is one of the group's first three, and has a block if any of those has.
    pub(crate) fn tensor(&mut self, legs: &[Leg], dtype: DType) -> SymmetricTensor {
        let (seed, group) = (self.below(1 << 20), self.group);
        let with = |n: usize| SymmetricTensor::normal(legs, group(n as i64), dtype, seed).unwrap();
        self.order(3)
            .into_iter()
            .map(with)
            .max_by_key(|it| it.data().shape().unwrap() != [0])
            .unwrap()
    }
}

pub(crate) fn dense(tensor: &SymmetricTensor) -> Array {
    tensor.to_dense().unwrap()
}

pub(crate) fn norm(x: &Array) -> f64 {
    x.norm(..).unwrap().item().unwrap()
}

#[track_caller]
pub(crate) fn assert_close(found: &Array, expected: &Array) {
    assert_eq!(
        (found.shape().unwrap(), found.dtype()),
        (expected.shape().unwrap(), expected.dtype())
    );
    assert!(
        norm(&(found - expected)) <= 1e-12 * norm(expected).max(1.0),
        "{found}\nfor\n{expected}"
    );
}

#[track_caller]
pub(crate) fn assert_same(found: &SymmetricTensor, expected: &SymmetricTensor) {
    assert_eq!((found.legs(), found.charge()), (expected.legs(), expected.charge()));
    assert_close(found.data(), expected.data());
}

/// The charge of each index.
pub(crate) fn charges(leg: &Leg) -> Vec<Charge> {
    leg.sectors().iter().flat_map(|sector| vec![sector.charge.clone(); sector.size]).collect()
}
