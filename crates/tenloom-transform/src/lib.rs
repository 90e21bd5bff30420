//! Transforms of programs: simplifying, differentiating and batching.
//!
//! Simplify a program that computes one sum twice, and a product that nothing reads:
//!
//! ```
//! use tenloom_ops::BuiltInOnly;
//! use tenloom_program::Program;
//!
//! let text = "tenloom 1
//!     input %x: f64[x0.0]
//!     %a: f64[x0.0] = add(%x, %x)
//!     %b: f64[x0.0] = add(%x, %x)
//!     %c: f64[x0.0] = mul(%a, %b)
//!     return %a, %b";
//! let program = Program::parse(text, &BuiltInOnly)?;
//! let simplified = tenloom_transform::simplify(&program, &|_, _| None)?;
//! assert_eq!(simplified.instructions().len(), 1);
//! # Ok::<(), tenloom_transform::Error>(())
//! ```
//!
//! [`jvp`], [`vjp`], [`value_and_grad`] and [`batch`] take a function as a sub-program of an open trace,
//! and record its transform there. What the function captures is a constant to the transform, and what is
//! recorded is ordinary ops, so transforms nest.
//!
//! ```
//! use tenloom_ops::{Op, UnaryOp};
//! use tenloom_program::{Input, TraceContext};
//! use tenloom_tensor::DType;
//!
//! let mut trace = TraceContext::new();
//! let x = trace.input(Input::of_rank(DType::F64, 0))?;
//! let parameters = trace.open_body(&[trace.value_type(x)?.into()])?;
//! let sine = trace.apply(Op::Unary(UnaryOp::Sin), &parameters)?;
//! let function = trace.close_body(&sine)?;
//!
//! let (_, derivative) = tenloom_transform::value_and_grad(&mut trace, &function, &[x])?;
//! let program = tenloom_transform::simplify(trace.freeze(&derivative)?.program(), &|_, _| None)?;
//! assert!(program.to_string().ends_with("%1: f64[] = cos(%0)\nreturn %1\n"));
//! # Ok::<(), tenloom_transform::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arrivals;
mod batch;
mod builder;
mod convolution;
mod dead_code;
mod error;
mod expand;
mod forward;
mod grouped;
mod indexing;
mod linalg;
mod marks;
mod networks;
mod products;
mod reverse;
mod simplify;
mod smoothing;
mod sums;
mod terms;

pub use batch::batch;
pub use error::{Error, Result};
pub use expand::{expand, expand_statistics, is_composite};
pub use forward::jvp;
pub use networks::scaled_einsum;
pub use reverse::{value_and_grad, vjp};
pub use simplify::{Evaluator, simplify};
pub use sums::{Branches, compensate_sums};
