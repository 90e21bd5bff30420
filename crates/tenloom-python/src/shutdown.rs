//! Calling a user's function on a daemon thread, which may still run when the interpreter exits.
//!
//! Before 3.14, Python ends such a thread by unwinding its stack, and that aborts the process where it meets Rust's
//! `catch_unwind`. So the thread is parked instead, as it is from 3.14 on.

#![allow(unsafe_code)]

use std::hint::black_box;

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

type Call = unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
type UnwindingCall =
    unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;

struct Park;

impl Drop for Park {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

pub(crate) fn call<'py>(
    function: &Bound<'py, PyAny>,
    positional: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    let keywords = keywords.map_or(std::ptr::null_mut(), Bound::as_ptr);
    // SAFETY: the two types differ only in whether the function may unwind, which `black_box` keeps the compiler from
    // ruling out. The GIL is held, the three objects are alive and of the right types, and the result is a new reference.
    unsafe {
        let call = black_box(std::mem::transmute::<Call, UnwindingCall>(ffi::PyObject_Call));
        let on_unwinding = Park;
        let result = call(function.as_ptr(), positional.as_ptr(), keywords);
        std::mem::forget(on_unwinding);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}
