use tenloom_array::{Error, ErrorKind};

/// A matrix whose values a function cannot work with.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the matrix {}{defect}", if index.is_empty() { String::new() } else { format!("at batch index {index:?} ") })]
#[non_exhaustive]
pub struct MatrixError {
    /// The first such matrix of the batch. Under `vmap` the example's number comes first, unless the
    /// examples run one after another, as they do if their ranks may differ.
    pub index: Vec<usize>,
    /// What is wrong with it.
    pub defect: Defect,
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

    /// By more than rounding explains; see [`Hermitian`](crate::Hermitian).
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

impl MatrixError {
    /// The cause of an error, if that is a matrix. It may come from an eager, compiled or submitted call.
    pub fn of(error: &Error) -> Option<&Self> {
        let failure = match error.kind() {
            ErrorKind::Runtime(failure) => failure.root_cause(),
            _ => error.failed_run()?,
        };
        let tenloom_runtime::Error::Extension { source, .. } = failure else { return None };
        source.downcast_ref()
    }
}
