use crate::driver::Library;

/// Why a GPU could not be opened, or could not do its work. A runtime gives it as a
/// [`Backend`](tenloom_runtime::Error::Backend) error.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("{library} was not found; {}", library.advice())]
    Missing { library: Library },

    #[error("{library} is too old for {need}; {}", library.advice())]
    TooOld { library: Library, need: String },

    #[error("no NVIDIA GPU was found, or CUDA_VISIBLE_DEVICES hides them all")]
    NoDevice,

    #[error("there is no CUDA device {wanted}; there are {count}, numbered from 0")]
    NoSuchDevice { wanted: usize, count: usize },

    #[error("{device} cannot be used: {reason}")]
    Unusable { device: String, reason: String },

    #[error("a kernel has failed, and this process can no longer use its GPU: {reason}")]
    Lost { reason: String },

    #[error("the GPU is out of memory")]
    OutOfMemory,

    #[error(
        "{op} does not run on a GPU; the option host_fallback (--host-fallback) runs it on the host"
    )]
    UnsupportedOp { op: String },

    #[error("{what} is {count}, but CUDA allows {limit}")]
    TooLarge { what: &'static str, count: usize, limit: usize },

    #[error("a generated kernel does not compile, which is a fault of tenloom's:\n{log}")]
    Compilation { log: String },

    #[error("{call} failed: {message}")]
    Call { call: &'static str, message: String },

    #[error("this backend only collects the source of kernels, and cannot run them")]
    OnlyEmits,
}

impl From<Error> for tenloom_runtime::Error {
    fn from(error: Error) -> Self {
        Self::Backend(error.into())
    }
}

pub(crate) type Outcome<T> = tenloom_runtime::Result<T>;

pub(crate) fn unsupported(op: &str) -> tenloom_runtime::Error {
    Error::UnsupportedOp { op: op.into() }.into()
}

/// A count that CUDA takes as an `int`.
pub(crate) fn narrow(what: &'static str, count: usize) -> Result<i32, Error> {
    count.try_into().map_err(|_| Error::TooLarge { what, count, limit: i32::MAX as usize })
}
