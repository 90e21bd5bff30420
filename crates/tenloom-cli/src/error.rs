use std::path::PathBuf;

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

    #[error("--device gpu: {0}")]
    Device(String),

    #[error("--host-fallback needs --device gpu")]
    NothingToFallBackFrom,

    #[error("cannot start the threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),

    #[error("cannot write to standard output: {0}")]
    Output(#[from] std::io::Error),
}
