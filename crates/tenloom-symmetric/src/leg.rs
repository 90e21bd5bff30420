//! Axes whose indices have charges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::error::{at_most, call};
use crate::{Charge, Problem, ToCharge};

/// The most blocks of a tensor, and the most pairs of charges that are added to find them.
pub(crate) const MOST_BLOCKS: usize = 1 << 22;
/// The most legs that a fused one may hold, at all depths together.
pub(crate) const MOST_PARTS: usize = 256;
pub(crate) const MOST_ELEMENTS: usize = isize::MAX as usize;

/// A number, such as of indices, for each charge.
pub(crate) type Counts = BTreeMap<Charge, usize>;

/// Whether a leg adds its charge to a tensor's total or subtracts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// It adds, as the index of a ket does.
    Out,
    /// It subtracts, as the index of a bra does.
    In,
}

/// Consecutive indices that have one charge.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Sector {
    pub charge: Charge,
    pub size: usize,
}

/// An axis of a [`SymmetricTensor`](crate::SymmetricTensor). It is cheap to clone.
///
/// Two legs are equal if they have the same direction, the same sectors in the same order, and equal [parts](Self::parts).
#[derive(Clone, PartialEq, Eq)]
pub struct Leg {
    direction: Direction,
    sectors: Arc<[Sector]>,
    /// The legs that were fused, with the directions that they have when this one points out.
    parts: Arc<[Leg]>,
}

impl Leg {
    /// Takes each charge with its number of indices, in the order that they have in a dense array.
    #[track_caller]
    pub fn new(
        direction: Direction,
        sectors: impl IntoIterator<Item = (impl ToCharge, usize)>,
    ) -> tenloom_array::Result<Self> {
        let sectors =
            Vec::from_iter(sectors.into_iter().map(|(charge, size)| (charge.to_charge(), size)));
        // The sum of such charges over all legs and their parts cannot overflow.
        let is_large =
            |charge: &Charge| charge.values().any(|value| value.unsigned_abs() > 1 << 48);
        call("Leg::new", || match sectors.iter().find(|(charge, _)| is_large(charge)) {
            Some((charge, _)) => Err(Problem::LargeCharge(charge.clone()).into()),
            None => Ok(Self::of(direction, sectors)?),
        })
    }

    pub(crate) fn of(direction: Direction, given: Vec<(Charge, usize)>) -> Result<Self, Problem> {
        let zero = Charge::common_zero(given.iter().map(|(charge, _)| charge))?;
        let filled = given.iter().filter(|(_, size)| *size > 0);
        let sectors: Arc<[_]> =
            filled.map(|&(ref charge, size)| Sector { charge: zero.plus(charge), size }).collect();
        let mut seen = BTreeSet::new();
        if let Some(sector) = sectors.iter().find(|sector| !seen.insert(&sector.charge)) {
            return Err(Problem::RepeatedCharge(sector.charge.clone()));
        }
        let size = sectors.iter().fold(0, |size, sector| sector.size.saturating_add(size));
        at_most(size, MOST_ELEMENTS, "indices of a leg")?;
        Ok(Self { direction, sectors, parts: Arc::default() })
    }

    /// One leg for several, with the direction of the first and ascending charges.
    pub(crate) fn fused(parts: &[Self]) -> Result<Self, Problem> {
        let direction = parts.first().map_or(Direction::Out, Self::direction);
        let parts: Arc<[_]> = parts.iter().map(|part| part.seen_from(direction)).collect();
        at_most(Self::count_with_parts(&parts), MOST_PARTS, "legs in a fused one")?;
        let none = Counts::from([(Self::common_zero(&parts, &Charge::neutral())?, 1)]);
        let sizes = parts.iter().try_fold(none, |sizes, leg| leg.convolve(&sizes, |it| it.size))?;
        Ok(Self { parts, ..Self::of(direction, sizes.into_iter().collect())? })
    }

    fn count_with_parts(legs: &[Self]) -> usize {
        legs.iter().map(|leg| 1 + Self::count_with_parts(&leg.parts)).sum()
    }

    /// The zero of the group that the legs and the charge are all of.
    pub(crate) fn common_zero(legs: &[Self], charge: &Charge) -> Result<Charge, Problem> {
        let firsts =
            Vec::from_iter(legs.iter().filter_map(|leg| Some(&leg.sectors.first()?.charge)));
        let zero = Charge::common_zero(firsts.iter().copied().chain([charge]))?;
        // A leg without a group cannot take that of the others, since it is compared with legs elsewhere.
        match firsts.iter().find(|first| first.zero() != zero) {
            Some(first) => Err(Problem::Groups([zero.group(), first.group()])),
            None => Ok(zero),
        }
    }

    fn seen_from(&self, direction: Direction) -> Self {
        if direction == Direction::Out { self.clone() } else { self.dual() }
    }

    /// The leg that this one contracts with, which has the other direction.
    pub fn dual(&self) -> Self {
        let direction = match self.direction {
            Direction::Out => Direction::In,
            Direction::In => Direction::Out,
        };
        Self { direction, ..self.clone() }
    }

    /// Whether it adds its charges or subtracts them.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Its sectors, in the order of a dense array. None is empty.
    pub fn sectors(&self) -> &[Sector] {
        &self.sectors
    }

    /// The number of its indices.
    pub fn size(&self) -> usize {
        self.sectors.iter().map(|sector| sector.size).sum()
    }

    /// The legs that were fused to make this one, if any.
    pub fn parts(&self) -> Vec<Self> {
        self.parts.iter().map(|part| part.seen_from(self.direction)).collect()
    }

    /// What a sector adds to the total charge.
    pub(crate) fn flow(&self, sector: usize) -> Charge {
        let charge = &self.sectors[sector].charge;
        if self.direction == Direction::Out { charge.clone() } else { charge.dual() }
    }

    /// The first index of each sector.
    pub(crate) fn starts(&self) -> Vec<usize> {
        let next = |end: &mut usize, it: &Sector| Some(std::mem::replace(end, *end + it.size));
        self.sectors.iter().scan(0, next).collect()
    }

    /// Extends counts by flow to one more leg, whose sectors count `weight` times. Sums saturate.
    pub(crate) fn convolve(
        &self,
        counts: &Counts,
        weight: impl Fn(&Sector) -> usize,
    ) -> Result<Counts, Problem> {
        at_most(counts.len().saturating_mul(self.sectors.len()), MOST_BLOCKS, "sums of charges")?;
        let mut sums = Counts::new();
        for (number, sector) in self.sectors.iter().enumerate() {
            let own = self.flow(number);
            for (flow, count) in counts {
                let sum = sums.entry(flow.plus(&own)).or_default();
                *sum = sum.saturating_add(count.saturating_mul(weight(sector)));
            }
        }
        Ok(sums)
    }

    /// Requires that two legs can be contracted. `places` says where they are.
    pub(crate) fn check_dual(
        &self,
        other: &Self,
        places: impl FnOnce() -> [String; 2],
    ) -> Result<(), Problem> {
        self.check_is(&other.dual(), "opposite directions")
            .map_err(|need| self.mismatch(other, places(), need))
    }

    pub(crate) fn check_equal(
        &self,
        other: &Self,
        places: impl FnOnce() -> [String; 2],
    ) -> Result<(), Problem> {
        self.check_is(other, "the same direction")
            .map_err(|need| self.mismatch(other, places(), need))
    }

    /// Fails with what the legs need in order to be equal, which is `directions` if only those differ.
    fn check_is(&self, other: &Self, directions: &'static str) -> Result<(), &'static str> {
        if self.sectors != other.sectors {
            Err("the same charges and sizes, in the same order")
        } else if self.parts != other.parts {
            Err("to be fused from the same legs, or else `forget_parts`")
        } else if self.direction != other.direction {
            Err(directions)
        } else {
            Ok(())
        }
    }

    fn mismatch(&self, other: &Self, places: [String; 2], need: &'static str) -> Problem {
        Problem::Legs { places: places.into(), legs: [self.clone(), other.clone()], need }
    }

    pub(crate) fn without_parts(&self) -> Self {
        Self { parts: Arc::default(), ..self.clone() }
    }
}

impl AsRef<Leg> for Leg {
    fn as_ref(&self) -> &Self {
        self
    }
}
