//! What the compiler makes of whole programs.

mod agreement;
#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
#[allow(dead_code)]
mod draw;
mod einsum;
mod generator;
mod plans;
mod random;
mod spans;
