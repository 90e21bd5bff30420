//! A tensor compiler and runtime in pure Rust.
//!
//! Write one function over [`Array`]s. It runs eagerly, or [`jit`] traces it once with symbolic
//! shapes and runs it on tuned kernels. [`grad`] differentiates it, and [`vmap`] batches it.
//!
//! ```
//! use tenloom::{Array, Result, einsum, jit, value_and_grad};
//!
//! fn energy([x, h]: [Array; 2]) -> Result<Array> {
//!     let norm = (&x * &x).sum(..)?;
//!     Ok(einsum("i,ij,j->", [&x, &h, &x])? / norm)
//! }
//!
//! fn main() -> Result<()> {
//!     let x = Array::from_vec([2], vec![1.0_f64, 2.0])?;
//!     let h = Array::from_vec([2, 2], vec![2.0_f64, 1.0, 1.0, 3.0])?;
//!     let eager: f64 = energy([x.clone(), h.clone()])?.item()?;
//!
//!     let step = jit(value_and_grad(energy)); // traced once, for every size
//!     let (e, [dx, _dh]) = step.call([x, h])?;
//!     println!("{eager} {} {:?}", e.item::<f64>()?, dx.to_vec::<f64>()?);
//! #   assert_eq!((eager, e.item()?), (3.6, 3.6));
//! #   assert!((dx - Array::from_vec([2], vec![0.16, -0.08])?).norm(..)?.item::<f64>()? < 1e-15);
//!     Ok(())
//! }
//! ```
//!
//! The modules are the layers underneath, each of which is also a crate of its own.

#![forbid(unsafe_code)]

mod files;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(feature = "linalg")]
pub mod symmetric;

pub use files::{load, load_all, save, save_all};
pub use tenloom_array::*;
#[cfg(feature = "cuda")]
pub use tenloom_cuda as cuda;
pub use tenloom_einsum::{EinsumOptions, Network, Objective, Path, Subscripts};
#[cfg(feature = "gpu")]
pub use tenloom_gpu as gpu;
pub use tenloom_io::Format;
#[cfg(feature = "linalg")]
pub use tenloom_linalg as linalg;
pub use tenloom_ops::{Direction, DotAxes, IndexAxes, Mode, ScatterOp};
pub use tenloom_program::{BoundProgram, Input};
pub use tenloom_runtime::{Completion, Device, Explanation, Runtime, RuntimeOptions};
#[cfg(feature = "linalg")]
pub use tenloom_solve as solve;
pub use tenloom_tensor::{Complex32, Complex64, DType, Order, Tensor, bf16, f16};
pub use {
    tenloom_cpu as cpu, tenloom_einsum as einsum, tenloom_io as io, tenloom_kernels as kernels,
    tenloom_ops as ops, tenloom_program as program, tenloom_runtime as runtime,
    tenloom_schedule as schedule, tenloom_stablehlo as stablehlo, tenloom_tensor as tensor,
    tenloom_transform as transform,
};

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[cfg(feature = "linalg")]
    #[doc = include_str!("../../../docs/tour.md")]
    struct Tour;
    #[doc = include_str!("../../../docs/extending.md")]
    struct Extending;
    #[doc = include_str!("../../../docs/arrays.md")]
    struct Arrays;
    #[doc = include_str!("../../../docs/programs.md")]
    struct Programs;
    #[doc = include_str!("../../../docs/plans.md")]
    struct Plans;
    #[doc = include_str!("../../../docs/tracing.md")]
    struct Tracing;
    #[doc = include_str!("../../../docs/derivatives.md")]
    struct Derivatives;
    #[doc = include_str!("../../../docs/compiler.md")]
    struct Compiler;
    #[doc = include_str!("../../../docs/runtime.md")]
    struct Runtime;
    #[cfg(feature = "gpu")]
    #[doc = include_str!("../../../docs/gpu.md")]
    struct Gpu;
    #[cfg(all(feature = "cuda", feature = "linalg"))]
    #[doc = include_str!("../../../docs/cuda.md")]
    struct Cuda;
    #[doc = include_str!("../../../docs/networks.md")]
    struct Networks;
    #[doc = include_str!("../../../docs/convolution.md")]
    struct Convolution;
    #[cfg(feature = "linalg")]
    #[doc = include_str!("../../../docs/linalg.md")]
    struct Linalg;
    #[cfg(feature = "linalg")]
    #[doc = include_str!("../../../docs/solvers.md")]
    struct Solvers;
    #[cfg(feature = "linalg")]
    #[doc = include_str!("../../../docs/symmetric.md")]
    struct Symmetric;
    #[doc = include_str!("../../../docs/stablehlo.md")]
    struct StableHlo;
}
