//! A value for each thread, so that threads which share an object write to no common memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};

const COUNT: usize = 64;

thread_local! {
    /// The slot that this thread tries, if it has one yet.
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A value for each of up to 64 threads. The values are dropped with it, which thread-local variables would not be.
#[derive(Debug)]
pub struct PerThread<T>(Box<[OnceLock<Box<Slot<T>>>; COUNT]>);

/// Processors fetch cache lines in pairs.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Slot<T>(Mutex<T>);

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(Box::new([const { OnceLock::new() }; COUNT]))
    }
}

impl<T: Default> PerThread<T> {
    /// The calling thread's value, unless that is in use. Then the thread tries another next time.
    #[inline]
    pub fn own(&self) -> Option<MutexGuard<'_, T>> {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NUMBER.get().unwrap_or_else(|| NEXT.fetch_add(1, Ordering::Relaxed) % COUNT);
        let value = match self.0[number].get_or_init(Box::default).0.try_lock() {
            Ok(value) => Some(value),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        };
        NUMBER.set(value.is_some().then_some(number));
        value
    }
}
