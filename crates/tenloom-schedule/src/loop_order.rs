//! Choosing the order of a fused loop's axes.

use smallvec::SmallVec;

use crate::{Axes, BufferView};

/// How a fused loop moves through one of its inputs or outputs.
#[derive(Clone, Debug)]
pub struct LoopOperand {
    /// Bytes per element.
    pub size: usize,
    /// In bytes, along each axis of the loop.
    pub strides: SmallVec<[isize; 4]>,
    /// The output of a reduction is touched too seldom to have a say in the order.
    pub is_reduced: bool,
}

impl LoopOperand {
    /// A view that is touched at every index.
    pub fn of(view: &BufferView) -> Self {
        let strides = (0..view.rank()).map(|axis| view.byte_stride(axis)).collect();
        Self { size: view.dtype.size(), strides, is_reduced: false }
    }

    /// How many indices share each element.
    pub fn reuse(&self, shape: &[usize]) -> usize {
        let repeated = shape.iter().zip(&self.strides).filter(|&(_, &stride)| stride == 0);
        repeated.map(|(extent, _)| extent).product()
    }

    /// Whether a vector loop along this axis needs a gather.
    pub(crate) fn is_scattered(&self, axis: usize) -> bool {
        self.strides[axis] != 0 && self.strides[axis] != self.size as isize
    }
}

/// The axes whose extent is not 1, fastest first.
///
/// That is the order of memory, by a vote in which an operand weighs what it takes there. Fastest
/// axes with fewer than `shortest_inner` indices then give way to a long one if fewer operands need gathering that way.
pub fn loop_order(
    shape: &[usize],
    is_reduced: &dyn Fn(usize) -> bool,
    operands: &[LoopOperand],
    shortest_inner: usize,
) -> Axes {
    let mut order: Axes = (0..shape.len()).rev().filter(|&axis| shape[axis] > 1).collect();
    let votes_for = |a: usize, b: usize| -> f64 {
        let voters = operands.iter().filter(|s| s.strides[a] != 0 && s.strides[b] != 0);
        let vote = |s: &LoopOperand| {
            f64::from(s.strides[b].unsigned_abs().cmp(&s.strides[a].unsigned_abs()) as i8)
        };
        voters.map(|s| vote(s) * s.size as f64 / s.reuse(shape) as f64).sum()
    };
    for next in 1..order.len() {
        let mut position = next;
        for earlier in (0..next).rev() {
            match votes_for(order[next], order[earlier]) {
                votes if votes > 0.0 => position = earlier,
                votes if votes < 0.0 => break,
                _ => {}
            }
        }
        order[position..=next].rotate_right(1);
    }

    let Some(long) = order.iter().position(|&axis| shape[axis] >= shortest_inner) else {
        return order;
    };
    let (short_axes, axis) = (&order[..long], order[long]);
    if (2..shortest_inner).contains(&short_axes.iter().map(|&axis| shape[axis]).product()) {
        let is_gathered = |operand: &&LoopOperand| {
            let mut dense = operand.size as isize;
            let follows = |&a: &usize| {
                let follows = operand.strides[a] == dense;
                dense = dense.saturating_mul(shape[a] as isize);
                follows
            };
            let is_dense = order[..=long].iter().all(follows);
            let is_fixed = order[long..].iter().all(|&a| operand.strides[a] == 0);
            !is_dense && !is_fixed && !operand.is_reduced
        };
        let interleaved = operands.iter().filter(is_gathered).count()
            + usize::from(is_reduced(order[0]) && !is_reduced(axis));
        let scattered = operands.iter().filter(|s| s.is_scattered(axis) && !s.is_reduced);
        let planar = scattered.filter(|s| s.reuse(shape) < shortest_inner).count();
        if planar < interleaved {
            order[..=long].rotate_right(1);
        }
    }
    order
}
