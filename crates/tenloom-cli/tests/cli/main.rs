//! The command, as a user runs it.

mod binding;
mod command;
mod device;
mod einsum;
mod jax;
#[cfg(target_os = "linux")]
mod limits;
mod output;
mod path;
#[path = "../../../tenloom/tests/numpy/python.rs"]
mod python;
#[cfg(feature = "mpi")]
mod ranks;
mod run;
