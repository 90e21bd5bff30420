//! The GPU backend, on whatever adapter there is. The tests of the CUDA backend share several of these modules.

mod accuracy;
mod adapter;
#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
mod draw;
#[path = "../../../tenloom-array/tests/compiled/einsum.rs"]
mod einsums;
#[path = "../../../tenloom-cpu/tests/ops/agreement.rs"]
mod every_op;
mod extremes;
#[path = "../../../tenloom-array/tests/compiled/generator.rs"]
mod generator;
mod kernels;
mod launches;
mod limits;
#[path = "../../../tenloom-array/tests/compiled/long_reductions.rs"]
mod long_reductions;
mod plans;
#[path = "../../../tenloom-array/tests/compiled/agreement.rs"]
mod programs;
mod reference;
mod runtime;
mod shaders;
#[cfg(feature = "linalg")]
mod symmetric;
#[path = "../../../tenloom-cpu/tests/ops/table.rs"]
mod table;

/// Where the tests run that are shared with the CPU's.
fn device() -> Option<tenloom::Device> {
    Some(adapter::gpu_for_every_dtype()?.device())
}
