//! The bounds of a runtime.

use crate::cache::Bounds;

/// What [`Runtime::with_options`](crate::Runtime::with_options) bounds.
#[derive(Clone, Debug)]
pub struct RuntimeOptions {
    pub(crate) memory_budget: Option<usize>,
    pub(crate) cache: Bounds,
    pub(crate) queue_capacity: usize,
    pub(crate) submission_threads: Option<usize>,
}

impl Default for RuntimeOptions {
    fn default() -> Self {
        Self {
            memory_budget: None,
            cache: Bounds { entries: 256, bytes: 256 << 20 },
            queue_capacity: 1024,
            submission_threads: None,
        }
    }
}

impl RuntimeOptions {
    /// The most bytes of results, intermediates and idle buffers. By default there is no budget.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// The most prepared programs that the cache keeps. The default is 256.
    pub fn cache_entries(self, entries: usize) -> Self {
        Self { cache: Bounds { entries, ..self.cache }, ..self }
    }

    /// The most bytes that the cache keeps alive. The default is 256 MiB.
    pub fn cache_bytes(self, bytes: usize) -> Self {
        Self { cache: Bounds { bytes, ..self.cache }, ..self }
    }

    /// The most submissions that may be unfinished at once, which is one at least. The default is 1024.
    pub fn queue_capacity(self, submissions: usize) -> Self {
        Self { queue_capacity: submissions.max(1), ..self }
    }

    /// The number of threads for submitted runs, which start with the first submission. By default it is the size of
    /// the rayon pool that makes that submission, or one per core outside any.
    pub fn submission_threads(self, count: usize) -> Self {
        Self { submission_threads: Some(count).filter(|&count| count > 0), ..self }
    }
}
