//! A term as a batch of vectors that each hold some blocks.

use super::Term;
use crate::DimExpr;

impl Term<'_> {
    /// The row-major blocks of these shapes, which follow one another along the last axis.
    pub fn blocks(self, shapes: impl IntoIterator<Item: AsRef<[usize]>>) -> Vec<Self> {
        let (axis, batch, mut end) = (self.last_axis(), self.shape(), 0);
        let next = |shape: &[usize]| {
            let (start, len) = (end, shape.iter().product::<usize>());
            end += len;
            let extents = batch[..axis].iter().cloned().chain(shape.iter().map(|&n| n.into()));
            self.slice(axis, start, len, 1).reshape(&Vec::from_iter(extents))
        };
        Vec::from_iter(shapes).iter().map(AsRef::as_ref).map(next).collect()
    }

    /// Undoes [`Self::blocks`], for blocks that have the batch of this term. With none, the vectors are empty.
    pub fn joining(self, blocks: impl IntoIterator<Item = Self>) -> Self {
        let axis = self.last_axis();
        let flat = |block: Self| {
            let mut shape = block.shape();
            let len: DimExpr = shape.split_off(axis.min(shape.len())).iter().product();
            block.reshape(&[shape, vec![len]].concat())
        };
        match &Vec::from_iter(blocks.into_iter().map(flat))[..] {
            [] => self.slice(axis, 0, 0, 1),
            [first, rest @ ..] => first.concatenate(axis, rest),
        }
    }
}
