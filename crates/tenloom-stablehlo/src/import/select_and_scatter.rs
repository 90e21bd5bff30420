//! `select_and_scatter`, the gradient of a max-pool.
//!
//! A select region need not be associative, and `>=` is not once it meets a NaN. So each window is
//! scanned in row-major order, with all windows advancing together.

use tenloom_ops::{Direction, IntoTerm, Op, Term};

use super::indexing::{flat_axes, flat_positions, scatter_by, take_flat};
use super::windows::{Window, padded, windows};
use super::{Terms, Use, extents, sizes};
use crate::Problem;
use crate::error::{Outcome, ensure};
use crate::syntax::Region;

/// Windows up to this size are unrolled into slices, which fuse. Larger ones take a loop.
const MOST_UNROLLED: usize = 64;
/// Stands for the position of the padding, which is never chosen. A scatter drops it.
const NOWHERE: i128 = -1;

/// One element of each window, and its row-major position in the operand.
type Candidate<'r> = [Term<'r>; 2];

pub(super) fn apply<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x, source, initial], [select, scatter]) = (it.exactly()?, &it.op.regions[..]) else {
        return Err(Problem::Invalid("there must be two regions").into());
    };
    let (of, positions) = (x.value_type(), flat_positions(x));
    let windows = windows(it, of.rank())?;
    let values = padded(x.stop_gradient(), 0.beside(x), &windows);
    let all = [values, padded(positions, NOWHERE.beside(positions), &windows)];
    let counts = windows.iter().zip(extents(all[0])?).map(|(window, length)| window.count(length));
    ensure(counts.eq(extents(source)?), "the source must have one element for each window")?;

    let chosen = if extents(source)?.contains(&0) {
        flat_positions(source)
    } else {
        choose(it, select, all, &windows, &extents(source)?)?
    };
    let target = initial.broadcast(&[of.element_count()], &[]);
    let flat = scatter_by(it, scatter, &flat_axes(), &[target], chosen.stack(&[]), &[source])?;
    Ok(flat.into_iter().map(|result| result.reshape(of.shape())).collect())
}

/// The position that each window chooses. Along each axis, there are `counts` windows.
fn choose<'r>(
    it: &Use<'_, 'r>,
    select: &Region<'_>,
    all: Candidate<'r>,
    windows: &[Window],
    counts: &[usize],
) -> Outcome<Term<'r>> {
    let better = |[held, at]: Candidate<'r>, [next, next_at]: Candidate<'r>| -> Outcome<_> {
        let keeps = it.lift(select, &[held, next])?;
        let keeps =
            *keeps.first().ok_or(Problem::Invalid("the select region must give a result"))?;
        let moves = at.equal(NOWHERE) | (!keeps & next_at.not_equal(NOWHERE));
        Ok([held.unless(moves, next), at.unless(moves, next_at)])
    };
    // Element `number` of every window.
    let element = |x: Term<'r>, mut number: usize| {
        let mut starts = vec![0; windows.len()];
        for (start, window) in starts.iter_mut().zip(windows).rev() {
            (*start, number) = (number % window.size * window.dilation, number / window.size);
        }
        let steps = windows.iter().map(|window| window.stride).collect();
        x.apply(Op::Slice { starts: sizes(starts), sizes: sizes(counts.to_vec()), steps }, &[])
    };
    let size = windows.iter().map(|window| window.size).fold(1, usize::saturating_mul);
    let first = all.map(|x| element(x, 0));
    if size <= MOST_UNROLLED {
        let step = |held, number| better(held, all.map(|x| element(x, number)));
        return Ok((1..size).try_fold(first, step)?[1]);
    }

    let (recorder, positions) = (it.scope.recorder, flat_positions(all[0]));
    let first_window = Op::Slice {
        starts: vec![0.into(); windows.len()],
        sizes: sizes(windows.iter().map(|window| window.size)),
        steps: windows.iter().map(|window| window.dilation).collect(),
    };
    let offsets =
        positions.apply(first_window, &[]).reshape(&[size.into()]).slice(0, 1, size - 1, 1);
    let corners = element(positions, 0);
    let step = recorder.body(&[first[0], first[1], 0.beside(offsets)], |state| {
        let at = corners + state[2];
        Ok(better([state[0], state[1]], all.map(|x| take_flat(x, at)))?.into())
    })?;
    let scan = Op::Scan { carries: 2, length: (size - 1).into(), direction: Direction::Ascending };
    Ok(recorder.apply(scan, &[first[0], first[1], offsets], vec![step])?[1])
}
