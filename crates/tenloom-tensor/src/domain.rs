//! Where memory is, and who can use it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Borrowed, BorrowedMut, Buffer, Storage, Strided};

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

/// An allocation domain: the buffers that one backend can use together.
///
/// All host memory is one domain. Two backends on the same device have one each.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Domain {
    number: u64,
    family: &'static str,
    placement: Placement,
}

impl Domain {
    /// The memory that this process can read directly.
    pub const HOST: Self = Self { number: 0, family: "host", placement: Placement::Host };

    /// A new domain on the device with this number, for a kind of backend such as `"wgpu"`. It equals no other.
    pub fn on_device(family: &'static str, device: u32) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        Self { number, family, placement: Placement::Device(device) }
    }

    /// The kind of backend that its buffers are for.
    pub fn family(self) -> &'static str {
        self.family
    }

    /// Where its memory is.
    pub fn placement(self) -> Placement {
        self.placement
    }
}

impl PartialEq for Domain {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl std::hash::Hash for Domain {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.placement {
            Placement::Host => self.placement.fmt(f),
            placement => write!(f, "{placement} ({} domain {})", self.family, self.number),
        }
    }
}

/// The memory of a tensor or of a view.
pub trait Located: sealed::Memory {}

impl Located for Storage {}
impl<T> Located for Borrowed<'_, T> {}
impl<T> Located for BorrowedMut<'_, T> {}

pub(crate) mod sealed {
    pub trait Memory {
        #[inline]
        fn domain(&self) -> super::Domain {
            super::Domain::HOST
        }

        /// The address of position 0, if the memory is on the host and is not pending.
        fn address(&self) -> Option<usize>;
    }
}

impl<T> sealed::Memory for Borrowed<'_, T> {
    fn address(&self) -> Option<usize> {
        Some(self.0.addr().get())
    }
}

impl<T> sealed::Memory for BorrowedMut<'_, T> {
    fn address(&self) -> Option<usize> {
        Some(self.0.addr().get())
    }
}

impl<M: Located> Strided<M> {
    /// The allocation domain of the memory.
    #[inline]
    pub fn domain(&self) -> Domain {
        self.memory.domain()
    }

    /// Where the memory is.
    #[inline]
    pub fn placement(&self) -> Placement {
        self.domain().placement()
    }

    /// The largest power of two, up to [`Buffer::ALIGNMENT`], that the first element's address is known to be a
    /// multiple of.
    #[inline]
    pub fn alignment(&self) -> usize {
        let Some(base) = self.memory.address() else { return self.dtype.alignment() };
        let first = base + self.layout.offset() * self.dtype.size();
        1 << (first | Buffer::ALIGNMENT).trailing_zeros()
    }
}
