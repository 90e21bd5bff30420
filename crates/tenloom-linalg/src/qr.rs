//! Orthogonal and triangular factors.

use faer::{Mat, MatRef};
use tenloom_array::{Array, Result, call_as, impl_tree};

use crate::dense::{self, Field};
use crate::matrix::{Matrices, matrices};
use crate::op::Element::{Index, Same};
use crate::op::Extent::{K, M, N};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;
use crate::{Defect, Triangular};

/// `a = q · r`.
#[derive(Clone, Debug)]
pub struct Qr {
    /// Orthonormal columns.
    pub q: Array,
    /// Upper triangular, with a real diagonal that is not negative.
    pub r: Array,
}
impl_tree!(Qr { q, r });

/// `a = l · q`.
#[derive(Clone, Debug)]
pub struct Lq {
    /// Lower triangular, with a real diagonal that is not negative.
    pub l: Array,
    /// Orthonormal rows.
    pub q: Array,
}
impl_tree!(Lq { l, q });

/// `a[:, columns] = q · r`.
#[derive(Clone, Debug)]
pub struct PivotedQr {
    /// Orthonormal columns.
    pub q: Array,
    /// Upper triangular, with a real diagonal that descends towards zero.
    pub r: Array,
    /// The order in which the columns were taken, as `i64`.
    pub columns: Array,
}
impl_tree!(PivotedQr { q, r, columns });

/// The thin QR factorisation: for an m×n matrix, `q` has `min(m, n)` columns.
///
/// It has a derivative only if so many leading columns of `a` are independent.
#[track_caller]
pub fn qr(a: &Array) -> Result<Qr> {
    call_as("qr", || QrOp::Plain.of([matrices(a)?]).map(|[q, r]| Qr { q, r }))
}

/// The [`qr`] of the transpose, transposed back.
#[track_caller]
pub fn lq(a: &Array) -> Result<Lq> {
    call_as("lq", || {
        let Qr { q, r } = qr(&matrices(a)?.t()?)?;
        Ok(Lq { l: r.t()?, q: q.t()? })
    })
}

/// As [`qr`], taking at each step the column that is farthest from the span of those before.
#[track_caller]
pub fn pivoted_qr(a: &Array) -> Result<PivotedQr> {
    call_as("pivoted_qr", || {
        QrOp::Pivoted.of([matrices(a)?]).map(|[q, r, columns]| PivotedQr { q, r, columns })
    })
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum QrOp {
    Plain,
    Pivoted,
}

impl MatrixOp for QrOp {
    fn identity(self) -> &'static str {
        match self {
            Self::Plain => "tenloom.linalg.qr.v1",
            Self::Pivoted => "tenloom.linalg.pivoted_qr.v1",
        }
    }

    fn signature(self) -> Signature {
        let results: &[Slot] = match self {
            Self::Plain => &[Slot(Same, &[M, K]), Slot(Same, &[K, N])],
            Self::Pivoted => &[Slot(Same, &[M, K]), Slot(Same, &[K, N]), Slot(Index, &[N])],
        };
        Signature { operands: &[Slot(Same, &[M, N])], results }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        item.with_first::<T, _>(|a, threads| {
            let (m, n) = a.shape();
            let factors = |a: MatRef<'_, T>| {
                dense::qr::qr(a, m.min(n), threads).map(|(q, r)| vec![T::piece(q), T::piece(r)])
            };
            let Self::Pivoted = self else { return factors(a) };
            let columns = dense::qr::pivots(a)?;
            let mut pieces = factors(Mat::from_fn(m, n, |i, j| a[(i, columns[j])]).as_ref())?;
            pieces.push(Piece::Indices(columns));
            Ok(pieces)
        })
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let (q, r, columns) = (&at.results[0], &at.results[1], at.results.get(2));
        let (da, k) = (at.tangent(0)?, q.dim(-1)?);
        let da =
            columns.map_or(Ok(da.clone()), |columns| da.take_along_axis(&columns.row()?, -1))?;
        let b = Triangular::Upper.divide_right(&da.first_columns(&k)?, &r.first_columns(&k)?)?;
        // `qᴴ dq` is skew, and has the lower triangle of `c`.
        let c = q.h()?.matmul(&b)?;
        let lower = c.tril(0)?.add(c.tril(-1)?)?.multiply(0.5)?;
        let turn = lower.subtract(lower.h()?)?;
        let dq = b.add(q.matmul(&turn.subtract(c)?)?)?;
        let dr = q.h()?.matmul(&da)?.subtract(turn.matmul(r)?)?.triu(0)?;
        Ok([dq, dr].into_iter().chain(columns.cloned()).collect())
    }
}
