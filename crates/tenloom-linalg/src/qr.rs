//! Orthogonal and triangular factors.

use tenloom_array::{Array, Result, call_as, impl_tree};
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{Matrices, matrices, results};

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
    call_as("qr", || results(MatrixOp::Qr, [matrices(a)?]).map(|[q, r]| Qr { q, r }))
}

/// As [`qr`], with `q` completed to a square matrix, and rows of zeros in `r` to match.
#[track_caller]
pub fn full_qr(a: &Array) -> Result<Qr> {
    call_as("full_qr", || {
        let (a, columns) = (matrices(a)?, a.dim(-1)?);
        let Qr { q, r } = qr(&a.pad_to(a.dim(-2)?.maximum(&columns), -1)?)?;
        Ok(Qr { q, r: r.first_columns(&columns)? })
    })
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
        let [q, r, columns] = results(MatrixOp::PivotedQr, [matrices(a)?])?;
        Ok(PivotedQr { q, r, columns })
    })
}
