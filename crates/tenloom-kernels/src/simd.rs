//! Vector registers, as the kernels that are written once for all instruction sets see them.

#[cfg(feature = "emulation")]
mod emulated;
pub(crate) mod isa;
#[cfg(any(feature = "emulation", target_arch = "aarch64"))]
mod lanes;
pub(crate) mod loops;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;

#[cfg(feature = "emulation")]
pub(crate) use emulated::Emulated;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon as Baseline;
pub(crate) use plain::Plain;
#[cfg(not(target_arch = "aarch64"))]
pub(crate) use plain::Plain as Baseline;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::Avx2;

/// A register of floats.
///
/// # Safety
///
/// The methods need a processor that has the register. Pointers need not be aligned, and must be
/// valid for the lanes that are touched.
pub(crate) trait Vector: Copy {
    type Real: Copy;
    /// A choice of lanes.
    type Mask: Copy;

    unsafe fn zero() -> Self;
    unsafe fn splat(from: *const Self::Real) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    /// `self · factor + addend`, rounded once.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self + i · other`, where both hold complex numbers.
    unsafe fn add_times_i(self, other: Self) -> Self;

    /// The same value, computed before any later load. Left to itself, the compiler may load a whole
    /// step first and run out of registers.
    #[inline(always)]
    unsafe fn pinned(self) -> Self {
        self
    }

    unsafe fn mask(lanes: Range<usize>) -> Self::Mask;
    /// The mask must have a lane. The others get any value.
    unsafe fn load_masked(from: *const u8, mask: Self::Mask) -> Self;
    unsafe fn store_masked(self, to: *mut u8, mask: Self::Mask);
}

/// A way to transpose small squares of elements in registers.
pub(crate) trait Transposer {
    /// The side of a square of elements of this size.
    fn side(size: usize) -> usize;

    /// Element `j` of the run at `from(i)` becomes element `i` of the run at `to(j)`.
    ///
    /// # Safety
    ///
    /// The processor must have the instructions, and the runs must be valid and apart.
    unsafe fn transpose<T: Copy>(from: impl Fn(usize) -> *const u8, to: impl Fn(usize) -> *mut u8);

    /// Copies bytes, past the cache if it can. [`Self::finish_streaming`] must follow before anything
    /// else touches them.
    ///
    /// # Safety
    ///
    /// As for [`Self::transpose`].
    #[inline(always)]
    unsafe fn stream(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: passed on to the caller.
        unsafe { from.copy_to_nonoverlapping(to, bytes) }
    }

    #[inline(always)]
    fn finish_streaming() {}
}

macro_rules! prefetch {
    ($(#[$doc:meta])* $name:ident, $hint:ident, $instruction:literal) => {
        $(#[$doc])*
        #[inline(always)]
        pub(crate) fn $name(address: *const u8) {
            // SAFETY: every x86-64 processor has the instruction, and it never faults.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$hint }>(address.cast());
            }
            // SAFETY: likewise.
            #[cfg(target_arch = "aarch64")]
            unsafe {
                std::arch::asm!($instruction, in(reg) address.addr(), options(nomem, nostack, preserves_flags));
            }
            _ = address;
        }
    };
}

prefetch! {
    /// Hints that `address`, which need not be valid, is about to be used.
    prefetch, _MM_HINT_T0, "prfm pldl1keep, [{}]"
}
prefetch! {
    /// As [`prefetch`], but only as far as the second-level cache.
    prefetch_far, _MM_HINT_T1, "prfm pldl2keep, [{}]"
}
