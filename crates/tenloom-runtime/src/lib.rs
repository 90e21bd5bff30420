//! What runs programs: the backend interface, the prepare cache, the memory budget, submissions and slots, and the
//! planning that backends share.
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
mod completion;
mod error;
mod explanation;
mod memory;
#[cfg(test)]
mod models;
mod monitor;
mod options;
pub mod planning;
mod prepared;
mod queue;
mod runtime;
mod services;
mod signature;
mod slots;
mod timeline;
mod workers;

pub use backend::{Backend, Executable, RunContext, Tensors, result_types};
pub use cache::CacheStatistics;
pub use completion::{Completion, Outcome};
pub use error::{Error, Result};
pub use explanation::{Explanation, Kernel};
pub use memory::{Charge, Memory, MemoryStatistics, Pooled};
pub use options::RuntimeOptions;
pub use prepared::Prepared;
pub use runtime::{Device, Runtime};
pub use signature::{InputSignature, LayoutClass, Specialization, StrideDetail};
pub use slots::{Slot, Slots};
pub use timeline::Timeline;
