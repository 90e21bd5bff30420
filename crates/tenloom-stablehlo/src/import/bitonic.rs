//! A stable sort by any comparator: Batcher's bitonic network, run as a loop over its stages.
//!
//! It takes n log² n comparisons and linear memory. Elements only ever swap, so the result is a
//! permutation even if the comparator is not an order.

use std::iter::{once, successors};

use tenloom_ops::{Direction, IntoTerm, Op, Term};
use tenloom_tensor::Tensor;

use super::{Terms, Use, extents};
use crate::Problem;
use crate::error::Outcome;

pub(super) fn sort<'r>(it: &Use<'_, 'r>, axis: usize) -> Terms<'r> {
    let (recorder, shape) = (it.scope.recorder, extents(it.operands[0])?);
    if shape[axis] < 2 || shape.contains(&0) {
        return Ok(it.operands.into());
    }
    let masks = stages(shape[axis]);
    let scan = Op::Scan { carries: 1, length: masks.len().into(), direction: Direction::Ascending };
    let masks = recorder.constant(&Tensor::from_vec(&[masks.len()], masks)?)?;

    // The loop sorts positions, so that it moves no payload and has no derivative.
    let positions = it.operands[0].positions(axis);
    let stage = recorder.body(&[positions, 0.beside(masks)], |state| {
        let (order, partners) = (state[0], positions ^ state[1]);
        // A partner past the end counts as larger than all, so nothing swaps with it.
        let partners = partners.unless(partners.greater_equal(shape[axis] as i128), positions);
        let (others, is_low) = (order.take_along(axis, partners), positions.less(partners));
        let (low, high) = (others.unless(is_low, order), order.unless(is_low, others));
        Ok(vec![order.unless(precedes(it, high, low, axis)?, others)])
    })?;
    let order = recorder.apply(scan, &[positions, masks], vec![stage])?[0];
    Ok(it.operands.iter().map(|&x| x.take_along(axis, order)).collect())
}

/// In each stage, position `i` is paired with `i ^ mask`, and the smaller element goes first. To merge
/// two sorted halves of a block, the first stage mirrors the block, and the rest halve the distance.
fn stages(length: usize) -> Vec<i64> {
    let distances = |half: i64| successors(Some(half / 2), |d| Some(d / 2)).take_while(|&d| d > 0);
    let merge = |half: i64| once(half | (half - 1)).chain(distances(half));
    (0..=(length - 1).ilog2()).flat_map(|power| merge(1 << power)).collect()
}

/// Whether the elements at positions `a` belong before those at `b`. Ties keep their order, whether
/// the comparator is false both ways, as `<` is, or true both ways, as `<=` is.
fn precedes<'r>(it: &Use<'_, 'r>, a: Term<'r>, b: Term<'r>, axis: usize) -> Outcome<Term<'r>> {
    let pairs: Vec<_> =
        it.operands.iter().map(|&x| [a, b].map(|at| x.take_along(axis, at))).collect();
    let compare = |first: usize| -> Outcome<Term<'r>> {
        let arguments: Vec<_> =
            pairs.iter().flat_map(|pair| [pair[first], pair[1 - first]]).collect();
        let answer = it.lifted(&arguments)?.first().copied();
        Ok(answer.ok_or(Problem::Invalid("a comparator must give a result"))?)
    };
    let (forwards, backwards) = (compare(0)?, compare(1)?);
    Ok(forwards.unless(forwards.equal(backwards), a.less(b)))
}
