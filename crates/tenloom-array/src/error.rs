use std::fmt;
use std::sync::Arc;

use tenloom_ops::{DimExpr, Mode, OpError, ValueType};
use tenloom_runtime::Device;
use tenloom_tensor::{DType, Domain, Scalar, Tensor};

use crate::array::Repr;
use crate::tree::Structure;
use crate::{Array, Tree};

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a function of arrays failed. The message opens with the name of that function.
pub struct Error(Box<Failure>);

struct Failure {
    function: Option<&'static str>,
    /// Whether an extension or a factorisation that failed is only a part of the function.
    hides_op: bool,
    /// Where the tensors are that a failed check has attached.
    device: Option<Device>,
    kind: ErrorKind,
}

/// What went wrong. Under [`jit`](crate::jit), shapes are those of the call that was traced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ErrorKind {
    #[error("shapes {:?} and {:?} do not broadcast together", shapes[0], shapes[1])]
    Broadcast { shapes: [Vec<DimExpr>; 2] },

    /// `need` says in words what the shapes lack.
    #[error("{need}; given {}", list(shapes))]
    Shape { need: &'static str, shapes: Vec<Vec<DimExpr>> },

    #[error("axis {axis} is out of range for rank {rank}")]
    Axis { axis: i128, rank: usize },

    #[error("axis {axis} is given twice")]
    RepeatedAxis { axis: usize },

    #[error(
        "there must be one of `{option}` for each array or one for all, but there are {axes} for {arrays}"
    )]
    AxisCount { option: &'static str, axes: usize, arrays: usize },

    #[error(
        "array {array} of the argument has no axis of examples; capture it, or give it `None` in `in_axes`"
    )]
    NoExamples { array: usize },

    #[error("index {index} is out of range for axis {axis} of shape {shape:?}")]
    Index { index: DimExpr, axis: usize, shape: Vec<DimExpr> },

    #[error(
        "label {label} is used {axes} time(s); a positive label must be used twice, and each of -1, -2, ... up to the result's rank once"
    )]
    NconLabel { label: i64, axes: usize },

    #[error("{} and {} have no common dtype", dtypes[0], dtypes[1])]
    Promotion { dtypes: [DType; 2] },

    #[error("{what} must be {needed}, not {found}")]
    DType { what: &'static str, needed: &'static str, found: DType },

    #[error("{value} is out of range for {dtype}")]
    ScalarRange { value: Scalar, dtype: DType },

    #[error("{0}")]
    Argument(&'static str),

    #[error(
        "a traced array has no values yet; return it from the traced function, or branch on it with \
         `cond`"
    )]
    Traced,

    #[error("the size {0} has no value while tracing; compute with it through `dim`")]
    UnknownSize(DimExpr),

    #[error("an array or a size belongs to another trace, or to one that has finished")]
    ForeignTrace,

    #[error("the arrays are on different devices, {} and {}{}; move one with `to`", names[0], if names[0] == names[1] { "another runtime's " } else { "" }, names[1])]
    Devices { names: [String; 2] },

    /// Two trees of arrays that must be alike are not.
    #[error("{what} must agree in structure, dtypes and ranks, but are {:?} and {:?}", trees[0], trees[1])]
    Trees { what: &'static str, trees: [Vec<ValueType>; 2] },

    /// As [`Self::Trees`], where the arrays are alike.
    #[error(
        "{what} must agree in structure, but differ in the lengths of lists or in other fixed parts, such as a symmetric tensor's legs"
    )]
    Structures { what: &'static str },

    #[error(transparent)]
    Op(OpError),

    #[error(transparent)]
    Einsum(#[from] tenloom_einsum::Error),

    #[error(transparent)]
    Tensor(#[from] tenloom_tensor::Error),

    #[error(transparent)]
    Program(tenloom_program::Error),

    #[error(transparent)]
    Transform(tenloom_transform::Error),

    /// See [`check_gradients`](crate::check_gradients). `modes` are those of the derivative, outermost first.
    #[error(
        "the {} derivative differs from finite differences by {gap:.3e}, where {allowed:.3e} is allowed and they measure {size:.3e}",
        over(modes)
    )]
    WrongDerivative { modes: Vec<Mode>, gap: f64, allowed: f64, size: f64 },

    #[error(transparent)]
    Runtime(tenloom_runtime::Error),

    /// See [`Error::custom`].
    #[error(transparent)]
    Custom(Box<dyn std::error::Error + Send + Sync>),
}

fn list(shapes: &[Vec<DimExpr>]) -> String {
    shapes.iter().map(|shape| format!("{shape:?}")).collect::<Vec<_>>().join(" and ")
}

fn over(modes: &[Mode]) -> String {
    Vec::from_iter(modes.iter().map(|mode| format!("{mode:?}").to_lowercase())).join("-over-")
}

impl Error {
    /// Wraps an error or a message of the caller's, to return it from a function of arrays.
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        ErrorKind::Custom(error.into()).into()
    }

    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Why a submitted run failed, if this error comes from waiting for it or from reading its results.
    pub fn failed_run(&self) -> Option<&tenloom_runtime::Error> {
        let ErrorKind::Tensor(tenloom_tensor::Error::Producer(cause)) = self.kind() else {
            return None;
        };
        cause.0.downcast_ref().map(tenloom_runtime::Error::root_cause)
    }

    /// The tree that a failed [`check_with`](crate::check_with) was given, if it was of this type. Under
    /// [`vmap`](crate::vmap) it is that of the first example that failed.
    pub fn attached<T: Tree>(&self) -> Option<T> {
        let ErrorKind::Runtime(tenloom_runtime::Error::Check { attached, .. }) = self.kind() else {
            return None;
        };
        let array = |tensor: &Tensor| {
            let is_placed = self.0.device.is_some() || tensor.domain() == Domain::HOST;
            is_placed.then(|| Array::of(Repr::Concrete(tensor.clone(), self.0.device.clone())))
        };
        let (structure, arrays) = attached.split_first()?;
        let arrays = arrays.iter().map(array).collect::<Option<Vec<_>>>()?;
        Structure::from_array(&array(structure)?).ok()?.rebuild(arrays).ok()
    }

    #[cold]
    pub(crate) fn on(mut self, device: Option<&Device>) -> Self {
        self.0.device = device.cloned();
        self
    }

    pub(crate) fn without_op_name(mut self) -> Self {
        self.0.hides_op = true;
        self
    }

    /// Names the function that failed, unless one that it called back already has.
    pub(crate) fn within(mut self, function: &'static str) -> Self {
        let speaks_for_itself = matches!(
            self.0.kind,
            ErrorKind::Custom(_)
                | ErrorKind::Runtime(
                    tenloom_runtime::Error::Check { .. } | tenloom_runtime::Error::Matrix { .. }
                )
        );
        if !speaks_for_itself {
            self.0.function.get_or_insert(function);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.0.kind.to_string();
        let Some(function) = self.0.function else { return f.write_str(&text) };
        // Lower layers open with a name too, and the user's function says more than their op.
        let inner = match &self.0.kind {
            ErrorKind::Op(error) if function != "apply" => error.op(),
            ErrorKind::Runtime(tenloom_runtime::Error::Extension { op, .. }) if self.0.hides_op => {
                op
            }
            _ => function,
        };
        write!(f, "{function}: {}", text.strip_prefix(&format!("{inner}: ")).unwrap_or(&text))
    }
}

/// The message, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.failed_run().map_or_else(|| self.0.kind.source(), |failure| Some(failure))
    }
}

impl<E: Into<ErrorKind>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(Box::new(Failure {
            function: None,
            hides_op: false,
            device: None,
            kind: cause.into(),
        }))
    }
}

// One cause has one kind, whichever layer passed it on.

impl From<tenloom_program::Error> for ErrorKind {
    fn from(error: tenloom_program::Error) -> Self {
        use tenloom_program::Error as Cause;
        match error {
            Cause::Op(error) => Self::Op(error),
            Cause::Tensor(error) => Self::Tensor(error),
            error => Self::Program(error),
        }
    }
}

impl From<tenloom_runtime::Error> for ErrorKind {
    fn from(error: tenloom_runtime::Error) -> Self {
        use tenloom_runtime::Error as Cause;
        match error {
            Cause::Op(error) => Self::Op(error),
            Cause::Tensor(error) => Self::Tensor(error),
            Cause::Einsum(error) => Self::Einsum(error),
            Cause::Program(error) => error.into(),
            error => Self::Runtime(error),
        }
    }
}

/// From the [`Outcome`](tenloom_runtime::Outcome) of a submitted run.
impl From<Arc<tenloom_runtime::Error>> for ErrorKind {
    fn from(failure: Arc<tenloom_runtime::Error>) -> Self {
        tenloom_runtime::Error::from(failure).into()
    }
}

impl From<tenloom_transform::Error> for ErrorKind {
    fn from(error: tenloom_transform::Error) -> Self {
        match error {
            tenloom_transform::Error::Program(error) => error.into(),
            tenloom_transform::Error::Einsum(error) => Self::Einsum(error),
            error => Self::Transform(error),
        }
    }
}

impl From<tenloom_ops::DimError> for ErrorKind {
    fn from(error: tenloom_ops::DimError) -> Self {
        Self::Program(error.into())
    }
}

impl From<std::io::Error> for ErrorKind {
    fn from(error: std::io::Error) -> Self {
        Self::Custom(error.into())
    }
}

pub(crate) fn dtype_error(what: &'static str, needed: &'static str, found: DType) -> Error {
    ErrorKind::DType { what, needed, found }.into()
}

/// Fails with `message` unless an argument is as it must be.
pub(crate) fn ensure(holds: bool, message: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(ErrorKind::Argument(message).into()) }
}
