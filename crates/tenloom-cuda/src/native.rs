//! The [`Driver`] on NVIDIA's libraries.
//!
//! cudarc loads a library at the first call into it, and panics if that fails. So each is looked for first.

#![allow(unsafe_code)]

mod blas;
mod context;
mod fft;
mod graph;
pub(crate) mod nvrtc;
mod solver;

use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use self::context::{Context, check};
use self::graph::{LoadedKernel, NativeGraph};
use self::nvrtc::Nvrtc;
use crate::driver::{
    DevicePointer, Driver, Function, Graph, Launch, Library, Properties, Routine, THREADS,
    Workspace,
};
use crate::{Error, Outcome, lock};

/// CUDA 12.1, from which a kernel's parameters may take more than 4 KiB.
const OLDEST_DRIVER: i32 = 12_010;
/// The first with `__grid_constant__`.
const OLDEST_ARCHITECTURE: u32 = 70;
/// Up to so many bytes are written as part of the commands, which does not wait for the stream.
const MOST_INLINE_BYTES: usize = 16;

fn need(library: Library) -> Result<(), Error> {
    // SAFETY: loading a library runs its initialisers, and NVIDIA's ask nothing of their caller.
    static FOUND: [LazyLock<bool>; 5] = unsafe {
        [
            LazyLock::new(|| sys::is_culib_present()),
            LazyLock::new(|| cudarc::nvrtc::sys::is_culib_present()),
            LazyLock::new(|| cudarc::cublas::sys::is_culib_present()),
            LazyLock::new(|| cudarc::cusolver::sys::is_culib_present()),
            LazyLock::new(|| cudarc::cufft::sys::is_culib_present()),
        ]
    };
    if *FOUND[library as usize] { Ok(()) } else { Err(Error::Missing { library }) }
}

/// The handles of the libraries that have been used. Each serves one thread at a time.
#[derive(Debug, Default)]
struct Libraries {
    blas: Option<blas::Blas>,
    solver: Option<solver::Solver>,
    fft: fft::Plans,
}

#[derive(Debug)]
pub(crate) struct Native {
    libraries: Mutex<Libraries>,
    context: Arc<Context>,
    nvrtc: Nvrtc,
    properties: Properties,
    /// Whether the driver can allocate and free in the order of a stream.
    has_pools: bool,
    has_blas: OnceLock<bool>,
}

impl Native {
    pub(crate) fn count() -> Result<usize, Error> {
        need(Library::Driver)?;
        let (mut version, mut count) = (0, 0);
        // SAFETY: the driver is there, and each call writes to one local.
        unsafe {
            check("cuInit", sys::cuInit(0))?;
            check("cuDriverGetVersion", sys::cuDriverGetVersion(&mut version))?;
            check("cuDeviceGetCount", sys::cuDeviceGetCount(&mut count))?;
        }
        match count {
            _ if version < OLDEST_DRIVER => {
                Err(Error::TooOld { library: Library::Driver, need: "CUDA 12.1".into() })
            }
            1.. => Ok(count as usize),
            _ => Err(Error::NoDevice),
        }
    }

    pub(crate) fn open(number: usize) -> Result<Self, Error> {
        let count = Self::count()?;
        if number >= count {
            return Err(Error::NoSuchDevice { wanted: number, count });
        }
        let (mut device, mut version, mut memory_bytes, mut name) = (0, 0, 0, [0_u8; 256]);
        // SAFETY: the driver has started, and each call writes to one local. The name keeps its last zero.
        unsafe {
            check("cuDriverGetVersion", sys::cuDriverGetVersion(&mut version))?;
            check("cuDeviceGet", sys::cuDeviceGet(&mut device, number as i32))?;
            check("cuDeviceGetName", sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            check("cuDeviceTotalMem", sys::cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: as above.
            check("cuDeviceGetAttribute", unsafe {
                sys::cuDeviceGetAttribute(&mut value, attribute, device)
            })
            .map(|()| value as u32)
        };
        let name =
            CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let architecture = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if architecture < OLDEST_ARCHITECTURE {
            let reason = format!(
                "it is sm_{architecture}, and tenloom needs sm_{OLDEST_ARCHITECTURE} or later"
            );
            return Err(Error::Unusable { device: name, reason });
        }
        let nvrtc = Nvrtc::open()?;
        let compiler = nvrtc.identity_for(&name, architecture, version / 1000)?;
        Ok(Self {
            libraries: Mutex::default(),
            has_blas: OnceLock::new(),
            has_pools: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            context: Context::open(device)?.into(),
            nvrtc,
            properties: Properties {
                name,
                number: number as u32,
                architecture,
                memory_bytes,
                compiler,
            },
        })
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // The handles are destroyed within their context, once they have no more work.
        let _current = self.context.enter();
        _ = self.wait();
        *lock(&self.libraries) = Libraries::default();
    }
}

impl Driver for Native {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    /// A cuBLAS that loads may still be too new for the driver.
    fn has_blas(&self) -> bool {
        let open = || {
            opened(&mut lock(&self.libraries).blas, || blas::Blas::open(&self.context)).map(drop)
        };
        *self.has_blas.get_or_init(|| self.context.enter().and_then(|_current| open()).is_ok())
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>, Error> {
        Ok(self.nvrtc.compile(source, self.properties.architecture)?.cubin)
    }

    unsafe fn load(&self, image: &[u8], name: &str) -> Result<Function, Error> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the caller's promise.
        Ok(Arc::new(unsafe { LoadedKernel::new(&self.context, image, &name) }?))
    }

    fn allocate(&self, bytes: usize) -> Result<DevicePointer, Error> {
        let (_current, mut start) = (self.context.enter()?, 0);
        // SAFETY: the context is current, and each call writes to one local.
        let mut attempt = || unsafe {
            match self.has_pools {
                true => check(
                    "cuMemAllocAsync",
                    sys::cuMemAllocAsync(&mut start, bytes, self.context.stream),
                ),
                false => check("cuMemAlloc", sys::cuMemAlloc_v2(&mut start, bytes)),
            }
        };
        // Memory that was freed may still be in use by queued work.
        attempt().or_else(|_| self.wait().and_then(|()| attempt()))?;
        Ok(start)
    }

    unsafe fn free(&self, memory: DevicePointer) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: the caller's promise. Either the stream frees it in order, or the stream has no more work.
        unsafe {
            match self.has_pools {
                true => _ = sys::cuMemFreeAsync(memory, self.context.stream),
                false => _ = self.wait().map(|()| sys::cuMemFree_v2(memory)),
            }
        }
    }

    unsafe fn write(&self, to: DevicePointer, bytes: &[u8]) -> Result<(), Error> {
        let (_current, stream) = (self.context.enter()?, self.context.stream);
        if bytes.len() <= MOST_INLINE_BYTES {
            return bytes.chunks(4).zip((to..).step_by(4)).try_for_each(|(piece, at)| {
                let word = piece.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                // SAFETY: an allocation has a multiple of 16 bytes, so it has room for the whole word.
                check("cuMemsetD32Async", unsafe { sys::cuMemsetD32Async(at, word, 1, stream) })
            });
        }
        // SAFETY: the caller's promise, and the bytes are borrowed until the stream is done with them.
        check("cuMemcpyHtoDAsync", unsafe {
            sys::cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)
        })?;
        self.wait()
    }

    unsafe fn read(&self, from: DevicePointer, bytes: &mut [u8]) -> Result<(), Error> {
        let (_current, stream) = (self.context.enter()?, self.context.stream);
        if !bytes.is_empty() {
            // SAFETY: as for a write.
            check("cuMemcpyDtoHAsync", unsafe {
                sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream)
            })?;
        }
        self.wait()
    }

    unsafe fn launch(
        &self,
        Launch { function, blocks, parameter }: Launch<'_>,
    ) -> Result<(), Error> {
        let (_current, function) = (self.context.enter()?, LoadedKernel::handle(function));
        let (mut parameters, extra) =
            ([parameter.as_ptr().cast_mut().cast()], std::ptr::null_mut());
        let (threads, stream) = (THREADS as u32, self.context.stream);
        // SAFETY: the caller's promise. The driver copies the parameter before it returns.
        check("cuLaunchKernel", unsafe {
            sys::cuLaunchKernel(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                parameters.as_mut_ptr(),
                extra,
            )
        })
    }

    unsafe fn record(&self, launches: &[Launch<'_>]) -> Result<Box<dyn Graph>, Error> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { NativeGraph::new(&self.context, launches) }?))
    }

    unsafe fn call(
        &self,
        routine: &Routine,
        operands: &[DevicePointer],
        workspace: Workspace<'_>,
    ) -> Outcome<()> {
        let (_current, context) = (self.context.enter()?, &*self.context);
        let Libraries { blas, solver, fft } = &mut *lock(&self.libraries);
        // SAFETY: the caller's promise, and the context is current.
        unsafe {
            match *routine {
                Routine::Gemm(ref gemm) => {
                    Ok(opened(blas, || blas::Blas::open(context))?.gemm(gemm, operands)?)
                }
                Routine::Trsm { dtype, form, n, columns } => {
                    Ok(opened(blas, || blas::Blas::open(context))?.trsm(
                        dtype,
                        form,
                        [n, columns],
                        operands,
                    )?)
                }
                Routine::Fourier { op, real, n, rows } => {
                    fft.transform(context, fft::Shape { op, real, n, rows }, operands, workspace)
                }
                _ => opened(solver, || solver::Solver::open(context))?
                    .factorise(context, routine, operands, workspace),
            }
        }
    }

    fn wait(&self) -> Result<(), Error> {
        self.context.wait()
    }
}

fn opened<T>(slot: &mut Option<T>, open: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    match slot {
        Some(handle) => Ok(handle),
        None => Ok(slot.insert(open()?)),
    }
}

/// A device's address, as the libraries take it.
fn pointer<T>(address: DevicePointer) -> *mut T {
    std::ptr::without_provenance_mut(address as usize)
}
