//! Axes along which several tensors move together.

use smallvec::SmallVec;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub extent: usize,
    /// One for each tensor.
    pub strides: SmallVec<[isize; 4]>,
}

/// Axes that one counter runs through, fastest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Walk(pub Vec<Axis>);

impl Walk {
    /// The axes of `shape` that are `chosen` and longer than 1, for tensors with these strides. The last is fastest.
    pub(crate) fn new(
        shape: &[usize],
        tensors: &[&[isize]],
        chosen: impl Fn(usize) -> bool,
    ) -> Self {
        let axis = |axis: usize| Axis {
            extent: shape[axis],
            strides: tensors.iter().map(|strides| strides[axis]).collect(),
        };
        let wanted = (0..shape.len()).rev().filter(|&axis| shape[axis] != 1 && chosen(axis));
        Self(wanted.map(axis).collect())
    }

    /// In the order of one tensor's memory, with axes joined where every tensor allows it.
    pub(crate) fn following(mut self, tensor: usize) -> Self {
        self.0.sort_by_key(|axis| axis.distance(tensor));
        self.0.dedup_by(|slower, faster| {
            let mut pairs = faster.strides.iter().zip(&slower.strides);
            let joins =
                pairs.all(|(&fast, &slow)| fast.checked_mul(faster.extent as isize) == Some(slow));
            faster.extent *= if joins { slower.extent } else { 1 };
            joins
        });
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.extent).product()
    }

    /// The least [distance](Axis::distance) of its axes.
    pub(crate) fn distance(&self, tensor: usize) -> usize {
        self.0.iter().map(|axis| axis.distance(tensor)).min().unwrap_or(usize::MAX)
    }
}

impl Axis {
    /// How far a step moves in a tensor's memory. One that stays in place counts as the longest.
    pub(crate) fn distance(&self, tensor: usize) -> usize {
        self.strides[tensor].unsigned_abs().wrapping_sub(1)
    }
}
