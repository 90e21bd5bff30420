//! Triangular factors and solves.

use tenloom_ops::linalg::{MatrixOp, Triangular};
use tenloom_ops::{CumulativeOp, DimExpr, Direction, Op, ReduceOp, Term, Triangle};

use super::{first_zero, in_triangle, indices, mirrored, spoiled, tamed};
use crate::error::{Outcome, ensure};
use crate::import::recorder::Recorder;
use crate::import::{Terms, Use, extent};

/// The factor in the given triangle, or NaN.
pub(super) fn cholesky(a: Term<'_>, triangle: Triangle) -> Term<'_> {
    let l = mirrored(a, triangle).apply(MatrixOp::CholeskyOrNan.into(), &[]);
    if triangle == Triangle::Lower { l } else { l.h() }
}

/// A failure gives the NaN that JAX makes of it, but an `info` of 0. Otherwise JAX's text would select a constant, and the
/// gradient would be a finite 0.
pub(super) fn potrf<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([a], triangle) = (it.matrices()?, it.triangle()?);
    it.results([Some(a.unless(in_triangle(a, triangle), cholesky(a, triangle)))])
}

/// `a⁻¹ b`. A column is NaN from the first row on that has a zero pivot or an element that is not finite.
pub(super) fn substitute<'r>(form: Triangular, a: Term<'r>, b: Term<'r>) -> Term<'r> {
    let rows = b.row_axis();
    let triangle = match form {
        Triangular::Lower => a.tril(0),
        Triangular::Upper => a.triu(0),
        Triangular::UnitLower => a.tril(-1) + a.identity_like(),
        Triangular::UnitUpper => a.triu(1) + a.identity_like(),
    };
    let is_bad = !triangle.is_finite() | (triangle.is_diagonal() & triangle.equal(0.0));
    let starts = is_bad.reduce(ReduceOp::Any, &[a.last_axis()]).repeated(b) | !b.is_finite();
    let is_lost = match form {
        Triangular::Lower | Triangular::UnitLower => starts.cumulative(CumulativeOp::Max, rows),
        _ => starts.reversed(rows).cumulative(CumulativeOp::Max, rows).reversed(rows),
    };
    let x = triangle
        .unless(is_bad, 1.0)
        .apply(Op::TriangularSolve { form }, &[b.masked(b.is_finite())]);
    spoiled(x, is_lost)
}

/// Both factors in one matrix, and the order of the rows.
fn packed_lu<'r>(recorder: &'r Recorder, a: Term<'r>) -> Outcome<[Term<'r>; 2]> {
    let [a, is_wild] = tamed(recorder, a)?;
    let [l, u, order] = a.results(MatrixOp::Lu.into(), &[]);
    let packed =
        l.resized(&a.shape()).unless(in_triangle(a, Triangle::Upper), u.resized(&a.shape()));
    Ok([spoiled(packed, is_wild), order])
}

/// NaN for a singular matrix.
pub(super) fn inverse<'r>(recorder: &'r Recorder, a: Term<'r>) -> Outcome<Term<'r>> {
    let [packed, order] = packed_lu(recorder, a)?;
    let permutation = order.repeated(a).equal(a.positions(a.last_axis())).convert(a.dtype());
    Ok(substitute(
        Triangular::Upper,
        packed,
        substitute(Triangular::UnitLower, packed, permutation),
    ))
}

pub(super) fn getrf<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let [packed, order] = packed_lu(it.scope.recorder, a)?;
    let steps = packed.diagonal().shape().pop().unwrap_or(0.into());
    let pivots = swaps(it.scope.recorder, order.slice(order.last_axis(), 0, &steps, 1), steps)? + 1;
    it.results([packed, pivots, first_zero(packed.diagonal())].map(Some))
}

/// For each step, the row that it swaps with its own so that the rows end in this order.
fn swaps<'r>(recorder: &'r Recorder, order: Term<'r>, steps: DimExpr) -> Outcome<Term<'r>> {
    let last = order.last_axis();
    let sequences = ([indices(order, steps)], Direction::Ascending);
    // The carry is where each step's row is by now.
    let (_, [pivots]) = recorder.scan([order], sequences, |[places], [step]| {
        let pivot = places.masked(places.positions(last).equal(step)).sum(&[last]);
        ([places.unless(places.equal(step), pivot.repeated(places))], [pivot])
    })?;
    Ok(pivots.with_axis_moved(0, last))
}

/// Solves tridiagonal systems with partial pivoting. The diagonals have one length, and are aligned by row.
pub(super) fn gtsv<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [below, main, above, b] = it.exactly()?;
    ensure(b.rank() == main.rank() + 1 && main.rank() > 0, "the right-hand side must be a matrix")?;
    let (recorder, axis) = (it.scope.recorder, main.last_axis());
    let above = above.padded(axis, 0.into(), (-1).into()).padded(axis, 0.into(), 1.into());
    // A row is its three coefficients and then its right-hand sides.
    let rows = below.stack(&[main, above]).concatenate(axis + 1, &[b]).with_axis_moved(axis, 0);
    let (width, count) = (extent(b, axis + 1)?, extent(main, axis)?);
    let element = |row: Term<'r>, position: usize| row.slice(axis, position, 1, 1).sum(&[axis]);
    let sides = |row: Term<'r>| row.slice(axis, 3, width, 1);
    let advanced = |row: Term<'r>| {
        row.slice(axis, 1, 2, 1).padded(axis, 0.into(), 1.into()).concatenate(axis, &[sides(row)])
    };

    let first = advanced(rows.slice(0, 0, count.min(1), 1).sum(&[0]));
    let later = ([rows.padded(0, (-1).into(), 1.into())], Direction::Ascending);
    let (_, [upper]) = recorder.scan([first], later, |[held], [next]| {
        let swaps = element(next, 0).abs().greater(element(held, 0).abs()).repeated(held);
        let (pivot, other) = (held.unless(swaps, next), next.unless(swaps, held));
        let factor = element(other, 0) / element(pivot, 0);
        ([advanced(other - factor.repeated(pivot) * pivot)], [pivot])
    })?;
    let zeros = sides(first).zeros_like();
    let (_, [x]) =
        recorder.scan([zeros; 2], ([upper], Direction::Descending), |[next, beyond], [row]| {
            let coefficient = |position| element(row, position).repeated(next);
            let x = (sides(row) - coefficient(1) * next - coefficient(2) * beyond) / coefficient(0);
            ([x, next], [x])
        })?;
    let pivots = upper.slice(axis + 1, 0, 1, 1).sum(&[axis + 1]).with_axis_moved(0, axis);
    it.results([
        None,
        Some(pivots),
        None,
        Some(x.with_axis_moved(0, axis)),
        Some(first_zero(pivots)),
    ])
}
