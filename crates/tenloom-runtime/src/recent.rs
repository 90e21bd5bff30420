//! Keeping what was used most recently.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::monitor::lock;

/// A bounded list of shared entries, most recently used first.
#[derive(Debug)]
pub struct Recent<T, const CAPACITY: usize>(Mutex<VecDeque<T>>);

impl<T, const CAPACITY: usize> Default for Recent<T, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone, const CAPACITY: usize> Recent<T, CAPACITY> {
    /// The first entry that `fits`, or else a new one. `make` runs without the lock.
    #[inline]
    pub fn find_or_make<E>(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let mut entries = lock(&self.0);
        let position = entries.iter().position(fits);
        if position == Some(0) {
            return Ok(entries[0].clone());
        }
        let found = position.and_then(|position| entries.remove(position));
        let entry = match found {
            Some(found) => found,
            None => {
                drop(entries);
                let made = make()?;
                entries = lock(&self.0);
                made
            }
        };
        entries.push_front(entry.clone());
        // Dropping an entry may run the user's code.
        let _oldest = (entries.len() > CAPACITY).then(|| entries.pop_back());
        drop(entries);
        Ok(entry)
    }

    /// The sum of something over all entries.
    pub fn total(&self, amount: impl Fn(&T) -> usize) -> usize {
        lock(&self.0).iter().map(amount).sum()
    }

    /// The entry that was used last.
    pub fn latest(&self) -> Option<T> {
        lock(&self.0).front().cloned()
    }
}
