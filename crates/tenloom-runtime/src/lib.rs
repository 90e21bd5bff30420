//! The backend interface, input signatures, the prepare cache, and the planning that backends share.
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
mod error;
mod explanation;
pub mod planning;
mod prepared;
mod runtime;
mod signature;

pub use backend::{Backend, Executable, Tensors, result_types};
pub use cache::Recent;
pub use error::{Error, Result};
pub use explanation::{Explanation, Kernel};
pub use prepared::Prepared;
pub use runtime::{Device, Runtime};
pub use signature::InputSignature;
