//! Rules for ops that rearrange elements.

use tenloom_ops::{DimExpr, Op, ReduceOp};
use tenloom_program::{Result, Value};

use super::Simplifier;

pub(super) fn looks_into(op: &Op) -> bool {
    matches!(op, Op::Transpose { .. } | Op::Reshape { .. } | Op::Broadcast { .. })
}

impl Simplifier<'_, '_> {
    pub(super) fn view(&mut self, op: &Op, operands: &[Value]) -> Result<Option<Value>> {
        let Some(&x) = operands.first() else { return Ok(None) };
        if self.changes_nothing(op, operands)? {
            return Ok(Some(x));
        }
        let Some((inner, source)) = self.maker(x) else { return Ok(None) };
        let composed = match (op, inner) {
            (Op::Transpose { axes }, Op::Transpose { axes: first }) => {
                Op::Transpose { axes: axes.iter().map(|&axis| first[axis]).collect() }
            }
            (Op::Transpose { axes }, Op::Broadcast { shape, axes: first }) => Op::Broadcast {
                shape: axes.iter().map(|&axis| shape[axis].clone()).collect(),
                axes: first.iter().map(|&axis| inverse(axes, axis)).collect(),
            },
            (Op::Broadcast { shape, axes }, Op::Broadcast { axes: first, .. }) => Op::Broadcast {
                shape: shape.clone(),
                axes: first.iter().map(|&axis| axes[axis]).collect(),
            },
            (Op::Broadcast { shape, axes }, Op::Transpose { axes: first }) => Op::Broadcast {
                shape: shape.clone(),
                axes: (0..first.len()).map(|axis| axes[inverse(first, axis)]).collect(),
            },
            (Op::Reshape { .. }, Op::Reshape { .. }) => op.clone(),
            (
                Op::Reshape { shape } | Op::Slice { sizes: shape, .. },
                Op::Broadcast { axes, .. },
            ) if axes.is_empty() => Op::Broadcast { shape: shape.clone(), axes: Vec::new() },
            _ => return Ok(None),
        };
        self.one(composed, &[source]).map(Some)
    }

    fn changes_nothing(&self, op: &Op, operands: &[Value]) -> Result<bool> {
        use ReduceOp::{All, Any, Max, Min};
        let own = self.type_of(operands[0])?.shape();
        let in_order = |axes: &[usize]| axes.iter().copied().eq(0..own.len());
        let are_zeros = |sizes: &[DimExpr]| sizes.iter().all(|size| size.as_constant() == Some(0));
        Ok(match op {
            Op::Transpose { axes } => in_order(axes),
            Op::Reshape { shape } => shape == own,
            Op::Broadcast { shape, axes } => shape == own && in_order(axes),
            Op::Slice { starts, sizes, steps } => {
                sizes == own && are_zeros(starts) && steps.iter().all(|&step| step == 1)
            }
            Op::Pad { low, high, interior } => {
                are_zeros(low) && are_zeros(high) && interior.iter().all(|&gap| gap == 0)
            }
            Op::Concatenate { .. } => operands.len() == 1,
            Op::Reverse { axes } | Op::Reduce { op: Max | Min | Any | All, axes } => {
                axes.is_empty()
            }
            _ => false,
        })
    }
}

/// Where a permutation has `axis`.
fn inverse(permutation: &[usize], axis: usize) -> usize {
    permutation.iter().take_while(|&&other| other != axis).count()
}
