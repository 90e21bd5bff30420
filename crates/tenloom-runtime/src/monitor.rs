//! State that threads and futures can wait on. All of the runtime's waiting goes through here.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::PoisonError;
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

// This crate's unit tests are models, which `loom` runs in every order.
#[cfg(test)]
use loom::sync::{Condvar, Mutex, MutexGuard};

/// Locks a plain mutex, even a poisoned one: the runtime's states are whole wherever a panic could arise.
#[inline]
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakers are called and dropped without the lock, since they run other people's code.
pub(crate) struct Monitor<T> {
    inner: Mutex<Inner<T>>,
    changed: Condvar,
}

struct Inner<T> {
    state: T,
    sleepers: usize,
    wakers: Vec<(u64, Waker)>,
    tickets: u64,
}

/// A future's place among those that wait for a change.
#[derive(Debug, Default)]
pub(crate) struct Ticket(Option<u64>);

impl<T> Monitor<T> {
    pub(crate) fn new(state: T) -> Self {
        let inner = Inner { state, sleepers: 0, wakers: Vec::new(), tickets: 0 };
        Self { inner: Mutex::new(inner), changed: Condvar::new() }
    }

    /// For work that nobody waits for.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.lock().state)
    }

    /// Wakes all that wait, after the work.
    pub(crate) fn change<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut inner = self.lock();
        let result = work(&mut inner.state);
        let (has_sleepers, wakers) = (inner.sleepers > 0, std::mem::take(&mut inner.wakers));
        drop(inner);
        if has_sleepers {
            self.changed.notify_all();
        }
        // An executor that panics must not keep the others asleep.
        for (_, waker) in wakers {
            _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
        result
    }

    /// Blocks until `take` gives something.
    pub(crate) fn wait<R>(&self, mut take: impl FnMut(&mut T) -> Option<R>) -> R {
        loop {
            if let Some(found) = self.wait_for(Duration::MAX, &mut take) {
                return found;
            }
        }
    }

    /// As [`Self::wait`], for so long at most.
    pub(crate) fn wait_for<R>(
        &self,
        timeout: Duration,
        mut take: impl FnMut(&mut T) -> Option<R>,
    ) -> Option<R> {
        let (mut inner, mut start) = (self.lock(), None);
        loop {
            if let Some(found) = take(&mut inner.state) {
                return Some(found);
            }
            let left = timeout.checked_sub(start.get_or_insert_with(Instant::now).elapsed())?;
            inner.sleepers += 1;
            inner =
                self.changed.wait_timeout(inner, left).unwrap_or_else(PoisonError::into_inner).0;
            inner.sleepers -= 1;
        }
    }

    /// If `take` gives nothing, the waker is called at the next change.
    pub(crate) fn poll<R>(
        &self,
        ticket: &mut Ticket,
        waker: &Waker,
        take: impl FnOnce(&mut T) -> Option<R>,
    ) -> Poll<R> {
        let waker = waker.clone();
        let mut inner = self.lock();
        let (_earlier, found) = (inner.withdraw(ticket), take(&mut inner.state));
        if found.is_none() {
            inner.tickets += 1;
            let number = *ticket.0.insert(inner.tickets);
            inner.wakers.push((number, waker));
        }
        drop(inner);
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// For a future that is dropped.
    pub(crate) fn withdraw(&self, ticket: &mut Ticket) {
        if ticket.0.is_some() {
            let _waker = self.lock().withdraw(ticket);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner<T>> {
        // Every state is whole wherever a panic could arise.
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Inner<T> {
    fn withdraw(&mut self, ticket: &mut Ticket) -> Option<Waker> {
        let position =
            self.wakers.binary_search_by_key(&ticket.0.take()?, |waiting| waiting.0).ok()?;
        Some(self.wakers.remove(position).1)
    }
}
