//! A cache that is bounded in entries and in bytes, and makes each value once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::monitor::Monitor;

/// What a [`Runtime`](crate::Runtime)'s cache of prepared programs holds, and how it has been used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStatistics {
    /// The prepared programs in the cache.
    pub entries: usize,
    /// An estimate of the memory that they keep alive.
    pub retained_bytes: usize,
    /// Requests that found a program, or waited while another thread prepared it.
    pub hits: u64,
    /// Requests that set out to prepare one.
    pub misses: u64,
    /// Entries that were dropped to keep within the bounds.
    pub evictions: u64,
}

pub(crate) trait Weighed: Clone {
    /// This may grow while the value is in the cache.
    fn own_bytes(&self) -> usize;

    /// The address and the bytes of a part that other values may have too.
    fn shared_part(&self) -> (usize, usize);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub entries: usize,
    pub bytes: usize,
}

pub(crate) struct Cache<K, V> {
    bounds: Bounds,
    state: Monitor<State<K, V>>,
}

struct State<K, V> {
    /// Most recently used first.
    entries: VecDeque<Entry<K, V>>,
    underway: Vec<(K, Arc<Monitor<Progress<V>>>)>,
    statistics: CacheStatistics,
}

struct Entry<K, V> {
    key: K,
    value: V,
    /// The value's own bytes when it was last weighed.
    bytes: usize,
}

enum Progress<V> {
    Underway,
    /// With nothing, if making the value failed.
    Ended(Option<V>),
}

enum Found<V> {
    Value(V),
    /// A value that has grown since it was weighed.
    Grown(V),
    Underway(Arc<Monitor<Progress<V>>>),
    Nothing,
}

impl<K: Clone + Eq, V: Weighed> Cache<K, V> {
    pub(crate) fn new(bounds: Bounds) -> Self {
        let (entries, underway, statistics) = Default::default();
        Self { bounds, state: Monitor::new(State { entries, underway, statistics }) }
    }

    /// While another thread makes the value, this one waits for as long as `timeout` lasts, and then makes one
    /// for itself. If the other fails, this one tries.
    pub(crate) fn get_or_make<E>(
        &self,
        key: &K,
        timeout: Duration,
        make: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        loop {
            let progress = match self.state.with(|state| state.find_or_claim(key)) {
                Found::Value(value) => return Ok(value),
                Found::Grown(value) => {
                    drop(self.state.with(|state| state.trim(self.bounds)));
                    return Ok(value);
                }
                Found::Underway(progress) => progress,
                Found::Nothing => {
                    let mut claim = Claim { cache: self, key, value: None };
                    return Ok(claim.value.insert(make()?).clone());
                }
            };
            let ended = |progress: &mut Progress<V>| match progress {
                Progress::Underway => None,
                Progress::Ended(value) => Some(value.clone()),
            };
            match progress.wait_for(timeout, ended) {
                Some(Some(value)) => {
                    self.state.with(|state| state.statistics.hits += 1);
                    return Ok(value);
                }
                Some(None) => {}
                None => {
                    self.state.with(|state| state.statistics.misses += 1);
                    return make();
                }
            }
        }
    }

    /// The latest value whose key fits. That does not count as a use.
    pub(crate) fn peek(&self, fits: impl Fn(&K) -> bool) -> Option<V> {
        self.state.with(|state| {
            state.entries.iter().find(|entry| fits(&entry.key)).map(|entry| entry.value.clone())
        })
    }

    pub(crate) fn statistics(&self) -> CacheStatistics {
        self.state.with(|state| (state.trim(self.bounds), state.statistics)).1
    }

    pub(crate) fn clear(&self) {
        drop(self.state.with(|state| std::mem::take(&mut state.entries)));
    }
}

impl<K: Clone + Eq, V: Weighed> State<K, V> {
    fn find_or_claim(&mut self, key: &K) -> Found<V> {
        let position = self.entries.iter().position(|entry| entry.key == *key);
        if let Some(entry) = position.and_then(|position| self.entries.remove(position)) {
            let (value, bytes) = (entry.value.clone(), entry.bytes);
            self.entries.push_front(entry);
            self.statistics.hits += 1;
            let has_grown = value.own_bytes() > bytes;
            return if has_grown { Found::Grown(value) } else { Found::Value(value) };
        }
        if let Some((_, progress)) = self.underway.iter().find(|claim| claim.0 == *key) {
            return Found::Underway(progress.clone());
        }
        self.underway.push((key.clone(), Arc::new(Monitor::new(Progress::Underway))));
        self.statistics.misses += 1;
        Found::Nothing
    }

    /// Weighs the entries anew, and gives those that must go, to be dropped without the lock.
    fn trim(&mut self, bounds: Bounds) -> Vec<Entry<K, V>> {
        let (mut shared, mut bytes, mut is_full) = (FxHashSet::default(), 0_usize, false);
        let (mut kept, mut evicted) = (0, Vec::new());
        while let Some(entry) = self.entries.get_mut(kept) {
            entry.bytes = entry.value.own_bytes();
            let (own, (part, of_part)) = (entry.bytes, entry.value.shared_part());
            let uncounted = if shared.contains(&part) { 0 } else { of_part };
            let total = bytes.saturating_add(own).saturating_add(uncounted);
            // A value that is too large on its own must not push out the others.
            let can_fit = own.saturating_add(of_part) <= bounds.bytes;
            is_full |= kept == bounds.entries || can_fit && total > bounds.bytes;
            if can_fit && !is_full {
                shared.insert(part);
                (kept, bytes) = (kept + 1, total);
            } else {
                evicted.extend(self.entries.remove(kept));
            }
        }
        (self.statistics.entries, self.statistics.retained_bytes) = (kept, bytes);
        self.statistics.evictions += evicted.len() as u64;
        evicted
    }
}

/// The duty to end the wait for a key, also when making its value fails or panics.
struct Claim<'a, K: Clone + Eq, V: Weighed> {
    cache: &'a Cache<K, V>,
    key: &'a K,
    value: Option<V>,
}

impl<K: Clone + Eq, V: Weighed> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        let progress = self.cache.state.with(|state| {
            let position = state.underway.iter().position(|claim| claim.0 == *self.key)?;
            let (key, progress) = state.underway.swap_remove(position);
            if let Some(value) = &self.value {
                state.entries.push_front(Entry { key, value: value.clone(), bytes: 0 });
            }
            Some(progress)
        });
        if let Some(progress) = progress {
            progress.change(|progress| *progress = Progress::Ended(self.value.take()));
        }
        drop(self.cache.state.with(|state| state.trim(self.cache.bounds)));
    }
}
