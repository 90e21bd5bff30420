use crate::{AxisConvention, DType, Layout, MAX_RANK, Placement, ProducerError};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a layout, tensor or view could not be made or read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("shape {shape:?} is too large to address")]
    TooLarge { shape: Vec<usize> },

    #[error("{rank} axes are too many; the limit is {MAX_RANK}")]
    TooManyAxes { rank: usize },

    #[error("out of memory: could not allocate {bytes} bytes")]
    OutOfMemory { bytes: usize },

    #[error(
        "over the memory budget: {bytes} more bytes are needed, but {live} of {budget} are in use"
    )]
    OverBudget { bytes: usize, live: usize, budget: usize },

    #[error("shape {shape:?} needs one stride per axis, but the strides are {strides:?}")]
    StrideCount { shape: Vec<usize>, strides: Vec<isize> },

    #[error(
        "shape {shape:?} with strides {strides:?} and offset {offset} reaches before the start of \
         the buffer"
    )]
    BeforeStart { shape: Vec<usize>, strides: Vec<isize>, offset: usize },

    #[error("shape {shape:?} holds {needed} elements, but {found} were given")]
    ElementCount { shape: Vec<usize>, needed: usize, found: usize },

    #[error("the layout ({layout}) needs a buffer of {} elements, but it has {found}", layout.span())]
    BufferTooSmall { layout: Box<Layout>, found: usize },

    #[error("memory for {dtype} must be aligned to {} bytes", dtype.alignment())]
    Misaligned { dtype: DType },

    #[error("byte {position} is {value}, but a bool must be 0 or 1")]
    InvalidBool { position: usize, value: u8 },

    #[error("the elements are {found}, but {needed} was asked for")]
    DType { found: DType, needed: DType },

    #[error("{dtype} is a caller-defined type, but a number or a bool is needed")]
    NotPrimitive { dtype: DType },

    #[error("the elements are {dtype}, but a complex dtype is needed")]
    NotComplex { dtype: DType },

    #[error("cannot reinterpret {from} as {to}: {reason}")]
    Reinterpret { from: DType, to: DType, reason: &'static str },

    #[error(
        "{needed} bytes at byte offset {byte_offset} reach past the end, which is at {available}"
    )]
    ByteRange { byte_offset: usize, needed: usize, available: usize },

    #[error("shape {shape:?} has no axis {axis}")]
    Axis { shape: Vec<usize>, axis: usize },

    #[error("index {index} is outside axis {axis} of shape {shape:?}")]
    AxisIndex { shape: Vec<usize>, axis: usize, index: usize },

    #[error("a diagonal needs two different axes, but axis {axis} is given twice")]
    RepeatedAxis { axis: usize },

    #[error("a slice's step must not be zero")]
    ZeroStep,

    #[error("shape {shape:?} does not have the {needed} axes that are needed")]
    Rank { shape: Vec<usize>, needed: usize },

    #[error("shape {shape:?} does not have the rank of the convention {convention:?}")]
    Convention { shape: Vec<usize>, convention: AxisConvention },

    #[error("{axes:?} is not a permutation of the axes of shape {shape:?}")]
    Permutation { shape: Vec<usize>, axes: Vec<usize> },

    #[error("cannot broadcast shape {from:?} to {to:?}")]
    Broadcast { from: Vec<usize>, to: Vec<usize> },

    #[error("cannot reshape {from:?} to {to:?}: the element counts differ")]
    Reshape { from: Vec<usize>, to: Vec<usize> },

    #[error("cannot reshape ({layout}) to {to:?} without a copy")]
    ReshapeNeedsCopy { layout: Box<Layout>, to: Vec<usize> },

    #[error("index {index:?} is outside shape {shape:?}")]
    Index { index: Vec<usize>, shape: Vec<usize> },

    #[error("a writable view needs elements that do not overlap, but the layout is {layout}")]
    Overlap { layout: Box<Layout> },

    #[error("cannot write to a tensor whose storage is shared with another")]
    Shared,

    #[error("the tensor is on {placement}; move it to the host to read it")]
    NotOnHost { placement: Placement },

    #[error("a device's buffer needs a device's domain, not the host's")]
    NotOnDevice,

    #[error("cannot copy shape {from:?} to shape {to:?}")]
    Copy { from: Vec<usize>, to: Vec<usize> },

    /// What was to compute a [pending](crate::Tensor::pending) tensor has failed.
    #[error("a submitted run failed: {0}")]
    Producer(ProducerError),

    #[error("a pending tensor was not given row-major elements of its domain, dtype and shape")]
    BrokenPromise,
}
