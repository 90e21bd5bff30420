//! The ops of linear algebra and Fourier transforms, and how they fail.
//!
//! A matrix is the last two axes of a tensor, and all operands and results of an op have the same leading batch axes.

use std::error::Error;
use std::sync::Arc;

use tenloom_tensor::DType;

use crate::Op;
use crate::families::family;

/// A vector's phase is fixed at its first element whose modulus is this share of the largest. The largest
/// itself would be a matter of rounding in a symmetric vector.
pub const PIVOT_SHARE: f64 = 0.9;

/// A cotangent counts as rounding error up to this many roundings of its two vectors' cotangents.
pub const COTANGENT_ROUNDINGS: f64 = 16.0;

/// The spacing of numbers near 1, for `f32`, `f64` and their complex numbers.
pub fn epsilon(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

family! {
    /// A function of each matrix of a batch. It fails with a [`MatrixError`].
    MatrixOp {
        Svd svd WIDE "The thin `u`, the descending singular values and `vh`.",
        FullSvd full_svd WIDE "As `svd`, with square `u` and `vh`. It has no derivative; `track_svd` gives the thin part one.",
        Svdvals svdvals WIDE "The singular values alone.",
        Eigh eigh WIDE "The eigenvectors and ascending eigenvalues of the Hermitian part.",
        Eigvalsh eigvalsh WIDE "The values of `eigh` alone.",
        Eig eig WIDE "The complex right eigenvectors and eigenvalues, by descending modulus.",
        Qr qr WIDE "The thin `q`, and `r` with a real diagonal that is not negative.",
        PivotedQr pivoted_qr WIDE "As `qr` with column pivoting, and the `i64` order of the columns.",
        Cholesky cholesky WIDE "The lower factor of the Hermitian part.",
        Lu lu WIDE "`l`, `u` and the `i64` order of the rows, by partial pivoting.",
        SolveFactors solve_factors WIDE "The packed LU factors and the pivots that `solve` takes. It fails for a singular matrix, and has no derivative.",
        Solve solve WIDE "`a⁻¹ b` from `a`, its two `solve_factors` and `b`. Only derivatives read `a`.",
        SolveTransposed solve_transposed WIDE "As `solve`, for the transpose of `a`.",
        Det det WIDE "The determinant.",
        Slogdet slogdet WIDE "The determinant's phase, and the logarithm of its modulus.",
        Adjugate adjugate WIDE "The determinant times the inverse, which a singular matrix has too.",
        Expm expm WIDE "The matrix exponential.",
        ExpmDerivative expm_derivative WIDE "The derivative of `expm` at the first operand along the second.",
        Scale matrix_scale WIDE "A power of two near the largest element, by which dividing is exact.",
        AbsorbingMatmul absorbing_matmul WIDE "The matrix product, but zero, and without the work, if either factor is all zeros.",
        CheckHermitian check_hermitian WIDE "No results. Fails unless the matrix equals its conjugate transpose in half its digits.",
        CheckRightSide check_right_side WIDE "Its operand, or a failure if that is not finite.",
        ExtraVectors extra_vectors WIDE "Its first operand, as a function of the second that has no derivative.",
        CholeskyOrNan cholesky_or_nan WIDE "As `cholesky`, but all NaN where that would fail.",
        Schur schur WIDE "`t` and `z` of `a = z t zᴴ`. A real `t` has a 2×2 block for each conjugate pair. It has no derivative.",
        SortSchur sort_schur WIDE "From `t`, `z` and a real key for each row, the Schur form in which the keys ascend. It has no derivative.",
        Sqrtm sqrtm WIDE "The principal square root.",
        SqrtmDerivative sqrtm_derivative WIDE "As `expm_derivative`, for `sqrtm`.",
        Logm logm WIDE "The principal logarithm.",
        LogmDerivative logm_derivative WIDE "As `expm_derivative`, for `logm`.",
    }
}

impl MatrixOp {
    /// Whether it computes a Schur form, or works on one.
    pub fn needs_schur_form(self) -> bool {
        use MatrixOp::{Logm, LogmDerivative, Schur, SortSchur, Sqrtm, SqrtmDerivative};
        matches!(self, Schur | SortSchur | Sqrtm | SqrtmDerivative | Logm | LogmDerivative)
    }
}

impl From<MatrixOp> for Op {
    fn from(op: MatrixOp) -> Self {
        Self::Matrix(op)
    }
}

family! {
    /// A decomposition that gives all values, by descending modulus, but only the vectors of the first `count`.
    LeadingOp {
        Svd leading_svd WIDE "As `svd`, with only the first `count` pairs of vectors. It has no derivative; `track_svd` gives it one.",
        Eigh leading_eigh WIDE "As `leading_svd`, for `eigh`. The eigenvalues descend in modulus.",
    }
}

/// Which elements of a matrix count. The others are not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangular {
    /// The diagonal and those below it.
    Lower,
    /// The diagonal and those above it.
    Upper,
    /// Those below a diagonal that is taken to hold ones.
    UnitLower,
    /// Those above a diagonal that is taken to hold ones.
    UnitUpper,
}

impl Triangular {
    /// The form of the transposed matrix.
    pub fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            Self::UnitLower => Self::UnitUpper,
            Self::UnitUpper => Self::UnitLower,
        }
    }
}

family! {
    /// A discrete Fourier transform of `n` points along the last axis.
    FourierOp {
        Forward fft COMPLEX "`Σ x[j] · exp(−2πi jk / n)` along the last axis, times a scale.",
        Inverse ifft COMPLEX "As `fft`, with the opposite sign in the exponent.",
        FromReal rfft COMPLEX_PARTS "The first `n / 2 + 1` frequencies of the `fft` of real numbers.",
        ToReal irfft COMPLEX "The `ifft` of a real signal's first `n / 2 + 1` frequencies.",
    }
}

/// What a Fourier transform of `n` points is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FourierScale {
    /// 1.
    One,
    /// `1 / sqrt(n)`.
    OverRoot,
    /// `1 / n`.
    OverLength,
}

family! {
    /// A spectral decomposition whose factors are [tracked](Op::Track). Its values are its second factor.
    Decomposition {
        Svd track_svd WIDE "Takes a matrix and constant factors of its `svd`, and gives those as functions of it, then zeros whose derivative couples close values.",
        Eigh track_eigh WIDE "As `track_svd`, for `eigh`.",
        Eig track_eig WIDE "As `track_svd`, for `eig`.",
    }
}

impl Decomposition {
    /// The op that computes the factors.
    pub fn op(self) -> MatrixOp {
        match self {
            Self::Svd => MatrixOp::Svd,
            Self::Eigh => MatrixOp::Eigh,
            Self::Eig => MatrixOp::Eig,
        }
    }

    /// How many results that op has.
    pub fn factor_count(self) -> usize {
        if self == Self::Svd { 3 } else { 2 }
    }
}

/// What is known of the function that uses tracked factors. Differentiating finds that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorUse {
    /// Nothing yet.
    Unknown,
    /// It may tell close vectors apart.
    Single,
    /// It would give the same for any other basis in which the diagonal of values is written.
    Invariant,
}

/// The masks that follow the factors among the operands of [`Op::Track`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TrackMasks {
    /// There are none.
    None,
    /// Which values a truncation keeps. The function may use no others, nor their vectors.
    Kept,
    /// Which pairs of values are coupled and, for an SVD, which values count as zero. The function then has its
    /// own terms in the coupling.
    Coupled,
    /// The factors are only the leading part of the decomposition, which makes a derivative cheaper. A mask that is
    /// all true follows them, and then the whole factors.
    Leading,
    /// As `Leading`, with a mask that means what that of `Kept` does.
    LeadingKept,
}

impl TrackMasks {
    /// Whether the whole factors follow the mask.
    pub fn is_leading(self) -> bool {
        matches!(self, Self::Leading | Self::LeadingKept)
    }
}

family! {
    /// A linear map that stands for a derivative which does not exist, so that only a call which needs it fails.
    MissingDerivative {
        Qr qr_derivative WIDE "Zeros like the first operand. Fails, for lack of full rank, unless the second is all zeros.",
        Lu lu_derivative WIDE "As `qr_derivative`.",
        Eig eig_derivative WIDE "As `qr_derivative`, for lack of a basis of eigenvectors.",
        FullSvd full_svd_derivative WIDE "As `qr_derivative`, for the extra vectors of a `full_svd`.",
    }
}

family! {
    /// The vectors that rotate into each other when their matrix changes. Each kind has its own name for
    /// [`Op::DivideByGapsTransposed`], so that a failure tells the factorisation.
    Basis {
        Orthonormal divide_by_gaps_transposed WIDE "The transpose of `divide_by_gaps` for orthonormal vectors. It leaves out rounding error, and fails if anything else meets a gap of zero.",
        Oblique eig_divide_by_gaps_transposed WIDE "The same for the eigenvectors of any matrix.",
        Completion qr_divide_by_gaps_transposed WIDE "The same for the columns of `q` that a rank-deficient matrix leaves open.",
    }
}

/// A matrix whose values a function cannot work with.
#[derive(Clone, Debug, Eq, thiserror::Error)]
#[error("the matrix {}{defect}", if index.is_empty() { String::new() } else { format!("at batch index {index:?} ") })]
#[non_exhaustive]
pub struct MatrixError {
    /// The first such matrix of the batch. Under `vmap` the example's number comes first, unless the
    /// examples run one after another, as they do if their ranks may differ.
    pub index: Vec<usize>,
    /// What is wrong with it.
    pub defect: Defect,
    step: Option<Arc<Op>>,
}

impl PartialEq for MatrixError {
    fn eq(&self, other: &Self) -> bool {
        (&self.index, self.defect) == (&other.index, other.defect)
    }
}

impl MatrixError {
    /// The failure of the matrix at this index of its batch.
    pub fn new(index: Vec<usize>, defect: Defect) -> Self {
        Self { index, defect, step: None }
    }

    /// Notes the op of the schedule's step that failed, so that the runtime can find the line that traced it.
    pub fn in_step(self, op: &Arc<Op>) -> Self {
        Self { step: Some(op.clone()), ..self }
    }

    /// Whether that was this very op, and not only an equal one.
    pub fn is_from(&self, op: &Arc<Op>) -> bool {
        self.step.as_ref().is_some_and(|own| Arc::ptr_eq(own, op))
    }

    /// The cause of an error, if that is a matrix. It may come from an eager, compiled or submitted call.
    pub fn of(error: &(impl Error + ?Sized)) -> Option<&Self> {
        std::iter::successors(error.source(), |&cause| cause.source())
            .find_map(|cause| cause.downcast_ref())
    }
}

/// What is wrong with a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Defect {
    #[error("has a NaN or an infinity")]
    NotFinite,

    #[error("has a NaN or an infinity in its right-hand side")]
    RightSideNotFinite,

    /// To working precision.
    #[error("is singular")]
    Singular,

    #[error("is not positive definite")]
    NotPositiveDefinite,

    #[error("has a negative eigenvalue, so the result is not real; convert it to complex numbers")]
    NegativeEigenvalue,

    /// By more than rounding explains; see `linalg::Hermitian`.
    #[error(
        "is not Hermitian; to take its Hermitian part or one triangle, pass a `Hermitian` option"
    )]
    NotHermitian,

    #[error(
        "has repeated values, and the result depends on their single vectors, which have no derivative"
    )]
    RepeatedValues,

    /// To working precision.
    #[error("lacks a basis of eigenvectors, so they and its eigenvalues have no derivative")]
    Defective,

    /// To working precision.
    #[error("has less than full rank, so these factors have no derivative")]
    RankDeficient,

    #[error("could not be factorised: the iteration does not converge")]
    NoConvergence,

    #[error("has no derivative of its extra singular vectors, which are not unique; use `svd`")]
    NoDerivative,

    #[error("needs more memory than there is")]
    OutOfMemory,
}
