//! Choosing the order of a pass's loops.

use smallvec::SmallVec;

use crate::Descriptor;

/// An axis shorter than this leaves most of a vector loop's lanes idle.
pub(super) const SHORT: usize = 16;

/// An operand of a pass.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    /// Bytes per element.
    pub size: usize,
    /// In bytes, along each axis of the pass.
    pub strides: SmallVec<[isize; 4]>,
    /// It is the output of a fold, so it is touched too seldom to have a say in the loops.
    pub is_total: bool,
}

impl Stream {
    pub(crate) fn of(tensor: &Descriptor) -> Self {
        let strides = (0..tensor.shape().len()).map(|axis| tensor.byte_stride(axis)).collect();
        Self { size: tensor.dtype().size(), strides, is_total: false }
    }

    /// How many indices share each element.
    pub(crate) fn reuse(&self, shape: &[usize]) -> usize {
        shape
            .iter()
            .zip(&self.strides)
            .filter(|&(_, &stride)| stride == 0)
            .map(|(n, _)| n)
            .product()
    }

    /// Whether a vector loop along this axis needs a gather.
    pub(crate) fn is_scattered(&self, axis: usize) -> bool {
        self.strides[axis] != 0 && self.strides[axis] != self.size as isize
    }
}

/// The axes whose extent is not 1, fastest first.
///
/// That is the order of memory, by a vote in which an operand weighs what it takes there. A short
/// fastest axis then gives way to a long one if fewer operands need gathering that way.
pub(crate) fn axis_order(
    shape: &[usize],
    is_folded: &dyn Fn(usize) -> bool,
    streams: &[Stream],
) -> SmallVec<[usize; 8]> {
    let mut order: SmallVec<[usize; 8]> =
        (0..shape.len()).rev().filter(|&axis| shape[axis] > 1).collect();
    let votes_for = |a: usize, b: usize| -> f64 {
        let voters = streams.iter().filter(|s| s.strides[a] != 0 && s.strides[b] != 0);
        let vote = |s: &Stream| {
            f64::from(s.strides[b].unsigned_abs().cmp(&s.strides[a].unsigned_abs()) as i8)
        };
        voters.map(|s| vote(s) * s.size as f64 / s.reuse(shape) as f64).sum()
    };
    for next in 1..order.len() {
        let mut place = next;
        for earlier in (0..next).rev() {
            match votes_for(order[next], order[earlier]) {
                votes if votes > 0.0 => place = earlier,
                votes if votes < 0.0 => break,
                _ => {}
            }
        }
        order[place..=next].rotate_right(1);
    }

    let Some(long) = order.iter().position(|&axis| shape[axis] >= SHORT) else { return order };
    let (short_axes, axis) = (&order[..long], order[long]);
    if (2..SHORT).contains(&short_axes.iter().map(|&axis| shape[axis]).product()) {
        let is_gathered = |stream: &&Stream| {
            let mut dense = stream.size as isize;
            let follows = |&a: &usize| {
                let follows = stream.strides[a] == dense;
                dense = dense.saturating_mul(shape[a] as isize);
                follows
            };
            let is_dense = order[..=long].iter().all(follows);
            let is_fixed = order[long..].iter().all(|&a| stream.strides[a] == 0);
            !is_dense && !is_fixed && !stream.is_total
        };
        let interleaved = streams.iter().filter(is_gathered).count()
            + usize::from(is_folded(order[0]) && !is_folded(axis));
        let planar = streams
            .iter()
            .filter(|s| s.is_scattered(axis) && s.reuse(shape) < SHORT && !s.is_total)
            .count();
        if planar < interleaved {
            order[..=long].rotate_right(1);
        }
    }
    order
}
