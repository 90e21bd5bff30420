//! Shared ownership of the memory behind tensors.

use std::any::Any;
use std::cell::UnsafeCell;
use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, atomic};

use crate::domain::sealed::Memory;
use crate::promise::Pending;
use crate::{Domain, Element, Error, Result};

/// The reference-counted memory of a [`Tensor`](crate::Tensor).
///
/// It is kept alive by an opaque owner, dropped with the last tensor that uses it: a `Vec`, a
/// pooled buffer that returns to its pool, a device's buffer, or the promise of one of those.
#[derive(Clone)]
pub struct Storage {
    location: Location,
    bytes: usize,
    /// A host owner is not borrowed again while its pointer is in use, so the pointer stays valid.
    owner: Arc<OwnerCell<dyn Any + Send + Sync>>,
}

struct OwnerCell<Owner: ?Sized>(UnsafeCell<Owner>);

// SAFETY: the owner is borrowed mutably only through a storage that is not shared.
unsafe impl<Owner: ?Sized + Sync> Sync for OwnerCell<Owner> {}

#[derive(Clone, Copy)]
enum Location {
    Host(NonNull<u8>),
    /// Host memory that another storage may have too, however few clones this one has.
    SharedHost(NonNull<u8>),
    /// Host memory that another library lends, and may change between uses.
    Foreign(NonNull<u8>),
    /// The owner is a [`Remote`].
    Device,
    /// The owner is a [`Pending`].
    Pending,
}

struct Remote {
    domain: Domain,
    buffer: Arc<dyn Any + Send + Sync>,
    _guard: Option<Box<dyn Any + Send + Sync>>,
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

    /// # Safety
    ///
    /// The bytes must be readable for as long as `owner` lives.
    pub(crate) unsafe fn foreign(
        start: NonNull<u8>,
        bytes: usize,
        owner: impl Any + Send + Sync,
    ) -> Self {
        Self::new(Location::Foreign(start), bytes, owner)
    }

    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        matches!(self.location, Location::Foreign(_))
    }

    pub(crate) fn on_device(domain: Domain, bytes: usize, buffer: impl Any + Send + Sync) -> Self {
        let remote = Remote { domain, buffer: Arc::new(buffer), _guard: None };
        Self::new(Location::Device, bytes, remote)
    }

    pub(crate) fn pending(bytes: usize, pending: Pending) -> Self {
        Self::new(Location::Pending, bytes, pending)
    }

    fn new(location: Location, bytes: usize, owner: impl Any + Send + Sync) -> Self {
        Self { location, bytes, owner: Arc::new(OwnerCell(UnsafeCell::new(owner))) }
    }

    /// The same memory, whose last clone drops `guard` after it.
    pub(crate) fn guarded(mut self, guard: impl Any + Send + Sync) -> Result<Self> {
        self.settle()?;
        if let Some(remote) = self.owner_off_host::<Remote>() {
            let (domain, buffer) = (remote.domain, remote.buffer.clone());
            let bytes = self.bytes;
            let remote = Remote { domain, buffer, _guard: Some(Box::new((self, guard))) };
            return Ok(Self::new(Location::Device, bytes, remote));
        }
        let start = self.host_pointer()?;
        let location = match self.is_unique() {
            true => Location::Host(start),
            false if self.is_foreign() => Location::Foreign(start),
            false => Location::SharedHost(start),
        };
        Ok(Self::new(location, self.bytes, (self, guard)))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Pending storage is waited for.
    #[inline]
    pub(crate) fn host_pointer(&self) -> Result<NonNull<u8>> {
        match self.location {
            Location::Host(pointer)
            | Location::SharedHost(pointer)
            | Location::Foreign(pointer) => Ok(pointer),
            Location::Device | Location::Pending => self.promised_pointer(),
        }
    }

    #[cold]
    fn promised_pointer(&self) -> Result<NonNull<u8>> {
        match self.as_pending() {
            Some(pending) => pending.wait()?.host_pointer(),
            None => Err(Error::NotOnHost { placement: self.domain().placement() }),
        }
    }

    /// Waits for pending storage, and becomes what was promised.
    #[inline]
    pub(crate) fn settle(&mut self) -> Result<()> {
        if let Some(pending) = self.as_pending() {
            *self = pending.wait()?.clone();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn as_pending(&self) -> Option<&Pending> {
        self.owner_off_host()
    }

    /// # Safety
    ///
    /// The range must lie within this storage's host memory.
    pub(crate) unsafe fn narrow(&mut self, start: NonNull<u8>, bytes: usize) {
        self.location = match self.location {
            Location::Host(_) => Location::Host(start),
            Location::Foreign(_) => Location::Foreign(start),
            _ => Location::SharedHost(start),
        };
        self.bytes = bytes;
    }

    pub(crate) fn device_buffer<Buffer: Any>(&self) -> Option<&Buffer> {
        match self.as_pending() {
            Some(pending) => pending.wait().ok()?.device_buffer(),
            None => self.owner_off_host::<Remote>()?.buffer.downcast_ref(),
        }
    }

    #[inline]
    fn owner_off_host<Owner: Any>(&self) -> Option<&Owner> {
        match self.location {
            Location::Host(_) | Location::SharedHost(_) | Location::Foreign(_) => None,
            // SAFETY: such an owner is never written.
            Location::Device | Location::Pending => unsafe { &*self.owner.0.get() }.downcast_ref(),
        }
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        match other.as_pending().map(Pending::wait) {
            Some(Ok(promised)) if self.is_clone_of(promised) => true,
            _ => Arc::ptr_eq(&self.owner, &other.owner),
        }
    }

    /// Whether this is the only way to some host memory.
    #[inline]
    pub(crate) fn is_unique(&mut self) -> bool {
        // Not `Arc::get_mut`, which would borrow the owner. No weak reference is ever made, and
        // the fence orders our writes after the reads of clones that other threads have dropped.
        let unique = Arc::strong_count(&self.owner) == 1;
        atomic::fence(atomic::Ordering::Acquire);
        unique && matches!(self.location, Location::Host(_))
    }

    /// Whether this is the only way to a device's buffer.
    pub(crate) fn is_unique_on_device(&mut self) -> bool {
        let is_unique = |remote: &Remote| Arc::strong_count(&remote.buffer) == 1;
        Arc::strong_count(&self.owner) == 1 && self.owner_off_host().is_some_and(is_unique)
    }

    /// Takes the owner, if it is an unshared `Vec<T>` that starts where this storage does. The
    /// storage must then not be read again.
    pub(crate) fn take_vec<T: Element>(&mut self) -> Option<Vec<T>> {
        self.settle().ok()?;
        let start = self.host_pointer().ok().filter(|_| self.is_unique())?;
        // SAFETY: the storage is not shared, and `&mut self` rules out a view that writes.
        let elements = unsafe { &*self.owner.0.get() }.downcast_ref::<Vec<T>>()?;
        if elements.as_ptr().cast() != start.as_ptr() {
            return None;
        }
        Arc::get_mut(&mut self.owner)?.0.get_mut().downcast_mut().map(std::mem::take)
    }
}

impl Memory for Storage {
    #[inline]
    fn domain(&self) -> Domain {
        match (self.owner_off_host::<Remote>(), self.as_pending()) {
            (Some(Remote { domain, .. }), _) | (_, Some(Pending { domain, .. })) => *domain,
            (None, None) => Domain::HOST,
        }
    }

    #[inline]
    fn address(&self) -> Option<usize> {
        match self.location {
            Location::Host(pointer)
            | Location::SharedHost(pointer)
            | Location::Foreign(pointer) => Some(pointer.addr().get()),
            Location::Device | Location::Pending => None,
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.bytes(), self.domain())
    }
}
