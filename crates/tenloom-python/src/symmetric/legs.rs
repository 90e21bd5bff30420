//! Charges and legs.

use std::num::NonZeroU32;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tenloom::DType;
use tenloom::symmetric::{self, Charge, Direction, Leg, SymmetricTensor, ToCharge};

use super::PyTensor;
use crate::arguments::choice;
use crate::errors::OrRaise;

/// An element of an abelian group. Make one with `U1`, `Z` or `Fermionic`. A tuple of charges stands for their product.
#[pyclass(name = "Charge", module = "tenloom.symmetric", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(crate) struct PyCharge(pub Charge);

#[pymethods]
impl PyCharge {
    /// The quantum numbers.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, Vec::from_iter(self.0.values()))
    }

    /// It pickles as a tensor that has it.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (PyTensor,))> {
        let holder =
            SymmetricTensor::zeros([] as [Leg; 0], self.0.clone(), DType::F64).or_raise(py)?;
        Ok((py.import("operator")?.call_method1("attrgetter", ("charge",))?, (PyTensor(holder),)))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

impl FromPyObject<'_, '_> for PyCharge {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let single = |object: &Bound<'_, PyAny>| match object.cast::<Self>() {
            Ok(charge) => Ok(charge.get().0.clone()),
            Err(_) => Err(PyTypeError::new_err(format!(
                "a charge is U1(n), Z(modulus, n) or a tuple of them, not {object:?}"
            ))),
        };
        match object.cast::<PyTuple>() {
            Ok(factors) => Ok(Self(
                factors.iter().map(|it| single(&it)).collect::<PyResult<Vec<_>>>()?.to_charge(),
            )),
            Err(_) => single(&object).map(Self),
        }
    }
}

impl PyCharge {
    pub(crate) fn or_neutral(given: Option<Self>) -> Charge {
        given.map_or_else(Charge::neutral, |given| given.0)
    }
}

/// A charge of the group of the integers.
#[pyfunction(name = "U1", signature = (value, /))]
pub(crate) fn u1(value: i64) -> PyCharge {
    PyCharge(symmetric::U1(value).to_charge())
}

/// A charge of the group of the integers modulo `modulus`.
#[pyfunction(name = "Z", signature = (modulus, value, /))]
pub(crate) fn cyclic(modulus: u32, value: i64) -> PyResult<PyCharge> {
    let modulus = NonZeroU32::new(modulus)
        .ok_or_else(|| PyValueError::new_err("Z: the modulus must not be 0"))?;
    Ok(PyCharge(Charge::cyclic(value, modulus)))
}

/// The same charge, whose numbers count fermions.
#[pyfunction(name = "Fermionic", signature = (charge, /))]
pub(crate) fn fermionic(charge: PyCharge) -> PyCharge {
    PyCharge(symmetric::Fermionic(charge.0).to_charge())
}

/// An axis of a symmetric tensor: a direction, `"out"` or `"in"`, and the number of indices of each charge, in order.
#[pyclass(name = "Leg", module = "tenloom.symmetric", frozen, eq, from_py_object)]
#[derive(Clone, PartialEq)]
pub(crate) struct PyLeg(pub Leg);

#[pymethods]
impl PyLeg {
    #[new]
    fn new(direction: &str, sectors: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (py, sectors) = (sectors.py(), sectors.items().extract::<Vec<(PyCharge, usize)>>()?);
        let direction =
            choice("direction", direction, &[("out", Direction::Out), ("in", Direction::In)])
                .or_raise(py)?;
        Leg::new(direction, sectors.into_iter().map(|(charge, size)| (charge.0, size)))
            .map(Self)
            .or_raise(py)
    }

    /// The leg that this one contracts with.
    fn dual(&self) -> Self {
        Self(self.0.dual())
    }

    /// `"out"` or `"in"`.
    #[getter]
    fn direction(&self) -> &'static str {
        if self.0.direction() == Direction::Out { "out" } else { "in" }
    }

    /// The number of indices of each charge.
    #[getter]
    fn sectors<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let pairs =
            self.0.sectors().iter().map(|sector| (PyCharge(sector.charge.clone()), sector.size));
        pyo3::types::IntoPyDict::into_py_dict(pairs, py)
    }

    /// The number of indices.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// It pickles as a tensor that has it.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (PyTensor,))> {
        let holder =
            SymmetricTensor::zeros([&self.0], Charge::neutral(), DType::F64).or_raise(py)?;
        Ok((py.get_type::<Self>().getattr("_first_of")?, (PyTensor(holder),)))
    }

    #[staticmethod]
    fn _first_of(tensor: PyTensor) -> Option<Self> {
        tensor.0.legs().first().cloned().map(Self)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

impl AsRef<Leg> for PyLeg {
    fn as_ref(&self) -> &Leg {
        &self.0
    }
}
