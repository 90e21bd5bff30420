use tenloom_ops::ValueType;
use tenloom_tensor::DType;

use crate::MAX_NESTING;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why text could not be imported, or a program exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// Lines and columns count from 1. `op` is the operation there, if the text got that far.
    #[error("line {line}, column {column}: {}{problem}", op.as_ref().map_or(String::new(), |op| format!("{op}: ")))]
    Parse { line: usize, column: usize, op: Option<String>, problem: Box<Problem> },

    #[error("there is no function @{0}")]
    NoFunction(String),

    #[error("cannot export {what}: {reason}")]
    Export { what: String, reason: &'static str },

    /// A failure of the `check` with this message could not be seen in the outputs. `output` is the
    /// position and dtype of one that has no NaN, or `None` if no output has an element.
    #[error(
        "cannot export the check {message:?}: its failure must make the outputs NaN, but {}; \
         to leave checks out, give `export_with` the option `Checks::Drop`",
        output.map_or("they have no elements".into(), |(position, dtype)| format!("output {position} is {dtype}"))
    )]
    Check { message: String, output: Option<(usize, DType)> },

    /// The shapes given for an export do not suit the program.
    #[error(transparent)]
    Program(#[from] tenloom_program::Error),
}

/// What is wrong at one place of a text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Problem {
    #[error("expected {0}")]
    Expected(String),

    #[error("this op is not supported")]
    UnsupportedOp,

    #[error("{0} is not supported")]
    Unsupported(String),

    #[error(
        "the program calls back into Python, as jax.debug.print, jax.debug.callback, jax.pure_callback and io_callback do; \
         remove that call and lower the function again"
    )]
    HostCallback,

    #[error(
        "the target @{0} belongs to a GPU; lower the function for the CPU, with `jax.jit(f).trace(x).lower(lowering_platforms=(\"cpu\",))`"
    )]
    GpuTarget(String),

    #[error(
        "a size that is symbolic here must be a number for this op; export the function with that size fixed"
    )]
    SymbolicSize,

    #[error("{0} is not defined")]
    Undefined(String),

    #[error("the attribute `{name}` must be {needed}")]
    Attribute { name: &'static str, needed: &'static str },

    #[error("{0}")]
    Invalid(&'static str),

    #[error("the types are {found:?}, but must be {needed:?}")]
    Types { found: Vec<ValueType>, needed: Vec<ValueType> },

    #[error(
        "a region of {region} cannot take {operand}: it must be of the same kind, and no narrower"
    )]
    NarrowRegion { operand: DType, region: DType },

    #[error("regions, calls or attributes nest more than {MAX_NESTING} deep")]
    TooDeep,

    #[error("the program grows past {limit} ops")]
    TooLarge { limit: usize },

    #[error(transparent)]
    Program(#[from] tenloom_program::Error),

    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),
}

/// A problem that is being passed up. The innermost op that sees it records where it is.
pub(crate) struct Failure {
    pub problem: Box<Problem>,
    /// A byte offset in the text.
    pub at: Option<usize>,
    pub op: Option<String>,
}

pub(crate) type Outcome<T> = std::result::Result<T, Failure>;

impl<P: Into<Problem>> From<P> for Failure {
    fn from(problem: P) -> Self {
        Self { problem: Box::new(problem.into()), at: None, op: None }
    }
}

impl Failure {
    pub(crate) fn at(self, offset: usize) -> Self {
        Self { at: self.at.or(Some(offset)), ..self }
    }

    pub(crate) fn in_op(self, name: &str, offset: usize) -> Self {
        Self { op: self.op.clone().or_else(|| Some(name.into())), ..self.at(offset) }
    }

    pub(crate) fn located(self, text: &str) -> Error {
        let (line, column) = line_and_column(text, self.at.unwrap_or(0));
        Error::Parse { line, column, op: self.op, problem: self.problem }
    }
}

pub(crate) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let last_line = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
    (before.bytes().filter(|&byte| byte == b'\n').count() + 1, last_line.chars().count() + 1)
}

pub(crate) fn ensure(holds: bool, need: &'static str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(Problem::Invalid(need).into()) }
}
