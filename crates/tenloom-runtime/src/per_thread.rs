//! A value for each thread, so that threads which share an object write to no common memory.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError, Weak};

const COUNT: usize = 64;

thread_local! {
    /// The slot that this thread tries, if it has one yet.
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
    static FILLED: RefCell<Filled> = const { RefCell::new(Filled(Vec::new())) };
}

/// A value for each of up to 64 threads. A value is dropped when its thread ends or this is dropped, whichever comes
/// first. A thread-local variable would outlast its owner.
#[derive(Debug)]
pub struct PerThread<T>(Box<[OnceLock<Arc<Slot<T>>>; COUNT]>);

/// Processors fetch cache lines in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Slot<T> {
    value: Mutex<T>,
    /// Whether some thread will clear it when that thread ends.
    is_listed: AtomicBool,
}

/// The slots that a thread was the first to use.
struct Filled(Vec<Weak<dyn Clear>>);

trait Clear {
    fn clear(&self);
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(Box::new([const { OnceLock::new() }; COUNT]))
    }
}

impl<T: Default + 'static> PerThread<T> {
    /// The calling thread's value, unless that is in use. Then the thread tries another next time.
    #[inline]
    pub fn own(&self) -> Option<MutexGuard<'_, T>> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NUMBER.get().unwrap_or_else(|| NEXT.fetch_add(1, Relaxed) % COUNT);
        let slot = self.0[number].get_or_init(Arc::default);
        if !slot.is_listed.load(Relaxed) {
            slot.list();
        }
        let value = slot.try_lock();
        NUMBER.set(value.is_some().then_some(number));
        value
    }
}

impl<T: Default + 'static> Slot<T> {
    #[cold]
    fn list(self: &Arc<Self>) {
        let listed = FILLED.try_with(|filled| {
            let Filled(slots) = &mut *filled.borrow_mut();
            if slots.len() == slots.capacity() {
                slots.retain(|slot| slot.strong_count() > 0);
            }
            slots.push(Arc::<Self>::downgrade(self));
        });
        self.is_listed.store(listed.is_ok(), Relaxed);
    }

    #[inline]
    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(value) => Some(value),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

impl<T: Default + 'static> Clear for Slot<T> {
    fn clear(&self) {
        self.is_listed.store(false, Relaxed);
        drop(self.try_lock().map(|mut value| std::mem::take(&mut *value)));
    }
}

impl Drop for Filled {
    fn drop(&mut self) {
        self.0.iter().filter_map(Weak::upgrade).for_each(|slot| slot.clear());
    }
}
