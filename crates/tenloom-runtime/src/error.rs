use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tenloom_ops::linalg::MatrixError;
use tenloom_ops::{ExtensionError, OpError};
use tenloom_program::Provenance;
use tenloom_tensor::{DType, Domain, ProducerError, Scalar, Tensor};

use crate::InputSignature;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an op or a program could not be prepared or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Op(#[from] OpError),

    #[error(transparent)]
    Program(#[from] tenloom_program::Error),

    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),

    #[error(transparent)]
    Einsum(#[from] tenloom_einsum::Error),

    #[error(
        "the program needs {needed} bytes, and does not fit in {available}; to contract its einsums in smaller slices, set or lower the option max_size (--max-size)"
    )]
    NetworkTooLarge { needed: usize, available: usize },

    #[error("argument {argument} is {found}, but the program was prepared for {needed}")]
    Signature { argument: usize, needed: Box<InputSignature>, found: Box<InputSignature> },

    #[error(
        "argument {argument} is on {found}, but {needed} is needed; move it with `download` or `upload`"
    )]
    Domain { argument: usize, found: Domain, needed: Domain },

    #[error("an alignment for {dtype} must be a power of two from {} up, not {bytes}", dtype.alignment())]
    Alignment { bytes: usize, dtype: DType },

    #[error("the program has {needed} output(s), but {found} were given")]
    OutputCount { needed: usize, found: usize },

    #[error("output {output} is {}{:?}, but the program gives {}{:?}", found.0, found.1, needed.0, needed.1)]
    Output { output: usize, needed: (DType, Vec<usize>), found: (DType, Vec<usize>) },

    #[error(
        "the shape of output {output} is found only as the program runs; give it a fixed one with `pad_to`, or wait for a plain run"
    )]
    UnknownShape { output: usize },

    #[error("the queue is full with {capacity} unfinished submissions; wait for one of them")]
    QueueFull { capacity: usize },

    #[error("the run was cancelled")]
    Cancelled,

    #[error(
        "a submitted run cannot wait for another of its runtime; pass the pending tensor as an argument"
    )]
    WaitInSubmission,

    #[error("could not start the threads for submitted runs: {0}")]
    Threads(Box<dyn std::error::Error + Send + Sync>),

    #[error(
        "the program captured {count} array(s), which must follow its inputs; `bindings().constants()` has them"
    )]
    MissingConstants { count: usize },

    #[error(
        "the elements of input {input} overlap, so a slot cannot fill it; prepare for other strides, or make it a constant"
    )]
    OverlappingSlotInput { input: usize },

    #[error("a program needs one slot at least")]
    NoSlots,

    #[error("a slot has {count} input(s), so there is no input {input}")]
    NoSuchInput { input: usize, count: usize },

    /// An extension op or a backend panicked. The runtime goes on.
    #[error("panicked: {message}")]
    Panic { message: String },

    #[error("{op}: an op with sub-programs or symbolic sizes runs only as part of a program")]
    NeedsProgram { op: String },

    /// A `check` found a false element. `attached` are the operands that its message does not show.
    #[error("{message}{provenance}")]
    Check { message: String, provenance: Provenance, attached: Vec<Tensor> },

    /// A traced function of matrices failed, or a derivative of it.
    #[error("{function}: {source}{provenance}")]
    Matrix { function: &'static str, source: ExtensionError, provenance: Provenance },

    /// An extension op failed, or a factorisation or a Fourier transform that is known only as an op.
    #[error("{op}: {source}")]
    Extension { op: String, source: ExtensionError },

    #[error("{op}: the {backend} backend does not support this")]
    Unsupported { backend: String, op: String },

    /// A failure of the backend's own.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The error itself or, if it came from reading a pending tensor, that of the run which failed.
    pub fn root_cause(&self) -> &Self {
        match self {
            Self::Tensor(tenloom_tensor::Error::Producer(cause)) => {
                cause.0.downcast_ref().map_or(self, Self::root_cause)
            }
            _ => self,
        }
    }

    /// The failure of a `check` with this message, whose `{}`s stand for these values.
    pub fn failed_check(template: &str, shown: &[Scalar], provenance: &Provenance) -> Self {
        let mut pieces = template.splitn(shown.len() + 1, "{}");
        let mut message = pieces.next().unwrap_or_default().to_owned();
        message.extend(shown.iter().zip(pieces).map(|(value, after)| format!("{value}{after}")));
        Self::Check { message, provenance: provenance.clone(), attached: Vec::new() }
    }

    /// The same error which, if it is about a matrix, names the function that was traced here.
    pub(crate) fn traced_at(self, provenance: &Provenance) -> Self {
        match (self, provenance.function()) {
            (Self::Extension { source, .. }, Some(function)) if source.is::<MatrixError>() => {
                Self::Matrix { function, source, provenance: provenance.clone() }
            }
            (other, _) => other,
        }
    }

    /// The same error which, if it is a failed check's, carries these tensors.
    pub fn with_attached(mut self, tensors: &[&Tensor]) -> Self {
        if let Self::Check { attached, .. } = &mut self {
            attached.extend(tensors.iter().copied().cloned());
        }
        self
    }
}

impl From<tenloom_transform::Error> for Error {
    fn from(error: tenloom_transform::Error) -> Self {
        match error {
            tenloom_transform::Error::Program(error) => error.into(),
            tenloom_transform::Error::Einsum(error) => error.into(),
            error => Self::Backend(error.into()),
        }
    }
}

impl From<tenloom_schedule::Error> for Error {
    #[cold]
    fn from(error: tenloom_schedule::Error) -> Self {
        match error {
            tenloom_schedule::Error::Tensor(error) => error.into(),
            tenloom_schedule::Error::Einsum(error) => error.into(),
            tenloom_schedule::Error::Cancelled => Self::Cancelled,
            error => Self::Backend(error.into()),
        }
    }
}

/// The error that reading one of the failed run's outputs gives.
impl From<Arc<Error>> for Error {
    fn from(failure: Arc<Error>) -> Self {
        tenloom_tensor::Error::Producer(ProducerError(failure)).into()
    }
}

/// Turns a panic into an error. What the runtime keeps between runs is whole wherever one could arise.
#[inline]
pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        let text = formatted.or(payload.downcast_ref().copied());
        Err(Error::Panic { message: text.unwrap_or("no message").into() })
    })
}
