//! Ops that move elements to positions known from shapes.

use tenloom_ops::{Comparison, Op, Triangle};
use tenloom_schedule::{BufferView, Builder};
use tenloom_tensor::{DType, Layout, Scalar, Slice};

use super::ops::select;
use crate::Result;

pub(super) fn slice(
    x: &BufferView,
    starts: &[i64],
    steps: &[usize],
    shape: &[usize],
) -> Result<BufferView> {
    (0..x.rank()).try_fold(x.clone(), |x, axis| {
        Ok(x.narrow(axis, starts[axis] as usize, shape[axis], steps[axis])?)
    })
}

pub(super) fn reverse(x: &BufferView, axes: &[usize]) -> Result<BufferView> {
    let flip = |layout: Layout, &axis: &usize| layout.slice_axis(axis, Slice::ALL.step(-1));
    Ok(x.with_layout(axes.iter().try_fold(x.layout.clone(), flip)?))
}

pub(super) fn reshape(
    builder: &mut Builder<'_>,
    x: &BufferView,
    shape: &[usize],
) -> Result<BufferView> {
    match x.layout.reshape(shape) {
        Ok(layout) => Ok(x.with_layout(layout)),
        Err(_) => Ok(builder.dense_copy(x)?.with_layout(Layout::row_major(shape)?)),
    }
}

/// A padding that has gaps between the elements. The operands are the values and the filler.
pub(super) fn pad_with_gaps(
    builder: &mut Builder<'_>,
    [x, filler]: [&BufferView; 2],
    low: &[i64],
    interior: &[usize],
    shape: &[usize],
) -> Result<BufferView> {
    let output = builder.filled(x.dtype, shape, filler)?;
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
    Ok(builder.copy(&from, &to).map(|()| output)?)
}

pub(super) fn embed_diagonal(
    builder: &mut Builder<'_>,
    x: &BufferView,
    shape: &[usize],
) -> Result<BufferView> {
    let zero = builder.zero(x.dtype)?;
    let output = builder.filled(x.dtype, shape, &zero)?;
    builder.copy(x, &output.with_layout(output.layout.diagonal(0, [x.rank() - 1, x.rank()])?))?;
    Ok(output)
}

/// The mask is constant along each diagonal, so it is a view of one entry per diagonal.
pub(super) fn triangle(
    builder: &mut Builder<'_>,
    x: &BufferView,
    keep: Triangle,
    shift: i64,
) -> Result<BufferView> {
    let [rows, columns] = [2, 1].map(|back| x.shape()[x.rank() - back]);
    let (count, main) = (rows + columns - 1, rows - 1);
    let diagonals = builder.iota(builder.target().widened(DType::I32), count)?;
    let boundary = Scalar::Int((i128::from(shift) + main as i128).clamp(-1, count as i128));
    let boundary = builder.scalar(diagonals.dtype, boundary)?.repeat_to(&[count])?;
    let sides = if keep == Triangle::Lower { [diagonals, boundary] } else { [boundary, diagonals] };
    let is_kept = builder.map(&Op::Compare(Comparison::LessEqual), &sides)?;
    let mask =
        is_kept.with_layout(Layout::new(&[rows, columns], &[-1, 1], main)?).repeat_to(x.shape())?;
    let zeros = builder.zero(x.dtype)?.repeat_to(x.shape())?;
    select(builder, [&mask, x, &zeros])
}
