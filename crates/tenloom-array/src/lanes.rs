//! A value for each thread, so that threads which share a function write to no common memory.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};

const COUNT: usize = 64;

thread_local! {
    /// The lane that this thread tries, if it has one yet.
    static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The values go when this does, which those in thread-local variables would not.
pub(crate) struct Lanes<T>([OnceLock<Box<Lane<T>>>; COUNT]);

/// Processors fetch cache lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Lane<T>(Mutex<T>);

impl<T: Default> Lanes<T> {
    pub(crate) fn new() -> Box<Self> {
        Box::new(Self([const { OnceLock::new() }; COUNT]))
    }

    /// The calling thread's value, unless that is in use. Then the thread tries another next time.
    #[inline]
    pub(crate) fn own(&self) -> Option<MutexGuard<'_, T>> {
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
