//! All that the backend asks of a GPU. NVIDIA's libraries implement it, and so does the emulator of tenloom's tests.
//!
//! This module is no part of the stable interface.

#![allow(unsafe_code)]

mod routine;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use self::routine::{Gemm, GemmOperand, Routine, SinglePrecision, Vectors};
use crate::Error;
pub use crate::native::nvrtc::{Compiled, Nvrtc};

/// The threads of every block.
pub const THREADS: usize = 256;

/// An address in a device's memory.
pub type DevicePointer = u64;

/// A loaded kernel, of a type that only its driver knows.
pub type Function = Arc<dyn Any + Send + Sync>;

/// Gives a routine so many bytes of the device's memory, for the work that it queues.
pub type Workspace<'a> = &'a mut dyn FnMut(usize) -> tenloom_runtime::Result<DevicePointer>;

/// What a device is.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Properties {
    pub name: String,
    /// Its place among the system's devices.
    pub number: u32,
    /// Its compute capability, such as 90 for `sm_90`.
    pub architecture: u32,
    pub memory_bytes: usize,
    /// Whatever besides a kernel's source decides its compiled form.
    pub compiler: String,
}

/// One of NVIDIA's shared libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Library {
    Driver,
    Nvrtc,
    Blas,
    Solver,
    Fft,
}

impl Library {
    pub(crate) fn advice(self) -> String {
        let wheel = match self {
            Self::Driver => return "install a current driver for the GPU from NVIDIA".into(),
            Self::Nvrtc => "nvidia-cuda-nvrtc",
            Self::Blas => "nvidia-cublas",
            Self::Solver => "nvidia-cusolver",
            Self::Fft => "nvidia-cufft",
        };
        format!(
            "install the CUDA toolkit or run `pip install {wheel}` (`{wheel}-cu12` with a driver for CUDA 12), and put its libraries' folders in LD_LIBRARY_PATH (on Windows, PATH)"
        )
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Driver => "NVIDIA's driver (libcuda)",
            Self::Nvrtc => "NVIDIA's kernel compiler (libnvrtc)",
            Self::Blas => "cuBLAS (libcublas)",
            Self::Solver => "cuSOLVER (libcusolver, or the libcublas, libcusparse or libnvJitLink that it needs)",
            Self::Fft => "cuFFT (libcufft)",
        })
    }
}

/// One run of a kernel, on a row of blocks.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Launch<'a> {
    pub function: &'a Function,
    pub blocks: u32,
    /// The bytes of the kernel's one parameter.
    pub parameter: &'a [u8],
}

/// A device with one stream. It does what it is given in order, so memory may be reused or freed as soon as the last
/// work on it has been queued.
pub trait Driver: fmt::Debug + Send + Sync + 'static {
    /// What the device is.
    fn properties(&self) -> &Properties;

    /// Whether cuBLAS can be used. Contractions can do without it.
    fn has_blas(&self) -> bool;

    /// Compiles a module for this device.
    fn compile(&self, source: &str) -> Result<Vec<u8>, Error>;

    /// Loads the kernel of this name.
    ///
    /// # Safety
    ///
    /// The image must come from [`Self::compile`] of a driver with the same [`Properties::compiler`].
    unsafe fn load(&self, image: &[u8], name: &str) -> Result<Function, Error>;

    /// Memory of any contents. `bytes` is a positive multiple of 16.
    fn allocate(&self, bytes: usize) -> Result<DevicePointer, Error>;

    /// Frees memory once the work that is queued is done.
    ///
    /// # Safety
    ///
    /// It must come from [`Self::allocate`], and must not be used again.
    unsafe fn free(&self, memory: DevicePointer);

    /// Queues a copy to the device.
    ///
    /// # Safety
    ///
    /// `to` must be the start of an allocation that has room for the bytes.
    unsafe fn write(&self, to: DevicePointer, bytes: &[u8]) -> Result<(), Error>;

    /// Waits for a copy from the device.
    ///
    /// # Safety
    ///
    /// The bytes from `from` on must lie within one allocation.
    unsafe fn read(&self, from: DevicePointer, bytes: &mut [u8]) -> Result<(), Error>;

    /// Queues a kernel.
    ///
    /// # Safety
    ///
    /// The parameter must have the kernel's type, and keep it within allocations.
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<(), Error>;

    /// Records launches, which then run one after another.
    ///
    /// # Safety
    ///
    /// Each parameter must have its kernel's type.
    unsafe fn record(&self, launches: &[Launch<'_>]) -> Result<Box<dyn Graph>, Error>;

    /// Queues a routine of a library.
    ///
    /// # Safety
    ///
    /// The operands must be those that the routine lists, each within an allocation.
    unsafe fn call(
        &self,
        routine: &Routine,
        operands: &[DevicePointer],
        workspace: Workspace<'_>,
    ) -> tenloom_runtime::Result<()>;

    /// Blocks until all that was queued is done.
    fn wait(&self) -> Result<(), Error>;
}

/// Launches that are queued with one call.
pub trait Graph: Send {
    /// Replaces the launch of this number, for later runs.
    ///
    /// # Safety
    ///
    /// The launch must be of the same kernel, with a parameter of its type.
    unsafe fn update(&mut self, number: usize, launch: Launch<'_>) -> Result<(), Error>;

    /// Queues the launches.
    ///
    /// # Safety
    ///
    /// As for [`Driver::launch`], for each.
    unsafe fn launch(&mut self) -> Result<(), Error>;
}
