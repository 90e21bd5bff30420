//! The package's dtypes are NumPy's.

use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use tenloom::DType;
use tenloom::tensor::Kind;

/// NumPy's letter for each kind.
const KINDS: [(u8, Kind); 5] = [
    (b'b', Kind::Bool),
    (b'i', Kind::Signed),
    (b'u', Kind::Unsigned),
    (b'f', Kind::Float),
    (b'c', Kind::Complex),
];

/// Anything that `numpy.dtype` takes.
#[derive(Clone, Copy)]
pub(crate) struct DTypeArg(pub DType);

impl DTypeArg {
    pub(crate) fn or_f64(given: Option<Self>) -> DType {
        given.map_or(DType::F64, |given| given.0)
    }
}

impl FromPyObject<'_, '_> for DTypeArg {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        from_numpy(&PyArrayDescr::new(object.py(), object)?).map(Self)
    }
}

pub(crate) fn from_numpy(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let kind = KINDS.iter().find(|(letter, _)| *letter == dtype.kind());
    match kind.and_then(|&(_, kind)| DType::from_kind(kind, dtype.itemsize())) {
        Some(own) => Ok(own),
        None if dtype.getattr("name")?.eq("bfloat16")? => Ok(DType::BF16),
        None => Err(PyTypeError::new_err(format!("tenloom has no arrays of dtype {dtype}"))),
    }
}

/// `bfloat16` needs the package `ml_dtypes`, which comes with JAX.
pub(crate) fn to_numpy(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::PRIMITIVES.len()] =
        [const { PyOnceLock::new() }; _];

    let position = DType::PRIMITIVES.iter().position(|&other| other == dtype);
    let letter = KINDS.iter().find(|(_, kind)| *kind == dtype.kind());
    let (Some(position), Some(&(letter, _))) = (position, letter) else {
        return Err(PyTypeError::new_err(format!("NumPy has no dtype for {dtype}")));
    };
    let make = || match dtype {
        DType::BF16 => PyArrayDescr::new(py, py.import("ml_dtypes")?.getattr("bfloat16")?),
        _ => PyArrayDescr::new(py, format!("{}{}", char::from(letter), dtype.size())),
    };
    Ok(KNOWN[position].get_or_try_init(py, || make().map(Bound::unbind))?.bind(py).clone())
}
