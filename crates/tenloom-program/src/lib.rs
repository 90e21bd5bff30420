//! The SSA tensor program: tracing, verifier, fingerprint and text form.
//!
//! Record the squared distance of two vectors of any length, and read it back:
//!
//! ```
//! use tenloom_ops::{BinaryOp, Op, ReduceOp};
//! use tenloom_program::{Input, Sizes, TraceContext};
//! use tenloom_tensor::DType;
//!
//! let mut trace = TraceContext::new();
//! let x = trace.input(Input::of_rank(DType::F64, 1))?;
//! let y = trace.input(Input::of_rank(DType::F64, 1))?;
//! let gap = trace.apply(Op::Binary(BinaryOp::Sub), &[x, y])?;
//! let sum = trace.apply(Op::Reduce { op: ReduceOp::SumOfSquares, axes: vec![0] }, &gap)?;
//! let program = trace.freeze(&sum)?.program().clone();
//!
//! assert_eq!(program.guards()[0].guard().to_string(), "x0.0 == x1.0");
//! assert!(program.to_string().contains("%3: f64[] = sum_of_squares(%2, axes=[0])"));
//! assert!(Sizes::of_call(&program, &[(DType::F64, &[2]), (DType::F64, &[3])]).is_err());
//! # Ok::<(), tenloom_program::Error>(())
//! ```

#![forbid(unsafe_code)]

mod assumption;
mod bindings;
mod error;
mod fingerprint;
mod footprint;
mod instruction;
mod program;
mod sizes;
mod text;
mod trace;
mod value;
mod verify;

pub use assumption::{Assumption, GuardFailure};
pub use bindings::{Bindings, BoundProgram};
pub use error::{Error, Result};
pub use fingerprint::Fingerprint;
pub use instruction::{Body, Instruction};
pub use program::Program;
pub use sizes::Sizes;
pub use trace::{Input, MAX_NESTING, Parameter, Renaming, Rewriter, Source, TraceContext};
pub use value::{Definition, Provenance, SourceLine, Value};
