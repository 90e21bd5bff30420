//! Counting the memory that plans keep alive, for caches to bound themselves by.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_tensor::{Layout, Tensor};

pub(crate) trait Footprint {
    /// What the value keeps outside itself.
    fn heap_bytes(&self) -> usize;
}

/// For a struct. The fields before the semicolon own memory themselves, and those after it are lists of plain values.
macro_rules! footprint {
    ($Struct:ty { $($owner:ident),* $(; $($list:ident),*)? }) => {
        impl $crate::footprint::Footprint for $Struct {
            fn heap_bytes(&self) -> usize {
                0 $(+ $crate::footprint::Footprint::heap_bytes(&self.$owner))*
                    $($(+ $crate::footprint::List::allocated(&self.$list))*)?
            }
        }
    };
}
pub(crate) use footprint;

pub(crate) trait List {
    /// The bytes of the list's own allocation.
    fn allocated(&self) -> usize;
}

impl<T> List for Vec<T> {
    fn allocated(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

impl<T, const N: usize> List for SmallVec<[T; N]> {
    fn allocated(&self) -> usize {
        if self.spilled() { self.capacity() * size_of::<T>() } else { 0 }
    }
}

impl<L: List, const N: usize> List for [L; N] {
    fn allocated(&self) -> usize {
        self.iter().map(L::allocated).sum()
    }
}

impl<L: List> List for Option<L> {
    fn allocated(&self) -> usize {
        self.as_ref().map_or(0, L::allocated)
    }
}

impl<T: Footprint> Footprint for Vec<T> {
    fn heap_bytes(&self) -> usize {
        self.allocated() + self.iter().map(T::heap_bytes).sum::<usize>()
    }
}

impl<T: Footprint, const N: usize> Footprint for SmallVec<[T; N]> {
    fn heap_bytes(&self) -> usize {
        self.allocated() + self.iter().map(T::heap_bytes).sum::<usize>()
    }
}

impl<T: Footprint> Footprint for Option<T> {
    fn heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::heap_bytes)
    }
}

impl<T: Footprint> Footprint for Box<T> {
    fn heap_bytes(&self) -> usize {
        size_of::<T>() + T::heap_bytes(self)
    }
}

/// Each owner counts its share.
impl<T: Footprint + ?Sized> Footprint for Arc<T> {
    fn heap_bytes(&self) -> usize {
        (2 * size_of::<usize>() + size_of_val(&**self) + T::heap_bytes(self))
            / Arc::strong_count(self)
    }
}

impl Footprint for Layout {
    fn heap_bytes(&self) -> usize {
        Layout::heap_bytes(self)
    }
}

impl Footprint for Tensor {
    fn heap_bytes(&self) -> usize {
        self.layout().span() * self.dtype().size()
    }
}
