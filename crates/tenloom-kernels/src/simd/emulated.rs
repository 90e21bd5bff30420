//! Arrays in the place of registers.

// Each method touches only what the contract of its trait vouches for.
#![allow(unsafe_op_in_unsafe_fn)]

use std::array::from_fn;
use std::ops::Range;

use super::Vector;
use super::lanes::{load_lanes, store_lanes};

/// A register of any width on any processor, so that every tiling can be tested everywhere.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Emulated<Real, const LANES: usize>([Real; LANES]);

macro_rules! emulated {
    ($($Real:ty),+) => {$(
        impl<const LANES: usize> Vector for Emulated<$Real, LANES> {
            type Real = $Real;
            type Mask = [usize; 2];

            unsafe fn zero() -> Self {
                Self([0.0; LANES])
            }

            unsafe fn splat(from: *const $Real) -> Self {
                Self([from.read(); LANES])
            }

            unsafe fn add(self, other: Self) -> Self {
                Self(from_fn(|i| self.0[i] + other.0[i]))
            }

            #[inline(never)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                Self(from_fn(|i| self.0[i].mul_add(factor.0[i], addend.0[i])))
            }

            unsafe fn add_times_i(self, other: Self) -> Self {
                Self(from_fn(|i| if i % 2 == 0 { self.0[i] - other.0[i + 1] } else { self.0[i] + other.0[i - 1] }))
            }

            unsafe fn mask(lanes: Range<usize>) -> [usize; 2] {
                [lanes.start, lanes.end]
            }

            #[inline(never)]
            unsafe fn load_masked(from: *const u8, mask: [usize; 2]) -> Self {
                load_lanes(Self::zero(), from, mask)
            }

            unsafe fn store_masked(self, to: *mut u8, mask: [usize; 2]) {
                store_lanes(self, to, mask);
            }
        }
    )+};
}
emulated!(f32, f64);
