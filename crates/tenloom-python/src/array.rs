//! The class `tenloom.Array`.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "the code that PyO3 generates within a macro counts as ours"
)]

use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::basic::CompareOp;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use tenloom::tensor::Kind;
use tenloom::{Array, Ddof, Operand, Result};

use crate::arguments::{Integers, NoOut, Term, all_or, reduced, spread};
use crate::compute::compute;
use crate::device::{PyDevice, placed};
use crate::dtype::{self, DTypeArg};
use crate::errors::OrRaise;
use crate::functions::elementwise::divided;
use crate::functions::reduction::in_dtype;
use crate::indexing::Key;
use crate::{dlpack, ndarray};

/// The versions of the array API standard that the package follows.
const API_VERSIONS: [&str; 5] = ["2021.12", "2022.12", "2023.12", "2024.12", "2025.12"];

/// An array of the Python array API standard. Make one with `asarray`.
///
/// It is a value: `x[key] = y` gives `x` new elements, and changes no other array, not even one that `x` is a slice of.
/// Under `jit`, `grad` and `vmap` it is traced, and cannot become a NumPy array or a float.
#[pyclass(name = "Array", module = "tenloom", weakref)]
pub(crate) struct PyArray {
    pub array: Array,
    /// Whether it stands for one of Python's numbers.
    pub is_weak: bool,
}

impl PyArray {
    /// A result, which must not share the memory of a NumPy array that it came from.
    pub(crate) fn owning(py: Python<'_>, array: Array) -> PyResult<Self> {
        let array = if array.is_foreign() { compute(py, || array.into_owned())? } else { array };
        Ok(Self { array, is_weak: false })
    }

    pub(crate) fn term(&self) -> Term {
        if self.is_weak {
            Term::Weak(Operand::weak(self.array.clone()))
        } else {
            Term::Strong(self.array.clone())
        }
    }
}

/// An array as the receiver of a method. It is not borrowed meanwhile, so another thread may assign to it.
type This<'a, 'py> = &'a Bound<'py, PyArray>;

fn unary(
    this: This<'_, '_>,
    function: impl FnOnce(&Array) -> Result<Array> + Send,
) -> PyResult<PyArray> {
    let array = this.try_borrow()?.array.clone();
    PyArray::owning(this.py(), compute(this.py(), move || function(&array))?)
}

/// An operator on weak numbers gives a weak number, as it does in Python.
fn operator(
    py: Python<'_>,
    [x, y]: [Term; 2],
    function: fn(Term, Term) -> Result<Array>,
) -> PyResult<PyArray> {
    let is_weak = matches!((&x, &y), (Term::Weak(_), Term::Weak(_)));
    Ok(PyArray { is_weak, ..PyArray::owning(py, compute(py, move || function(x, y))?)? })
}

fn term(this: This<'_, '_>) -> PyResult<Term> {
    Ok(this.try_borrow()?.term())
}

/// The values, also of an array that is being differentiated.
fn values<'py>(this: This<'_, 'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let array = this.try_borrow()?.array.clone();
    ndarray::lend(this.py(), compute(this.py(), || array.to_tensor())?)
}

/// As [`values`], for a conversion that may happen without the user's knowing.
pub(crate) fn untraced_values<'py>(this: This<'_, 'py>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let array = this.try_borrow()?.array.clone();
    if array.is_traced() && array.dtype().is_inexact() {
        return Err(PyTypeError::new_err(
            "a traced array cannot become a NumPy array or a float, which would lose its derivative; use tenloom's functions on it",
        ));
    }
    values(this)
}

macro_rules! methods {
    (
        operators { $($forward:ident $reflected:ident $function:expr;)+ }
        reductions { $($reduction:ident)+ }
        spreads { $($spread:ident $spread_with:ident;)+ }
        $($rest:tt)+
    ) => {
        #[pymethods]
        impl PyArray {
            $(
                fn $forward(this: &Bound<'_, Self>, other: Term) -> PyResult<Self> {
                    operator(this.py(), [term(this)?, other], $function)
                }

                fn $reflected(this: &Bound<'_, Self>, other: Term) -> PyResult<Self> {
                    operator(this.py(), [other, term(this)?], $function)
                }
            )+
            $(
                /// As the function of this name.
                #[pyo3(signature = (axis=None, *, dtype=None, out=None, keepdims=false))]
                fn $reduction(this: &Bound<'_, Self>, axis: Option<Integers>, dtype: Option<DTypeArg>, out: Option<NoOut>, keepdims: bool) -> PyResult<Self> {
                    _ = out;
                    unary(this, |x| in_dtype(x, dtype, |x| x.$reduction(reduced(axis, keepdims))))
                }
            )+
            $(
                /// As the function of this name, with NumPy's `ddof` for its `correction`.
                #[pyo3(signature = (axis=None, *, dtype=None, out=None, ddof=0, keepdims=false))]
                fn $spread(this: &Bound<'_, Self>, axis: Option<Integers>, dtype: Option<DTypeArg>, out: Option<NoOut>, ddof: usize, keepdims: bool) -> PyResult<Self> {
                    _ = out;
                    unary(this, |x| in_dtype(x, dtype, |x| x.$spread_with(reduced(axis, keepdims), Ddof(ddof))))
                }
            )+
            $($rest)+
        }
    };
}

methods! {
    operators {
        __add__ __radd__ |x, y| x.beside(&y)?.add(y);
        __sub__ __rsub__ |x, y| x.beside(&y)?.subtract(y);
        __mul__ __rmul__ |x, y| x.beside(&y)?.multiply(y);
        __truediv__ __rtruediv__ divided;
        __floordiv__ __rfloordiv__ |x, y| x.beside(&y)?.floor_divide(y);
        __mod__ __rmod__ |x, y| x.beside(&y)?.remainder(y);
        __and__ __rand__ |x, y| x.beside(&y)?.bitwise_and(y);
        __or__ __ror__ |x, y| x.beside(&y)?.bitwise_or(y);
        __xor__ __rxor__ |x, y| x.beside(&y)?.bitwise_xor(y);
        __lshift__ __rlshift__ |x, y| x.beside(&y)?.left_shift(y);
        __rshift__ __rrshift__ |x, y| x.beside(&y)?.right_shift(y);
        __matmul__ __rmatmul__ |x, y| x.into_array(None)?.matmul(&y.into_array(None)?);
    }
    reductions { sum prod mean max min any all argmax argmin }
    spreads { var var_with; std std_with; }

    /// NumPy's operators leave the work to an operand with a higher priority than theirs.
    #[classattr]
    fn __array_priority__() -> f64 {
        100.0
    }

    fn __pow__(this: &Bound<'_, Self>, other: Term, modulus: Option<Term>) -> PyResult<Self> {
        power(this.py(), [term(this)?, other], modulus)
    }

    fn __rpow__(this: &Bound<'_, Self>, other: Term, modulus: Option<Term>) -> PyResult<Self> {
        power(this.py(), [other, term(this)?], modulus)
    }

    fn __richcmp__(this: &Bound<'_, Self>, other: Term, comparison: CompareOp) -> PyResult<Self> {
        operator(this.py(), [term(this)?, other], match comparison {
            CompareOp::Eq => |x, y| x.beside(&y)?.equal(y),
            CompareOp::Ne => |x, y| x.beside(&y)?.not_equal(y),
            CompareOp::Lt => |x, y| x.beside(&y)?.less(y),
            CompareOp::Le => |x, y| x.beside(&y)?.less_equal(y),
            CompareOp::Gt => |x, y| x.beside(&y)?.greater(y),
            CompareOp::Ge => |x, y| x.beside(&y)?.greater_equal(y),
        })
    }

    fn __neg__(this: &Bound<'_, Self>) -> PyResult<Self> {
        Ok(Self { array: unary(this, Array::negative)?.array, is_weak: this.try_borrow()?.is_weak })
    }

    fn __abs__(this: &Bound<'_, Self>) -> PyResult<Self> {
        Ok(Self { array: unary(this, Array::abs)?.array, is_weak: this.try_borrow()?.is_weak })
    }

    fn __pos__(this: &Bound<'_, Self>) -> PyResult<Self> {
        Ok(Self { array: Self::copy(this)?.array, is_weak: this.try_borrow()?.is_weak })
    }

    fn __invert__(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::invert)
    }

    /// The type of the elements, as a NumPy dtype.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        dtype::to_numpy(py, self.array.dtype())
    }

    /// Where the array is.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice::of(self.array.device())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.array.rank()
    }

    /// The extents. Under `jit`, the function is traced again when one of them changes, and one that depends on values is `None`.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.dims().iter().map(|extent| extent.value().ok()))
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> Option<usize> {
        self.array.size().value().ok()
    }

    /// The number of bytes that its elements take in a contiguous array.
    #[getter]
    fn nbytes(&self) -> Option<usize> {
        self.size()?.checked_mul(self.array.dtype().size())
    }

    /// The array with its axes in reverse order.
    #[getter(T)]
    fn reversed_axes(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, |x| x.transpose(..))
    }

    /// The transpose of the last two axes.
    #[getter(mT)]
    fn transposed_matrices(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, |x| x.swapaxes(-1, -2))
    }

    /// The real part.
    #[getter]
    fn real(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::real)
    }

    /// The imaginary part.
    #[getter]
    fn imag(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::imag)
    }

    /// The complex conjugate.
    fn conj(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::conj)
    }

    /// The complex conjugate.
    fn conjugate(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::conj)
    }

    /// An array with the same elements. Assigning to one leaves the other alone.
    fn copy(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, |x| Ok(x.clone()))
    }

    /// The elements in another dtype. Arrays are values, so `copy` has no effect.
    #[pyo3(signature = (dtype, *, copy=true))]
    fn astype(this: &Bound<'_, Self>, dtype: DTypeArg, copy: bool) -> PyResult<Self> {
        _ = copy;
        unary(this, |x| x.astype(dtype.0))
    }

    /// The elements in row-major order under another shape. One extent may be -1.
    #[pyo3(signature = (*shape))]
    fn reshape(this: &Bound<'_, Self>, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let Integers(shape) = spread(shape)?.unwrap_or_default();
        unary(this, |x| x.reshape(shape))
    }

    /// The axes in this order, or else reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(this: &Bound<'_, Self>, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let axes = all_or(spread(axes)?);
        unary(this, |x| x.transpose(axes))
    }

    /// Exchanges two axes.
    fn swapaxes(this: &Bound<'_, Self>, axis1: i64, axis2: i64) -> PyResult<Self> {
        unary(this, |x| x.swapaxes(axis1, axis2))
    }

    /// The sum of the diagonal of the first two axes.
    fn trace(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, |x| x.diagonal(0, [0, 1])?.sum(-1))
    }

    /// As the function of this name.
    fn dot<'py>(this: &Bound<'py, Self>, other: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("tenloom")?.call_method1("dot", (this, other))
    }

    /// The elements in row-major order, along one axis.
    fn ravel(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::ravel)
    }

    /// The elements in row-major order, along one axis.
    fn flatten(this: &Bound<'_, Self>) -> PyResult<Self> {
        unary(this, Array::ravel)
    }

    /// Removes these axes, or else all of extent 1.
    #[pyo3(signature = (axis=None))]
    fn squeeze(this: &Bound<'_, Self>, axis: Option<Integers>) -> PyResult<Self> {
        unary(this, |x| x.squeeze(all_or(axis)))
    }

    /// The same array on a device. Whatever is computed from it is computed there.
    #[pyo3(signature = (device, /, *, stream=None))]
    fn to_device(this: &Bound<'_, Self>, device: PyDevice, stream: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        if stream.is_some() {
            return Err(PyValueError::new_err("to_device: tenloom takes no stream"));
        }
        unary(this, |x| placed(x.clone(), Some(device)))
    }

    /// The only element, as a Python number. It has no derivative.
    fn item<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        values(this)?.call_method0("item")
    }

    /// The elements, as nested lists of Python numbers. They have no derivative.
    fn tolist<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        values(this)?.call_method0("tolist")
    }

    fn __getitem__(this: &Bound<'_, Self>, key: Key) -> PyResult<Self> {
        unary(this, |x| key.read(x))
    }

    fn __setitem__(this: &Bound<'_, Self>, key: Key, value: Term) -> PyResult<()> {
        let own = term(this)?;
        let (dtype, common) = (this.try_borrow()?.array.dtype(), own.dtype_beside(&value).or_raise(this.py())?);
        if common.kind() == Kind::Complex && dtype.kind() != Kind::Complex {
            return Err(PyTypeError::new_err(format!("an array of {dtype} cannot hold complex numbers")));
        }
        let written = unary(this, |x| key.write(x, &value.into_array(Some(dtype))?))?;
        this.try_borrow_mut().map(|mut this| *this = written).map_err(PyErr::from)
    }

    fn __contains__(this: &Bound<'_, Self>, value: Term) -> PyResult<bool> {
        let own = term(this)?;
        compute(this.py(), || own.beside(&value)?.equal(value)?.any(..)?.item())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        let dims = self.array.dims();
        dims.first().ok_or_else(|| PyTypeError::new_err("an array of rank 0 has no length"))?.value().or_raise(py)
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let builtins = this.py().import("builtins")?;
        let positions = builtins.call_method1("range", (this.len()?,))?;
        builtins.call_method1("map", (this.getattr("__getitem__")?, positions))
    }

    fn __bool__(this: &Bound<'_, Self>) -> PyResult<bool> {
        values(this)?.is_truthy()
    }

    fn __int__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        values(this)?.call_method0("__int__")
    }

    #[pyo3(signature = (ndigits=None, /))]
    fn __round__<'py>(this: &Bound<'py, Self>, ndigits: Option<i32>) -> PyResult<Bound<'py, PyAny>> {
        untraced_values(this)?.call_method0("item")?.call_method1("__round__", PyTuple::new(this.py(), ndigits)?)
    }

    fn __index__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        values(this)?.call_method0("__index__")
    }

    fn __float__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        untraced_values(this)?.call_method0("__float__")
    }

    fn __complex__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        untraced_values(this)?.call_method0("__complex__")
    }

    /// The elements as a NumPy array, which is read-only unless it is a copy.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(this: &Bound<'py, Self>, dtype: Option<Bound<'py, PyAny>>, copy: Option<bool>) -> PyResult<Bound<'py, PyAny>> {
        let options = [("copy", copy)].into_py_dict(this.py())?;
        this.py().import("numpy")?.call_method("array", (untraced_values(this)?, dtype), Some(&options))
    }

    /// A DLPack capsule of the elements on the host. They are shared if the consumer can take them as read-only.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let options = PyDict::new(this.py());
        options.set_item("stream", stream)?;
        options.set_item("max_version", max_version)?;
        options.set_item("dl_device", dl_device)?;
        dlpack::export(this, &options, max_version.map_or(0, |(major, _)| major), copy)
    }

    /// The host, through which the arrays of every device are exchanged.
    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::CPU
    }

    /// The module `tenloom`.
    #[pyo3(signature = (*, api_version=None))]
    fn __array_namespace__<'py>(&self, py: Python<'py>, api_version: Option<&str>) -> PyResult<Bound<'py, PyModule>> {
        match api_version {
            Some(version) if !API_VERSIONS.contains(&version) => {
                Err(PyValueError::new_err(format!("the array API versions are {API_VERSIONS:?}, not {version:?}")))
            }
            _ => py.import("tenloom"),
        }
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyUntypedArray>,))> {
        Ok((this.py().import("tenloom")?.getattr("asarray")?, (untraced_values(this)?,)))
    }

    fn __copy__(this: &Bound<'_, Self>) -> PyResult<Self> {
        Self::__pos__(this)
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: &Bound<'_, Self>, _memo: Bound<'_, PyAny>) -> PyResult<Self> {
        Self::__pos__(this)
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let Ok(values) = values(this) else { return Self::__str__(this) };
        // NumPy's name for its arrays is as long as ours, so its indentation fits.
        Ok(values.repr()?.to_str()?.replacen("array", "Array", 1))
    }

    fn __str__(this: &Bound<'_, Self>) -> PyResult<String> {
        let array = this.try_borrow()?.array.clone();
        values(this).map_or_else(|_| compute(this.py(), || Ok(array.to_string())), |values| Ok(values.to_string()))
    }

    fn __format__<'py>(this: &Bound<'py, Self>, format: &str) -> PyResult<String> {
        if format.is_empty() { Self::__str__(this) } else { values(this)?.call_method1("__format__", (format,))?.extract() }
    }
}

fn power(py: Python<'_>, operands: [Term; 2], modulus: Option<Term>) -> PyResult<PyArray> {
    if modulus.is_some() {
        return Err(PyTypeError::new_err("pow: an array's power takes no modulus"));
    }
    operator(py, operands, |x, y| x.beside(&y)?.pow(y))
}
