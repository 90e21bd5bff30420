//! What the compiler makes of whole programs.

mod agreement;
#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
#[allow(dead_code)]
mod draw;
mod einsum;
mod generator;
mod long_reductions;
mod long_sums;
mod plans;
mod random;
mod rewrites;
mod spans;
mod threads;

/// Where the tests run that the GPU's share.
fn device() -> Option<tenloom_runtime::Device> {
    Some(tenloom_array::default_device().clone())
}
