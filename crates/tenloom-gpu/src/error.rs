use tenloom_ops::Op;
use tenloom_tensor::DType;

/// Why a GPU could not be opened, or could not do its work. A runtime gives it as a
/// [`Backend`](tenloom_runtime::Error::Backend) error.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("no GPU was found; a driver for Vulkan, Metal or Direct3D 12 must be installed")]
    NoAdapter,

    #[error("no GPU is named like {wanted:?}; there are {available:?}")]
    NoSuchAdapter { wanted: String, available: Vec<String> },

    #[error("{adapter} cannot be used: {reason}")]
    Unusable { adapter: String, reason: String },

    #[error("{adapter} was lost with all its tensors, and must be opened again: {reason}")]
    Lost { adapter: String, reason: String },

    #[error(
        "{op} does not run on a GPU; the option host_fallback (--host-fallback) runs it on the host"
    )]
    UnsupportedOp { op: String },

    #[error(
        "{op}: {adapter} has no {dtype}; convert to a narrower dtype, or run the op on the host with the option host_fallback (--host-fallback)"
    )]
    UnsupportedDType { op: String, dtype: DType, adapter: String },

    #[error(
        "{op}: {adapter} has no {dtype}, for which Direct3D 12 needs its newer shader compiler; put dxcompiler.dll (1.8.2502 or later) on the PATH, or run the op on the host with the option host_fallback (--host-fallback)"
    )]
    NeedsDxc { op: String, dtype: DType, adapter: String },

    #[error(
        "{dtype}{shape:?} takes {bytes} bytes on a GPU, but {adapter} allows {limit} for one tensor"
    )]
    TooLarge { dtype: DType, shape: Vec<usize>, bytes: u128, limit: usize, adapter: String },

    #[error("an op runs over {count} indices, but a GPU counts only to 2147483647")]
    TooManyIndices { count: usize },

    #[error("an op has more axes and operands than the parameters of a GPU's shader can describe")]
    TooManyAxes,

    #[error("{adapter} is out of memory")]
    OutOfMemory { adapter: String },

    #[error("the driver of {adapter} failed: {message}")]
    Driver { adapter: String, message: String },
}

impl From<Error> for tenloom_runtime::Error {
    fn from(error: Error) -> Self {
        Self::Backend(error.into())
    }
}

pub(crate) type Outcome<T> = tenloom_runtime::Result<T>;

pub(crate) fn unsupported(op: &Op) -> tenloom_runtime::Error {
    Error::UnsupportedOp { op: op.name().into() }.into()
}
