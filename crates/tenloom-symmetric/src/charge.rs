//! The elements of abelian groups.

use std::fmt;
use std::num::NonZeroU32;

use smallvec::SmallVec;

use crate::Problem;
use crate::error::call;

/// Conserved numbers, each of which is an integer or an integer modulo `n`. Every finitely generated abelian group is
/// such a product.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Charge(pub(crate) SmallVec<[QuantumNumber; 2]>);

/// The derived one would copy number by number, and planning does little else.
impl Clone for Charge {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QuantumNumber {
    pub value: i64,
    /// `None` for U(1).
    pub modulus: Option<NonZeroU32>,
    pub is_fermionic: bool,
}

impl QuantumNumber {
    pub(crate) fn with_value(self, value: i64) -> Self {
        Self { value: self.modulus.map_or(value, |n| value.rem_euclid(n.get().into())), ..self }
    }
}

/// A type whose values label the sectors of a [`Leg`](crate::Leg).
///
/// ```
/// use tenloom_symmetric::{Charge, Fermionic, ToCharge, U1};
///
/// struct Electrons {
///     up: i64,
///     down: i64,
/// }
/// impl ToCharge for Electrons {
///     fn to_charge(&self) -> Charge {
///         Fermionic((U1(self.up), U1(self.down))).to_charge()
///     }
/// }
/// assert!(Electrons { up: 2, down: 1 }.to_charge().is_odd());
/// ```
pub trait ToCharge {
    /// The conserved numbers. All values of one type must give the same group.
    fn to_charge(&self) -> Charge;
}

/// An integer that is conserved, such as a number of particles or twice Sᶻ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct U1(pub i64);

/// An integer that is conserved modulo `N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Z<const N: u32>(pub i64);

/// Numbers that count fermions. Two sectors in which their sums are odd anticommute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fermionic<C>(pub C);

impl Charge {
    /// The charge zero of any group.
    pub fn neutral() -> Self {
        Self(SmallVec::new())
    }

    /// As [`Z`], for a modulus that is known only at run time.
    pub fn cyclic(value: i64, modulus: NonZeroU32) -> Self {
        Self::single(value, Some(modulus))
    }

    fn single(value: i64, modulus: Option<NonZeroU32>) -> Self {
        let zero = QuantumNumber { value: 0, modulus, is_fermionic: false };
        Self(SmallVec::from_elem(zero.with_value(value), 1))
    }

    /// The numbers, in the order of the group's factors.
    pub fn values(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|number| number.value)
    }

    /// Whether it counts an odd number of fermions.
    pub fn is_odd(&self) -> bool {
        self.0.iter().filter(|it| it.is_fermionic && it.value % 2 != 0).count() % 2 == 1
    }

    /// The charge that cancels this one.
    pub fn dual(&self) -> Self {
        Self(self.0.iter().map(|it| it.with_value(it.value.wrapping_neg())).collect())
    }

    pub(crate) fn is_neutral(&self) -> bool {
        self.values().all(|value| value == 0)
    }

    /// The zero of its group.
    pub fn zero(&self) -> Self {
        Self(self.0.iter().map(|number| number.with_value(0)).collect())
    }

    /// The charge of the two together. It is an error if they are of different groups.
    #[track_caller]
    pub fn fuse(&self, other: &Self) -> tenloom_array::Result<Self> {
        call("fuse", || Ok(Self::common_zero([self, other]).map(|_| self.plus(other))?))
    }

    /// The two must be of one group, or one must be [`Self::neutral`].
    pub(crate) fn plus(&self, other: &Self) -> Self {
        self.combined(other, i64::wrapping_add)
    }

    /// As for [`Self::plus`].
    pub(crate) fn minus(&self, other: &Self) -> Self {
        self.combined(other, i64::wrapping_sub)
    }

    #[inline]
    fn combined(&self, other: &Self, combine: fn(i64, i64) -> i64) -> Self {
        let mut result = if self.0.is_empty() { other.zero() } else { self.clone() };
        for (number, term) in result.0.iter_mut().zip(&other.0) {
            *number = number.with_value(combine(number.value, term.value));
        }
        result
    }

    /// The zero of the group that all the charges are of.
    pub(crate) fn common_zero<'a>(
        all: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Self, Problem> {
        let mut zeros = all.into_iter().filter(|it| !it.0.is_empty()).map(Self::zero);
        let zero = zeros.next().unwrap_or(Self::neutral());
        if let Some(other) = zeros.find(|other| *other != zero) {
            return Err(Problem::Groups([zero.group(), other.group()]));
        }
        let has_no_parity =
            |it: &QuantumNumber| it.is_fermionic && it.modulus.is_some_and(|n| n.get() % 2 == 1);
        if zero.0.iter().any(has_no_parity) {
            return Err(Problem::NoParity(zero.group()));
        }
        Ok(zero)
    }

    /// The name of its group.
    pub(crate) fn group(&self) -> String {
        let name = |number: &QuantumNumber| {
            let group = number.modulus.map_or("U(1)".into(), |n| format!("Z{n}"));
            if number.is_fermionic { format!("fermionic {group}") } else { group }
        };
        let names = Vec::from_iter(self.0.iter().map(name));
        if names.is_empty() { "the trivial group".into() } else { names.join(" × ") }
    }
}

/// One item alone, or several in parentheses, as a charge is written.
pub(crate) fn tuple(items: impl Iterator<Item: ToString>) -> String {
    match &Vec::from_iter(items.map(|item| item.to_string()))[..] {
        [] => "0".into(),
        [only] => only.clone(),
        all => format!("({})", all.join(", ")),
    }
}

impl fmt::Display for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&tuple(self.values()))
    }
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} of {}", self.group())
    }
}

impl ToCharge for Charge {
    fn to_charge(&self) -> Charge {
        self.clone()
    }
}

impl ToCharge for U1 {
    fn to_charge(&self) -> Charge {
        Charge::single(self.0, None)
    }
}

impl<const N: u32> ToCharge for Z<N> {
    fn to_charge(&self) -> Charge {
        Charge::cyclic(self.0, const { NonZeroU32::new(N).expect("a modulus must not be 0") })
    }
}

impl<C: ToCharge> ToCharge for Fermionic<C> {
    fn to_charge(&self) -> Charge {
        let mut charge = self.0.to_charge();
        charge.0.iter_mut().for_each(|number| number.is_fermionic = true);
        charge
    }
}

impl<C: ToCharge> ToCharge for &C {
    fn to_charge(&self) -> Charge {
        C::to_charge(self)
    }
}

/// The product of any number of groups.
impl<C: ToCharge> ToCharge for Vec<C> {
    fn to_charge(&self) -> Charge {
        Charge(self.iter().flat_map(|factor| factor.to_charge().0).collect())
    }
}

impl<A: ToCharge, B: ToCharge> ToCharge for (A, B) {
    fn to_charge(&self) -> Charge {
        vec![self.0.to_charge(), self.1.to_charge()].to_charge()
    }
}

impl<A: ToCharge, B: ToCharge, C: ToCharge> ToCharge for (A, B, C) {
    fn to_charge(&self) -> Charge {
        ((&self.0, &self.1), &self.2).to_charge()
    }
}
