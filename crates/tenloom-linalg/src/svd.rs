//! Singular values and vectors.

use tenloom_array::{Array, Result, call_as, concatenate, impl_tree, s, stop_gradient};

use crate::Defect;
use crate::dense::svd::{Factors, Vectors};
use crate::dense::{self, Field};
use crate::matrix::{Matrices, matrices};
use crate::op::Element::{Real, Same};
use crate::op::Extent::{K, M, N, P};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;
use crate::tracking::Spectral;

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
    call_as("svd", || {
        let a = matrices(a)?;
        let [u, s, vh] = Spectral::Singular.track(&a, constant_factors(&a)?, None)?;
        Ok(Svd { u, s, vh })
    })
}

/// As [`svd`], with `u` and `vh` completed to square matrices.
///
/// The extra vectors have no derivative. A gradient that depends on them is an error, and so is their
/// forward derivative.
#[track_caller]
pub fn full_svd(a: &Array) -> Result<Svd> {
    call_as("full_svd", || {
        let a = matrices(a)?;
        let [u, s, vh] = SvdOp(Vectors::Full).of([stop_gradient(a.clone())?])?;
        if !a.is_traced() {
            return Ok(Svd { u, s, vh });
        }
        let k = s.dim(-1)?;
        let thin = [u.first_columns(&k)?, s, vh.first_rows(&k)?];
        let [left, s, right] = Spectral::Singular.track(&a, thin, None)?;
        let extra = |vectors: Array| Extra::Vectors.one_of([&vectors, &a]);
        let completed = |parts: [Array; 2], axis: i32, like: &Array| {
            concatenate(parts, axis)?.reshape(like.dims())
        };
        Ok(Svd {
            u: completed([left, extra(u.slice(s![..., &k..])?)?], -1, &u)?,
            s,
            vh: completed([right, extra(vh.slice(s![..., &k.., ..])?)?], -2, &vh)?,
        })
    })
}

/// The singular values alone, descending.
#[track_caller]
pub fn svdvals(a: &Array) -> Result<Array> {
    call_as("svdvals", || SvdOp(Vectors::None).one_of([matrices(a)?]))
}

/// The thin factors, without derivatives.
pub(crate) fn constant_factors(a: &Array) -> Result<[Array; 3]> {
    SvdOp(Vectors::Thin).of([stop_gradient(a.clone())?])
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SvdOp(pub Vectors);

impl MatrixOp for SvdOp {
    fn identity(self) -> &'static str {
        match self.0 {
            Vectors::None => "tenloom.linalg.svdvals.v1",
            Vectors::Thin => "tenloom.linalg.svd.v1",
            Vectors::Full => "tenloom.linalg.full_svd.v1",
        }
    }

    fn signature(self) -> Signature {
        let results: &[Slot] = match self.0 {
            Vectors::None => &[Slot(Real, &[K])],
            Vectors::Thin => &[Slot(Same, &[M, K]), Slot(Real, &[K]), Slot(Same, &[K, N])],
            Vectors::Full => &[Slot(Same, &[M, M]), Slot(Real, &[K]), Slot(Same, &[N, N])],
        };
        Signature { operands: &[Slot(Same, &[M, N])], results }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let Factors::<T> { u, s, v } =
            item.with_first(|a, threads| dense::svd::svd(a, self.0, threads))?;
        Ok(match self.0 {
            Vectors::None => vec![Piece::vector(&s)],
            _ => vec![T::piece(u), Piece::vector(&s), T::piece(dense::copy(v.adjoint())?)],
        })
    }

    fn values_of(self) -> Option<Spectral> {
        (self.0 == Vectors::None).then_some(Spectral::Singular)
    }
}

/// Refuses the derivative of a full SVD's extra vectors, but only when it turns out to be needed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extra {
    /// Gives the vectors, as a function of the matrix that follows them.
    Vectors,
    /// The linear map that does not exist, from the second operand to the first's shape. It takes only zero.
    Change,
}

impl MatrixOp for Extra {
    fn identity(self) -> &'static str {
        match self {
            Self::Vectors => "tenloom.linalg.extra_vectors.v1",
            Self::Change => "tenloom.linalg.extra_vectors_change.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature {
            operands: &[Slot(Same, &[M, N]), Slot(Same, &[K, P])],
            results: &[Slot(Same, &[M, N])],
        }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let first = item.matrix::<T>(0)?;
        Ok(vec![T::piece(match self {
            Self::Vectors => dense::copy(first.get())?,
            Self::Change if item.matrix::<T>(1)?.get().norm_max() != 0.0 => {
                return Err(Defect::NoDerivative);
            }
            Self::Change => dense::zeros(first.get().nrows(), first.get().ncols())?,
        })])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        Ok(vec![Self::Change.one_of([&at.operands[0], &at.tangent(1)?])?])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![Self::Change.one_of([&operands[1], &cotangents[0]])?])
    }
}
