//! Transforms from program to program.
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
//! # Ok::<(), tenloom_program::Error>(())
//! ```

#![forbid(unsafe_code)]

mod dead_code;
mod simplify;

pub use dead_code::without_dead_code;
pub use simplify::{Evaluator, simplify};
