use tenloom_ops::{ExtensionError, OpError};
use tenloom_program::Provenance;
use tenloom_tensor::Scalar;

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

    #[error("argument {argument} is {found}, but the program was prepared for {needed}")]
    Signature { argument: usize, needed: Box<InputSignature>, found: Box<InputSignature> },

    #[error("{op}: an op with sub-programs or symbolic sizes runs only as part of a program")]
    NeedsProgram { op: String },

    /// A `check` found a false element.
    #[error("{message}{provenance}")]
    Check { message: String, provenance: Provenance },

    #[error("{op}: {source}")]
    Extension { op: String, source: ExtensionError },

    #[error("{op}: the {backend} backend does not support this")]
    Unsupported { backend: String, op: String },

    /// A failure of the backend's own.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// The failure of a `check` with this message, whose `{}`s stand for these values.
    pub fn failed_check(template: &str, shown: &[Scalar], provenance: &Provenance) -> Self {
        let mut pieces = template.splitn(shown.len() + 1, "{}");
        let mut message = pieces.next().unwrap_or_default().to_owned();
        message.extend(shown.iter().zip(pieces).map(|(value, after)| format!("{value}{after}")));
        Self::Check { message, provenance: provenance.clone() }
    }
}

impl From<tenloom_transform::Error> for Error {
    fn from(error: tenloom_transform::Error) -> Self {
        match error {
            tenloom_transform::Error::Program(error) => error.into(),
            error => Self::Backend(error.into()),
        }
    }
}
