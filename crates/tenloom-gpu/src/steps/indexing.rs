//! Ops that read or write windows whose starts are values.

use tenloom_ops::IndexAxes;
use tenloom_schedule::followed_axes;
use tenloom_tensor::DType;

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{self, FusedLoop, Value};
use crate::operand::Operand;
use crate::shader::Type;

/// One component of every index, over the dense tensor's shape.
pub(super) fn component(
    axes: &IndexAxes,
    indices: &Operand,
    number: usize,
    dense: &[usize],
) -> Outcome<Operand> {
    let layout = indices.layout.index_axis(indices.rank() - 1, number)?;
    indices.with_layout(layout).spread(&Vec::from_iter(axes.indices_in_dense(dense.len())), dense)
}

/// An index of any dtype as an `i32`, which is out of range if the index is.
pub(super) fn position(fused: &mut FusedLoop, indices: &Operand) -> Value {
    let index = fused.load(indices);
    fused.define(DType::I32, &format!("position_{}({index})", Type::of(index.dtype)))
}

/// `shift`, and the positions that it takes to reach a start along an axis, where `window` elements must fit.
fn moved(
    fused: &mut FusedLoop,
    shift: Value,
    start: &Operand,
    (x, axis): (&Operand, usize),
    window: usize,
) -> Value {
    let last = (x.shape()[axis] - window).min(i32::MAX as usize);
    let start = position(fused, start);
    let (last, stride) = (fused.integer(last as isize), fused.integer(x.strides()[axis]));
    fused.define(DType::I32, &format!("{shift} + clamp({start}, 0, {last}) * {stride}"))
}

impl Encoder<'_> {
    pub(super) fn gather(
        &mut self,
        axes: &IndexAxes,
        x: &Operand,
        indices: &Operand,
        result: &Operand,
    ) -> Outcome<()> {
        let (mut fused, shape) = (FusedLoop::new("gather", result.shape()), result.shape());
        let (follows, mut shift) = (followed_axes(axes, x.rank(), shape.len()), fused.integer(0));
        for (number, &axis) in axes.indexed.iter().enumerate() {
            let window = follows[axis].map_or(1, |dense| shape[dense]);
            let start = component(axes, indices, number, shape)?;
            shift = moved(&mut fused, shift, &start, (x, axis), window);
        }
        let element = fused.load_raw(&x.following(shape, |axis| follows[axis])?, Some(shift));
        fused.store(element, result);
        fused.finish(self)
    }

    pub(super) fn read_window(
        &mut self,
        x: &Operand,
        starts: &[Operand],
        result: &Operand,
    ) -> Outcome<()> {
        let (mut fused, shape) = (FusedLoop::new("dynamic_slice", result.shape()), result.shape());
        let shift = self.window_shift(&mut fused, x, starts, shape)?;
        let element = fused.load_raw(&x.following(shape, Some)?, Some(shift));
        fused.store(element, result);
        fused.finish(self)
    }

    /// Changes the target in place.
    pub(super) fn write_window(
        &mut self,
        target: &Operand,
        update: &Operand,
        starts: &[Operand],
    ) -> Outcome<()> {
        if update.layout.is_empty() {
            return Ok(());
        }
        let mut fused = FusedLoop::new("dynamic_update_slice", update.shape());
        let shift = self.window_shift(&mut fused, target, starts, update.shape())?;
        let element = fused.load_raw(update, None);
        fused.store_shifted(element, &target.following(update.shape(), Some)?, Some(shift));
        fused.finish(self)
    }

    /// The positions from the first element of `x` to that of a window, which has the loop's shape.
    fn window_shift(
        &mut self,
        fused: &mut FusedLoop,
        x: &Operand,
        starts: &[Operand],
        window: &[usize],
    ) -> Outcome<Value> {
        let mut starts = starts.to_vec();
        // One buffer for them all leaves room for the elements' two.
        if starts.len() + 2 > self.adapter().most_bindings() {
            let joined = self.scratch(starts[0].dtype, &[starts.len()])?;
            for (axis, start) in starts.iter_mut().enumerate() {
                let own = joined.with_layout(joined.layout.index_axis(0, axis)?);
                kernels::copy(self, start, &own)?;
                *start = own;
            }
        }
        let mut shift = fused.integer(0);
        for (axis, start) in starts.iter().enumerate() {
            shift = moved(fused, shift, &start.spread(&[], window)?, (x, axis), window[axis]);
        }
        Ok(shift)
    }
}
