//! Sorts.

use tenloom_ops::Direction;
use tenloom_tensor::DType;

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{self, FusedLoop};
use crate::operand::Operand;

impl Encoder<'_> {
    pub(super) fn argsort(
        &mut self,
        keys: &[Operand],
        axis: usize,
        direction: Direction,
        result: &Operand,
    ) -> Outcome<()> {
        let mut fused = FusedLoop::new("argsort", result.shape());
        let position = fused.load(&self.order(keys, axis, direction)?);
        let position = fused.convert(position, result.dtype);
        fused.store(position, result);
        fused.finish(self)
    }

    /// The positions that sort the keys. Each sort is stable, so the first key's comes last.
    fn order(&mut self, keys: &[Operand], axis: usize, direction: Direction) -> Outcome<Operand> {
        let rank = keys[0].rank();
        let axes = Vec::from_iter((0..rank).filter(|&other| other != axis).chain([axis]));
        let mut order = None::<Operand>;
        for key in keys.iter().rev() {
            let key = key.with_layout(key.layout.permute(&axes)?);
            let pair = match &order {
                None => [
                    self.dense_copy(&key)?,
                    self.dense_copy(&Operand::counter(DType::U32, key.shape(), rank - 1)?)?,
                ],
                Some(order) => [self.take(&key, order, rank - 1)?, order.clone()],
            };
            let [_, sorted] = self.sort_pairs(pair, direction)?;
            order = Some(sorted);
        }
        order.expect("a sort has a key").spread(&axes, keys[0].shape())
    }

    /// Sorts keys along their last axis, and a `u32` with each. Both are row-major, and are overwritten.
    pub(super) fn sort_pairs(
        &mut self,
        mut pair: [Operand; 2],
        direction: Direction,
    ) -> Outcome<[Operand; 2]> {
        let shape = pair[0].shape().to_vec();
        let mut spare = [self.scratch(pair[0].dtype, &shape)?, self.scratch(DType::U32, &shape)?];
        for round in 0..shape[shape.len() - 1].next_power_of_two().ilog2() {
            kernels::merge(self, &pair, &spare, 1 << round, direction)?;
            (pair, spare) = (spare, pair);
        }
        Ok(pair)
    }

    /// The row-major tensor of the elements at these positions along an axis.
    fn take(&mut self, x: &Operand, order: &Operand, axis: usize) -> Outcome<Operand> {
        let mut fused = FusedLoop::new("reordering", x.shape());
        let result = self.scratch(x.dtype, x.shape())?;
        let (index, stride) = (fused.load(order), fused.integer(x.strides()[axis]));
        let shift = fused.define(DType::I32, &format!("i32({index}) * {stride}"));
        let lanes = x.following(x.shape(), |own| (own != axis).then_some(own))?;
        let element = fused.load_raw(&lanes, Some(shift));
        fused.store(element, &result);
        fused.finish(self).map(|()| result)
    }
}
