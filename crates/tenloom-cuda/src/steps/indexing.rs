//! Ops that read or write windows whose starts are values.

use tenloom_ops::IndexAxes;
use tenloom_schedule::{BufferView, followed_axes};
use tenloom_tensor::DType;

use crate::Outcome;
use crate::encoder::Encoder;
use crate::kernels::{Access, FusedLoop};

/// One component of every index, over a shape like the dense tensor's.
pub(super) fn component(
    axes: &IndexAxes,
    indices: &BufferView,
    number: usize,
    dense: &[usize],
) -> Outcome<BufferView> {
    let own = indices.index_axis(indices.rank() - 1, number)?;
    Ok(own.spread(&Vec::from_iter(axes.indices_in_dense(dense.len())), dense)?)
}

/// An expression for the positions from the first element of `x` to that of a window. Each start comes with its axis, and
/// with the elements that must fit after it.
fn window_shift(
    fused: &mut FusedLoop<'_, '_>,
    x: &BufferView,
    starts: impl Iterator<Item = Outcome<(BufferView, usize, usize)>>,
) -> Outcome<String> {
    let mut terms = vec!["0".to_owned()];
    for start in starts {
        let (start, axis, window) = start?;
        let (start, stride) = (fused.load(&start)?, fused.integer(x.strides()[axis]));
        let last = fused.integer((x.shape()[axis] - window) as isize);
        terms.push(format!("clamped({start}, {last}) * {stride}"));
    }
    Ok(fused.define(DType::I64, &terms.join(" + ")).to_string())
}

/// As [`window_shift`], for a window of the loop's shape with a start of rank 0 along each axis.
fn slice_shift(
    fused: &mut FusedLoop<'_, '_>,
    x: &BufferView,
    starts: &[BufferView],
) -> Outcome<String> {
    let shape = fused.shape().to_vec();
    let start =
        |(axis, start): (usize, &BufferView)| Ok((start.repeat_to(&shape)?, axis, shape[axis]));
    window_shift(fused, x, starts.iter().enumerate().map(start))
}

impl Encoder<'_> {
    pub(super) fn gather(
        &mut self,
        axes: &IndexAxes,
        x: &BufferView,
        indices: &BufferView,
        result: &BufferView,
    ) -> Outcome<()> {
        let (shape, follows) = (result.shape(), followed_axes(axes, x.rank(), result.rank()));
        let start = |(number, &axis): (usize, &usize)| {
            let window = follows[axis].map_or(1, |dense| shape[dense]);
            Ok((component(axes, indices, number, shape)?, axis, window))
        };
        let mut fused = FusedLoop::new(self, "gather", shape);
        let shift = window_shift(&mut fused, x, axes.indexed.iter().enumerate().map(start))?;
        let element =
            fused.load_as(&x.following(shape, |axis| follows[axis])?, Access::Raw, Some(&shift))?;
        fused.store(&element, result)?;
        fused.finish()
    }

    /// Takes the elements of `x` at these positions along an axis, which are clamped. All three views have one rank.
    pub(crate) fn take(
        &mut self,
        x: &BufferView,
        positions: &BufferView,
        axis: usize,
        result: &BufferView,
    ) -> Outcome<()> {
        if result.layout.is_empty() {
            return Ok(());
        }
        let (mut fused, shape) =
            (FusedLoop::new(self, "reordering", result.shape()), result.shape());
        let start = Outcome::Ok((positions.repeat_to(shape)?, axis, 1));
        let shift = window_shift(&mut fused, x, [start].into_iter())?;
        let lanes = x.narrow(axis, 0, 1, 1)?.repeat_to(shape)?;
        let element = fused.load_as(&lanes, Access::Raw, Some(&shift))?;
        fused.store(&element, result)?;
        fused.finish()
    }

    pub(super) fn read_window(
        &mut self,
        x: &BufferView,
        starts: &[BufferView],
        result: &BufferView,
    ) -> Outcome<()> {
        let mut fused = FusedLoop::new(self, "dynamic_slice", result.shape());
        let shift = slice_shift(&mut fused, x, starts)?;
        let element =
            fused.load_as(&x.following(result.shape(), Some)?, Access::Raw, Some(&shift))?;
        fused.store(&element, result)?;
        fused.finish()
    }

    /// Changes the target in place.
    pub(super) fn write_window(
        &mut self,
        target: &BufferView,
        update: &BufferView,
        starts: &[BufferView],
    ) -> Outcome<()> {
        let mut fused = FusedLoop::new(self, "dynamic_update_slice", update.shape());
        let shift = slice_shift(&mut fused, target, starts)?;
        let element = fused.load_as(update, Access::Raw, None)?;
        fused.store_if(None, &element, &target.following(update.shape(), Some)?, Some(&shift))?;
        fused.finish()
    }
}
