//! A device's primary context, which other libraries in the process share, and a stream of our own in it.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUresult};

use crate::Error;

/// `call` is the function that gave the result.
pub(super) fn check(call: &'static str, result: CUresult) -> Result<(), Error> {
    use CUresult::*;
    let message = || {
        let mut text = null();
        // SAFETY: the driver gives a static string, or leaves the pointer null.
        let meaning = unsafe {
            sys::cuGetErrorString(result, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        format!("{} ({result:?})", meaning.unwrap_or_default())
    };
    Err(match result {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory,
        CUDA_ERROR_NO_DEVICE => Error::NoDevice,
        // The toolkit has a library of the driver's name that only serves for linking.
        CUDA_ERROR_STUB_LIBRARY => Error::Missing { library: crate::driver::Library::Driver },
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ECC_UNCORRECTABLE => Error::Lost { reason: message() },
        _ => Error::Call { call, message: message() },
    })
}

#[derive(Debug)]
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    pub stream: sys::CUstream,
}

// SAFETY: any threads may use a context and a stream at once.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// While this lives, a context is current on its thread. Afterwards the one before is again.
pub(super) struct Current<'a>(PhantomData<(&'a Context, *const ())>);

impl Context {
    /// The driver must have started.
    pub(super) fn open(device: sys::CUdevice) -> Result<Self, Error> {
        let (mut handle, mut stream) = (null_mut(), null_mut());
        // SAFETY: it writes to one local.
        check("cuDevicePrimaryCtxRetain", unsafe {
            sys::cuDevicePrimaryCtxRetain(&mut handle, device)
        })?;
        let mut context = Self { device, handle, stream };
        let (current, flags) =
            (context.enter()?, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the context is current, and the call writes to one local.
        check("cuStreamCreate", unsafe { sys::cuStreamCreate(&mut stream, flags) })?;
        drop(current);
        context.stream = stream;
        Ok(context)
    }

    pub(super) fn enter(&self) -> Result<Current<'_>, Error> {
        // SAFETY: the context is retained for as long as this lives.
        check("cuCtxPushCurrent", unsafe { sys::cuCtxPushCurrent_v2(self.handle) })
            .map(|()| Current(PhantomData))
    }

    pub(super) fn wait(&self) -> Result<(), Error> {
        let _current = self.enter()?;
        // SAFETY: the stream lives as long as this does.
        check("cuStreamSynchronize", unsafe { sys::cuStreamSynchronize(self.stream) })
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread has pushed a context, and the call writes to a temporary.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let (false, Ok(_current)) = (self.stream.is_null(), self.enter()) {
            _ = self.wait();
            // SAFETY: nothing uses the stream any more.
            unsafe { sys::cuStreamDestroy_v2(self.stream) };
        }
        // SAFETY: `open` has retained it.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
