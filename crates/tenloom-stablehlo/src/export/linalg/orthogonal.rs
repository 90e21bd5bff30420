//! The factorisations that have vectors of length 1, in the gauges of the core ops.

use tenloom_ops::linalg::{MatrixOp, PIVOT_SHARE};
use tenloom_ops::{Direction, Op, ReduceOp, Term};

use super::phase;
use crate::export::{Printer, Terms};

impl Printer {
    pub(super) fn svd<'p>(&'p self, a: Term<'p>, op: MatrixOp) -> Terms<'p> {
        let [u, s, vh] = self.gesdd(a, if op == MatrixOp::Svd { b'S' } else { b'A' })?;
        let ([m, n], [count, _]) = (a.matrix_shape(), vh.matrix_shape());
        let ((u, phases), k, rows) = (in_gauge(u), m.minimum(&n), a.row_axis());
        let mut right = vh.first_rows(&k).scale_rows(phases.first_columns(&k));
        if count != k {
            let extra = vh.slice(rows, &k, count - &k, 1);
            right = right.concatenate(rows, &[in_gauge(extra.t()).0.t()]);
        }
        Ok(vec![u, s, right])
    }

    pub(super) fn eigh<'p>(&'p self, a: Term<'p>) -> Terms<'p> {
        let [vectors, values] = self.syevd(a.hermitian_part(), b'V')?;
        Ok(vec![in_gauge(vectors).0, values])
    }

    pub(super) fn eig<'p>(&'p self, a: Term<'p>) -> Terms<'p> {
        let ([vectors, values], axis) = (self.geev(a)?, a.row_axis());
        let sort = Op::Argsort { axis, direction: Direction::Descending };
        let order = values.abs().apply(sort, &[values.real(), values.imag()]);
        let vectors = vectors.take_along(axis + 1, order.per_column(a));
        Ok(vec![in_gauge(vectors).0, values.take_along(axis, order)])
    }

    /// `q` and `r` from reflectors. The diagonal that LAPACK gives `r` is real already.
    pub(super) fn qr<'p>(&'p self, [packed, tau]: [Term<'p>; 2]) -> Terms<'p> {
        let ([m, n], signs) = (packed.matrix_shape(), phase(packed.diagonal().real_part()));
        let k = m.minimum(&n);
        let q = self.orgqr(packed.first_columns(&k), tau)?;
        Ok(vec![q.scale_columns(signs), packed.first_rows(&k).scale_rows(signs).triu(0)])
    }
}

/// The columns with their [pivots](PIVOT_SHARE) real and positive, and the phases that those had.
fn in_gauge(vectors: Term<'_>) -> (Term<'_>, Term<'_>) {
    let (rows, moduli) = (vectors.row_axis(), vectors.abs());
    let least = (moduli.reduce(ReduceOp::Max, &[rows]) * PIVOT_SHARE).per_column(vectors);
    let places = vectors.positions(rows);
    let first =
        places.unless(moduli.less(least), i128::from(i64::MAX)).reduce(ReduceOp::Min, &[rows]);
    let is_pivot = places.equal(first.per_column(vectors));
    let phases = phase(vectors.masked(is_pivot).sum(&[rows]));
    (vectors.scale_columns(phases.conj()).unless(is_pivot, moduli.convert(vectors.dtype())), phases)
}
