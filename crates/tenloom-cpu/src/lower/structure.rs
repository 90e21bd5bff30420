//! Ops that move elements to positions known from shapes.

use tenloom_kernels::schedule::Place;
use tenloom_ops::{Comparison, Op, Triangle};
use tenloom_tensor::{DType, Layout, Scalar, Slice};

use super::Builder;
use crate::Outcome;

pub(super) fn slice(x: &Place, starts: &[i64], steps: &[usize], shape: &[usize]) -> Outcome<Place> {
    (0..x.rank()).try_fold(x.clone(), |x, axis| {
        Ok(x.narrow(axis, starts[axis] as usize, shape[axis], steps[axis])?)
    })
}

pub(super) fn reverse(x: &Place, axes: &[usize]) -> Outcome<Place> {
    let flip = |layout: Layout, &axis: &usize| layout.slice_axis(axis, Slice::ALL.step(-1));
    Ok(x.with_layout(axes.iter().try_fold(x.layout().clone(), flip)?))
}

impl Builder {
    pub(super) fn reshape(&mut self, x: &Place, shape: &[usize]) -> Outcome<Place> {
        match x.layout().reshape(shape) {
            Ok(layout) => Ok(x.with_layout(layout)),
            Err(_) => Ok(self.dense_copy(x)?.with_layout(Layout::row_major(shape)?)),
        }
    }

    /// A padding that has gaps between the elements.
    pub(super) fn spread_out(
        &mut self,
        x: &Place,
        filler: &Place,
        low: &[i64],
        interior: &[usize],
        shape: &[usize],
    ) -> Outcome<Place> {
        let output = self.filled(x.dtype(), shape, filler)?;
        let (mut from, mut to) = (x.clone(), output.clone());
        for axis in 0..x.rank() {
            // Element `i` lands at `low + i * period`. Those from `first` to `end` land inside.
            let (low, period) = (i128::from(low[axis]), interior[axis] as i128 + 1);
            let landing_before = |position: i128| {
                ((position - low + period - 1) / period).clamp(0, x.shape()[axis] as i128)
            };
            let (first, end) = (landing_before(0), landing_before(shape[axis] as i128));
            let count = (end - first) as usize;
            from = from.narrow(axis, first as usize, count, 1)?;
            to = to.narrow(axis, (low + first * period) as usize, count, period as usize)?;
        }
        self.assign(&to, &from).map(|()| output)
    }

    pub(super) fn embed_diagonal(&mut self, x: &Place, shape: &[usize]) -> Outcome<Place> {
        let zero = self.zero(x.dtype())?;
        let output = self.filled(x.dtype(), shape, &zero)?;
        self.assign(
            &output.with_layout(output.layout().diagonal(0, [x.rank() - 1, x.rank()])?),
            x,
        )?;
        Ok(output)
    }

    /// The mask is constant along each diagonal, so it is a view of one entry per diagonal.
    pub(super) fn triangle(&mut self, x: &Place, keep: Triangle, shift: i64) -> Outcome<Place> {
        let [rows, columns] = [2, 1].map(|back| x.shape()[x.rank() - back]);
        let (diagonals, main) = (self.iota(rows + columns - 1)?, rows - 1);
        let boundary = Scalar::Int(shift.saturating_add(main as i64).into());
        let boundary = self.scalar(DType::I64, boundary)?.repeat_to(diagonals.shape())?;
        let sides =
            if keep == Triangle::Lower { [&diagonals, &boundary] } else { [&boundary, &diagonals] };
        let is_kept = self.map(&Op::Compare(Comparison::LessEqual), &sides, DType::Bool)?;
        let mask = is_kept
            .with_layout(Layout::new(&[rows, columns], &[-1, 1], main)?)
            .repeat_to(x.shape())?;
        let zeros = self.zero(x.dtype())?.repeat_to(x.shape())?;
        self.select([&mask, x, &zeros])
    }
}
