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
    let (indices, updates) = (builder.widen(indices)?, apart_from(builder, target, &updates)?);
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

/// Finds the order of the keys, and gathers each operand in that order.
pub(super) fn sort(
    builder: &mut Builder<'_>,
    operands: &[BufferView],
    axis: usize,
    keys: usize,
    direction: Direction,
) -> Result<Vec<BufferView>> {
    let (shape, position) = (operands[0].shape(), builder.target().widened(DType::I32));
    let argsort = Op::Argsort { axis, direction };
    let order = as_step(builder, &argsort, &operands[..keys], position, shape)?;
    let batch = (0..shape.len()).filter(|&other| other != axis).map(|other| [other; 2]).collect();
    let axes = IndexAxes { window: Vec::new(), collapsed: vec![axis], batch, indexed: vec![axis] };
    let gather = Op::Gather { axes: axes.into(), window: Vec::new() };
    let indices = order.parts(position)?;
    let sorted =
        |x: &BufferView| as_step(builder, &gather, &[x.clone(), indices.clone()], x.dtype, shape);
    operands.iter().map(sorted).collect()
}
