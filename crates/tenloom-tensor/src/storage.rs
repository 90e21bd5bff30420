//! Shared ownership of the memory behind tensors.

use std::any::Any;
use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, atomic};

use crate::{Element, Error, Result};

/// Where a tensor's memory is: its kind, and the device that it belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// Memory that this process can read directly.
    #[default]
    Host,
    /// The memory of the device with this number, which only its backend can read.
    Device(u32),
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Device(number) => write!(f, "device {number}"),
        }
    }
}

/// The reference-counted memory of a [`Tensor`](crate::Tensor).
///
/// It is kept alive by an opaque owner, dropped with the last tensor that uses it: a `Vec`, a
/// pooled buffer that returns to its pool, or a device's buffer.
#[derive(Clone)]
pub struct Storage {
    location: Location,
    bytes: usize,
    /// A host owner is not borrowed again while its pointer is in use, which so stays valid.
    owner: Arc<OwnerCell<dyn Any + Send + Sync>>,
}

struct OwnerCell<Owner: ?Sized>(UnsafeCell<Owner>);

// SAFETY: the owner is borrowed mutably only through a storage that is not shared.
unsafe impl<Owner: ?Sized + Sync> Sync for OwnerCell<Owner> {}

#[derive(Clone, Copy)]
enum Location {
    Host(NonNull<u8>),
    Device(u32),
}

// SAFETY: the owner is `Send + Sync`, and it and the bytes that it owns are written only through a
// storage that is not shared.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

// Shared storage never changes, so a panic cannot leave it half written.
impl std::panic::RefUnwindSafe for Storage {}
impl std::panic::UnwindSafe for Storage {}

impl Storage {
    pub(crate) fn on_host<T, Owner>(owner: Owner) -> Self
    where
        T: Element,
        Owner: AsMut<[T]> + Send + Sync + 'static,
    {
        // The owner moves to its final address first, in case it holds its elements inline.
        let owner = Arc::new(OwnerCell(UnsafeCell::new(owner)));
        // SAFETY: nothing else can reach the new `Arc`.
        let elements = unsafe { &mut *owner.0.get() }.as_mut();
        let bytes = size_of_val(elements);
        Self { location: Location::Host(NonNull::from(elements).cast()), bytes, owner }
    }

    pub(crate) fn on_device(device: u32, bytes: usize, owner: impl Any + Send + Sync) -> Self {
        Self {
            location: Location::Device(device),
            bytes,
            owner: Arc::new(OwnerCell(UnsafeCell::new(owner))),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub(crate) fn placement(&self) -> Placement {
        match self.location {
            Location::Host(_) => Placement::Host,
            Location::Device(number) => Placement::Device(number),
        }
    }

    #[inline]
    pub(crate) fn host_pointer(&self) -> Result<NonNull<u8>> {
        match self.location {
            Location::Host(pointer) => Ok(pointer),
            Location::Device(_) => Err(Error::NotOnHost { placement: self.placement() }),
        }
    }

    /// # Safety
    ///
    /// The range must lie within this storage's host memory.
    pub(crate) unsafe fn narrow(&mut self, start: NonNull<u8>, bytes: usize) {
        (self.location, self.bytes) = (Location::Host(start), bytes);
    }

    pub(crate) fn device_owner<Owner: Any>(&self) -> Option<&Owner> {
        match self.location {
            Location::Host(_) => None,
            // SAFETY: a device's owner is never written.
            Location::Device(_) => unsafe { &*self.owner.0.get() }.downcast_ref(),
        }
    }

    #[inline]
    pub(crate) fn is_unique(&mut self) -> bool {
        // Not `Arc::get_mut`, which would borrow the owner. No weak reference is ever made, and
        // the fence orders our writes after the reads of clones that other threads have dropped.
        let unique = Arc::strong_count(&self.owner) == 1;
        atomic::fence(atomic::Ordering::Acquire);
        unique
    }

    /// Takes the owner, if it is an unshared `Vec<T>` that starts where this storage does. The
    /// storage must then not be read again.
    pub(crate) fn take_vec<T: Element>(&mut self) -> Option<Vec<T>> {
        let start = self.host_pointer().ok().filter(|_| self.is_unique())?;
        // SAFETY: the storage is not shared, and `&mut self` rules out a view that writes.
        let elements = unsafe { &*self.owner.0.get() }.downcast_ref::<Vec<T>>()?;
        if elements.as_ptr().cast() != start.as_ptr() {
            return None;
        }
        Arc::get_mut(&mut self.owner)?.0.get_mut().downcast_mut().map(std::mem::take)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.bytes(), self.placement())
    }
}
