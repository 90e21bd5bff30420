//! What the compiler makes of whole programs.

#[path = "../../../tenloom-cpu/tests/ops/compare.rs"]
mod compare;
#[path = "../../../tenloom-cpu/tests/ops/draw.rs"]
#[allow(dead_code)]
mod draw;
mod generator;
mod plans;
mod random;
mod spans;
