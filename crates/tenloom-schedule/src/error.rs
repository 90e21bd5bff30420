use tenloom_tensor::{DType, Scalar};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a schedule could not be built, or why its run stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),
    #[error(transparent)]
    Einsum(#[from] tenloom_einsum::Error),
    #[error("schedule: a view is {found}, but {needed} is needed")]
    DType { found: DType, needed: DType },
    #[error("schedule: a view has shape {found:?}, but {needed:?} is needed")]
    Shape { found: Vec<usize>, needed: Vec<usize> },
    #[error("schedule: {axes:?} are not fitting axes of shape {shape:?}")]
    Axes { axes: Vec<usize>, shape: Vec<usize> },
    #[error("{op}: not defined for {dtype}")]
    Unsupported { op: &'static str, dtype: DType },
    /// The message of the op's shape rule.
    #[error("schedule: {0}")]
    Operands(String),
    #[error("schedule: {0}")]
    Invalid(&'static str),
    /// The [check](crate::Builder::check) of this number found its condition false.
    #[error("check {number} failed")]
    CheckFailed { number: usize, shown: Vec<Scalar> },
    /// The run's [`Watch`](crate::Watch) stopped it.
    #[error("the run was cancelled")]
    Cancelled,
}

/// Fails with [`Error::Invalid`] unless the condition holds.
#[inline]
pub(crate) fn ensure(condition: bool, message: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Invalid(message)) }
}
