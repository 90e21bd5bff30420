//! The CPU's property tests. There are fewer cases, since most of them compile kernels.

use tenloom::DType;
use tenloom::tensor::Element;

use crate::adapter::runtime;
use crate::draw::Triple;
use crate::every_op::check_every_op;
use crate::table::is_linalg;
use crate::{einsums, programs};

fn check_small_tensors(dtypes: &[DType]) {
    let rounds: u64 = std::env::var("TENLOOM_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    check_every_op(&runtime(), 0..2 * rounds, dtypes, |name| {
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

/// These cross tiles and blocks.
#[test]
fn every_op_agrees_on_large_tensors() {
    check_every_op(&runtime(), 100..102, &[DType::Bool, DType::F32, DType::Complex64], |name| {
        match name {
            "add" | "transpose" | "sum" | "reshape" | "pad" | "max" | "argmax" | "tril" => {
                Some(40_000)
            }
            "cumsum" | "cummin" => Some(700),
            "sort" | "argsort" | "concatenate" | "grouped_copy" | "grouped_product" => Some(100),
            _ => None,
        }
    });
}

#[test]
fn small_programs_agree() {
    programs::check(&runtime(), 0..40, |draw| {
        ([(); 3].map(|()| draw.extent()), 1 + draw.below(24))
    });
}

#[test]
fn programs_of_several_blocks_agree() {
    programs::check(&runtime(), 0..15, |draw| {
        ([draw.pick(&[1, 2, 3, 7]), 8 + draw.below(30), 30 + draw.below(200)], 1 + draw.below(12))
    });
}

#[test]
fn einsums_agree() {
    einsums::check(&runtime().device(), DType::PRIMITIVES, 150);
}
