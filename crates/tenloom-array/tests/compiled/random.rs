//! Random programs and einsums on the CPU.

use std::ops::Range;

use tenloom_array::default_device;

use crate::agreement::{self, Sizes};

#[test]
fn small_programs_agree_with_the_reference() {
    check(0..1500, |draw| ([(); 3].map(|()| draw.extent()), 1 + draw.below(24)));
}

/// These cross tiles, and have short axes beside long ones.
#[test]
fn programs_of_several_tiles_agree_with_the_reference() {
    check(0..60, |draw| {
        ([draw.pick(&[1, 2, 3, 7]), 8 + draw.below(30), 30 + draw.below(200)], 1 + draw.below(12))
    });
}

/// These run in blocks of rows, in place and on several threads.
#[test]
fn large_programs_agree_with_the_reference() {
    check(0..8, |draw| {
        ([draw.pick(&[1, 2, 3]), 150 + draw.below(100), 300 + draw.below(200)], 2 + draw.below(6))
    });
}

#[test]
fn einsum_equals_the_reference() {
    crate::einsum::check(default_device(), tenloom_tensor::DType::PRIMITIVES, 600);
}

fn check(seeds: Range<u64>, sizes: Sizes) {
    agreement::check(default_device().runtime(), seeds, sizes);
}
