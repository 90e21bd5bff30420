//! Transposing without vector instructions.

use super::Transposer;

/// Moves one element at a time.
pub(crate) struct Plain;

impl Transposer for Plain {
    #[inline(always)]
    fn side(_: usize) -> usize {
        2
    }

    #[inline(always)]
    unsafe fn transpose<T: Copy>(from: impl Fn(usize) -> *const u8, to: impl Fn(usize) -> *mut u8) {
        // SAFETY: the caller vouches for two runs of two elements on each side.
        unsafe {
            let [[a, b], [c, d]] = [0, 1].map(|i| from(i).cast::<[T; 2]>().read_unaligned());
            to(0).cast::<[T; 2]>().write_unaligned([a, c]);
            to(1).cast::<[T; 2]>().write_unaligned([b, d]);
        }
    }
}
