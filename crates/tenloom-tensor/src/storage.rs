//! Shared ownership of the memory behind tensors.

use std::any::Any;
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::{Element, Error, Result};

/// Where a tensor's memory is.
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
pub struct Storage(Arc<Shared<dyn Any + Send + Sync>>);

struct Shared<Owner: ?Sized> {
    location: Location,
    bytes: usize,
    /// A host owner is never borrowed again after giving its pointer, which so stays valid.
    owner: Owner,
}

#[derive(Clone, Copy)]
enum Location {
    Host(NonNull<u8>),
    Device(u32),
}

// SAFETY: the pointer leads to plain bytes of an owner that is `Send + Sync`, and they are written
// only through a storage that is not shared.
unsafe impl Send for Location {}
// SAFETY: as above.
unsafe impl Sync for Location {}

impl Storage {
    pub(crate) fn on_host<T, Owner>(owner: Owner) -> Self
    where
        T: Element,
        Owner: AsMut<[T]> + Send + Sync + 'static,
    {
        // The owner moves to its final address first, in case it holds its elements inline.
        let location = Location::Host(NonNull::dangling());
        let mut arc = Arc::new(Shared { location, bytes: 0, owner });
        let shared = Arc::get_mut(&mut arc).expect("a new Arc is unique");
        let elements = shared.owner.as_mut();
        shared.bytes = size_of_val(elements);
        shared.location = Location::Host(NonNull::from(elements).cast());
        Self(arc)
    }

    pub(crate) fn on_device(device: u32, bytes: usize, owner: impl Any + Send + Sync) -> Self {
        Self(Arc::new(Shared { location: Location::Device(device), bytes, owner }))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub(crate) fn placement(&self) -> Placement {
        match self.0.location {
            Location::Host(_) => Placement::Host,
            Location::Device(number) => Placement::Device(number),
        }
    }

    pub(crate) fn host_pointer(&self) -> Result<NonNull<u8>> {
        match self.0.location {
            Location::Host(pointer) => Ok(pointer),
            Location::Device(_) => Err(Error::NotOnHost { placement: self.placement() }),
        }
    }

    pub(crate) fn device_owner<Owner: Any>(&self) -> Option<&Owner> {
        match self.0.location {
            Location::Host(_) => None,
            Location::Device(_) => self.0.owner.downcast_ref(),
        }
    }

    pub(crate) fn is_unique(&mut self) -> bool {
        // Not `Arc::get_mut`, which would borrow the owner. No weak reference is ever made, and
        // the fence orders our writes after the reads of clones that other threads have dropped.
        let unique = Arc::strong_count(&self.0) == 1;
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        unique
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.bytes(), self.placement())
    }
}
