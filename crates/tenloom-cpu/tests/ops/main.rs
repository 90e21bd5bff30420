//! Every op, in every dtype that it takes, on random shapes and strides.

mod agreement;
mod compare;
mod draw;
mod linalg;
mod machine_code;
mod table;

use tenloom_cpu::CpuBackend;
use tenloom_runtime::Runtime;
use tenloom_tensor::{DType, Element};

use agreement::check_every_op;
use draw::Triple;

#[test]
fn every_op_agrees_with_the_reference_on_small_tensors() {
    check_every_op(
        &Runtime::new(CpuBackend::new()),
        0..24,
        &[DType::PRIMITIVES, &[Triple::DTYPE]].concat(),
        |_| Some(1),
    );
}

/// These cross the kernels' tiles, and the largest are split between threads.
#[test]
fn every_op_agrees_with_the_reference_on_large_tensors() {
    // The reference takes quadratic time for some ops, and others' rows have short axes only.
    let dtypes = [DType::Bool, DType::I16, DType::F32, DType::Complex64];
    check_every_op(&Runtime::new(CpuBackend::new()), 100..101, &dtypes, |name| match name {
        "add" | "transpose" | "sum" => Some(300_000),
        "sub" | "less" | "select" | "convert" | "abs" | "reshape" | "pad" => Some(40_000),
        "sum_of_squares" | "max" | "any" | "argmax" | "tril" => Some(40_000),
        "cumsum" | "cummin" => Some(700),
        "sort" | "argsort" | "concatenate" | "convolution" => Some(100),
        "grouped_copy" | "grouped_product" => Some(100),
        _ => None,
    });
}
