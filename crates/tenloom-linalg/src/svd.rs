//! Singular values and vectors.

use tenloom_array::{Array, Result, call_as, concatenate, impl_tree, s, stop_gradient};
use tenloom_ops::linalg::{Decomposition, MatrixOp};

use crate::matrix::{Matrices, matrices, one_result, results, tracked};

/// `a = u · diag(s) · vh`.
#[derive(Clone, Debug)]
pub struct Svd {
    /// Orthonormal columns. In each, the first element with 0.9 of the largest modulus is real and positive.
    pub u: Array,
    /// Real, not negative, and descending.
    pub s: Array,
    /// Orthonormal rows.
    pub vh: Array,
}
impl_tree!(Svd { u, s, vh });

/// The thin singular value decomposition: an m×n matrix has `min(m, n)` values and pairs of vectors.
#[track_caller]
pub fn svd(a: &Array) -> Result<Svd> {
    call_as("svd", || results(MatrixOp::Svd, [matrices(a)?]).map(|[u, s, vh]| Svd { u, s, vh }))
}

/// As [`svd`], with `u` and `vh` completed to square matrices.
///
/// The extra vectors have no derivative. A gradient that depends on them is an error, and so is their
/// forward derivative.
#[track_caller]
pub fn full_svd(a: &Array) -> Result<Svd> {
    call_as("full_svd", || {
        let a = matrices(a)?;
        let [u, s, vh] = results(MatrixOp::FullSvd, [stop_gradient(a.clone())?])?;
        if !a.is_traced() {
            return Ok(Svd { u, s, vh });
        }
        let k = s.dim(-1)?;
        let thin = [u.first_columns(&k)?, s, vh.first_rows(&k)?];
        let [left, s, right] = tracked(Decomposition::Svd, &a, thin, None)?;
        let extra = |vectors: Array| one_result(MatrixOp::ExtraVectors, [&vectors, &a]);
        let left = concatenate([left, extra(u.slice(s![..., &k..])?)?], -1)?.reshape(u.dims())?;
        let right = concatenate([right, extra(vh.slice(s![..., &k.., ..])?)?], -2)?;
        Ok(Svd { u: left, s, vh: right.reshape(vh.dims())? })
    })
}

/// The singular values alone, descending.
#[track_caller]
pub fn svdvals(a: &Array) -> Result<Array> {
    call_as("svdvals", || one_result(MatrixOp::Svdvals, [matrices(a)?]))
}

/// The thin factors, without derivatives.
pub(crate) fn constant_factors(a: &Array) -> Result<[Array; 3]> {
    results(MatrixOp::Svd, [stop_gradient(a.clone())?])
}
