//! Reflectors as LAPACK stores them: `H = I - tau v vᴴ`, with `v` below the diagonal and its leading 1 left out.

use tenloom_ops::linalg::{MatrixOp, Triangular};
use tenloom_ops::{Direction, IntoTerm, Op, ReduceOp, Term, Triangle};
use tenloom_tensor::DType;

use super::elimination::substitute;
use super::{in_triangle, indices, mirrored, tamed};
use crate::error::{Outcome, ensure};
use crate::import::recorder::Recorder;
use crate::import::{Terms, Use, extent};

/// So many columns are reflected one by one, and then applied to the rest as a block.
const PANEL: usize = 32;

fn matrix_size(a: Term<'_>) -> Outcome<[usize; 2]> {
    Ok([extent(a, a.row_axis())?, extent(a, a.last_axis())?])
}

/// The reflector that clears a column below a row. Gives that column with the reflector stored in it, then `v` and `tau`.
///
/// The loops give each finished column away, and let later steps spoil their own copy. So an update needs no masks.
fn reflector<'r>(a: Term<'r>, row: Term<'r>, column: Term<'r>) -> [Term<'r>; 3] {
    let (rows, columns) = (a.row_axis(), a.last_axis());
    let (mut sizes, mut starts) = (a.shape(), vec![0.beside(column); columns]);
    sizes[columns] = 1.into();
    starts.push(column);
    let x = a.apply(Op::DynamicSlice { sizes }, &starts).reshape(&a.shape()[..columns]);
    let (is_head, is_tail) = (x.positions(rows).equal(row), x.positions(rows).greater(row));
    let (alpha, tail) = (x.masked(is_head).sum(&[rows]), x.masked(is_tail));

    // With nothing to clear, LAPACK takes the identity. That is a jump, so `tau` gets a zero that has no derivative.
    let excess = if x.is_complex() { tail.abs() + x.imag().masked(is_head).abs() } else { tail };
    let is_clear = excess.equal(0.0).reduce(ReduceOp::All, &[rows]);
    let no_tau = (excess * excess).sum(&[rows]).sqrt().convert(a.dtype());

    let length = x.masked(is_head | is_tail).reduce(ReduceOp::Norm, &[rows]).unless(is_clear, 1.0);
    let is_negative = alpha.real_part().less(0.0) | (1.0 / alpha.real_part()).less(0.0);
    let beta = (-length).unless(is_negative, length).convert(a.dtype());
    let tau = ((beta - alpha) / beta).unless(is_clear, no_tau);
    let v = (tail / (alpha - beta).repeated(x)).unless(is_head, 1.0);

    let stored = x.unless(is_tail, v).unless(is_head, beta.unless(is_clear, alpha).repeated(x));
    [stored, v, tau]
}

/// The row `w` for which `Hᴴ a = a - v w`.
fn weights<'r>(a: Term<'r>, v: Term<'r>, tau: Term<'r>) -> Term<'r> {
    let overlaps = a.scale_rows(v.conj()).sum(&[a.row_axis()]);
    tau.conj().repeated(overlaps) * overlaps
}

/// `H₁ H₂ ⋯ c`, or with `Triangle::Lower` the adjoint of that product times `c`. It is `c - V T Vᴴ c`, and the inverse of
/// the triangular `T` is known (Joffrain and others, "Accumulating Householder Transformations, Revisited", 2006).
fn times_reflectors<'r>(packed: Term<'r>, tau: Term<'r>, t: Triangle, c: Term<'r>) -> Term<'r> {
    let v = packed.first_columns(&tau.shape().pop().unwrap_or(0.into()));
    let v = v.tril(-1) + v.identity_like();
    let (form, tau) = match t {
        Triangle::Upper => (Triangular::UnitUpper, tau),
        _ => (Triangular::UnitLower, tau.conj()),
    };
    c - v.matmul(substitute(form, v.h().matmul(v).scale_rows(tau), v.h().matmul(c).scale_rows(tau)))
}

/// `r` with the reflectors below it, and their `tau`.
fn packed_qr<'r>(recorder: &'r Recorder, mut a: Term<'r>) -> Outcome<[Term<'r>; 2]> {
    let ([m, n], rows, columns) = (matrix_size(a)?, a.row_axis(), a.last_axis());
    let mut taus = Vec::new();
    for start in (0..m.min(n)).step_by(PANEL) {
        let width = PANEL.min(m.min(n) - start);
        let block = |first: usize, count: usize| {
            a.slice(rows, start, m - start, 1).slice(columns, first, count, 1)
        };
        let steps = ([indices(a, width)], Direction::Ascending);
        let (_, [panel, tau]) =
            recorder.scan([block(start, width)], steps, |[panel], [step]| {
                let [stored, v, tau] = reflector(panel, step, step);
                ([panel - v.repeated(panel).scale_columns(weights(panel, v, tau))], [stored, tau])
            })?;
        let (panel, tau) = (panel.with_axis_moved(0, columns), tau.with_axis_moved(0, rows));
        let rest =
            times_reflectors(panel, tau, Triangle::Lower, block(start + width, n - start - width));
        let corner = (0..=columns).map(|axis| if axis < rows { 0 } else { start });
        let corner = corner.map(|position| a.size(DType::I64, position.into()));
        let operands =
            Vec::from_iter([panel.concatenate(columns, &[rest])].into_iter().chain(corner));
        a = a.apply(Op::DynamicUpdateSlice, &operands);
        taus.push(tau);
    }
    Ok([
        a,
        taus.split_first().map_or(a.diagonal(), |(first, others)| first.concatenate(rows, others)),
    ])
}

pub(super) fn geqrf<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    Ok(packed_qr(it.scope.recorder, a)?.into())
}

/// The second operand marks the columns that must come first.
pub(super) fn geqp3<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a, is_fixed] = it.matrices()?;
    let check = Op::Check { message: "geqp3: no column may be fixed in advance".into() };
    it.scope.recorder.apply(check, &[is_fixed.equal(0)], Vec::new())?;
    let [_, _, order] =
        tamed(it.scope.recorder, a.stop_gradient())?[0].results(MatrixOp::PivotedQr.into(), &[]);
    let [packed, tau] =
        packed_qr(it.scope.recorder, a.take_along(a.last_axis(), order.per_column(a)))?;
    it.results([packed, order + 1, tau].map(Some))
}

pub(super) fn orgqr<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [packed, tau] = it.matrices()?;
    Ok(vec![times_reflectors(packed, tau, Triangle::Upper, packed.identity_like())])
}

pub(super) fn ormqr<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([packed, tau, c], is_left) = (it.matrices()?, it.op.flag("left")?);
    let t = if is_left == it.op.flag("transpose")? { Triangle::Lower } else { Triangle::Upper };
    Ok(vec![match is_left {
        true => times_reflectors(packed, tau, t, c),
        false => times_reflectors(packed, tau, t, c.h()).h(),
    }])
}

/// The Hessenberg form with the reflectors below it, and their `tau`.
fn hessenberg<'r>(recorder: &'r Recorder, mut a: Term<'r>) -> Outcome<[Term<'r>; 2]> {
    let ([n, _], rows, columns) = (matrix_size(a)?, a.row_axis(), a.last_axis());
    let (mut packed, mut taus) = (Vec::new(), Vec::new());
    let no_taus = a.diagonal().first_columns(&0.into());
    // Only the columns from `start` on are left in `a`.
    for start in (0..n.saturating_sub(1)).step_by(PANEL) {
        let width = PANEL.min(n - 1 - start);
        let steps = ([indices(a, width)], Direction::Ascending);
        let ([rest], [panel, tau]) = recorder.scan([a], steps, |[a], [step]| {
            let [stored, v, tau] = reflector(a, step + (start as i128 + 1), step);
            let (w, end) = (weights(a, v, tau), v.slice(rows, start, n - start, 1));
            // Both sides at once: `Hᴴ a H = a - v w - y vᴴ`.
            let image =
                a.scale_columns(end).sum(&[columns]) - v * (w * end).sum(&[rows]).repeated(v);
            let y = tau.repeated(v) * image;
            let change = v.repeated(a).scale_columns(w) + y.repeated(a).scale_columns(end.conj());
            ([a - change], [stored, tau])
        })?;
        a = rest.slice(columns, width, n - start - width, 1);
        packed.push(panel.with_axis_moved(0, columns));
        taus.push(tau.with_axis_moved(0, rows));
    }
    packed.push(a);
    Ok([packed[0].concatenate(columns, &packed[1..]), no_taus.concatenate(rows, &taus)])
}

pub(super) fn gehrd<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let range: [usize; 2] = [it.op.integer("low", None)?, it.op.integer("high", None)?];
    ensure(range == [1, matrix_size(a)?[0]], "the whole matrix must be reduced")?;
    it.results(hessenberg(it.scope.recorder, a)?.map(Some))
}

/// From the upper triangle, LAPACK works from the last column to the first.
pub(super) fn sytrd<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([a], triangle) = (it.matrices()?, it.triangle()?);
    let (rows, [n, _]) = (a.row_axis(), matrix_size(a)?);
    let oriented = |x: Term<'r>| match triangle {
        Triangle::Lower => x,
        _ => x.apply(Op::Reverse { axes: (rows..x.rank()).collect() }, &[]),
    };
    let [packed, tau] =
        hessenberg(it.scope.recorder, oriented(mirrored(a, triangle).hermitian_part()))?;
    let beside = packed.slice(rows, n.min(1), n.saturating_sub(1), 1);
    let [main, beside] = [packed, beside].map(|part| oriented(part.diagonal().real_part()));
    it.results(
        [a.unless(in_triangle(a, triangle), oriented(packed)), main, beside, oriented(tau)]
            .map(Some),
    )
}
