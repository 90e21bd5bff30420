//! DLPack, by way of NumPy's implementation of it.
//!
//! NumPy lacks `bfloat16`, so it gets such elements as integers, and the capsule's type code is changed on the way.

#![allow(unsafe_code)]

use std::ffi::c_void;

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use tenloom::{Array, DType};

use crate::array::{PyArray, untraced_values};
use crate::errors::OrRaise;
use crate::{dtype, ndarray};

/// `kDLCPU`, and the device's number.
pub(crate) const CPU: (i32, i32) = (1, 0);
/// `kDLUInt` and `kDLBfloat` with 16 bits.
const UINT16: [u8; 2] = [1, 16];
const BFLOAT16: [u8; 2] = [4, 16];

/// The start of a `DLTensor`, with which an unversioned capsule starts.
#[repr(C)]
struct Header {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code_and_bits: [u8; 2],
}

/// The start of a `DLManagedTensorVersioned` of version 1.
#[repr(C)]
struct VersionedHeader {
    version: [u32; 2],
    context_and_deleter: [*mut c_void; 2],
    flags: u64,
    tensor: Header,
}

/// Changes the element type of a capsule that has not been consumed, and tells whether it was `from`.
fn retype(capsule: &Bound<'_, PyAny>, from: [u8; 2], to: [u8; 2]) -> PyResult<bool> {
    let capsule = capsule.cast::<PyCapsule>()?;
    // SAFETY: a capsule of one of these names points to that structure, which is the consumer's until it is deleted.
    // The version stands first in every versioned one, and nothing else is read unless it is 1.
    unsafe {
        let header = match capsule.pointer_checked(Some(c"dltensor_versioned")) {
            Ok(pointer) if pointer.cast::<u32>().read() != 1 => return Ok(false),
            Ok(pointer) => &mut pointer.cast::<VersionedHeader>().as_mut().tensor,
            Err(_) => capsule.pointer_checked(Some(c"dltensor"))?.cast::<Header>().as_mut(),
        };
        let is_changed = header.code_and_bits == from;
        if is_changed {
            header.code_and_bits = to;
        }
        Ok(is_changed)
    }
}

/// Stands between NumPy and a producer.
#[pyclass(module = "tenloom._native")]
struct Relay {
    producer: Py<PyAny>,
    is_bfloat16: bool,
}

#[pymethods]
impl Relay {
    #[pyo3(signature = (**options))]
    fn __dlpack__<'py>(
        &mut self,
        py: Python<'py>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let capsule = self.producer.bind(py).call_method("__dlpack__", (), options)?;
        self.is_bfloat16 = retype(&capsule, BFLOAT16, UINT16)?;
        Ok(capsule)
    }
}

/// A NumPy array over the memory of another library's array.
pub(crate) fn import<'py>(producer: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyUntypedArray>> {
    let py = producer.py();
    if !producer.hasattr("__dlpack__")? {
        return Err(PyTypeError::new_err(format!(
            "from_dlpack: an object of type {} has no `__dlpack__`",
            producer.get_type().name()?
        )));
    }
    let relay = Bound::new(py, Relay { producer: producer.clone().unbind(), is_bfloat16: false })?;
    let mut shared = py.import("numpy")?.call_method1("from_dlpack", (&relay,))?;
    if relay.borrow().is_bfloat16 {
        shared = shared.call_method1("view", (dtype::to_numpy(py, DType::BF16)?,))?;
    }
    Ok(shared.cast_into()?)
}

/// The capsule of an array. `options` are the keywords of `__dlpack__` but for `copy`.
pub(crate) fn export<'py>(
    this: &Bound<'py, PyArray>,
    options: &Bound<'py, PyDict>,
    major_version: u32,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    // Version 0 has no flag for read-only memory, and consumers fail on strides that leave gaps, repeat or go backwards.
    let can_share = untraced_values(this)?.is_contiguous() && major_version >= 1;
    let mut values = match (copy, can_share) {
        (Some(false), false) => {
            return Err(PyBufferError::new_err(
                "only a contiguous array can be shared, and only by DLPack 1",
            ));
        }
        (Some(false), true) => untraced_values(this)?.into_any(),
        (None, true) => set_apart(this).and_then(|()| untraced_values(this))?.into_any(),
        _ => untraced_values(this)?.call_method0("copy")?,
    };
    let is_bfloat16 = this.try_borrow()?.array.dtype() == DType::BF16;
    if is_bfloat16 {
        values = values.call_method1("view", ("u2",))?;
    }
    let capsule = values.call_method("__dlpack__", (), Some(options))?;
    if is_bfloat16 {
        retype(&capsule, UINT16, BFLOAT16)?;
    }
    Ok(capsule)
}

/// Leaves an array on memory that no other value shares or will share, since PyTorch writes even to read-only memory.
fn set_apart(this: &Bound<'_, PyArray>) -> PyResult<()> {
    let (py, mut own) = (this.py(), this.try_borrow_mut()?);
    if own.array.is_foreign() || own.array.is_traced() || own.array.device().is_some() {
        return Ok(());
    }
    let placeholder = Array::scalar(false).or_raise(py)?;
    let mut tensor = own.array.to_tensor().or_raise(py)?;
    own.array = placeholder;
    let is_only_user = tensor.as_mut_ptr().is_ok();
    own.array = tensor.clone().into();
    drop(own);

    let mut memory = ndarray::lend(py, tensor)?;
    if !is_only_user {
        memory = memory.call_method0("copy")?.cast_into()?;
    }
    this.try_borrow_mut()?.array = ndarray::read(&memory)?.into();
    Ok(())
}
