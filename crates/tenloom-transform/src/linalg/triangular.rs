//! The tangents of the factorisations that have a triangular factor.

use tenloom_ops::linalg::{Basis, MissingDerivative, Triangular};
use tenloom_ops::{CumulativeOp, IntoTerm, ReduceOp, Term};
use tenloom_tensor::DType;

use super::{divide_left, gaps, guarded, peak, rounding};

/// The elements that a triangular solve reads.
pub(super) fn part(form: Triangular, a: Term<'_>) -> Term<'_> {
    match form {
        Triangular::Lower => a.tril(0),
        Triangular::Upper => a.triu(0),
        Triangular::UnitLower => a.tril(-1),
        Triangular::UnitUpper => a.triu(1),
    }
}

/// `b · u⁻¹` for an upper triangular `u`.
fn over_upper<'a>(b: Term<'a>, u: Term<'a>) -> Term<'a> {
    divide_left(Triangular::Lower, u.t(), b.t()).t()
}

/// The lower triangle, with half the diagonal.
fn lower_half(x: Term<'_>) -> Term<'_> {
    (x.tril(0) + x.tril(-1)) * 0.5
}

pub(super) fn cholesky<'a>(da: Term<'a>, l: Term<'a>) -> Term<'a> {
    l.matmul(lower_half(over_upper(divide_left(Triangular::Lower, l, da.hermitian_part()), l.h())))
}

pub(super) fn lu<'a>(da: Term<'a>, [l, u, rows]: [Term<'a>; 3]) -> [Term<'a>; 2] {
    let (da, [_, k]) = (da.take_along(da.row_axis(), rows.repeated(da)), l.matrix_shape());
    let (left, top) = (l.first_rows(&k), u.first_columns(&k));
    // A pivot is what is left of a sum, and dividing by its rounding error would give any number.
    let noise = (left.abs() * top.abs().t()).sum(&[l.last_axis()]) * rounding(l.dtype());
    let is_deficient =
        top.abs().diagonal().less_equal(noise).reduce(ReduceOp::Any, &[l.row_axis()]);
    let da = guarded(MissingDerivative::Lu, da, is_deficient.repeated(da));

    let over_l = |x: Term<'a>| divide_left(Triangular::UnitLower, left, x.first_rows(&k));
    let over_u = over_upper(da.first_columns(&k), top);
    let over_both = over_l(over_u);
    [
        (over_u - l.matmul(over_both.triu(0))).tril(-1),
        (over_l(da) - over_both.tril(-1).matmul(u)).triu(0),
    ]
}

/// `results` are `q`, `r` and, with pivoting, the order of the columns.
pub(super) fn qr<'a>(da: Term<'a>, results: &[Term<'a>]) -> [Term<'a>; 2] {
    let (q, r, rows, columns) = (results[0], results[1], da.row_axis(), da.last_axis());
    let da = results.get(2).map_or(da, |order| da.take_along(columns, order.per_column(da)));
    let ([m, k], [_, n]) = (q.matrix_shape(), r.matrix_shape());

    // From the first dependent column on, `q` does not rotate, and the change of `r` is no longer triangular.
    let square = r.first_columns(&k);
    let lengths = square.stop_gradient().reduce(ReduceOp::Norm, &[rows]);
    let is_dependent = square.diagonal().abs().less_equal(lengths * rounding(r.dtype()));
    let is_free = is_dependent.cumulative(CumulativeOp::Max, rows);
    let [free_rows, free_columns] = is_free.pairs();
    let leading = square.unless(free_columns, square.identity_like());
    let b = over_upper(da.first_columns(&k).unless(is_free.per_column(q), 0.0), leading);

    // `qᴴ dq` is skew, and has the lower triangle of `c`.
    let (c, within) = (q.h().matmul(b), q.h().matmul(da));
    let no_gaps = f64::INFINITY.beside(c).unless(free_rows & free_columns, 0.0);
    let [free_rotation, same] =
        gaps::divide(Basis::Completion, within.first_columns(&k), no_gaps, peak(lengths, &[rows]));
    let within = same.concatenate(columns, &[within.slice(columns, &k, n - &k, 1)]).like(r);
    let lower = lower_half(c);
    let rotation = lower - lower.h() + free_rotation;
    let (dq, dr) = (b + q.matmul(rotation - c), within - rotation.matmul(r));
    let dr = dr.triu(0).unless(is_free.repeated(r), dr);

    // A change may take the free columns of a tall matrix out of the span of `q`.
    let is_lost = is_free & q.size(DType::I64, m - k).greater(0);
    [
        guarded(MissingDerivative::Qr, dq, is_lost.per_column(q)),
        guarded(MissingDerivative::Qr, dr, is_lost.repeated(r)),
    ]
}
