//! Sorts.

use tenloom_ops::Direction;
use tenloom_tensor::DType;

use crate::Outcome;
use crate::builder::Builder;
use crate::kernels::{self, Pass};
use crate::place::Place;

impl Builder<'_> {
    pub(super) fn sort(
        &mut self,
        x: &[Place],
        axis: usize,
        keys: usize,
        direction: Direction,
    ) -> Outcome<Vec<Place>> {
        let order = self.order(&x[..keys], axis, direction)?;
        x.iter().map(|x| self.take(x, &order, axis)).collect()
    }

    pub(super) fn argsort(
        &mut self,
        keys: &[Place],
        axis: usize,
        direction: Direction,
    ) -> Outcome<Place> {
        let order = self.order(keys, axis, direction)?;
        self.convert(&order, DType::I64)
    }

    /// The positions that sort the keys. Each sort is stable, so the first key's comes last.
    fn order(&mut self, keys: &[Place], axis: usize, direction: Direction) -> Outcome<Place> {
        let rank = keys[0].rank();
        let axes = Vec::from_iter((0..rank).filter(|&other| other != axis).chain([axis]));
        let mut order = None::<Place>;
        for key in keys.iter().rev() {
            let key = key.with_layout(key.layout.permute(&axes)?);
            let pair = match &order {
                None => [
                    self.dense_copy(&key)?,
                    self.dense_copy(&Place::counter(DType::U32, key.shape(), rank - 1)?)?,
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
        mut pair: [Place; 2],
        direction: Direction,
    ) -> Outcome<[Place; 2]> {
        let shape = pair[0].shape().to_vec();
        let mut spare = [self.scratch(pair[0].dtype, &shape)?, self.scratch(DType::U32, &shape)?];
        for round in 0..shape[shape.len() - 1].next_power_of_two().ilog2() {
            kernels::merge(self, &pair, &spare, 1 << round, direction)?;
            (pair, spare) = (spare, pair);
        }
        Ok(pair)
    }

    /// The row-major tensor of the elements at these positions along an axis.
    fn take(&mut self, x: &Place, order: &Place, axis: usize) -> Outcome<Place> {
        let (mut pass, result) =
            (Pass::new("reordering", x.shape()), self.scratch(x.dtype, x.shape())?);
        let (index, stride) = (pass.load(order), pass.integer(x.strides()[axis]));
        let shift = pass.define(DType::I32, &format!("i32({index}) * {stride}"));
        let element = pass
            .load_raw(&x.following(x.shape(), |own| (own != axis).then_some(own))?, Some(shift));
        pass.store(element, &result);
        pass.finish(self).map(|()| result)
    }
}
