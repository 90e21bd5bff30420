//! The command, as a user runs it.

mod command;
mod einsum;
#[path = "../../../tenloom/tests/numpy/python.rs"]
mod python;
mod run;
