//! The CUDA backend, on a GPU if there is one, and else on the emulator.

#![cfg(target_os = "linux")]

mod adapter;
#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
mod draw;
#[path = "../../../tenloom-array/tests/compiled/einsum.rs"]
mod einsums;
mod emulated;
#[path = "../../../tenloom-cpu/tests/ops/agreement.rs"]
mod every_op;
#[path = "../../../tenloom/tests/gpu/extremes.rs"]
mod extremes;
#[path = "../../../tenloom-array/tests/compiled/generator.rs"]
mod generator;
#[path = "../../../tenloom/tests/gpu/kernels.rs"]
mod kernels;
mod linalg;
#[path = "../../../tenloom-array/tests/compiled/long_reductions.rs"]
mod long_reductions;
mod nvrtc;
#[path = "../../../tenloom/tests/gpu/plans.rs"]
mod plans;
mod products;
#[path = "../../../tenloom-array/tests/compiled/agreement.rs"]
mod programs;
mod reference;
mod resources;
#[path = "../../../tenloom/tests/gpu/runtime.rs"]
mod runtime;
#[path = "../../../tenloom/tests/gpu/symmetric.rs"]
mod symmetric;
#[path = "../../../tenloom-cpu/tests/ops/table.rs"]
mod table;

/// Where the tests run that are shared with the CPU's.
fn device() -> Option<tenloom::Device> {
    Some(adapter::runtime().device())
}
