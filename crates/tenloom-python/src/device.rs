//! Where arrays are computed.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tenloom::{Array, Device, Error, Result, default_device};

use crate::compute::compute;

/// A place to compute: `"cpu"`, `"gpu"` for any GPU through wgpu, or `"cuda"` and `"cuda:N"` for one of NVIDIA's.
///
/// With `host_fallback`, the CPU runs the ops and dtypes that a GPU lacks. Each device is opened once.
#[pyclass(name = "Device", module = "tenloom", frozen, eq, hash)]
#[derive(Clone, PartialEq)]
pub(crate) struct PyDevice(pub Device);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gpu,
    Cuda(usize),
}

/// Each device that has been opened, by its kind and by whether it falls back on the host.
static OPENED: Mutex<Vec<((Kind, bool), Device)>> = Mutex::new(Vec::new());

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (name="cpu", *, host_fallback=false))]
    fn new(py: Python<'_>, name: &str, host_fallback: bool) -> PyResult<Self> {
        let kind = match (name, name.strip_prefix("cuda:").and_then(|number| number.parse().ok())) {
            ("cpu", _) => return Ok(Self::of(None)),
            ("gpu", _) => Kind::Gpu,
            ("cuda", _) => Kind::Cuda(0),
            (_, Some(number)) => Kind::Cuda(number),
            _ => {
                return Err(PyValueError::new_err(format!(
                    "a device is cpu, gpu, cuda or cuda:N, not {name:?}"
                )));
            }
        };
        compute(py, || {
            let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((_, device)) = opened.iter().find(|(key, _)| *key == (kind, host_fallback))
            {
                return Ok(Self(device.clone()));
            }
            let failure =
                |cause| Error::custom(PyRuntimeError::new_err(format!("device {name}: {cause}")));
            let device = open(kind, host_fallback.then(default_device)).map_err(failure)?;
            opened.push(((kind, host_fallback), device.clone()));
            Ok(Self(device))
        })
    }

    /// It pickles as the arguments that open it.
    fn __getnewargs_ex__(
        &self,
        py: Python<'_>,
    ) -> PyResult<((String,), HashMap<&'static str, bool>)> {
        compute(py, || {
            let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
            let (name, falls_back) = match opened.iter().find(|(_, device)| *device == self.0) {
                Some(&((Kind::Gpu, falls_back), _)) => ("gpu".into(), falls_back),
                Some(&((Kind::Cuda(number), falls_back), _)) => {
                    (format!("cuda:{number}"), falls_back)
                }
                None => ("cpu".into(), false),
            };
            Ok(((name,), [("host_fallback", falls_back)].into()))
        })
    }

    fn __repr__(&self) -> String {
        format!("Device({:?})", self.0.to_string())
    }
}

#[cfg_attr(not(any(feature = "gpu", feature = "cuda")), expect(unused_variables))]
fn open(kind: Kind, fallback: Option<&Device>) -> Result<Device, Box<dyn std::error::Error>> {
    match kind {
        #[cfg(feature = "gpu")]
        Kind::Gpu => {
            let options = tenloom::gpu::GpuOptions::default();
            let options = fallback
                .iter()
                .fold(options, |options, host| options.host_fallback(host.runtime()));
            Ok(tenloom::Runtime::new(tenloom::gpu::GpuBackend::with_options(options)?).device())
        }
        #[cfg(feature = "cuda")]
        Kind::Cuda(number) => {
            let options = tenloom::cuda::CudaOptions::default().device(number);
            let options = fallback
                .iter()
                .fold(options, |options, host| options.host_fallback(host.runtime()));
            Ok(tenloom::Runtime::new(tenloom::cuda::CudaBackend::with_options(options)?).device())
        }
        #[cfg(not(all(feature = "gpu", feature = "cuda")))]
        _ => Err("this build has no such backend".into()),
    }
}

impl std::hash::Hash for PyDevice {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_string().hash(state);
    }
}

/// A device or its name.
impl FromPyObject<'_, '_> for PyDevice {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.cast::<Self>() {
            Ok(device) => Ok(device.get().clone()),
            Err(_) => Self::new(object.py(), object.extract()?, false),
        }
    }
}

impl PyDevice {
    pub(crate) fn of(device: Option<&Device>) -> Self {
        Self(device.unwrap_or_else(|| default_device()).clone())
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.0 == *default_device()
    }
}

/// Moves an array if a device is given. One on the CPU is bound to no device, so it goes wherever other operands are.
pub(crate) fn placed(array: Array, device: Option<PyDevice>) -> Result<Array> {
    match device {
        Some(device) if !device.is_cpu() => array.to(&device.0),
        Some(_) if array.device().is_some() => Ok(array.to_tensor()?.into()),
        _ => Ok(array),
    }
}
