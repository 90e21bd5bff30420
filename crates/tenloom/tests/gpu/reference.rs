//! The CPU's property tests, on the GPU. There are fewer cases, since most of them compile shaders.

use tenloom::DType;
use tenloom::gpu::GpuOptions;
use tenloom::tensor::Element;

use crate::adapter::{gpu_for_every_dtype, with_host};
use crate::draw::Triple;
use crate::every_op::check_every_op;
use crate::table::is_linalg;
use crate::{einsums, programs};

fn check_small_tensors(dtypes: &[DType]) {
    let Some(gpu) = gpu_for_every_dtype() else { return };
    let rounds: u64 = std::env::var("TENLOOM_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    check_every_op(&gpu, 0..4 * rounds, dtypes, |name| {
        (name != "extension" && !is_linalg(name)).then_some(1)
    });
}

#[test]
fn every_op_agrees_on_floats_and_complex_numbers() {
    check_small_tensors(&Vec::from_iter(
        DType::PRIMITIVES.iter().copied().filter(|dtype| dtype.is_inexact()),
    ));
}

#[test]
fn every_op_agrees_on_the_other_dtypes() {
    let exact = DType::PRIMITIVES.iter().copied().filter(|dtype| !dtype.is_inexact());
    check_small_tensors(&Vec::from_iter(exact.chain([Triple::DTYPE])));
}

/// The host takes the cases that draw 64-bit indices or results.
#[test]
fn every_op_agrees_with_only_what_all_adapters_have() {
    let Some(gpu) = with_host(GpuOptions::default().baseline()) else { return };
    let dtypes = [DType::Bool, DType::I32, DType::F32, DType::Complex32];
    check_every_op(&gpu, 4..5, &dtypes, |_| Some(1));
}

/// These cross tiles and workgroups.
#[test]
fn every_op_agrees_on_large_tensors() {
    let Some(gpu) = gpu_for_every_dtype() else { return };
    check_every_op(
        &gpu,
        100..102,
        &[DType::Bool, DType::F32, DType::Complex64],
        |name| match name {
            "add" | "transpose" | "sum" | "reshape" | "pad" | "max" | "argmax" | "tril" => {
                Some(40_000)
            }
            "cumsum" | "cummin" => Some(700),
            "sort" | "argsort" | "concatenate" | "grouped_copy" | "grouped_product" => Some(100),
            _ => None,
        },
    );
}

#[test]
fn small_programs_agree() {
    let Some(gpu) = gpu_for_every_dtype() else { return };
    programs::check(&gpu, 0..60, |draw| ([(); 3].map(|()| draw.extent()), 1 + draw.below(24)));
}

#[test]
fn programs_of_several_workgroups_agree() {
    let Some(gpu) = gpu_for_every_dtype() else { return };
    programs::check(&gpu, 0..20, |draw| {
        ([draw.pick(&[1, 2, 3, 7]), 8 + draw.below(30), 30 + draw.below(200)], 1 + draw.below(12))
    });
}

#[test]
fn einsums_agree() {
    let Some(gpu) = gpu_for_every_dtype() else { return };
    einsums::check(&gpu.device(), DType::PRIMITIVES, 300);
}
