//! The backend for NVIDIA GPUs: runs programs as generated CUDA C++, and calls cuBLAS, cuSOLVER and cuFFT.
//!
//! ```
//! use tenloom_cuda::CudaBackend;
//! use tenloom_ops::{Op, ReduceOp};
//! use tenloom_runtime::Runtime;
//! use tenloom_tensor::Tensor;
//!
//! # if CudaBackend::new().is_err() { return Ok(()); }
//! let runtime = Runtime::new(CudaBackend::new()?);
//! let x = runtime.upload(&Tensor::from_vec(&[2, 2], vec![1.0, 2.0, 3.0, 4.0])?)?;
//! let row_sums = runtime.run_op(&Op::Reduce { op: ReduceOp::Sum, axes: vec![1] }, &[&x])?;
//! assert_eq!(runtime.download(&row_sums[0])?.to_vec::<f64>()?, [3.0, 7.0]);
//! # Ok::<(), tenloom_runtime::Error>(())
//! ```
//!
//! Each step of a schedule becomes a few commands, most of which launch a kernel. A kernel is a template from `src/prelude`
//! with a generated body. NVIDIA's libraries are loaded when they are first needed, so building takes no toolkit.

mod backend;
mod cache;
mod command;
mod device;
pub mod driver;
mod emitter;
mod encoder;
mod error;
mod generator;
mod kernels;
mod linalg;
mod linked;
mod module;
mod native;
mod options;
mod self_check;
mod steps;
mod transfer;

pub use backend::CudaBackend;
pub use emitter::{Emitter, SourceFile};
pub use error::Error;
pub use options::CudaOptions;

use error::{Outcome, unsupported};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    // Each collection is whole wherever a panic could arise.
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
