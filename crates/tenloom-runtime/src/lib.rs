//! What runs programs: the backend interface, the lowering from programs to schedules, the prepare cache, the memory
//! budget, submissions and slots.
//!
//! Run a program on any [`Backend`]. Here that is the reference interpreter; `tenloom-cpu` has the
//! fast one.
//!
//! ```
//! use tenloom_ops::BuiltInOnly;
//! use tenloom_program::Program;
//! use tenloom_runtime::{InputSignature, Runtime};
//! use tenloom_tensor::Tensor;
//!
//! let text = "tenloom 1  input %x: f64[x0.0]  %y: f64[] = sum(%x, axes=[0])  return %y";
//! let program = Program::parse(text, &BuiltInOnly)?;
//! let x = Tensor::from_vec(&[3], vec![1.0, 2.0, 3.0])?;
//!
//! let runtime = Runtime::new(tenloom_reference::ReferenceBackend);
//! let prepared = runtime.prepare(&program, &[InputSignature::of(&x)])?;
//! assert_eq!(prepared.run(&[x])?[0].to_vec::<f64>()?, [6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod backend;
mod cache;
mod compiled;
mod compiler;
mod completion;
mod error;
mod explanation;
mod follow;
mod footprint;
mod lower;
mod memory;
#[cfg(test)]
mod models;
mod monitor;
mod options;
mod origins;
mod per_thread;
mod prepared;
mod queue;
mod recent;
mod runtime;
mod services;
mod signature;
mod slots;
mod staged;
mod timeline;
mod transfer;
mod workers;

pub use backend::{Backend, Executable, RunContext, Tensors, result_types};
pub use cache::CacheStatistics;
pub use compiler::{CodeGenerator, Compiler, Linked, Site};
pub use completion::{Completion, Outcome};
pub use error::{Error, Result};
pub use explanation::Explanation;
pub use follow::{DeviceRun, Followed};
pub use memory::{Charge, Memory, MemoryStatistics, Pooled};
pub use options::RuntimeOptions;
pub use per_thread::PerThread;
pub use prepared::Prepared;
pub use recent::Recent;
pub use runtime::{Device, Runtime};
pub use signature::{InputSignature, LayoutClass};
pub use slots::{Slot, Slots};
pub use tenloom_schedule::Kernel;
pub use timeline::Timeline;
pub use transfer::Span;
