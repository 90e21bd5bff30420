//! What Python objects stand for as arguments.

use numpy::PyUntypedArray;
use pyo3::exceptions::{PyRecursionError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyTuple};
use tenloom::{Array, Axes, Complex64, DType, Operand, ReducedAxes, Result, keepdims, stack};

use crate::array::PyArray;
use crate::compute::compute;
use crate::errors::OrRaise;
use crate::ndarray;
use crate::symmetric::PyTensor;

/// Lists and trees may be nested this deeply, which a list that holds itself exceeds.
const DEEPEST: usize = 100;

pub(crate) fn deeper(depth: usize) -> PyResult<usize> {
    let too_deep =
        || PyRecursionError::new_err(format!("an argument is nested more than {DEEPEST} deep"));
    Some(depth + 1).filter(|&depth| depth <= DEEPEST).ok_or_else(too_deep)
}

/// An array, or anything that NumPy makes one of. A NumPy array's memory is borrowed.
pub(crate) struct Input(pub Array);

impl std::ops::Deref for Input {
    type Target = Array;

    fn deref(&self) -> &Array {
        &self.0
    }
}

impl AsRef<Array> for Input {
    fn as_ref(&self) -> &Array {
        &self.0
    }
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        to_array(&object, None).map(Self)
    }
}

/// `dtype` is the one in which Python's numbers are read. Arrays keep their own.
pub(crate) fn to_array(object: &Bound<'_, PyAny>, dtype: Option<DType>) -> PyResult<Array> {
    static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

    let py = object.py();
    if let Ok(own) = object.cast_exact::<PyArray>() {
        return Ok(own.try_borrow()?.array.clone());
    } else if let Ok(array) = object.cast::<PyUntypedArray>() {
        return ndarray::read(array).map(Array::from);
    } else if object.is_exact_instance_of::<PyTensor>() {
        return Err(PyTypeError::new_err(
            "a symmetric tensor is no array; use `tenloom.symmetric`, or its `to_dense`",
        ));
    } else if holds_traced(object, 0)? {
        let rows =
            object.try_iter()?.map(|row| to_array(&row?, dtype)).collect::<PyResult<Vec<_>>>()?;
        return compute(py, || stack(rows, 0));
    }
    let dtype = dtype.map(|dtype| crate::dtype::to_numpy(py, dtype)).transpose()?;
    ndarray::read(ASARRAY.import(py, "numpy", "asarray")?.call1((object, dtype))?.cast()?)
        .map(Array::from)
}

/// Whether nested lists hold a traced array, which NumPy cannot read.
fn holds_traced(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<bool> {
    if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        for item in object.try_iter()? {
            if holds_traced(&item?, deeper(depth)?)? {
                return Ok(true);
            }
        }
    }
    object.cast_exact::<PyArray>().map_or(Ok(false), |own| Ok(own.try_borrow()?.array.is_traced()))
}

/// An operand of arithmetic. Python's numbers are weakly typed, also as arguments of a compiled function.
#[derive(Clone)]
pub(crate) enum Term {
    Strong(Array),
    Weak(Operand),
}

impl FromPyObject<'_, '_> for Term {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(own) = object.cast_exact::<PyArray>() {
            return Ok(own.try_borrow()?.term());
        }
        number(&object)?.map_or_else(
            || to_array(&object, None).map(Self::Strong),
            |number| Ok(Self::Weak(number)),
        )
    }
}

/// Python's own numbers. NumPy's scalars, some of which are subclasses, have dtypes.
pub(crate) fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<Operand>> {
    Ok(Some(if object.is_exact_instance_of::<PyFloat>() {
        object.extract::<f64>()?.into()
    } else if object.is_exact_instance_of::<PyInt>() {
        let integer = object
            .extract::<i64>()
            .map(Operand::from)
            .or_else(|_| object.extract::<u64>().map(Operand::from));
        integer.or_else(|_| object.extract::<f64>().map(Operand::from))?
    } else if object.is_exact_instance_of::<PyBool>() {
        object.extract::<bool>()?.into()
    } else if object.is_exact_instance_of::<PyComplex>() {
        object.extract::<Complex64>()?.into()
    } else {
        return Ok(None);
    }))
}

impl From<Term> for Operand {
    fn from(term: Term) -> Self {
        match term {
            Term::Strong(array) => array.into(),
            Term::Weak(operand) => operand,
        }
    }
}

impl Term {
    /// The dtype in which this meets another term.
    pub(crate) fn dtype_beside(&self, other: &Self) -> Result<DType> {
        Operand::common_dtype(&[self.clone().into(), other.clone().into()])
    }

    /// The array that this is when it meets another term.
    pub(crate) fn beside(self, other: &Self) -> Result<Array> {
        match &self {
            Self::Strong(array) => Ok(array.clone()),
            Self::Weak(operand) => operand.to_array(self.dtype_beside(other)?),
        }
    }

    /// The term as an array of this dtype, or else of its own.
    pub(crate) fn into_array(self, dtype: Option<DType>) -> Result<Array> {
        let operand = [Operand::from(self)];
        operand[0].to_array(dtype.map_or_else(|| Operand::common_dtype(&operand), Ok)?)
    }

    /// As [`Self::into_array`] for its own dtype, without releasing the GIL.
    pub(crate) fn of_number(py: Python<'_>, number: Operand) -> PyResult<Array> {
        Self::Weak(number).into_array(None).or_raise(py)
    }
}

/// One integer or a sequence of them, such as axes or a shape.
#[derive(Clone, Default)]
pub(crate) struct Integers(pub Vec<i64>);

impl FromPyObject<'_, '_> for Integers {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyInt>() || object.len().is_err() {
            return Ok(Self(vec![object.extract()?]));
        }
        object.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>().map(Self)
    }
}

impl From<Integers> for Axes {
    fn from(axes: Integers) -> Self {
        axes.0.into()
    }
}

/// The arguments of a method such as `reshape`, which are integers or one sequence of them.
pub(crate) fn spread(arguments: &Bound<'_, PyTuple>) -> PyResult<Option<Integers>> {
    match arguments.len() {
        0 => Ok(None),
        1 => arguments.get_item(0)?.extract(),
        _ => arguments.extract(),
    }
}

/// NumPy's functions pass `out=None` to an array's methods. Nothing else can stand there.
pub(crate) enum NoOut {}

impl FromPyObject<'_, '_> for NoOut {
    type Error = PyErr;

    fn extract(_: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Err(PyTypeError::new_err("out must be None; assign the result instead"))
    }
}

/// `None` stands for all axes.
pub(crate) fn all_or(axes: Option<Integers>) -> Axes {
    axes.map_or_else(|| (..).into(), Axes::from)
}

/// Python's `axis` and `keepdims`.
pub(crate) fn reduced(axes: Option<Integers>, are_kept: bool) -> ReducedAxes {
    if are_kept { keepdims(all_or(axes)) } else { all_or(axes).into() }
}

/// Looks up an option that Python spells as a string.
pub(crate) fn choice<T: Copy>(option: &str, given: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value);
    found.ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
        invalid(format!("{option} must be one of {names:?}, not {given:?}"))
    })
}

/// An error that becomes a `ValueError`.
pub(crate) fn invalid(message: impl Into<String>) -> tenloom::Error {
    tenloom::Error::custom(PyValueError::new_err(message.into()))
}
