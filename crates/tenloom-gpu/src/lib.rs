//! The GPU backend: runs programs as generated shaders, through Vulkan, Metal or Direct3D 12.
//!
//! ```
//! use tenloom_gpu::GpuBackend;
//! use tenloom_ops::{Op, ReduceOp};
//! use tenloom_runtime::Runtime;
//! use tenloom_tensor::Tensor;
//!
//! # if GpuBackend::new().is_err() { return Ok(()); }
//! let runtime = Runtime::new(GpuBackend::new()?);
//! let x = runtime.upload(&Tensor::from_vec(&[2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?)?;
//! let column_sums = runtime.run_op(&Op::Reduce { op: ReduceOp::Sum, axes: vec![0] }, &[&x])?;
//! assert_eq!(runtime.download(&column_sums[0])?.to_vec::<f32>()?, [4.0, 6.0]);
//! # Ok::<(), tenloom_runtime::Error>(())
//! ```
//!
//! Each step of a schedule becomes one dispatch, or a few. A run queues them and returns; a download waits for them.

mod adapter;
mod backend;
mod capacity;
mod encoder;
mod error;
mod generator;
mod kernels;
mod linked;
mod operand;
mod options;
mod queue;
mod shader;
mod steps;
mod transfer;

pub use backend::GpuBackend;
pub use error::Error;
pub use options::GpuOptions;

use error::{Outcome, unsupported};
