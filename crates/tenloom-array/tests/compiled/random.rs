//! Random programs and einsums on the CPU.

use std::ops::Range;

use tenloom_array::default_device;
use tenloom_cpu::CpuBackend;
use tenloom_kernels::MachineCode;
use tenloom_runtime::Runtime;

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

/// Their short axes are unrolled, and their values computed again where that is cheap.
#[test]
fn programs_with_tiny_axes_agree_with_the_reference() {
    check(0..24, |draw| {
        ([draw.pick(&[2, 3, 4]), draw.pick(&[2, 3, 9]), 1100 + draw.below(900)], 2 + draw.below(10))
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

/// Half of the programs have machine code for every loop, however small.
fn check(seeds: Range<u64>, sizes: Sizes) {
    let middle = seeds.start.midpoint(seeds.end);
    agreement::check(default_device().runtime(), seeds.start..middle, sizes);
    agreement::check(
        &Runtime::new(CpuBackend::with_machine_code(MachineCode::Always)),
        middle..seeds.end,
        sizes,
    );
}
