//! SIMD and threaded loops over borrowed strided memory.
//!
//! Describe the operands, build a plan once, and run it on any memory that matches. Here
//! `D += 2·A·B`, where `A` is column-major and neither input is rearranged first:
//!
//! ```
//! use tenloom_kernels::{Addend, Descriptor, PlanOptions, TensorPlan};
//! use tenloom_tensor::DType;
//!
//! let columns = Descriptor::strided(DType::F64, &[2, 2], &[1, 2])?;
//! let rows = Descriptor::row_major(DType::F64, &[2, 2])?;
//! let inputs = [columns.clone().with_modes("ik"), rows.clone().with_modes("kj")];
//! let plan = TensorPlan::contraction(inputs, rows.clone().with_modes("ij"), PlanOptions::default())?;
//!
//! let (a, b, mut d) = ([1.0, 3.0, 2.0, 4.0], [5.0, 6.0, 7.0, 8.0], [1.0; 4]);
//! let inputs = [columns.view(&a)?, rows.view(&b)?];
//! plan.run(2.0, &inputs, Addend::output(1.0), &mut rows.view_mut(&mut d)?)?;
//! assert_eq!(d, [39.0, 45.0, 87.0, 101.0]);
//! # Ok::<(), tenloom_kernels::Error>(())
//! ```
//!
//! [`TensorPlan`], [`ElementwisePlan`] and [`SemiringPlan`] take named modes. A [`LinkedSchedule`] runs any
//! schedule of `tenloom-schedule`, which is how the first two and the CPU backend use the kernels.
//!
//! Large work runs on the caller's rayon pool, and small work stays on the calling thread. The order of a sum
//! follows from its shape alone, so a result has the same bits at any thread count.
//!
//! Arithmetic is compiled for 64-bit integers, `f32`, `f64` and the complex types. Narrower dtypes
//! are widened a tile at a time.

#![allow(unsafe_code)]

mod codegen;
mod copies;
mod cumulative;
mod error;
mod executor;
mod fused;
mod grouped;
mod indexing;
mod linalg;
mod plans;
mod products;
mod simd;
mod sorting;
mod strides;

pub use codegen::MachineCode;
pub use copies::copy;
pub use error::{Error, Result};
pub use executor::{Allocator, CpuTarget, LinkedSchedule};
#[cfg(feature = "emulation")]
pub use executor::{Load, simulate_threads};
pub use fused::{apply_directly, apply_directly_into};
pub use plans::{
    Addend, Case, Descriptor, ElementwisePlan, Fold, Form, Input, IntoModes, Mode, Operand,
    PlanOptions, TensorPlan, Transform, binary, contract, contract_in, permute, reduce, trinary,
};
pub use products::{Semiring, SemiringPlan};
pub use simd::isa::InstructionSet;
