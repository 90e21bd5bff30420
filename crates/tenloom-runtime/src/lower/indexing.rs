//! Ops that move elements to or from positions that are values.
//!
//! An update changes a copy of its target. That copy is added last, so that the schedule can drop it if nothing
//! reads the old target afterwards.

use tenloom_ops::{Direction, IndexAxes, Op, ScatterOp};
use tenloom_schedule::{BufferView, Builder};
use tenloom_tensor::DType;

use super::ops::as_step;
use crate::Result;

/// Combining one update with a narrow element costs as much as widening this many elements of the target.
const CONVERSIONS_PER_UPDATE: usize = 64;

pub(super) fn scatter(
    builder: &mut Builder<'_>,
    op: &Op,
    [target, indices, updates]: [&BufferView; 3],
) -> Result<BufferView> {
    let replaces = matches!(op, Op::Scatter { op: ScatterOp::Set, .. });
    let updates = if replaces { updates.clone() } else { builder.widen(updates)? };
    let (indices, updates) =
        (readable_indices(builder, indices)?, apart_from(builder, target, &updates)?);
    let is_sparse = updates.layout.len() < target.layout.len() / CONVERSIONS_PER_UPDATE;
    let stored = if is_sparse { target.dtype } else { updates.dtype };
    let output = builder.filled(stored, target.shape(), target)?;
    builder.op(op.clone(), vec![indices, updates], vec![output.clone()])?;
    Ok(builder.convert(&output, target.dtype)?)
}

/// The operands are the target, the update and the starts.
pub(super) fn updated_slice(
    builder: &mut Builder<'_>,
    operands: &[BufferView],
) -> Result<BufferView> {
    let mut inputs = operands[1..].to_vec();
    inputs[0] = apart_from(builder, &operands[0], &inputs[0])?;
    let updated = builder.dense_copy(&operands[0])?;
    builder.op(Op::DynamicUpdateSlice, inputs, vec![updated.clone()])?;
    Ok(updated)
}

/// Copies a view of the target, which would otherwise keep the target alive and so have all of it copied.
pub(super) fn apart_from(
    builder: &mut Builder<'_>,
    target: &BufferView,
    view: &BufferView,
) -> Result<BufferView> {
    if view.buffer != target.buffer {
        return Ok(view.clone());
    }
    Ok(builder.dense_copy(&view.without_repeats()?)?.repeat_to(view.shape())?)
}

/// Every device reads indices of 32 bits and of 64.
pub(super) fn readable_indices(
    builder: &mut Builder<'_>,
    indices: &BufferView,
) -> Result<BufferView> {
    Ok(if indices.dtype.size() < 4 { builder.widen(indices)? } else { indices.clone() })
}

/// The first `count` positions that sort some keys. Lanes that lie across memory are copied together first.
pub(super) fn argsort(
    builder: &mut Builder<'_>,
    op: &Op,
    keys: &[BufferView],
    [axis, count]: [usize; 2],
    dtype: DType,
) -> Result<BufferView> {
    let mut shape = keys[0].shape().to_vec();
    let (mut keys, mut order) = (keys.to_vec(), &[][..]);
    let fastest = [axis];
    for key in &mut keys {
        if is_across(builder, key, axis) {
            let copy = builder.scratch_in_order(key.dtype, &shape, &fastest)?;
            builder.copy(key, &copy)?;
            (*key, order) = (copy, &fastest);
        }
    }
    shape[axis] = count;
    let positions = builder.scratch_in_order(dtype, &shape, order)?;
    builder.op(op.clone(), keys, vec![positions.clone()])?;
    Ok(positions)
}

/// Whether a view is too large for the cache, and each element of a lane is in a cache line of its own.
fn is_across(builder: &Builder<'_>, view: &BufferView, axis: usize) -> bool {
    const CACHE_LINE: usize = 64;
    builder.target().block_bytes().is_some_and(|bytes| view.stored_bytes() > bytes)
        && view.byte_stride(axis).unsigned_abs() >= CACHE_LINE
}

/// Finds the order of the keys, and gathers the first `count` elements of each operand in that order.
pub(super) fn sort(
    builder: &mut Builder<'_>,
    operands: &[BufferView],
    [axis, count]: [usize; 2],
    keys: usize,
    direction: Direction,
) -> Result<Vec<BufferView>> {
    let position = builder.target().widened(DType::I32);
    let order = argsort(
        builder,
        &Op::Argsort { axis, direction },
        &operands[..keys],
        [axis, count],
        position,
    )?;
    let shape = order.shape();
    let batch = (0..shape.len()).filter(|&other| other != axis).map(|other| [other; 2]).collect();
    let axes = IndexAxes { window: Vec::new(), collapsed: vec![axis], batch, indexed: vec![axis] };
    let gather = Op::Gather { axes: axes.into(), window: Vec::new() };
    let indices = order.parts(position)?;
    let sorted =
        |x: &BufferView| as_step(builder, &gather, &[x.clone(), indices.clone()], x.dtype, shape);
    operands.iter().map(sorted).collect()
}
