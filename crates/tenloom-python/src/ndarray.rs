//! Sharing memory with NumPy's arrays.

#![allow(unsafe_code)]

use std::ptr::{self, NonNull};

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use tenloom::tensor::Layout;
use tenloom::{DType, Tensor};

use crate::dtype;
use crate::errors::OrRaise;

/// Keeps the memory of a NumPy array alive.
#[pyclass(frozen, module = "tenloom._native")]
struct Owner(#[expect(dead_code)] Tensor);

/// The array's elements, which are copied only if [`borrow`] cannot take them.
pub(crate) fn read(array: &Bound<'_, PyUntypedArray>) -> PyResult<Tensor> {
    if let Some(tensor) = borrow(array)? {
        return Ok(tensor);
    }
    let plain = match dtype::from_numpy(&array.dtype())? {
        DType::Bool => array.call_method1("view", ("u1",))?.call_method1("astype", ("?",))?,
        own => array.call_method1("astype", (dtype::to_numpy(array.py(), own)?,))?,
    };
    borrow(plain.cast()?)?
        .ok_or_else(|| PyValueError::new_err("NumPy's copy of the array is not aligned"))
}

/// A foreign tensor, unless the elements are misaligned, byte-swapped, or `bool`s other than 0 and 1.
pub(crate) fn borrow(array: &Bound<'_, PyUntypedArray>) -> PyResult<Option<Tensor>> {
    let (py, descriptor) = (array.py(), array.dtype());
    let dtype = dtype::from_numpy(&descriptor)?;
    if array.is_empty() {
        return Tensor::zeros(dtype, array.shape()).map(Some).or_raise(py);
    }
    // The size of each dtype is a power of two.
    let (size, shift) = (dtype.size() as isize, dtype.size().trailing_zeros());
    let mut axes = array.shape().iter().zip(array.strides());
    if descriptor.is_native_byteorder() == Some(false)
        || axes.any(|(&n, stride)| n > 1 && stride & (size - 1) != 0)
    {
        return Ok(None);
    }
    let strides: SmallVec<[isize; 8]> =
        array.strides().iter().map(|stride| stride >> shift).collect();
    let layout = Layout::strided(array.shape(), &strides).or_raise(py)?;
    // SAFETY: the pointer is that of a live array object.
    let first =
        unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data }.cast::<u8>();
    let Some(base) = NonNull::new(first.wrapping_sub(layout.offset() * dtype.size())) else {
        return Ok(None);
    };
    // SAFETY: the layout spans the array's elements, which lie in one allocation that the reference keeps alive and in
    // place. As in every extension of NumPy, the user must not write to an array while another thread computes with it.
    Ok(unsafe { Tensor::from_foreign(base, dtype, layout, array.clone().unbind()) }.ok())
}

/// A NumPy array over a host tensor's memory. It is writable if nothing else can see that memory.
pub(crate) fn lend(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyUntypedArray>> {
    let is_writable = tensor.as_mut_ptr().is_ok() && tensor.layout().is_non_overlapping();
    let (first, size) = (tensor.as_ptr().or_raise(py)?, tensor.dtype().size() as isize);
    let mut shape: SmallVec<[isize; 8]> =
        tensor.shape().iter().map(|&extent| extent as isize).collect();
    let mut strides: SmallVec<[isize; 8]> =
        tensor.layout().strides().iter().map(|it| it.wrapping_mul(size)).collect();
    let (descriptor, owner) = (dtype::to_numpy(py, tensor.dtype())?, Py::new(py, Owner(tensor))?);
    // SAFETY: the shape and the strides are the tensor's, whose memory the owner keeps for as long as the array lives.
    // NumPy takes over the references to the descriptor and to the owner, and copies the two lists.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor.into_dtype_ptr(),
            shape.len() as i32,
            shape.as_mut_ptr(),
            strides.as_mut_ptr(),
            first.cast_mut().cast(),
            if is_writable { NPY_ARRAY_WRITEABLE } else { 0 },
            ptr::null_mut(),
        );
        let array =
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked::<PyUntypedArray>();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// As [`lend`], but always writable. A tensor of rank 0 becomes a NumPy scalar, as the results of NumPy's functions do.
pub(crate) fn give(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let is_own = tensor.as_mut_ptr().is_ok() && tensor.layout().is_non_overlapping();
    match lend(py, tensor)? {
        array if array.ndim() == 0 => array.get_item(()),
        array if is_own => Ok(array.into_any()),
        array => array.call_method0("copy"),
    }
}
