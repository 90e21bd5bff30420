//! cuSOLVER, through its interface with 64-bit sizes.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::cusolver::sys::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER as LOWER;
use cudarc::cusolver::sys::cudaDataType_t::{CUDA_C_64F as COMPLEX, CUDA_R_64F as REAL};
use cudarc::cusolver::sys::cusolverEigMode_t::{
    CUSOLVER_EIG_MODE_NOVECTOR as VALUES, CUSOLVER_EIG_MODE_VECTOR as VECTORS,
};
use cudarc::cusolver::sys::{self, cusolverStatus_t as Status};
use tenloom_tensor::DType;

use super::context::{self, Context};
use super::{need, pointer};
use crate::driver::{DevicePointer, Library, Routine, Vectors, Workspace};
use crate::error::narrow;
use crate::{Error, Outcome};

fn check(call: &'static str, status: Status) -> Result<(), Error> {
    match status {
        Status::CUSOLVER_STATUS_SUCCESS => Ok(()),
        Status::CUSOLVER_STATUS_ALLOC_FAILED => Err(Error::OutOfMemory),
        _ => Err(Error::Call { call, message: format!("{status:?}") }),
    }
}

/// cudarc would panic at a call to a routine that the library lacks. The library must be there.
fn need_routine(name: &str, purpose: &str) -> Result<(), Error> {
    // SAFETY: the address is not used.
    let found = unsafe { sys::culib().get::<*const ()>(name) };
    found.map(drop).map_err(|_| Error::TooOld { library: Library::Solver, need: purpose.into() })
}

fn data_type(dtype: DType) -> sys::cudaDataType_t {
    if dtype == DType::F64 { REAL } else { COMPLEX }
}

#[derive(Debug)]
pub(super) struct Solver {
    handle: sys::cusolverDnHandle_t,
    defaults: sys::cusolverDnParams_t,
}

// SAFETY: a handle may be used from any thread, by one at a time.
unsafe impl Send for Solver {}

/// A routine's working memory on the device and on the host, each with its bytes.
struct Room(*mut c_void, usize, *mut c_void, usize);

/// Asks a routine how much room it needs on the device and on the host, and calls it with that.
fn with_room(
    name: &'static str,
    context: &Context,
    workspace: Workspace<'_>,
    ask: impl FnOnce(&mut usize, &mut usize) -> Status,
    call: impl FnOnce(Room) -> Status,
) -> Outcome<()> {
    let (mut device_bytes, mut host_bytes) = (0, 0);
    check(name, ask(&mut device_bytes, &mut host_bytes))?;
    let mut host = tenloom_tensor::Buffer::zeroed(host_bytes)?;
    let on_host = if host_bytes > 0 { host.as_mut().as_mut_ptr().cast() } else { null_mut() };
    let status = call(Room(pointer(workspace(device_bytes)?), device_bytes, on_host, host_bytes));
    // Queued work may still use the host's memory.
    let waited = if host_bytes > 0 { context.wait() } else { Ok(()) };
    Ok(check(name, status).and(waited)?)
}

impl Solver {
    /// The context must be current, here and for every other call.
    pub(super) fn open(context: &Context) -> Result<Self, Error> {
        need(Library::Solver)?;
        need_routine("cusolverDnXgesvd", "its interface with 64-bit sizes")?;
        let mut handle = null_mut();
        // SAFETY: the library is there, and the stream outlives the handle.
        unsafe {
            check("cusolverDnCreate", sys::cusolverDnCreate(&mut handle))?;
            let mut solver = Self { handle, defaults: null_mut() };
            check("cusolverDnCreateParams", sys::cusolverDnCreateParams(&mut solver.defaults))?;
            check("cusolverDnSetStream", sys::cusolverDnSetStream(handle, context.stream.cast()))
                .map(|()| solver)
        }
    }

    /// # Safety
    ///
    /// As for [`Driver::call`](crate::driver::Driver::call).
    #[rustfmt::skip]
    pub(super) unsafe fn factorise(&self, context: &Context, routine: &Routine, x: &[DevicePointer], workspace: Workspace<'_>) -> Outcome<()> {
        let (h, p, a, info) = (self.handle, self.defaults, pointer::<c_void>(x[0]), pointer(x[x.len() - 1]));
        // SAFETY: the caller's promise, and each routine gets the room that it has asked for.
        unsafe {
            match *routine {
                Routine::Svd { dtype, m, n, vectors } => {
                    let job = match vectors { Vectors::None => b'N', Vectors::Thin => b'S', Vectors::Full => b'A' } as i8;
                    let (t, m, n, [s, u, vh]) = (data_type(dtype), m as i64, n as i64, [x[1], x[2], x[3]].map(pointer::<c_void>));
                    with_room("cusolverDnXgesvd", context, workspace,
                        |device, host| sys::cusolverDnXgesvd_bufferSize(h, p, job, job, m, n, t, a, m, REAL, s, t, u, m, t, vh, n, t, device, host),
                        |r| sys::cusolverDnXgesvd(h, p, job, job, m, n, t, a, m, REAL, s, t, u, m, t, vh, n, t, r.0, r.1, r.2, r.3, info))
                }
                Routine::Eigh { dtype, n, vectors } => {
                    let (t, n, w, job) = (data_type(dtype), n as i64, pointer(x[1]), if vectors == Vectors::None { VALUES } else { VECTORS });
                    with_room("cusolverDnXsyevd", context, workspace,
                        |device, host| sys::cusolverDnXsyevd_bufferSize(h, p, job, LOWER, n, t, a, n, REAL, w, t, device, host),
                        |r| sys::cusolverDnXsyevd(h, p, job, LOWER, n, t, a, n, REAL, w, t, r.0, r.1, r.2, r.3, info))
                }
                Routine::Eig { dtype, n } => {
                    need_routine("cusolverDnXgeev", "eig, which came with CUDA 12.6.2")?;
                    let (t, n, w, v, none) = (data_type(dtype), n as i64, pointer(x[1]), pointer(x[2]), null_mut());
                    with_room("cusolverDnXgeev", context, workspace,
                        |device, host| sys::cusolverDnXgeev_bufferSize(h, p, VALUES, VECTORS, n, t, a, n, COMPLEX, w, t, none, n, t, v, n, t, device, host),
                        |r| sys::cusolverDnXgeev(h, p, VALUES, VECTORS, n, t, a, n, COMPLEX, w, t, none, n, t, v, n, t, r.0, r.1, r.2, r.3, info))
                }
                Routine::Qr { dtype, m, n } => {
                    let (k, tau) = (m.min(n), workspace(m.min(n) * dtype.size())?);
                    let (t, rows, n, scales) = (data_type(dtype), m as i64, n as i64, pointer(tau));
                    with_room("cusolverDnXgeqrf", context, workspace,
                        |device, host| sys::cusolverDnXgeqrf_bufferSize(h, p, rows, n, t, a, rows, t, scales, t, device, host),
                        |r| sys::cusolverDnXgeqrf(h, p, rows, n, t, a, rows, t, scales, t, r.0, r.1, r.2, r.3, info))?;
                    let copied = cudarc::driver::sys::cuMemcpyDtoDAsync_v2(x[1], x[0], m * k * dtype.size(), context.stream);
                    context::check("cuMemcpyDtoDAsync", copied)?;
                    self.multiply_reflections(dtype, [m, k], [x[1], tau, x[2]], workspace)
                }
                Routine::Lu { dtype, m, n } => {
                    let (t, m, n) = (data_type(dtype), m as i64, n as i64);
                    with_room("cusolverDnXgetrf", context, workspace,
                        |device, host| sys::cusolverDnXgetrf_bufferSize(h, p, m, n, t, a, m, t, device, host),
                        |r| sys::cusolverDnXgetrf(h, p, m, n, t, a, m, pointer(x[1]), t, r.0, r.1, r.2, r.3, info))
                }
                Routine::Cholesky { dtype, n } => {
                    let (t, n) = (data_type(dtype), n as i64);
                    with_room("cusolverDnXpotrf", context, workspace,
                        |device, host| sys::cusolverDnXpotrf_bufferSize(h, p, LOWER, n, t, a, n, t, device, host),
                        |r| sys::cusolverDnXpotrf(h, p, LOWER, n, t, a, n, t, r.0, r.1, r.2, r.3, info))
                }
                Routine::Gemm(_) | Routine::Trsm { .. } | Routine::Fourier { .. } => unreachable!("other libraries have these"),
            }
        }
    }

    /// Replaces the `k` reflections of a QR factorisation by the first `k` columns of their product.
    ///
    /// # Safety
    ///
    /// The operands must be an `m` by `k` matrix, its `k` scales and a status.
    #[rustfmt::skip]
    unsafe fn multiply_reflections(&self, dtype: DType, [m, k]: [usize; 2], [q, tau, info]: [DevicePointer; 3], workspace: Workspace<'_>) -> Outcome<()> {
        let (h, m, k, mut length) = (self.handle, narrow("a size of a matrix", m)?, k as i32, 0);
        // SAFETY: the caller's promise, and the routine gets the room that it has asked for.
        unsafe {
            check("cusolverDnOrgqr", match dtype {
                DType::F64 => sys::cusolverDnDorgqr_bufferSize(h, m, k, k, pointer(q), m, pointer(tau), &mut length),
                _ => sys::cusolverDnZungqr_bufferSize(h, m, k, k, pointer(q), m, pointer(tau), &mut length),
            })?;
            let work = workspace(length as usize * dtype.size())?;
            Ok(check("cusolverDnOrgqr", match dtype {
                DType::F64 => sys::cusolverDnDorgqr(h, m, k, k, pointer(q), m, pointer(tau), pointer(work), length, pointer(info)),
                _ => sys::cusolverDnZungqr(h, m, k, k, pointer(q), m, pointer(tau), pointer(work), length, pointer(info)),
            })?)
        }
    }
}

impl Drop for Solver {
    fn drop(&mut self) {
        // SAFETY: they were created, and are not used again.
        unsafe {
            if !self.defaults.is_null() {
                sys::cusolverDnDestroyParams(self.defaults);
            }
            sys::cusolverDnDestroy(self.handle);
        }
    }
}
