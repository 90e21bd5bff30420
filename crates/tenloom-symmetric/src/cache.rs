//! A cache that forgets what has not been used lately.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

/// Entries are in a young and an old generation. When the young one is full it replaces the old one, and an old entry that
/// is used becomes young again. So no call takes longer with thousands of entries than with one.
pub(crate) struct Cache<K, V> {
    /// The most bytes of one generation.
    capacity: usize,
    generations: Mutex<Generations<K, V>>,
}

struct Generations<K, V> {
    /// Each value has its bytes beside it.
    young: FxHashMap<K, (V, usize)>,
    old: FxHashMap<K, (V, usize)>,
    young_bytes: usize,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// It holds at most so many bytes.
    pub(crate) fn new(bytes: usize) -> Self {
        let generations =
            Generations { young: FxHashMap::default(), old: FxHashMap::default(), young_bytes: 0 };
        Self { capacity: bytes / 2, generations: Mutex::new(generations) }
    }

    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let mut generations = self.lock();
        if let Some((value, _)) = generations.young.get(key) {
            return Some(value.clone());
        }
        let (key, (value, bytes)) = generations.old.remove_entry(key)?;
        drop(generations);
        Some(self.insert(key, value, bytes))
    }

    /// Gives the value back. One that is larger than a generation is not kept.
    pub(crate) fn insert(&self, key: K, value: V, bytes: usize) -> V {
        if bytes <= self.capacity {
            let generations = &mut *self.lock();
            if generations.young_bytes + bytes > self.capacity {
                (generations.old, generations.young_bytes) =
                    (std::mem::take(&mut generations.young), 0);
            }
            generations.young_bytes += bytes;
            generations.young.insert(key, (value.clone(), bytes));
        }
        value
    }

    fn lock(&self) -> MutexGuard<'_, Generations<K, V>> {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[test]
fn what_is_used_stays_and_the_rest_goes() {
    let cache = Cache::new(40);
    cache.insert(-1, -1, 21);
    assert_eq!(cache.get(&-1), None);
    for key in 0..1000 {
        cache.insert(key, key, 5);
        assert_eq!(cache.get(&0), Some(0));
    }
    assert!((2..=8).contains(&(0..1000).filter_map(|key| cache.get(&key)).count()));
}
