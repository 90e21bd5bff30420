//! The class `SymmetricTensor`.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use tenloom::Result;
use tenloom::symmetric::SymmetricTensor;

use super::legs::{PyCharge, PyLeg};
use crate::arguments::{Input, Integers, Term, all_or, spread};
use crate::compute::compute;
use crate::device::{PyDevice, placed};
use crate::dtype::{self, DTypeArg};
use crate::tree::Node;

/// A tensor that stores only the blocks that its legs and its total charge allow. It is a leaf of the trees that
/// `jit`, `grad` and the solvers take.
#[pyclass(name = "SymmetricTensor", module = "tenloom.symmetric", frozen, from_py_object)]
#[derive(Clone)]
pub(crate) struct PyTensor(pub SymmetricTensor);

impl PyTensor {
    /// A result, which must not share the memory of a NumPy array that it came from.
    pub(crate) fn owning(py: Python<'_>, tensor: SymmetricTensor) -> PyResult<Self> {
        if tensor.data().is_foreign() {
            return compute(py, || tensor.with_data(tensor.data().clone().into_owned()?)).map(Self);
        }
        Ok(Self(tensor))
    }
}

impl AsRef<SymmetricTensor> for PyTensor {
    fn as_ref(&self) -> &SymmetricTensor {
        &self.0
    }
}

fn tree<T: Into<Node>>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<Node> {
    compute(py, || work().map(Into::into))
}

#[pymethods]
impl PyTensor {
    /// NumPy's operators leave the work to this class.
    #[classattr]
    fn __array_ufunc__() {}

    /// A tensor of zeros. The total charge is neutral by default.
    #[staticmethod]
    #[pyo3(signature = (legs, charge=None, *, dtype=None))]
    fn zeros(
        py: Python<'_>,
        legs: Vec<PyLeg>,
        charge: Option<PyCharge>,
        dtype: Option<DTypeArg>,
    ) -> PyResult<Node> {
        tree(py, || {
            SymmetricTensor::zeros(legs, PyCharge::or_neutral(charge), DTypeArg::or_f64(dtype))
        })
    }

    /// A tensor whose blocks are normal random numbers.
    #[staticmethod]
    #[pyo3(signature = (legs, charge=None, *, seed, dtype=None))]
    fn normal(
        py: Python<'_>,
        legs: Vec<PyLeg>,
        charge: Option<PyCharge>,
        seed: Term,
        dtype: Option<DTypeArg>,
    ) -> PyResult<Node> {
        tree(py, || {
            SymmetricTensor::normal(
                legs,
                PyCharge::or_neutral(charge),
                DTypeArg::or_f64(dtype),
                seed,
            )
        })
    }

    /// The identity on a leg and its dual.
    #[staticmethod]
    fn eye(py: Python<'_>, leg: PyLeg) -> PyResult<Node> {
        tree(py, || SymmetricTensor::eye(&leg.0))
    }

    /// The blocks of a dense array. An element outside them that is not zero is an error.
    #[staticmethod]
    fn from_dense(
        py: Python<'_>,
        legs: Vec<PyLeg>,
        charge: Option<PyCharge>,
        array: Input,
    ) -> PyResult<Node> {
        tree(py, || SymmetricTensor::from_dense(legs, PyCharge::or_neutral(charge), &array))
    }

    /// As `from_dense`, dropping whatever lies outside the blocks.
    #[staticmethod]
    fn project(
        py: Python<'_>,
        legs: Vec<PyLeg>,
        charge: Option<PyCharge>,
        array: Input,
    ) -> PyResult<Node> {
        tree(py, || SymmetricTensor::project(legs, PyCharge::or_neutral(charge), &array))
    }

    /// The tensor that `to_arrays` took apart.
    #[staticmethod]
    fn from_arrays(py: Python<'_>, legs: Input, data: Input) -> PyResult<Node> {
        tree(py, || SymmetricTensor::from_arrays([legs.0, data.0]))
    }

    /// Two plain arrays that hold the whole tensor, in the format of its files.
    fn to_arrays(&self, py: Python<'_>) -> PyResult<Node> {
        tree(py, || self.0.to_arrays().map(Vec::from))
    }

    /// The dense array, with zeros outside the blocks.
    fn to_dense(&self, py: Python<'_>) -> PyResult<Node> {
        tree(py, || self.0.to_dense())
    }

    /// The same tensor on a device.
    fn to_device(&self, py: Python<'_>, device: PyDevice) -> PyResult<Node> {
        tree(py, || self.0.with_data(placed(self.0.data().clone(), Some(device))?))
    }

    /// Each block, by the charges of its legs.
    fn blocks<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let entry = |(charges, block): (Vec<_>, _)| {
            Ok((PyTuple::new(py, charges.into_iter().map(PyCharge))?, Node::Array(block)))
        };
        compute(py, || self.0.blocks())?
            .into_iter()
            .map(entry)
            .collect::<PyResult<Vec<_>>>()?
            .into_py_dict(py)
    }

    /// The legs.
    #[getter]
    fn legs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.legs().iter().cloned().map(PyLeg))
    }

    /// The total charge.
    #[getter]
    fn charge(&self) -> PyCharge {
        PyCharge(self.0.charge().clone())
    }

    /// The number of legs.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.rank()
    }

    /// The sizes of the legs.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.legs().iter().map(|leg| leg.size()))
    }

    /// The type of the elements.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.0.dtype())
    }

    /// The elements of all blocks, in one vector.
    #[getter]
    fn data(&self) -> Node {
        self.0.data().clone().into()
    }

    /// The same blocks with another `data`.
    fn with_data(&self, py: Python<'_>, data: Input) -> PyResult<Node> {
        tree(py, || self.0.with_data(data.0))
    }

    /// The elements in another dtype.
    fn astype(&self, py: Python<'_>, dtype: DTypeArg) -> PyResult<Node> {
        tree(py, || self.0.astype(dtype.0))
    }

    /// The complex conjugate, whose legs are the duals.
    fn conj(&self, py: Python<'_>) -> PyResult<Node> {
        tree(py, || self.0.conj())
    }

    /// The legs in this order, or else reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Node> {
        let order = all_or(spread(axes)?);
        tree(axes.py(), || self.0.transpose(order))
    }

    /// The adjoint of the map from the other legs to the `left` ones. Its products with this tensor are positive, also for fermions.
    fn adjoint(&self, py: Python<'_>, left: Integers) -> PyResult<Node> {
        tree(py, || self.0.adjoint(left))
    }

    /// Makes a fused leg a plain one of the same sectors.
    fn forget_parts(&self, py: Python<'_>, axis: i64) -> PyResult<Node> {
        tree(py, || self.0.forget_parts(axis))
    }

    /// Merges some legs into one, which remembers its parts.
    fn fuse_axes(&self, py: Python<'_>, axes: Integers) -> PyResult<Node> {
        tree(py, || self.0.fuse_axes(axes))
    }

    /// Replaces a fused leg by its parts.
    fn split_axis(&self, py: Python<'_>, axis: i64) -> PyResult<Node> {
        tree(py, || self.0.split_axis(axis))
    }

    /// Negates the blocks in which these legs hold an odd number of fermions.
    fn twist(&self, py: Python<'_>, axes: Integers) -> PyResult<Node> {
        tree(py, || self.0.twist(axes))
    }

    /// Multiplies each index of a leg by an element of a vector.
    fn scale_axis(&self, py: Python<'_>, axis: i64, weights: Input) -> PyResult<Node> {
        tree(py, || self.0.scale_axis(axis, &weights))
    }

    /// The Frobenius norm.
    fn norm(&self, py: Python<'_>) -> PyResult<Node> {
        tree(py, || self.0.norm())
    }

    /// The sum of `conj(self) * other` over all elements.
    fn vdot(&self, py: Python<'_>, other: Self) -> PyResult<Node> {
        tree(py, || self.0.vdot(&other.0))
    }

    fn __add__(&self, py: Python<'_>, other: Self) -> PyResult<Node> {
        tree(py, || self.0.add(&other.0))
    }

    fn __sub__(&self, py: Python<'_>, other: Self) -> PyResult<Node> {
        tree(py, || self.0.subtract(&other.0))
    }

    fn __mul__(&self, py: Python<'_>, factor: Term) -> PyResult<Node> {
        tree(py, || self.0.multiply(factor))
    }

    fn __rmul__(&self, py: Python<'_>, factor: Term) -> PyResult<Node> {
        self.__mul__(py, factor)
    }

    fn __truediv__(&self, py: Python<'_>, divisor: Term) -> PyResult<Node> {
        tree(py, || self.0.divide(divisor))
    }

    fn __neg__(&self, py: Python<'_>) -> PyResult<Node> {
        tree(py, || self.0.negative())
    }

    fn __float__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_dense(py)?.into_pyobject(py)?.call_method0("__float__")
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.to_dense(py)?.into_pyobject(py)?.call_method0("__complex__")
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Node)> {
        Ok((py.get_type::<Self>().getattr("from_arrays")?, self.to_arrays(py)?))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        compute(py, || Ok(self.0.to_string()))
    }
}
