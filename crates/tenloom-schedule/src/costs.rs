//! Rough costs of steps, which steer the passes. The unit is a *visit*: reading or writing one element in a simple loop.

use tenloom_ops::{BinaryOp, Op, UnaryOp};

use crate::{Step, Work};

const ADDITIONS_PER_VISIT: usize = 6;
const ADDITIONS_PER_FUNCTION: usize = 8;
const MULTIPLY_ADDS_PER_VISIT: usize = 8;
const VISITS_TO_SORT: usize = 16;

impl Step {
    /// A rough cost in visits of an element, for a step that is neither one of control nor one of blocks.
    pub fn visits(&self) -> usize {
        let elements = self.views().map(|view| view.layout.len()).max().unwrap_or(0);
        match &self.work {
            Work::Control(_) | Work::Blocks(_) => 0,
            Work::Product(_) => elements.div_ceil(MULTIPLY_ADDS_PER_VISIT),
            Work::Op(op) if matches!(**op, Op::Argsort { .. } | Op::Fourier { .. }) => {
                elements.saturating_mul(VISITS_TO_SORT)
            }
            Work::Op(op) if let Op::GroupedMatrix { group, .. } = &**op => {
                let side = group.shapes().iter().map(|&[m, n]| m.min(n)).max();
                elements.saturating_mul(side.unwrap_or(1))
            }
            Work::Op(op) if op.is_linalg() => {
                let side = self
                    .inputs
                    .first()
                    .and_then(|matrix| matrix.shape().iter().rev().take(2).min());
                elements.saturating_mul(side.copied().unwrap_or(1))
            }
            Work::Op(_) => self
                .outputs
                .iter()
                .chain(self.inputs.last())
                .map(|view| view.layout.len())
                .max()
                .unwrap_or(0),
            Work::Fused(formula) => {
                let additions: usize = formula
                    .ops()
                    .map(|(op, _)| if is_cheap(op) { 1 } else { ADDITIONS_PER_FUNCTION })
                    .sum();
                elements.saturating_mul(
                    (additions + self.views().count()).div_ceil(ADDITIONS_PER_VISIT),
                )
            }
            Work::Copy => elements,
        }
    }
}

/// Whether an op costs about as much as an addition.
pub(crate) fn is_cheap(op: &Op) -> bool {
    use BinaryOp::{AbsorbingMul, Add, And, LeftAbsorbingMul, Maximum, Minimum, Mul, Or, Sub, Xor};
    matches!(
        op,
        Op::Binary(
            Add | Sub | Mul | AbsorbingMul | LeftAbsorbingMul | Maximum | Minimum | And | Or | Xor
        ) | Op::Unary(UnaryOp::Neg | UnaryOp::Not | UnaryOp::Conj)
            | Op::Compare(_)
            | Op::Select
            | Op::Convert { .. }
    )
}
