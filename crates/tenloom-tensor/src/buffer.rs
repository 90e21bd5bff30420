//! Host memory fit for any element type.

use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;

use crate::{Error, Result};

/// Zero-initialised bytes that start on a cache line, on huge pages where the system offers them.
///
/// Unlike `Vec`, it reports a failed allocation as an error.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    /// What the allocator gave, which begins up to a cache line before `start`.
    allocation: Option<(NonNull<u8>, Layout)>,
}

// SAFETY: a buffer owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Buffer {}
// SAFETY: as above; `&Buffer` gives read access only.
unsafe impl Sync for Buffer {}

#[repr(align(64))]
struct CacheLine;

impl Buffer {
    /// The alignment of every buffer's first byte.
    pub const ALIGNMENT: usize = align_of::<CacheLine>();

    /// Allocates `bytes` zeros.
    pub fn zeroed(bytes: usize) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::default());
        }
        // Aligning by hand lets the allocator use `calloc`, which does not touch fresh pages.
        let layout = Layout::array::<u8>(bytes.saturating_add(Self::ALIGNMENT - 1))
            .map_err(|_| Error::OutOfMemory { bytes })?;
        // SAFETY: the size is not zero.
        let base = unsafe { alloc::alloc_zeroed(layout) };
        let base = NonNull::new(base).ok_or(Error::OutOfMemory { bytes })?;
        let padding = base.addr().get().wrapping_neg() % Self::ALIGNMENT;
        // SAFETY: the allocation has `ALIGNMENT - 1` bytes to spare.
        let start = unsafe { base.add(padding) };
        let buffer = Self { start, len: bytes, allocation: Some((base, layout)) };
        #[cfg(target_os = "linux")]
        buffer.advise(2 << 20, libc::MADV_HUGEPAGE);
        Ok(buffer)
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Frees the buffer and, on Linux, its pages, which the allocator would keep as a hole in its heap.
    pub fn release(self) {
        #[cfg(target_os = "linux")]
        self.advise(64 << 10, libc::MADV_DONTNEED);
    }

    /// Gives advice on the aligned runs of `unit` bytes that lie wholly within the buffer.
    #[cfg(target_os = "linux")]
    fn advise(&self, unit: usize, advice: libc::c_int) {
        let skipped = self.start.addr().get().wrapping_neg() % unit;
        let covered = self.len.saturating_sub(skipped) / unit * unit;
        if covered > 0 {
            // SAFETY: the range lies within this buffer. Advice on huge pages leaves its contents alone, and nothing
            // reads a buffer after its release. A refusal costs only speed or memory, so the result is ignored.
            unsafe { libc::madvise(self.start.add(skipped).as_ptr().cast(), covered, advice) };
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { start: NonNull::<CacheLine>::dangling().cast(), len: 0, allocation: None }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes follow `start`, and `self` owns them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `as_ref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((base, layout)) = self.allocation {
            // SAFETY: this is the pointer and the layout that `zeroed` got from the allocator.
            unsafe { alloc::dealloc(base.as_ptr(), layout) };
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
