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

    #[error("einsum: the subscripts name {expected} operand(s), but {found} were given")]
    OperandCount { expected: usize, found: usize },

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
}
