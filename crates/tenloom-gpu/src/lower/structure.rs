//! Ops that move elements to positions known from shapes.

use tenloom_ops::{Op, Triangle};
use tenloom_tensor::{DType, Layout, Scalar};

use super::zeros;
use crate::Outcome;
use crate::builder::Builder;
use crate::kernels::{self, Pass};
use crate::place::Place;

impl Builder<'_> {
    pub(super) fn reshape(&mut self, x: &Place, shape: &[usize]) -> Outcome<Place> {
        match x.layout.reshape(shape) {
            Ok(layout) => Ok(x.with_layout(layout)),
            Err(_) => Ok(self.dense_copy(x)?.with_layout(Layout::row_major(shape)?)),
        }
    }

    pub(super) fn pad(
        &mut self,
        x: &Place,
        filler: &Place,
        low: &[i64],
        interior: &[usize],
        shape: &[usize],
    ) -> Outcome<Place> {
        let result = self.dense_copy(&filler.spread(&[], shape)?)?;
        let (mut from, mut to) = (x.clone(), result.clone());
        for axis in 0..x.rank() {
            let (first, start, count) =
                padded_run(low[axis], interior[axis], x.shape()[axis], shape[axis]);
            from = from.narrow(axis, first, count, 1)?;
            to = to.narrow(axis, start, count, interior[axis].saturating_add(1))?;
        }
        kernels::copy(self, &from, &to).map(|()| result)
    }

    pub(super) fn concatenate(
        &mut self,
        parts: &[Place],
        axis: usize,
        shape: &[usize],
    ) -> Outcome<Place> {
        let (result, mut start) = (self.scratch(parts[0].dtype, shape)?, 0);
        for part in parts {
            kernels::copy(self, part, &result.narrow(axis, start, part.shape()[axis], 1)?)?;
            start += part.shape()[axis];
        }
        Ok(result)
    }

    pub(super) fn embed_diagonal(&mut self, x: &Place, shape: &[usize]) -> Outcome<Place> {
        let result = self.dense_copy(&zeros(x.dtype, shape)?)?;
        kernels::copy(
            self,
            x,
            &result.with_layout(result.layout.diagonal(0, [x.rank() - 1, x.rank()])?),
        )?;
        Ok(result)
    }

    pub(super) fn triangle(&mut self, x: &Place, keep: Triangle, shift: i64) -> Outcome<Place> {
        let (mut pass, result) =
            (Pass::new(keep.info().name, x.shape()), self.scratch(x.dtype, x.shape())?);
        let (row, column) = (pass.index(x.rank() - 2)?, pass.index(x.rank() - 1)?);
        let shift = pass.integer(shift.clamp(i32::MIN.into(), i32::MAX.into()) as isize);
        let side = if keep == Triangle::Lower { "<=" } else { ">=" };
        let is_kept = pass.define(DType::Bool, &format!("u32({column} - {row} {side} {shift})"));
        let terms = [is_kept, pass.load(x), pass.constant(x.dtype, Scalar::Int(0))];
        let element = pass.apply(&Op::Select, &terms)?;
        pass.store(element, &result);
        pass.finish(self).map(|()| result)
    }
}

/// Of the `length` elements along an axis, the first that lands within `extent`, where that is, and how many do.
fn padded_run(low: i64, interior: usize, length: usize, extent: usize) -> (usize, usize, usize) {
    let (low, period) = (i128::from(low), interior as i128 + 1);
    let [first, end] = [0, extent as i128]
        .map(|edge| ((edge - low + period - 1) / period).clamp(0, length as i128));
    (first as usize, (low + first * period) as usize, (end - first) as usize)
}
