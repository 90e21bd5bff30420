//! Charges as two words, for estimates that add many of them.

use rustc_hash::FxHashMap;

use crate::{Charge, Leg};

/// The most pairs of charges that are added to extend some [`Sizes`] by one leg.
const MOST_SUMS: usize = 1 << 20;

/// A charge's image in a group that is quick to compute in. Charges with one image, which hardly occur, would only make
/// a cost come out too high.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flow {
    /// A sum of the U(1) numbers, each with a large factor of its own.
    unbounded: u64,
    /// The cyclic numbers as digits, as many as fit.
    cyclic: u64,
}

/// How many combinations of some legs' indices have each flow.
pub(crate) type Sizes = FxHashMap<Flow, f64>;

/// The arithmetic of the flows of one group.
pub(crate) struct Flows {
    /// The base of each digit, from the lowest.
    moduli: Vec<u64>,
}

impl Flows {
    /// For the group of this charge.
    pub(crate) fn new(example: &Charge) -> Self {
        let mut order = Some(1_u64);
        let moduli = example.0.iter().filter_map(|number| Some(u64::from(number.modulus?.get())));
        let fits = |&modulus: &u64| {
            order = order.and_then(|order| order.checked_mul(modulus));
            order.is_some()
        };
        Self { moduli: moduli.take_while(fits).collect() }
    }

    pub(crate) fn of(&self, charge: &Charge) -> Flow {
        let numbers = |are_cyclic: bool| {
            charge
                .0
                .iter()
                .filter(move |it| it.modulus.is_some() == are_cyclic)
                .map(|it| it.value as u64)
        };
        let scrambled =
            |sum: u64, value| sum.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(value);
        Flow { unbounded: numbers(false).fold(0, scrambled), cyclic: self.number(numbers(true)) }
    }

    #[inline]
    pub(crate) fn sum(&self, a: Flow, b: Flow) -> Flow {
        let digits = self.digits(a.cyclic).zip(self.digits(b.cyclic)).map(|(a, b)| a + b);
        Flow { unbounded: a.unbounded.wrapping_add(b.unbounded), cyclic: self.number(digits) }
    }

    pub(crate) fn difference(&self, a: Flow, b: Flow) -> Flow {
        let digits =
            self.digits(b.cyclic).zip(&self.moduli).map(|(digit, modulus)| modulus - digit);
        self.sum(a, Flow { unbounded: b.unbounded.wrapping_neg(), cyclic: self.number(digits) })
    }

    /// The sizes with one more leg, or `None` if they have too many charges.
    pub(crate) fn extended(&self, sizes: &Sizes, leg: &Leg) -> Option<Sizes> {
        let sectors = leg.sectors();
        (sizes.len().saturating_mul(sectors.len()) <= MOST_SUMS).then_some(())?;
        let mut sums =
            Sizes::with_capacity_and_hasher(2 * (sizes.len() + sectors.len()), Default::default());
        for (number, sector) in sectors.iter().enumerate() {
            let own = self.of(&leg.flow(number));
            for (&flow, size) in sizes {
                *sums.entry(self.sum(flow, own)).or_default() += size * sector.size as f64;
            }
        }
        Some(sums)
    }

    fn digits(&self, mut number: u64) -> impl Iterator<Item = u64> {
        self.moduli.iter().map(move |modulus| {
            let digit = number % modulus;
            number /= modulus;
            digit
        })
    }

    /// Each digit is taken modulo its base.
    fn number(&self, digits: impl Iterator<Item = u64>) -> u64 {
        let add = |(number, unit), (modulus, digit): (&u64, u64)| {
            (number + digit % modulus * unit, unit * modulus)
        };
        self.moduli.iter().zip(digits).fold((0, 1), add).0
    }
}

#[test]
fn flows_add_as_their_charges_do() {
    use crate::{ToCharge, U1, Z};
    let charge = |i: i64| ((U1(i % 5 - 2), Z::<3>(i)), (Z::<4>(i / 3), U1(i / 7))).to_charge();
    let flows = Flows::new(&charge(0));
    for (a, b) in (0..40).flat_map(|i| (0..40).map(move |j| (charge(i), charge(j)))) {
        let [x, y] = [&a, &b].map(|it| flows.of(it));
        assert!(flows.sum(x, y) == flows.of(&a.plus(&b)));
        assert!(flows.difference(x, y) == flows.of(&a.minus(&b)));
        assert_eq!(x == y, a == b);
    }
}
