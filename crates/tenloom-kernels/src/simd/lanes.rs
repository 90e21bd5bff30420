//! Masked loads and stores, for registers that have none.

// Each function touches only the lanes that the contract of `Vector` vouches for.
#![allow(unsafe_op_in_unsafe_fn)]

use super::Vector;

#[inline(always)]
pub(super) unsafe fn load_lanes<V: Vector>(
    mut into: V,
    from: *const u8,
    [start, end]: [usize; 2],
) -> V {
    for lane in start..end {
        (&raw mut into)
            .cast::<V::Real>()
            .add(lane)
            .write(from.cast::<V::Real>().wrapping_add(lane).read());
    }
    into
}

#[inline(always)]
pub(super) unsafe fn store_lanes<V: Vector>(vector: V, to: *mut u8, [start, end]: [usize; 2]) {
    for lane in start..end {
        to.cast::<V::Real>()
            .wrapping_add(lane)
            .write((&raw const vector).cast::<V::Real>().add(lane).read());
    }
}
