//! The class of compiled functions.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use tenloom::{Jit, Result, jit};

use crate::compute::{call_back, compute};
use crate::device::PyDevice;
use crate::shutdown;
use crate::tree::{Node, Numbers};

/// The positional arguments, and the keywords if there are any.
type Arguments = (Node, Option<Node>);
type Function = Box<dyn Fn(Arguments) -> Result<Node> + Send + Sync>;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyJit>()
}

/// A function with its cache of programs; see `tenloom.jit`.
#[pyclass(name = "Jit", module = "tenloom._native", frozen, dict, weakref)]
struct PyJit {
    function: Arc<Py<PyAny>>,
    device: Option<PyDevice>,
    compiled: Jit<Arguments, Node, Function>,
}

#[pymethods]
impl PyJit {
    #[new]
    fn new(function: Py<PyAny>, device: Option<PyDevice>) -> Self {
        let function = Arc::new(function);
        let traced = function.clone();
        let compiled: Jit<_, _, Function> =
            jit(Box::new(move |(positional, keywords): Arguments| {
                call_back(|py| {
                    let keywords = keywords
                        .map(|it| Ok::<_, PyErr>(it.into_pyobject(py)?.cast_into()?))
                        .transpose()?;
                    let positional = positional.into_pyobject(py)?.cast_into()?;
                    let result = shutdown::call(traced.bind(py), &positional, keywords.as_ref())?;
                    Node::new(&result, Numbers::Strong)
                })
            }));
        let device = device.filter(|device| !device.is_cpu());
        Self {
            function,
            compiled: device.iter().fold(compiled, |compiled, device| compiled.on(&device.0)),
            device,
        }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Node> {
        let arguments = trees(args, kwargs)?;
        compute(args.py(), || self.compiled.call(arguments))
    }

    /// The kernels that a call with these arguments runs, and the memory that it takes. Nothing is computed.
    #[pyo3(signature = (*args, **kwargs))]
    fn explain(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<String> {
        let arguments = trees(args, kwargs)?;
        compute(args.py(), || Ok(self.compiled.explain(arguments)?.to_string()))
    }

    /// As a decorator it has taken its function's name, so it pickles by that. Otherwise it pickles as the function does.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        let named = || {
            let (module, name) = (this.getattr("__module__")?, this.getattr("__qualname__")?);
            let found = py
                .import("pkgutil")?
                .call_method1("resolve_name", (format!("{module}:{name}"),))?;
            PyResult::Ok(found.is(this).then_some(name))
        };
        match named() {
            Ok(Some(name)) => Ok(name),
            _ => (this.get_type(), (&*own.function, own.device.clone())).into_bound_py_any(py),
        }
    }

    /// It binds to an instance as a function does.
    fn __get__<'py>(
        this: &Bound<'py, Self>,
        instance: Option<Bound<'py, PyAny>>,
        _owner: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let bound =
            |instance| this.py().import("types")?.call_method1("MethodType", (this, instance));
        instance.map_or_else(|| Ok(this.clone().into_any()), bound)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*self.function)
    }
}

fn trees(
    positional: &Bound<'_, PyTuple>,
    keywords: Option<&Bound<'_, PyDict>>,
) -> PyResult<Arguments> {
    let keywords = keywords.filter(|keywords| !keywords.is_empty());
    Ok((
        Node::new(positional, Numbers::Weak)?,
        keywords.map(|it| Node::new(it, Numbers::Weak)).transpose()?,
    ))
}
