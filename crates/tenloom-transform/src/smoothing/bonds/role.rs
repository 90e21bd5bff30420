//! What a value is to a decomposition, and how views change that.

use tenloom_ops::{DimExpr, Op};
use tenloom_program::Value;

#[derive(Clone, PartialEq)]
pub(in crate::smoothing) struct Role {
    /// The number of the decomposition's instruction.
    pub source: usize,
    /// What has been done to the bond since.
    pub cuts: Vec<Cut>,
    /// Where each axis of the decomposition's batch is. One of extent 1 may be gone.
    pub batch: Vec<Option<usize>>,
    /// Where the bond is.
    pub axis: usize,
    pub part: Part,
    /// Whether vectors have been multiplied by a function of the values.
    pub is_weighted: bool,
}

#[derive(Clone, PartialEq)]
pub(in crate::smoothing) enum Cut {
    Slice { start: DimExpr, size: DimExpr, step: usize },
    Reverse,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::smoothing) enum Part {
    /// A function of each value. It repeats `core`, which has no long axes but the bond and the batch.
    Values { core: Value },
    /// The same on the diagonal of the bond and an `other` axis.
    Diagonal { core: Value, other: usize },
    /// A linear function of each vector of one side, or of its conjugate.
    Vectors { side: Side, is_conjugate: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::smoothing) enum Side {
    Left,
    Right,
}

impl Role {
    /// The axes of the batch that are left, and then the bond.
    pub(in crate::smoothing) fn axes(&self) -> Vec<usize> {
        self.batch.iter().flatten().copied().chain([self.axis]).collect()
    }

    pub(in crate::smoothing) fn is_vectors(&self) -> bool {
        matches!(self.part, Part::Vectors { .. })
    }

    /// Whether two roles have the same bond at the same axes.
    pub(super) fn is_aligned_with(&self, other: &Self) -> bool {
        (self.source, &self.cuts, &self.batch, self.axis)
            == (other.source, &other.cuts, &other.batch, other.axis)
    }

    /// With each axis moved to its `destination`. `None` if one has none.
    pub(super) fn moved(mut self, destination: impl Fn(usize) -> Option<usize>) -> Option<Self> {
        let other =
            if let Part::Diagonal { other, .. } = &mut self.part { Some(other) } else { None };
        for axis in self.batch.iter_mut().flatten().chain([&mut self.axis]).chain(other) {
            *axis = destination(*axis)?;
        }
        Some(self)
    }

    /// After a cut along an axis. Vectors may also be cut along an axis of their own.
    pub(super) fn cut(mut self, axis: usize, cut: Cut) -> Option<Self> {
        if axis == self.axis && !matches!(self.part, Part::Diagonal { .. }) {
            self.cuts.push(cut);
        } else if self.batch.contains(&Some(axis)) || !self.is_vectors() {
            return None;
        }
        Some(self)
    }

    /// After an op of one operand that only moves elements, between these two shapes.
    pub(super) fn viewed(mut self, op: &Op, [from, to]: [&[DimExpr]; 2]) -> Option<Self> {
        match op {
            Op::Transpose { axes } => self.moved(|axis| axes.iter().position(|&own| own == axis)),
            Op::Broadcast { axes, .. } => self.moved(|axis| axes.get(axis).copied()),
            Op::Einsum { equation } => {
                let (input, output) = (&equation.inputs()[0], equation.output());
                let is_permutation = input.len() == output.len()
                    && output.iter().enumerate().all(|(i, label)| !output[..i].contains(label));
                is_permutation
                    .then(|| self.moved(|axis| output.iter().position(|&own| own == input[axis])))?
            }
            Op::Reshape { .. } => {
                for axis in &mut self.batch {
                    axis.take_if(|axis| from[*axis] == 1.into());
                }
                self.moved(|axis| after_reshape(axis, from, to))
            }
            Op::Reverse { axes } => {
                axes.iter().try_fold(self, |role, &axis| role.cut(axis, Cut::Reverse))
            }
            Op::Slice { starts, sizes, steps } => {
                let mut cut_axes = (0..from.len()).filter(|&axis| sizes[axis] != from[axis]);
                cut_axes.try_fold(self, |role, axis| {
                    let (start, size) = (starts[axis].clone(), sizes[axis].clone());
                    role.cut(axis, Cut::Slice { start, size, step: steps[axis] })
                })
            }
            Op::EmbedDiagonal => match self.part {
                Part::Values { core } if self.axis + 1 == from.len() => {
                    Some(Self { part: Part::Diagonal { core, other: from.len() }, ..self })
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// The axis that has the same elements after a reshape.
fn after_reshape(axis: usize, from: &[DimExpr], to: &[DimExpr]) -> Option<usize> {
    let count = |extents: &[DimExpr]| extents.iter().product::<DimExpr>();
    (0..to.len()).find(|&own| {
        to[own] == from[axis]
            && (count(&to[..own]) == count(&from[..axis])
                || count(&to[own + 1..]) == count(&from[axis + 1..]))
    })
}
