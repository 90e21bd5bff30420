//! Executable memory. Pages are written and then made executable, and are never both at once.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

/// A process may have only so many mappings, and the allocator needs most of them.
const MOST_MAPPINGS: usize = 8192;

/// Loops that differ only in their constants have the same code, and share it.
static SHARED: LazyLock<Mutex<PagesByCode>> = LazyLock::new(Mutex::default);

type PagesByCode = FxHashMap<Arc<[u8]>, Weak<Pages>>;

#[derive(Debug)]
pub(super) struct Pages {
    mapping: Mmap,
    code: Arc<[u8]>,
}

impl Pages {
    /// `None` if the system refuses.
    pub(super) fn of(code: &[u8]) -> Option<Arc<Self>> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pages) = shared.get(code).and_then(Weak::upgrade) {
            return Some(pages);
        } else if shared.len() >= MOST_MAPPINGS {
            return None;
        }
        let mut writable = MmapMut::map_anon(code.len()).ok()?;
        writable.copy_from_slice(code);
        let pages = Arc::new(Self { mapping: writable.make_exec().ok()?, code: code.into() });
        #[cfg(target_arch = "aarch64")]
        make_fetchable(&pages.mapping);
        shared.insert(pages.code.clone(), Arc::downgrade(&pages));
        Some(pages)
    }

    pub(super) fn len(&self) -> usize {
        self.code.len()
    }

    pub(super) fn start(&self) -> *const u8 {
        self.mapping.as_ptr()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        // Another thread may have mapped the same code again by now.
        if shared.get(&self.code).is_some_and(|pages| pages.strong_count() == 0) {
            shared.remove(&self.code);
        }
    }
}

/// On AArch64, the cache of instructions does not see what is written as data.
#[cfg(target_arch = "aarch64")]
fn make_fetchable(code: &[u8]) {
    use std::arch::asm;
    // No processor has shorter cache lines.
    let lines = || code.chunks(16).map(<[u8]>::as_ptr);
    // SAFETY: the instructions only maintain caches, for memory that can be read.
    unsafe {
        lines()
            .for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", options(nostack, preserves_flags));
        lines()
            .for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack, preserves_flags)));
        asm!("dsb ish", "isb", options(nostack, preserves_flags));
    }
}
