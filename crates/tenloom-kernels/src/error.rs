use tenloom_ops::linalg::MatrixError;
use tenloom_tensor::{DType, Scalar};

use crate::{Descriptor, InstructionSet, Mode};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a plan could not be built or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),

    #[error("{plan}: needs {needed} input(s), but {found} were given")]
    InputCount { plan: &'static str, needed: usize, found: usize },

    /// The `operand` is `input 0`, say, or `the output`.
    #[error("{plan}: {operand} is ({found}), but the plan was built for ({planned})")]
    Mismatch {
        plan: &'static str,
        operand: String,
        planned: Box<Descriptor>,
        found: Box<Descriptor>,
    },

    #[error("{plan}: a tensor has shape {found:?}, but {needed:?} is needed")]
    Shape { plan: &'static str, found: Vec<usize>, needed: Vec<usize> },

    #[error("{plan}: a tensor is {found}, but {needed} is needed")]
    DType { plan: &'static str, found: DType, needed: DType },

    #[error("{plan}: not defined for {dtype}")]
    Unsupported { plan: &'static str, dtype: DType },

    #[error("shape {shape:?} needs one mode per axis, but has {modes}")]
    ModeCount { modes: usize, shape: Vec<usize> },

    #[error("mode {mode} has both extent {} and extent {}", extents[0], extents[1])]
    ModeExtent { mode: Mode, extents: [usize; 2] },

    #[error("mode {mode} is missing from the output, and nothing here sums over it")]
    UnknownMode { mode: Mode },

    #[error("a tensor of {dtype} does not go with the compute type {compute}")]
    Compute { compute: DType, dtype: DType },

    #[error("the factor {value} is no value of the compute type {dtype}")]
    Scale { value: Scalar, dtype: DType },

    #[error("{op}: {source}")]
    Matrix { op: &'static str, source: Box<MatrixError> },

    /// Any other failure of a factorisation or a Fourier transform.
    #[error("{op}: {message}")]
    Linalg { op: &'static str, message: String },

    #[error(transparent)]
    Schedule(tenloom_schedule::Error),
    #[error("{0}")]
    Invalid(&'static str),

    #[error("this processor does not have {0:?}")]
    InstructionSet(InstructionSet),
}

impl From<tenloom_schedule::Error> for Error {
    #[cold]
    fn from(error: tenloom_schedule::Error) -> Self {
        match error {
            tenloom_schedule::Error::Tensor(error) => error.into(),
            tenloom_schedule::Error::Unsupported { op, dtype } => {
                Self::Unsupported { plan: op, dtype }
            }
            error => Self::Schedule(error),
        }
    }
}
