//! The registers of NEON.

// Each method is a few instructions, sound by the contract of its trait.
#![allow(unsafe_op_in_unsafe_fn)]

use std::arch::aarch64::*;
use std::ops::Range;

use super::lanes::{load_lanes, store_lanes};
use super::{Plain, Transposer, Vector};

macro_rules! vector {
    ($Vector:ty: $Real:ty, $splat:ident, $add:ident, $mul_add:ident, $swap_parts:expr, $signs:expr) => {
        impl Vector for $Vector {
            type Real = $Real;
            type Mask = [usize; 2];

            #[inline(always)]
            unsafe fn zero() -> Self {
                $splat(0.0)
            }

            #[inline(always)]
            unsafe fn splat(from: *const $Real) -> Self {
                $splat(from.read())
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                $mul_add(addend, self, factor)
            }

            #[inline(always)]
            unsafe fn add_times_i(self, other: Self) -> Self {
                $mul_add(self, $swap_parts(other), $signs.as_ptr().cast::<Self>().read_unaligned())
            }

            #[inline(always)]
            unsafe fn pinned(mut self) -> Self {
                std::arch::asm!("/* {:v} */", inout(vreg) self, options(nostack, preserves_flags));
                self
            }

            #[inline(always)]
            unsafe fn mask(lanes: Range<usize>) -> [usize; 2] {
                [lanes.start, lanes.end]
            }

            #[inline(always)]
            unsafe fn load_masked(from: *const u8, mask: [usize; 2]) -> Self {
                load_lanes(Self::zero(), from, mask)
            }

            #[inline(always)]
            unsafe fn store_masked(self, to: *mut u8, mask: [usize; 2]) {
                store_lanes(self, to, mask);
            }
        }
    };
}

vector!(float32x4_t: f32, vdupq_n_f32, vaddq_f32, vfmaq_f32, vrev64q_f32, [-1_f32, 1.0, -1.0, 1.0]);
vector!(float64x2_t: f64, vdupq_n_f64, vaddq_f64, vfmaq_f64, |y| vextq_f64::<1>(y, y), [-1_f64, 1.0]);

/// Transposes squares of 16-byte runs.
pub(crate) struct Neon;

impl Transposer for Neon {
    #[inline(always)]
    fn side(size: usize) -> usize {
        if size == 4 { 4 } else { Plain::side(size) }
    }

    #[inline(always)]
    unsafe fn transpose<T: Copy>(from: impl Fn(usize) -> *const u8, to: impl Fn(usize) -> *mut u8) {
        if size_of::<T>() != 4 {
            return Plain::transpose::<T>(from, to);
        }
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| from(i).cast::<uint32x4_t>().read_unaligned());
        for (j, x, y) in
            [(0, vzip1q_u32(a, c), vzip1q_u32(b, d)), (2, vzip2q_u32(a, c), vzip2q_u32(b, d))]
        {
            to(j).cast::<uint32x4_t>().write_unaligned(vzip1q_u32(x, y));
            to(j + 1).cast::<uint32x4_t>().write_unaligned(vzip2q_u32(x, y));
        }
    }
}
