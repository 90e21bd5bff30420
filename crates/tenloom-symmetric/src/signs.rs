//! The signs of fermions. Each method tells whether a block is negated.
//!
//! A tensor is a sum of products of kets `|i⟩` and bras `⟨i|`, one for each leg in order. Those of odd sectors
//! anticommute, and a bra directly before a ket contracts with it: `⟨i| |j⟩ = δᵢⱼ`.

use crate::{Direction, Leg};

/// The axes on which a block has odd sectors.
#[derive(Clone, Copy)]
pub(crate) struct OddLegs(u64);

impl OddLegs {
    pub(crate) const CAPACITY: usize = u64::BITS as usize;

    pub(crate) fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// For putting the axes in this order.
    pub(crate) fn permuted<'a>(self, order: impl IntoIterator<Item = &'a usize>) -> bool {
        let (mut placed, mut swaps) = (0_u64, 0);
        for &axis in order.into_iter().filter(|&&axis| self.has(axis)) {
            swaps += (placed >> axis).count_ones();
            placed |= 1 << axis;
        }
        swaps % 2 == 1
    }

    /// For reversing the order of some neighbouring axes.
    pub(crate) fn reversed(self, axes: impl IntoIterator<Item = usize>) -> bool {
        // Each pair swaps once, and `k (k - 1) / 2` is odd for these `k`.
        matches!(axes.into_iter().filter(|&axis| self.has(axis)).count() % 4, 2 | 3)
    }

    /// For contracting some neighbouring axes with their duals, which follow directly and in the same order.
    pub(crate) fn contracted(self, legs: &[Leg], axes: &[usize]) -> bool {
        // The pairs must nest, and each ket must pass its bra.
        let is_odd_ket =
            |&&axis: &&usize| self.has(axis) && legs[axis].direction() == Direction::Out;
        self.reversed(axes.iter().copied()) ^ (axes.iter().filter(is_odd_ket).count() % 2 == 1)
    }
}

impl FromIterator<bool> for OddLegs {
    fn from_iter<I: IntoIterator<Item = bool>>(are_odd: I) -> Self {
        Self(are_odd.into_iter().enumerate().map(|(axis, is_odd)| u64::from(is_odd) << axis).sum())
    }
}
