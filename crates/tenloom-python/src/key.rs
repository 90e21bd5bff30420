//! The keys of the dicts in a tree.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString, PyTuple};

use crate::arguments::deeper;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Text(String),
    Bool(bool),
    Integer(i64),
    Tuple(Vec<Key>),
}

impl Key {
    pub(crate) fn new(key: &Bound<'_, PyAny>, depth: usize) -> PyResult<Self> {
        if key.is_instance_of::<PyString>() {
            key.extract().map(Self::Text)
        } else if key.is_instance_of::<PyBool>() {
            key.extract().map(Self::Bool)
        } else if let Ok(parts) = key.cast::<PyTuple>() {
            parts
                .iter()
                .map(|part| Self::new(&part, deeper(depth)?))
                .collect::<PyResult<_>>()
                .map(Self::Tuple)
        } else {
            key.extract().map(Self::Integer).map_err(|_: PyErr| {
                PyTypeError::new_err(format!(
                    "a key in a tree must be a str, an int or a tuple of them, not {key:?}"
                ))
            })
        }
    }

    /// Appends its variant, its number or length, and its parts.
    pub(crate) fn write(&self, numbers: &mut Vec<i64>) {
        match self {
            Self::Text(text) => numbers
                .extend([0, text.len() as i64].into_iter().chain(text.bytes().map(i64::from))),
            Self::Bool(truth) => numbers.extend([1, i64::from(*truth)]),
            Self::Integer(integer) => numbers.extend([2, *integer]),
            Self::Tuple(parts) => {
                numbers.extend([3, parts.len() as i64]);
                parts.iter().for_each(|part| part.write(numbers));
            }
        }
    }

    /// The inverse of [`Self::write`].
    pub(crate) fn read(numbers: &mut std::slice::Iter<'_, i64>) -> Option<Self> {
        Some(match (numbers.next()?, *numbers.next()?) {
            (0, len) => Self::Text(
                String::from_utf8(numbers.take(len as usize).map(|&byte| byte as u8).collect())
                    .ok()?,
            ),
            (1, truth) => Self::Bool(truth != 0),
            (2, integer) => Self::Integer(integer),
            (_, len) => Self::Tuple((0..len).map(|_| Self::read(numbers)).collect::<Option<_>>()?),
        })
    }
}

impl<'py> IntoPyObject<'py> for Key {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Text(text) => text.into_bound_py_any(py),
            Self::Bool(truth) => truth.into_bound_py_any(py),
            Self::Integer(integer) => integer.into_bound_py_any(py),
            Self::Tuple(parts) => PyTuple::new(py, parts).map(Bound::into_any),
        }
    }
}
