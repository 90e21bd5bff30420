//! Eigenvalues and eigenvectors.

use tenloom_array::{Array, Result, call_as, impl_tree, stop_gradient};

use crate::dense::svd::Vectors;
use crate::dense::{self, Field};
use crate::matrix::matrices;
use crate::op::Element::{Complex, Real, Same};
use crate::op::Extent::N;
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::tracking::Spectral;
use crate::{Defect, Hermitian};

/// `a · vectors = vectors · diag(values)`.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// One for each column of `vectors`.
    pub values: Array,
    /// Columns of length 1. In each, the first element with 0.9 of the largest modulus is real and positive.
    pub vectors: Array,
}
impl_tree!(Eigen { values, vectors });

/// The ascending eigenvalues and the orthonormal eigenvectors of a Hermitian matrix.
#[track_caller]
pub fn eigh(a: &Array) -> Result<Eigen> {
    call_as("eigh", || eigh_with(a, Hermitian::Checked))
}

/// As [`eigh`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn eigh_with(a: &Array, reading: Hermitian) -> Result<Eigen> {
    call_as("eigh_with", || decompose(&reading.read(a)?, EigenOp::Hermitian, Spectral::Hermitian))
}

/// The values of [`eigh`] alone.
#[track_caller]
pub fn eigvalsh(a: &Array) -> Result<Array> {
    call_as("eigvalsh", || eigvalsh_with(a, Hermitian::Checked))
}

/// The values of [`eigh_with`] alone.
#[track_caller]
pub fn eigvalsh_with(a: &Array, reading: Hermitian) -> Result<Array> {
    call_as("eigvalsh_with", || EigenOp::HermitianValues.one_of([reading.read(a)?]))
}

/// The complex eigenvalues and right eigenvectors of any square matrix.
///
/// The values descend in modulus, then in real part, then in imaginary part. A matrix that lacks a basis
/// of eigenvectors has no derivative, and asking for one is an error.
#[track_caller]
pub fn eig(a: &Array) -> Result<Eigen> {
    call_as("eig", || decompose(&matrices(a)?, EigenOp::General, Spectral::General))
}

fn decompose(a: &Array, op: EigenOp, spectral: Spectral) -> Result<Eigen> {
    let [vectors, values] = spectral.track(a, op.of([stop_gradient(a.clone())?])?, None)?;
    Ok(Eigen { values, vectors })
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum EigenOp {
    Hermitian,
    HermitianValues,
    General,
}

impl MatrixOp for EigenOp {
    fn identity(self) -> &'static str {
        match self {
            Self::Hermitian => "tenloom.linalg.eigh.v1",
            Self::HermitianValues => "tenloom.linalg.eigvalsh.v1",
            Self::General => "tenloom.linalg.eig.v1",
        }
    }

    fn signature(self) -> Signature {
        let results: &[Slot] = match self {
            Self::Hermitian => &[Slot(Same, &[N, N]), Slot(Real, &[N])],
            Self::HermitianValues => &[Slot(Real, &[N])],
            Self::General => &[Slot(Complex, &[N, N]), Slot(Complex, &[N])],
        };
        Signature { operands: &[Slot(Same, &[N, N])], results }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        item.with_first::<T, _>(|a, threads| match self {
            Self::Hermitian => dense::hermitian::eigh(a, Vectors::Thin, threads)
                .map(|(values, vectors)| vec![T::piece(vectors), Piece::vector(&values)]),
            Self::HermitianValues => dense::hermitian::eigh(a, Vectors::None, threads)
                .map(|(values, _)| vec![Piece::vector(&values)]),
            Self::General => dense::eigen::eig(a, threads)
                .map(|(values, vectors)| vec![Piece::Complex(vectors), Piece::vector(&values)]),
        })
    }

    fn values_of(self) -> Option<Spectral> {
        matches!(self, Self::HermitianValues).then_some(Spectral::Hermitian)
    }
}
