//! Gathers, scatters and dynamic slices.

use std::cmp::Ordering;
use std::sync::Arc;

use tenloom_ops::{BinaryOp, IndexAxes, Op, ReduceOp, ScatterOp, Term};
use tenloom_tensor::DType;

use super::pattern::{Combiner, combiner};
use super::recorder::Known;
use super::{Terms, Use, is_empty, only_region, promoted, sizes};
use crate::Problem;
use crate::error::{Outcome, ensure};
use crate::syntax::{GATHER_FIELDS, Region, SCATTER_FIELDS};

pub(super) fn dynamic_slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    it.emit(Op::DynamicSlice { sizes: sizes(it.op.integers::<i64>("slice_sizes")?) })
}

pub(super) fn dynamic_update_slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    match *it.operands {
        [target, row, ..] if it.scope.recorder.known(target) == Some(Known::Blank) => {
            Ok(vec![row.reshape(&target.shape()[1..]).unreduce(&target.shape(), &[0])])
        }
        _ => it.emit(Op::DynamicUpdateSlice),
    }
}

pub(super) fn gather<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [source, indices] = it.exactly()?;
    let (axes, indices) = index_axes(it, indices, GATHER_FIELDS)?;
    let slice = it.op.sizes("slice_sizes")?;
    let window = sizes(axes.window_in_operand(slice.len()).map(|axis| &slice[axis]));
    Ok(vec![source.apply(Op::Gather { axes, window }, &[indices])])
}

pub(super) fn scatter<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    ensure(it.operands.len() % 2 == 1, "there must be as many updates as inputs")?;
    let count = it.operands.len() / 2;
    let (targets, updates) = (&it.operands[..count], &it.operands[count + 1..]);
    let (axes, indices) = index_axes(it, it.operands[count], SCATTER_FIELDS)?;
    scatter_by(it, only_region(it.op)?, &axes, targets, indices, updates)
}

/// A scatter whose `region` combines each update with the element that it lands on.
pub(super) fn scatter_by<'r>(
    it: &Use<'_, 'r>,
    region: &Region<'_>,
    axes: &Arc<IndexAxes>,
    targets: &[Term<'r>],
    indices: Term<'r>,
    updates: &[Term<'r>],
) -> Terms<'r> {
    let (targets, updates) = (promoted(region, targets)?, promoted(region, updates)?);
    let scatter = |target: Term<'r>, (op, updates)| {
        target.apply(Op::Scatter { op, axes: axes.clone() }, &[indices, updates])
    };
    let native = |(i, &updates): (usize, &Term<'r>)| {
        let is_bool = updates.dtype() == DType::Bool;
        Some(match combiner(region, i)? {
            Combiner::Second => (ScatterOp::Set, updates),
            Combiner::Op(BinaryOp::Add) => (ScatterOp::Add, updates),
            Combiner::Op(BinaryOp::Sub) => (ScatterOp::Add, -updates),
            Combiner::Op(BinaryOp::Mul) => (ScatterOp::Mul, updates),
            Combiner::Op(BinaryOp::Maximum) => (ScatterOp::Max, updates),
            Combiner::Op(BinaryOp::Minimum) => (ScatterOp::Min, updates),
            Combiner::Op(BinaryOp::Or) if is_bool => (ScatterOp::Max, updates),
            Combiner::Op(BinaryOp::And) if is_bool => (ScatterOp::Min, updates),
            Combiner::Op(_) => return None,
        })
    };
    let Some(steps) = updates.iter().enumerate().map(native).collect::<Option<Vec<_>>>() else {
        return in_rounds(it, region, axes, &targets, indices, &updates);
    };
    Ok(targets.iter().zip(steps).map(|(&target, step)| scatter(target, step)).collect())
}

/// A scatter with any region. Each round takes, for every element, the first update that is left for
/// it, so there are as many rounds as the most repeated index has repeats.
fn in_rounds<'r>(
    it: &Use<'_, 'r>,
    region: &Region<'_>,
    axes: &Arc<IndexAxes>,
    targets: &[Term<'r>],
    indices: Term<'r>,
    updates: &[Term<'r>],
) -> Terms<'r> {
    let (recorder, dense) = (it.scope.recorder, updates[0].value_type());
    let none = Term::constant(recorder, DType::I64, i64::MAX.into());
    let numbers = flat_positions(updates[0]);
    let winners = |waiting: Term<'r>| {
        let nothing = none.broadcast(targets[0].value_type().shape(), &[]);
        nothing.apply(Op::Scatter { op: ScatterOp::Min, axes: axes.clone() }, &[indices, waiting])
    };
    if is_empty(updates[0]) {
        return Ok(targets.into());
    }

    let state = [&[numbers, winners(numbers)], targets].concat();
    let step = recorder.body(&state, |state| {
        let (waiting, chosen, old) = (state[0], state[1], &state[2..]);
        let arriving: Vec<_> = updates.iter().map(|&updates| take_flat(updates, chosen)).collect();
        let combined = it.lift(region, &[old, &arriving].concat())?;
        let done = chosen.reshape(&[chosen.value_type().element_count(), 1.into()]);
        let cleared = none.broadcast(&[chosen.value_type().element_count()], &[]);
        let clear = Op::Scatter { op: ScatterOp::Set, axes: flat_axes() };
        let waiting = flat(waiting).apply(clear, &[done, cleared]).reshape(dense.shape());
        let new =
            combined.into_iter().zip(old).map(|(new, &old)| new.unless(chosen.equal(none), old));
        Ok([waiting, winners(waiting)].into_iter().chain(new).collect())
    })?;
    let any_left = recorder.body(&state, |state| {
        Ok(vec![
            state[1].not_equal(none).reduce(ReduceOp::Any, &Vec::from_iter(0..state[1].rank())),
        ])
    })?;
    Ok(recorder.apply(Op::While, &state, vec![step, any_left])?.split_off(2))
}

/// How indices of one component address the elements of a vector.
pub(super) fn flat_axes() -> Arc<IndexAxes> {
    Arc::new(IndexAxes { collapsed: vec![0], indexed: vec![0], ..IndexAxes::default() })
}

/// The elements as a vector, in row-major order.
pub(super) fn flat(x: Term<'_>) -> Term<'_> {
    x.reshape(&[x.value_type().element_count()])
}

/// Each element's position in row-major order.
pub(super) fn flat_positions(x: Term<'_>) -> Term<'_> {
    flat(x).positions(0).like(x)
}

/// The elements of `source` at these row-major positions.
pub(super) fn take_flat<'r>(source: Term<'r>, positions: Term<'r>) -> Term<'r> {
    let gather = Op::Gather { axes: flat_axes(), window: Vec::new() };
    flat(source).apply(gather, &[positions.stack(&[])])
}

/// Reads the dimension numbers, and moves the axis of the indices' components to the end.
fn index_axes<'r>(
    it: &Use<'_, 'r>,
    indices: Term<'r>,
    [window, collapsed, batch, indices_batch, indexed]: [&'static str; 5],
) -> Outcome<(Arc<IndexAxes>, Term<'r>)> {
    let (shape, components) = (indices.shape(), it.op.integer("index_vector_dim", Some(0_usize))?);
    let indices = match components.cmp(&shape.len()) {
        Ordering::Less => indices.with_axis_moved(components, shape.len() - 1),
        Ordering::Equal => indices.stack(&[]),
        Ordering::Greater => {
            let needed = "at most the indices' rank";
            return Err(Problem::Attribute { name: "index_vector_dim", needed }.into());
        }
    };
    let mut batch = it.pairs(batch, indices_batch)?;
    batch.iter_mut().for_each(|[_, axis]| *axis -= usize::from(*axis > components));
    let (window, collapsed) = (it.op.integers(window)?, it.op.integers(collapsed)?);
    let indexed = it.op.integers(indexed)?;
    Ok((Arc::new(IndexAxes { window, collapsed, batch, indexed }), indices))
}
