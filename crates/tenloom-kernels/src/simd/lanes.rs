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
    // The other lanes repeat a chosen one, which leaves no branch in a microkernel's loop.
    for lane in 0..size_of::<V>() / size_of::<V::Real>() {
        let element = from.cast::<V::Real>().wrapping_add(lane.max(start).min(end - 1)).read();
        (&raw mut into).cast::<V::Real>().add(lane).write(element);
    }
    into
}

#[inline(always)]
pub(super) unsafe fn store_lanes<V: Vector>(vector: V, to: *mut u8, [start, end]: [usize; 2]) {
    for lane in start..end {
        let element = (&raw const vector).cast::<V::Real>().add(lane).read();
        to.cast::<V::Real>().wrapping_add(lane).write(element);
    }
}
