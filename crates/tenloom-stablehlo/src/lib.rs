//! StableHLO text in and out.
//!
//! Read what `jax.jit(f).lower(x).as_text()` prints, and write the program back:
//!
//! ```
//! let text = "
//!     func.func public @main(%x: tensor<3xf32>) -> tensor<f32> {
//!       %zero = stablehlo.constant dense<0.0> : tensor<f32>
//!       %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
//!         : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
//!       return %0 : tensor<f32>
//!     }";
//! let bound = tenloom_stablehlo::import(text)?;
//! assert!(bound.program().to_string().contains("sum(%0, axes=[0])"));
//! assert!(tenloom_stablehlo::export(&bound, &[&[3]])?.contains("stablehlo.reduce"));
//! # Ok::<(), tenloom_stablehlo::Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod export;
mod float8;
mod import;
mod module;
mod parse;
mod syntax;

pub use error::{Error, Problem, Result};
pub use export::{Checks, ExportOptions, export, export_with};
pub use module::{Module, import};

/// How deep regions, calls and attributes may nest.
const MAX_NESTING: usize = 64;
