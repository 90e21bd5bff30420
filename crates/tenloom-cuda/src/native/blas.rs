//! cuBLAS.

use std::ptr::null_mut;

use cudarc::cublas::sys::{
    self, cublasComputeType_t as Compute, cublasOperation_t as Operation,
    cudaDataType_t as DataType,
};
use tenloom_ops::linalg::Triangular;
use tenloom_tensor::DType;

use super::context::Context;
use super::{need, pointer};
use crate::Error;
use crate::driver::{DevicePointer, Gemm, GemmOperand, Library, SinglePrecision};
use crate::error::narrow;

fn check(call: &'static str, status: sys::cublasStatus_t) -> Result<(), Error> {
    match status {
        sys::cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => Err(Error::OutOfMemory),
        _ => Err(Error::Call { call, message: format!("{status:?}") }),
    }
}

fn size(count: usize) -> Result<i32, Error> {
    narrow("a size of a matrix", count)
}

fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::F16 => DataType::CUDA_R_16F,
        DType::BF16 => DataType::CUDA_R_16BF,
        DType::F32 => DataType::CUDA_R_32F,
        DType::Complex32 => DataType::CUDA_C_32F,
        DType::Complex64 => DataType::CUDA_C_64F,
        _ => DataType::CUDA_R_64F,
    }
}

/// A real number as a real or a complex one of either precision.
#[repr(C, align(16))]
struct Factor([u8; 16]);

impl Factor {
    fn new(value: f32, dtype: DType) -> Self {
        let bits = if dtype.real() == DType::F64 {
            f64::from(value).to_bits()
        } else {
            value.to_bits().into()
        };
        Self(u128::from(bits).to_le_bytes())
    }

    fn as_ptr<T>(&self) -> *const T {
        self.0.as_ptr().cast()
    }
}

#[derive(Debug)]
pub(super) struct Blas(sys::cublasHandle_t);

// SAFETY: a handle may be used from any thread, by one at a time.
unsafe impl Send for Blas {}

impl Blas {
    /// The context must be current, here and for every other call.
    pub(super) fn open(context: &Context) -> Result<Self, Error> {
        need(Library::Blas)?;
        let mut handle = null_mut();
        // SAFETY: the library is there, and the stream outlives the handle.
        unsafe {
            check("cublasCreate", sys::cublasCreate_v2(&mut handle))?;
            let blas = Self(handle);
            check("cublasSetStream", sys::cublasSetStream_v2(blas.0, context.stream.cast()))
                .map(|()| blas)
        }
    }

    /// # Safety
    ///
    /// As for [`Driver::call`](crate::driver::Driver::call).
    pub(super) unsafe fn gemm(&self, gemm: &Gemm, x: &[DevicePointer]) -> Result<(), Error> {
        let [a, b, c] = gemm.operands;
        let operation = |it: GemmOperand| {
            if it.is_transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N }
        };
        let compute = match (a.dtype, gemm.single) {
            (DType::F64 | DType::Complex64, _) => Compute::CUBLAS_COMPUTE_64F,
            (DType::F32, SinglePrecision::Tf32) => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        let [alpha, beta] = [1.0, gemm.accumulates.into()].map(|value| Factor::new(value, c.dtype));
        #[rustfmt::skip]
        // SAFETY: the caller's promise. The factors are read before the call returns.
        let status = unsafe {
            sys::cublasGemmStridedBatchedEx(
                self.0, operation(a), operation(b), size(gemm.m)?, size(gemm.n)?, size(gemm.k)?,
                alpha.as_ptr(),
                pointer(x[0]), data_type(a.dtype), size(a.leading)?, a.stride as i64,
                pointer(x[1]), data_type(b.dtype), size(b.leading)?, b.stride as i64,
                beta.as_ptr(),
                pointer(x[2]), data_type(c.dtype), size(c.leading)?, c.stride as i64,
                size(gemm.batch)?, compute, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        check("cublasGemmStridedBatchedEx", status)
    }

    /// # Safety
    ///
    /// As for [`Driver::call`](crate::driver::Driver::call).
    pub(super) unsafe fn trsm(
        &self,
        dtype: DType,
        form: Triangular,
        [n, columns]: [usize; 2],
        x: &[DevicePointer],
    ) -> Result<(), Error> {
        use sys::cublasDiagType_t::{CUBLAS_DIAG_NON_UNIT as GIVEN, CUBLAS_DIAG_UNIT as UNIT};
        use sys::cublasFillMode_t::{
            CUBLAS_FILL_MODE_LOWER as LOWER, CUBLAS_FILL_MODE_UPPER as UPPER,
        };
        let (fill, diagonal) = match form {
            Triangular::Lower => (LOWER, GIVEN),
            Triangular::Upper => (UPPER, GIVEN),
            Triangular::UnitLower => (LOWER, UNIT),
            Triangular::UnitUpper => (UPPER, UNIT),
        };
        let (side, plain, one) = (
            sys::cublasSideMode_t::CUBLAS_SIDE_LEFT,
            Operation::CUBLAS_OP_N,
            Factor::new(1.0, dtype),
        );
        let (n, columns, b, a) = (size(n)?, size(columns)?, x[0], x[1]);
        #[rustfmt::skip]
        // SAFETY: the caller's promise. The factor is read before the call returns.
        let status = unsafe {
            match dtype {
                DType::F64 => sys::cublasDtrsm_v2(self.0, side, fill, plain, diagonal, n, columns, one.as_ptr(), pointer(a), n, pointer(b), n),
                _ => sys::cublasZtrsm_v2(self.0, side, fill, plain, diagonal, n, columns, one.as_ptr(), pointer(a), n, pointer(b), n),
            }
        };
        check("cublasTrsm", status)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: it was created, and is not used again.
        unsafe { sys::cublasDestroy_v2(self.0) };
    }
}
