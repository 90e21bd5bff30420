//! The Python exception for each of tenloom's errors.

use pyo3::exceptions::{
    PyIndexError, PyMemoryError, PyNotImplementedError, PyOverflowError, PyRuntimeError,
    PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use tenloom::einsum::Error as EinsumError;
use tenloom::ops::Problem;
use tenloom::ops::linalg::MatrixError;
use tenloom::runtime::Error as RunError;
use tenloom::symmetric::{self, SymmetryError};
use tenloom::tensor::Error as TensorError;
use tenloom::{Error, ErrorKind};

pyo3::import_exception!(numpy.exceptions, AxisError);
pyo3::import_exception!(numpy.linalg, LinAlgError);

/// What the package calls the functions and options that messages name.
const REWORDINGS: [(&str, &str); 8] = [
    ("max_size (--max-size)", "memory_limit"),
    ("value_and_grad_with_aux:", "grad:"),
    ("jacobians:", "jacobian:"),
    ("_with:", ":"),
    ("to_tensor: ", ""),
    (
        "to take its Hermitian part or one triangle, pass a `Hermitian` option",
        "to read one triangle, pass `UPLO`",
    ),
    ("return it from the traced function, or", "return it, make it a static argument of `jit`, or"),
    ("give an earlier left factor to keep its ranks", "give an earlier left factor as `keep`"),
];

pub(crate) fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let message = REWORDINGS
        .iter()
        .fold(error.to_string(), |message, (rust, python)| message.replace(rust, python));
    let raise = match error.kind() {
        ErrorKind::Custom(cause) if let Some(raised) = cause.downcast_ref::<PyErr>() => {
            return raised.clone_ref(py);
        }
        ErrorKind::Custom(cause)
            if let Some(cause) = cause.downcast_ref::<tenloom::io::Error>() =>
        {
            return match &*cause.problem {
                tenloom::io::Problem::Io(cause) => {
                    std::io::Error::new(cause.kind(), message).into()
                }
                _ => PyValueError::new_err(message),
            };
        }
        ErrorKind::Custom(cause)
            if let Some(SymmetryError { problem: symmetric::Problem::Matrix { .. }, .. }) =
                cause.downcast_ref() =>
        {
            LinAlgError::new_err
        }
        ErrorKind::Axis { .. } => AxisError::new_err,
        ErrorKind::Index { .. } => PyIndexError::new_err,
        ErrorKind::ScalarRange { .. } => PyOverflowError::new_err,
        ErrorKind::Promotion { .. }
        | ErrorKind::DType { .. }
        | ErrorKind::Traced
        | ErrorKind::UnknownSize(_)
        | ErrorKind::ForeignTrace
        | ErrorKind::Trees { .. }
        | ErrorKind::Structures { .. } => PyTypeError::new_err,
        ErrorKind::Op(cause)
            if matches!(cause.problem(), Problem::DType { .. } | Problem::Unsupported { .. }) =>
        {
            PyTypeError::new_err
        }
        ErrorKind::Tensor(TensorError::OutOfMemory { .. } | TensorError::OverBudget { .. }) => {
            PyMemoryError::new_err
        }
        ErrorKind::Einsum(cause) => of_einsum(cause),
        ErrorKind::Runtime(cause) => of_run(cause),
        _ => PyValueError::new_err,
    };
    raise(message)
}

fn of_run(error: &RunError) -> fn(String) -> PyErr {
    match error {
        RunError::Check { message, .. } if message.contains("is out of range for an axis") => {
            PyIndexError::new_err
        }
        RunError::Check { message, .. } if message.contains("is out of range for") => {
            PyOverflowError::new_err
        }
        RunError::Check { message, .. } if message.contains("no convergence") => {
            LinAlgError::new_err
        }
        RunError::Matrix { .. } => LinAlgError::new_err,
        RunError::Extension { source, .. } if source.is::<MatrixError>() => LinAlgError::new_err,
        RunError::Einsum(cause) => of_einsum(cause),
        RunError::NetworkTooLarge { .. }
        | RunError::Tensor(TensorError::OutOfMemory { .. } | TensorError::OverBudget { .. }) => {
            PyMemoryError::new_err
        }
        RunError::Unsupported { .. } => PyNotImplementedError::new_err,
        RunError::Panic { .. } | RunError::Backend(_) | RunError::Threads(_) => {
            PyRuntimeError::new_err
        }
        _ => PyValueError::new_err,
    }
}

fn of_einsum(error: &EinsumError) -> fn(String) -> PyErr {
    match error {
        EinsumError::TooLarge { .. } | EinsumError::ResultTooLarge { .. } => PyMemoryError::new_err,
        _ => PyValueError::new_err,
    }
}

/// For the few calls that are too quick to release the GIL.
pub(crate) trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error.into()))
    }
}
