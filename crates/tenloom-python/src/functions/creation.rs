//! Making arrays.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use tenloom::tensor::Kind;
use tenloom::{Array, Complex64, Result, Shape, s};

use super::functions;
use crate::arguments::{Input, Integers, Term, choice, to_array};
use crate::array::PyArray;
use crate::compute::compute;
use crate::device::{PyDevice, placed};
use crate::dtype::DTypeArg;
use crate::{dlpack, ndarray};

functions! {
    register [asarray, from_dlpack, astype]

    /// `start`, `start + step` and so on, short of `stop`. With one number, the range starts at 0.
    arange(start, /, stop=None, step=Real::Integer(1), *, dtype=None, device=None)
    |start: Real, stop: Option<Real>, step: Real, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        finished(range(stop.map_or([Real::Integer(0), start, step], |stop| [start, stop, step]))?, dtype, device);
    /// `num` evenly spaced values from `start` to `stop`.
    linspace(start, stop, /, num, *, dtype=None, device=None, endpoint=true)
    |start: End, stop: End, num: usize, dtype: Option<DTypeArg>, device: Option<PyDevice>, endpoint: bool| {
        let part = |start, stop| Array::linspace(start, stop, num.saturating_add(usize::from(!endpoint)))?.slice(s![..num]);
        let real = part(start.value.re, stop.value.re)?;
        let is_complex = start.is_complex || stop.is_complex;
        finished(if is_complex { real.complex(part(start.value.im, stop.value.im)?)? } else { real }, dtype, device)
    };
    /// A matrix with ones on the diagonal that lies `k` above the main one.
    eye(n_rows, n_cols=None, /, *, k=0, dtype=None, device=None)
    |n_rows: i64, n_cols: Option<i64>, k: i128, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        finished(Array::eye_with(n_rows, n_cols.unwrap_or(n_rows), k.clamp(-1 << 62, 1 << 62) as i64)?, dtype, device);

    /// An array of one value.
    full(shape, fill_value, dtype=None, *, device=None) |shape: Integers, fill_value: Term, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled(shape.0, fill_value, dtype, device);
    /// An array of zeros.
    zeros(shape, dtype=None, *, device=None) |shape: Integers, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled(shape.0, float(0.0), dtype, device);
    /// An array of ones.
    ones(shape, dtype=None, *, device=None) |shape: Integers, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled(shape.0, float(1.0), dtype, device);
    /// The same as `zeros`.
    empty(shape, dtype=None, *, device=None) |shape: Integers, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled(shape.0, float(0.0), dtype, device);
    /// One value in the shape of `x`, and by default in its dtype and on its device.
    full_like(x, /, fill_value, *, dtype=None, device=None) |x: Input, fill_value: Term, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled_like(&x, fill_value, dtype, device);
    /// As `full_like`, with zeros.
    zeros_like(x, /, *, dtype=None, device=None) |x: Input, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled_like(&x, float(0.0), dtype, device);
    /// As `full_like`, with ones.
    ones_like(x, /, *, dtype=None, device=None) |x: Input, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled_like(&x, float(1.0), dtype, device);
    /// The same as `zeros_like`.
    empty_like(x, /, *, dtype=None, device=None) |x: Input, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        filled_like(&x, float(0.0), dtype, device);

    /// Normal random numbers of mean 0 and variance 1. The same seed gives the same numbers, and it may be traced.
    normal(shape, *, seed, dtype=None, device=None) |shape: Integers, seed: Term, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        placed(Array::normal(shape.0, DTypeArg::or_f64(dtype), seed)?, device);
    /// As `normal`, for numbers that are uniform in [0, 1).
    uniform(shape, *, seed, dtype=None, device=None) |shape: Integers, seed: Term, dtype: Option<DTypeArg>, device: Option<PyDevice>|
        placed(Array::uniform(shape.0, DTypeArg::or_f64(dtype), seed)?, device);

    /// The coordinates of a grid. With `indexing="xy"` the first two axes are exchanged, and with `"ij"` they are not.
    meshgrid(*arrays, indexing="xy") |arrays: Vec<Input>, indexing: &str| {
        let is_swapped = choice("indexing", indexing, &[("xy", true), ("ij", false)])? && arrays.len() > 1;
        let grids = tenloom::meshgrid(arrays)?;
        if is_swapped { grids.iter().map(|grid| grid.swapaxes(0, 1)).collect() } else { Ok(grids) }
    };
    /// Zeroes what lies above the diagonal `k` of the last two axes.
    tril(x, /, k=0) |x: Input, k: i64| x.tril(k);
    /// Zeroes what lies below the diagonal `k` of the last two axes.
    triu(x, /, k=0) |x: Input, k: i64| x.triu(k);
    /// The matrix with a vector on its diagonal `k`, or that diagonal of a matrix.
    diag(x, /, k=0) |x: Input, k: i64| {
        let [above, below] = [k.max(0), k.saturating_neg().max(0)];
        if x.rank() == 1 { x.embed_diagonal()?.pad([(below, above), (above, below)], 0) } else { x.diagonal(k, [-2, -1]) }
    };
}

/// An array from another, from a NumPy array, or from numbers in nested lists.
///
/// A NumPy array is copied, so that later writes to it change nothing here. With `copy=False` its memory is shared.
#[pyfunction]
#[pyo3(signature = (obj, /, dtype=None, *, device=None, copy=None))]
fn asarray<'py>(
    obj: &Bound<'py, PyAny>,
    dtype: Option<DTypeArg>,
    device: Option<PyDevice>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyArray>> {
    let (py, own) = (obj.py(), obj.cast_exact::<PyArray>().ok());
    let needs_copy = || PyValueError::new_err("asarray: this object, dtype or device needs a copy");
    let array = match copy {
        Some(false) if own.is_none() => {
            let shared = py.import("numpy")?.call_method(
                "asarray",
                (obj,),
                Some(&[("copy", false)].into_py_dict(py)?),
            )?;
            ndarray::borrow(shared.cast()?)?.ok_or_else(needs_copy)?.into()
        }
        _ => to_array(obj, dtype.map(|dtype| dtype.0))?,
    };
    let is_as_asked = dtype.is_none_or(|dtype| dtype.0 == array.dtype())
        && device.as_ref().is_none_or(|device| *device == PyDevice::of(array.device()));
    match (own, copy, is_as_asked) {
        (Some(own), None | Some(false), true) if !own.try_borrow()?.is_weak => Ok(own.clone()),
        (_, Some(false), true) => Bound::new(py, PyArray { array, is_weak: false }),
        (_, Some(false), false) => Err(needs_copy()),
        _ => Bound::new(py, PyArray::owning(py, compute(py, || finished(array, dtype, device))?)?),
    }
}

/// An array from one of another library's that is on the host. Its memory is shared where that is possible.
#[pyfunction]
#[pyo3(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack<'py>(
    x: &Bound<'py, PyAny>,
    device: Option<PyDevice>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyArray>> {
    if x.is_exact_instance_of::<PyArray>() {
        return asarray(x, None, device, copy.or(Some(true)));
    }
    let shared = dlpack::import(x)?;
    let can_share =
        device.as_ref().is_none_or(PyDevice::is_cpu) && ndarray::borrow(&shared)?.is_some();
    asarray(&shared, None, device, copy.or(Some(!can_share)))
}

/// The elements in another dtype. Floats truncate and saturate to integers, and complex numbers lose their imaginary part.
#[pyfunction]
#[pyo3(signature = (x, dtype, /, *, copy=true, device=None))]
fn astype<'py>(
    x: &Bound<'py, PyAny>,
    dtype: DTypeArg,
    copy: bool,
    device: Option<PyDevice>,
) -> PyResult<Bound<'py, PyArray>> {
    asarray(x, Some(dtype), device, copy.then_some(true))
}

fn finished(array: Array, dtype: Option<DTypeArg>, device: Option<PyDevice>) -> Result<Array> {
    placed(array.astype(dtype.map_or(array.dtype(), |dtype| dtype.0))?, device)
}

fn float(value: f64) -> Term {
    Term::Weak(value.into())
}

fn filled(
    shape: impl Into<Shape>,
    value: Term,
    dtype: Option<DTypeArg>,
    device: Option<PyDevice>,
) -> Result<Array> {
    Array::full(shape, placed(value.into_array(dtype.map(|dtype| dtype.0))?, device)?)
}

fn filled_like(
    x: &Array,
    value: Term,
    dtype: Option<DTypeArg>,
    device: Option<PyDevice>,
) -> Result<Array> {
    filled(
        x.dims(),
        value,
        dtype.or(Some(DTypeArg(x.dtype()))),
        device.or(x.device().cloned().map(PyDevice)),
    )
}

#[derive(Clone, Copy, FromPyObject)]
pub(crate) enum Real {
    #[pyo3(annotation = "int")]
    Integer(i128),
    #[pyo3(annotation = "float")]
    Float(f64),
}

fn range(numbers: [Real; 3]) -> Result<Array> {
    if let [Real::Integer(start), Real::Integer(stop), Real::Integer(step)] = numbers {
        if let [Ok(start), Ok(stop), Ok(step)] = [start, stop, step].map(i64::try_from) {
            return Array::arange_by(start, stop, step);
        } else if let [Ok(start), Ok(stop), Ok(step)] = [start, stop, step].map(u64::try_from) {
            return Array::arange_by(start, stop, step);
        }
    }
    let [start, stop, step] = numbers.map(|number| match number {
        Real::Integer(integer) => integer as f64,
        Real::Float(float) => float,
    });
    Array::arange_by(start, stop, step)
}

/// An end of a `linspace`.
pub(crate) struct End {
    value: Complex64,
    is_complex: bool,
}

impl FromPyObject<'_, '_> for End {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let is_complex =
            to_array(&object, None).is_ok_and(|array| array.dtype().kind() == Kind::Complex);
        Ok(Self { value: object.extract()?, is_complex })
    }
}
