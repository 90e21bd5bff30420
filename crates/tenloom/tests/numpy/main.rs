//! Functions and files against NumPy itself.

mod files;
mod harness;
mod python;
mod rows;
mod special;
mod windows;
