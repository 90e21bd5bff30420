//! An allocator that counts bytes. A test that uses it needs the process to itself.

#![allow(unsafe_code)]
#![allow(dead_code, reason = "each test program uses some of this")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

struct Counting;

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicUsize = AtomicUsize::new(0);
static MOST: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        MOST.fetch_max(bytes_in_use(), Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What all threads allocate while `work` runs.
pub(crate) fn bytes_allocated(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.load(Relaxed);
    work();
    ALLOCATED.load(Relaxed) - before
}

/// The most that is in use while `work` runs, beyond what was before.
pub(crate) fn bytes_at_peak(work: impl FnOnce()) -> usize {
    let before = bytes_in_use();
    MOST.store(before, Relaxed);
    work();
    MOST.load(Relaxed) - before
}

pub(crate) fn bytes_in_use() -> usize {
    ALLOCATED.load(Relaxed).saturating_sub(FREED.load(Relaxed))
}
