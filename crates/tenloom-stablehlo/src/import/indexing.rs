//! Gathers, scatters and dynamic slices.

use std::cmp::Ordering;
use std::sync::Arc;

use tenloom_ops::{BinaryOp, IndexAxes, Op, ReduceOp, ScatterOp, Term};
use tenloom_tensor::DType;

use super::pattern::{Combiner, combiner};
use super::recorder::Known;
use super::{Terms, Use, extents, only_region, sizes};
use crate::Problem;
use crate::error::{Outcome, ensure};
use crate::syntax::{GATHER_FIELDS, SCATTER_FIELDS};

pub(super) fn dynamic_slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    it.emit(Op::DynamicSlice { sizes: sizes(it.op.integers::<i64>("slice_sizes")?) })
}

pub(super) fn dynamic_update_slice<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    match *it.operands {
        [target, row, ..] if it.scope.recorder.known(target) == Some(Known::Blank) => {
            let of = target.value_type();
            Ok(vec![
                row.reshape(&of.shape()[1..]).broadcast(of.shape(), &Vec::from_iter(1..of.rank())),
            ])
        }
        _ => it.emit(Op::DynamicUpdateSlice),
    }
}

pub(super) fn gather<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [source, indices] = it.exactly()?;
    let (axes, indices) = index_axes(it, indices, GATHER_FIELDS)?;
    let slice = it.op.integers::<i64>("slice_sizes")?;
    let window = sizes(axes.window_in_operand(slice.len()).map(|axis| slice[axis]));
    Ok(vec![source.apply(Op::Gather { axes, window }, &[indices])])
}

pub(super) fn scatter<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    ensure(it.operands.len() % 2 == 1, "there must be as many updates as inputs")?;
    let count = it.operands.len() / 2;
    let (targets, updates) = (&it.operands[..count], &it.operands[count + 1..]);
    let (axes, indices) = index_axes(it, it.operands[count], SCATTER_FIELDS)?;
    let scatter = |target: Term<'r>, (op, updates)| {
        target.apply(Op::Scatter { op, axes: axes.clone() }, &[indices, updates])
    };

    let region = only_region(it.op)?;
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
    match updates.iter().enumerate().map(native).collect::<Option<Vec<_>>>() {
        Some(steps) => {
            Ok(targets.iter().zip(steps).map(|(&target, step)| scatter(target, step)).collect())
        }
        None => in_rounds(it, &axes, targets, indices, updates),
    }
}

/// A scatter with any region. Each round takes, for every element, the first update that is left for
/// it, so there are as many rounds as the most repeated index has repeats.
fn in_rounds<'r>(
    it: &Use<'_, 'r>,
    axes: &Arc<IndexAxes>,
    targets: &[Term<'r>],
    indices: Term<'r>,
    updates: &[Term<'r>],
) -> Terms<'r> {
    let (recorder, dense) = (it.scope.recorder, updates[0].value_type());
    let none = Term::constant(recorder, DType::I64, i64::MAX.into());
    let numbers = updates[0].reshape(&[dense.element_count()]).positions(0).reshape(dense.shape());
    let winners = |waiting: Term<'r>| {
        let nothing = none.broadcast(targets[0].value_type().shape(), &[]);
        nothing.apply(Op::Scatter { op: ScatterOp::Min, axes: axes.clone() }, &[indices, waiting])
    };
    let flat = Arc::new(IndexAxes { collapsed: vec![0], indexed: vec![0], ..IndexAxes::default() });
    let flat_gather = |source: Term<'r>, at: Term<'r>| {
        let at = at.reshape(&[at.value_type().shape(), &[1.into()]].concat());
        source
            .reshape(&[dense.element_count()])
            .apply(Op::Gather { axes: flat.clone(), window: Vec::new() }, &[at])
    };
    if extents(updates[0]).contains(&0) {
        return Ok(targets.into());
    }

    let state = [&[numbers, winners(numbers)], targets].concat();
    let step = recorder.body(&state, |state| {
        let (waiting, chosen, old) = (state[0], state[1], &state[2..]);
        let arriving: Vec<_> =
            updates.iter().map(|&updates| flat_gather(updates, chosen)).collect();
        let combined = it.lifted(&[old, &arriving].concat())?;
        let done = chosen.reshape(&[chosen.value_type().element_count(), 1.into()]);
        let cleared = none.broadcast(&[chosen.value_type().element_count()], &[]);
        let waiting = waiting
            .reshape(&[dense.element_count()])
            .apply(Op::Scatter { op: ScatterOp::Set, axes: flat.clone() }, &[done, cleared])
            .reshape(dense.shape());
        let new =
            combined.into_iter().zip(old).map(|(new, &old)| new.unless(chosen.equal(none), old));
        Ok([waiting, winners(waiting)].into_iter().chain(new).collect())
    })?;
    let any_left = recorder.body(&state, |state| {
        let axes = (0..state[1].value_type().rank()).collect();
        Ok(vec![state[1].not_equal(none).apply(Op::Reduce { op: ReduceOp::Any, axes }, &[])])
    })?;
    Ok(recorder.apply(Op::While, &state, vec![step, any_left])?.split_off(2))
}

/// Reads the dimension numbers, and moves the axis of the indices' components to the end.
fn index_axes<'r>(
    it: &Use<'_, 'r>,
    indices: Term<'r>,
    [window, collapsed, batch, indices_batch, indexed]: [&'static str; 5],
) -> Outcome<(Arc<IndexAxes>, Term<'r>)> {
    let (shape, components) = (extents(indices), it.op.integer("index_vector_dim", Some(0_usize))?);
    let indices = match components.cmp(&shape.len()) {
        Ordering::Less => indices.transpose(&Vec::from_iter(
            (0..shape.len()).filter(|&axis| axis != components).chain([components]),
        )),
        Ordering::Equal => indices.reshape(&sizes(shape.into_iter().chain([1]))),
        Ordering::Greater => {
            return Err(Problem::Attribute {
                name: "index_vector_dim",
                needed: "at most the indices' rank",
            }
            .into());
        }
    };
    let mut batch = it.pairs(batch, indices_batch)?;
    batch.iter_mut().for_each(|[_, axis]| *axis -= usize::from(*axis > components));
    let axes = IndexAxes {
        window: it.op.integers(window)?,
        collapsed: it.op.integers(collapsed)?,
        batch,
        indexed: it.op.integers(indexed)?,
    };
    Ok((Arc::new(axes), indices))
}
