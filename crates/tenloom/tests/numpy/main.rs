//! Functions and files against NumPy itself.

mod files;
mod harness;
mod python;
mod rows;
#[cfg(feature = "linalg")]
mod solvers;
mod special;
mod windows;
