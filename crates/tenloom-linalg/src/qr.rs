//! Orthogonal and triangular factors.

use faer::{Mat, MatRef};
use tenloom_array::{Array, Result, call_as, impl_tree, s, select, stop_gradient};

use crate::dense::{self, Field};
use crate::matrix::{Matrices, matrices, rounding};
use crate::op::Element::{Index, Same};
use crate::op::Extent::{K, M, N};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::refusal::Refusal;
use crate::rules::Point;
use crate::turning::{Basis, Turn};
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
/// If so many leading columns of `a` are dependent, the later columns of `q` are a free choice. A derivative that needs
/// them is an error, unless `q` is square and the result is the same for every choice, as `q · r` is.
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
        // From the first dependent column on, `q` does not turn, and the change of `r` is no longer triangular.
        let (square, positions) = (r.first_columns(&k)?, Array::arange(&k)?);
        let lengths = stop_gradient(square.clone())?.norm(-2)?;
        let is_dependent =
            square.main_diagonal()?.abs()?.less_equal(lengths.multiply(rounding(r.dtype()))?)?;
        let is_free = is_dependent.cumsum(-1)?.greater(0)?;
        let (free_rows, free_columns) = (is_free.column()?, is_free.row()?);
        let leading = select(&free_columns, positions.row()?.equal(positions.column()?)?, square)?;
        let b = Triangular::Upper
            .divide_right(&select(&free_columns, 0, da.first_columns(&k)?)?, &leading)?;

        // `qᴴ dq` is skew, and has the lower triangle of `c`.
        let c = q.h()?.matmul(&b)?;
        let lower = c.tril(0)?.add(c.tril(-1)?)?.multiply(0.5)?;
        let gaps = select(&free_rows.bitwise_and(&free_columns)?, 0, c.full_like(f64::INFINITY)?)?;
        let size = lengths.peak()?.column()?.astype(c.dtype())?;
        let within = q.h()?.matmul(&da)?;
        let [free_turn, same] =
            Turn(Basis::Completion).of([gaps, size, within.first_columns(&k)?])?;
        let within = within.with_slice(s![..., ..&k], same)?;
        let turn = lower.subtract(lower.h()?)?.add(free_turn)?;
        let dq = b.add(q.matmul(&turn.subtract(c)?)?)?;
        let dr = within.subtract(turn.matmul(r)?)?;
        let dr = select(&free_rows, &dr, dr.triu(0)?)?;

        // A change may take the free columns of a tall matrix out of the span of `q`.
        let is_tall = positions.full_like(0)?.less(q.dim(-2)? - &k)?;
        let is_lost = is_free.bitwise_and(is_tall)?;
        let dq = Refusal::Qr.guard(&dq, &is_lost.row()?)?;
        let dr = Refusal::Qr.guard(&dr, &is_lost.column()?)?;
        Ok([dq, dr].into_iter().chain(columns.cloned()).collect())
    }
}
