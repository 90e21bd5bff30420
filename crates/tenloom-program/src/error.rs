use std::path::PathBuf;

use tenloom_ops::{DimError, OpError, Symbol, ValueType};

use crate::{GuardFailure, MAX_NESTING};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a program could not be traced, queried, called, saved or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Op(#[from] OpError),

    #[error("{0}")]
    Guard(Box<GuardFailure>),

    #[error(transparent)]
    Dim(#[from] DimError),

    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),

    #[error("the value belongs to another program, or to a trace that has finished")]
    ForeignValue,

    #[error("the size {0} belongs to another program, or to a trace that has finished")]
    ForeignSize(Symbol),

    #[error("a sub-program must be used in the scope in which it was opened")]
    ForeignBody,

    #[error("a sub-program is still open")]
    BodyOpen,

    #[error("no sub-program is open")]
    NoBodyOpen,

    #[error("a sub-program cannot be called on its own")]
    SubProgram,

    #[error("sub-programs nest more than {MAX_NESTING} deep")]
    TooDeep,

    #[error("the program is too large to count")]
    TooLarge,

    #[error("the program takes {needed} input(s), but {found} were given")]
    InputCount { needed: usize, found: usize },

    #[error("input {input} must be {needed}, not {found}")]
    InputType { input: usize, needed: Box<ValueType>, found: Box<ValueType> },

    #[error("{op}: gave {found:?}, but its shape rule promised {promised}")]
    ResultTypes { op: String, promised: String, found: Vec<ValueType> },

    #[error("the program is invalid: {0}")]
    Invalid(String),

    #[error("line {line}, column {column}: {message}")]
    Parse { line: usize, column: usize, message: String },

    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: std::io::Error },
}
