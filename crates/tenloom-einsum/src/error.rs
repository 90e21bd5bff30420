use crate::Label;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why subscripts are wrong, or do not suit their operands. Operands and steps count from 0, and
/// columns from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("einsum: unexpected {found:?} at column {column} of the subscripts: {reason}")]
    Syntax { column: usize, found: char, reason: &'static str },

    #[error("einsum: there must be at least one operand")]
    NoOperands,

    #[error("einsum: the subscripts name {needed} operand(s), but {found} were given")]
    OperandCount { needed: usize, found: usize },

    #[error("einsum: operand {operand} has rank {rank}, but its subscripts name {labels} axes")]
    Rank { operand: usize, rank: usize, labels: usize },

    #[error("einsum: output label {label} appears in no operand")]
    UnknownOutputLabel { label: Label },

    #[error("einsum: '...' stands for {axes} axes of the operands, but the output has no '...'")]
    MissingEllipsis { axes: usize },

    #[error(
        "einsum: label {label} is {} in operand {} (shape {:?}) but {} in operand {} (shape {:?})",
        sizes[0], operands[0], shapes[0], sizes[1], operands[1], shapes[1]
    )]
    SizeMismatch { label: Label, sizes: [usize; 2], operands: [usize; 2], shapes: [Vec<usize>; 2] },

    #[error(
        "einsum: label {label} takes a diagonal of operand {operand} (shape {shape:?}), but its \
         axes have sizes {} and {}", sizes[0], sizes[1]
    )]
    DiagonalMismatch { label: Label, sizes: [usize; 2], operand: usize, shape: Vec<usize> },

    #[error(
        "einsum: step {step} of the path names position {position}, but only {remaining} tensors remain"
    )]
    PathPosition { step: usize, position: usize, remaining: usize },

    #[error("einsum: step {step} of the order must name one or more unused tensors, once each")]
    InvalidStep { step: usize },

    #[error("einsum: the path ends with {remaining} tensors left, but must end with one")]
    IncompletePath { remaining: usize },

    #[error("einsum: the order is given twice; use parentheses or a path, not both")]
    TwoOrders,

    #[error("einsum: the path slices label {label:?}, which no operand has")]
    UnknownSlicedLabel { label: String },

    #[error("einsum: max_size must be 1 at least")]
    ZeroMaxSize,

    #[error("einsum: there is no part {index} among {count}; they count from 0")]
    NoSuchPart { index: usize, count: usize },

    #[error(
        "einsum: a search against the clock would give each part another order; search once, and give all its path"
    )]
    TimedPart,

    #[error(
        "einsum: this order has an intermediate of about 2^{log2_size} elements, and does not fit in {} MiB of \
         memory; set the option max_size (--max-size), to {} for instance, to contract it in slices",
        available >> 20, 1_u64 << log2_fitting
    )]
    TooLarge { log2_size: u64, available: usize, log2_fitting: u32 },

    #[error("einsum: the result has about 2^{log2_size} elements, and does not fit in {} MiB of memory", available >> 20)]
    ResultTooLarge { log2_size: u64, available: usize },

    #[error(
        "einsum: about 2^{log2_slices} slices are too many to count; raise the option max_size (--max-size)"
    )]
    TooManySlices { log2_slices: u64 },

    #[error("this is not JSON: {cause}")]
    NotJson { cause: String },

    #[error("the file has more than {limit} keys and values")]
    TooManyValues { limit: usize },

    #[error("{field} must be {needed}, but is {found}")]
    Field { field: String, needed: &'static str, found: String },
}
