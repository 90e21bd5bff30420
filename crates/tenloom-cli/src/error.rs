use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Library(#[from] tenloom::Error),

    #[error(transparent)]
    Einsum(#[from] tenloom::einsum::Error),

    #[error(transparent)]
    Arrays(#[from] tenloom::io::Error),

    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },

    #[error(transparent)]
    Binding(#[from] crate::binding::Error),

    #[error("{0} would mix its text into the output on standard output; write that to a file")]
    SharedStandardOutput(&'static str),

    #[error("--device {device}: {problem}")]
    Device { device: &'static str, problem: String },

    #[error("{option} needs --device {device}")]
    NeedsDevice { option: &'static str, device: &'static str },

    #[error("cannot start the threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),

    #[error("cannot write to standard output: {0}")]
    Output(#[from] std::io::Error),
}

impl Error {
    /// A message may quote a name or a shape from a file, of any length. Its cause is at one end.
    pub(crate) fn abridged(&self) -> String {
        const KEPT_AT_EACH_END: usize = 1000;
        let mut message = self.to_string();
        let start = message.floor_char_boundary(KEPT_AT_EACH_END);
        let end = message.floor_char_boundary(message.len().saturating_sub(KEPT_AT_EACH_END));
        if start < end {
            message.replace_range(start..end, " ... ");
        }
        message
    }
}

pub(crate) fn invalid(path: &Path, problem: impl ToString) -> Error {
    Error::File { path: path.into(), problem: problem.to_string() }
}
