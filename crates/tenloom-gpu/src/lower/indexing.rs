//! Ops that read or write windows whose starts are values.

use tenloom_ops::IndexAxes;
use tenloom_tensor::DType;

use crate::Outcome;
use crate::builder::Builder;
use crate::kernels::{self, Pass, Term};
use crate::place::Place;
use crate::shader::Type;

/// For each axis of a gather's or a scatter's operand, the dense tensor's axis that it moves with.
pub(super) fn followed_axes(
    axes: &IndexAxes,
    rank: usize,
    dense_rank: usize,
) -> Vec<Option<usize>> {
    let (mut follows, outer) =
        (vec![None; rank], Vec::from_iter(axes.indices_in_dense(dense_rank)));
    axes.batch.iter().for_each(|&[axis, partner]| follows[axis] = Some(outer[partner]));
    axes.window_in_operand(rank)
        .zip(&axes.window)
        .for_each(|(axis, &dense)| follows[axis] = Some(dense));
    follows
}

/// One component of every index, over the dense tensor's shape.
pub(super) fn component(
    axes: &IndexAxes,
    indices: &Place,
    number: usize,
    dense: &[usize],
) -> Outcome<Place> {
    let layout = indices.layout.index_axis(indices.rank() - 1, number)?;
    indices.with_layout(layout).spread(&Vec::from_iter(axes.indices_in_dense(dense.len())), dense)
}

/// An index of any dtype as an `i32`, which is out of range if the index is.
pub(super) fn position(pass: &mut Pass, indices: &Place) -> Term {
    let index = pass.load(indices);
    pass.define(DType::I32, &format!("position_{}({index})", Type::of(index.dtype)))
}

/// `shift`, and the positions that it takes to reach a start along an axis, where `window` elements must fit.
fn moved(
    pass: &mut Pass,
    shift: Term,
    start: &Place,
    (x, axis): (&Place, usize),
    window: usize,
) -> Term {
    let last = (x.shape()[axis] - window).min(i32::MAX as usize);
    let (start, last, stride) =
        (position(pass, start), pass.integer(last as isize), pass.integer(x.strides()[axis]));
    pass.define(DType::I32, &format!("{shift} + clamp({start}, 0, {last}) * {stride}"))
}

impl Builder<'_> {
    pub(super) fn gather(
        &mut self,
        axes: &IndexAxes,
        x: &Place,
        indices: &Place,
        shape: &[usize],
    ) -> Outcome<Place> {
        let (mut pass, result) = (Pass::new("gather", shape), self.scratch(x.dtype, shape)?);
        let (follows, mut shift) = (followed_axes(axes, x.rank(), shape.len()), pass.integer(0));
        for (number, &axis) in axes.indexed.iter().enumerate() {
            let window = follows[axis].map_or(1, |dense| shape[dense]);
            shift = moved(
                &mut pass,
                shift,
                &component(axes, indices, number, shape)?,
                (x, axis),
                window,
            );
        }
        let element = pass.load_raw(&x.following(shape, |axis| follows[axis])?, Some(shift));
        pass.store(element, &result);
        pass.finish(self).map(|()| result)
    }

    pub(super) fn read_window(
        &mut self,
        x: &Place,
        starts: &[Place],
        shape: &[usize],
    ) -> Outcome<Place> {
        let (mut pass, result) = (Pass::new("dynamic_slice", shape), self.scratch(x.dtype, shape)?);
        let shift = self.window_shift(&mut pass, x, starts, shape)?;
        let element = pass.load_raw(&x.following(shape, Some)?, Some(shift));
        pass.store(element, &result);
        pass.finish(self).map(|()| result)
    }

    /// In place.
    pub(crate) fn write_window(
        &mut self,
        target: &Place,
        update: &Place,
        starts: &[Place],
    ) -> Outcome<()> {
        if update.layout.is_empty() {
            return Ok(());
        }
        let mut pass = Pass::new("dynamic_update_slice", update.shape());
        let (shift, element) = (
            self.window_shift(&mut pass, target, starts, update.shape())?,
            pass.load_raw(update, None),
        );
        pass.store_shifted(element, &target.following(update.shape(), Some)?, Some(shift));
        pass.finish(self)
    }

    /// The positions from the first element of `x` to that of a window, which has the pass's shape.
    fn window_shift(
        &mut self,
        pass: &mut Pass,
        x: &Place,
        starts: &[Place],
        window: &[usize],
    ) -> Outcome<Term> {
        let mut starts = starts.to_vec();
        // One buffer for them all leaves room for the elements' two.
        if starts.len() + 2 > self.most_bindings() {
            let joined = self.scratch(starts[0].dtype, &[starts.len()])?;
            for (axis, start) in starts.iter_mut().enumerate() {
                let own = joined.with_layout(joined.layout.index_axis(0, axis)?);
                kernels::copy(self, start, &own)?;
                *start = own;
            }
        }
        let mut shift = pass.integer(0);
        for (axis, start) in starts.iter().enumerate() {
            shift = moved(pass, shift, &start.spread(&[], window)?, (x, axis), window[axis]);
        }
        Ok(shift)
    }
}
