//! The threads that submitted runs have to themselves.
//!
//! A rayon worker that waits for its helpers takes up other tasks. In the caller's pool, one of those could wait for
//! the very run that lies beneath it on the stack, which would then never end.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::queue::{Queue, Workers};
use crate::{Error, Result};

thread_local! {
    static IS_DRAINING: Cell<bool> = const { Cell::new(false) };
}

/// How long this thread may wait for another that could be using its pool: a rayon worker may be what that one needs.
pub(crate) fn safe_timeout() -> Duration {
    rayon::current_thread_index().map_or(Duration::MAX, |_| Duration::from_secs(2))
}

/// With no count, there are as many threads as the caller's pool has.
pub(crate) fn start(count: Option<usize>) -> Result<ThreadPool> {
    // Outside any pool, 0 stands for the size of the global one, which asking would start.
    let count =
        count.or_else(|| rayon::current_thread_index().map(|_| rayon::current_num_threads()));
    let builder = ThreadPoolBuilder::new()
        .num_threads(count.unwrap_or(0))
        .thread_name(|number| format!("tenloom-{number}"));
    builder.build().map_err(|error| Error::Threads(error.into()))
}

impl Workers for ThreadPool {
    fn count(&self) -> usize {
        self.current_num_threads()
    }

    fn send(&self, queue: Arc<Queue>) {
        self.spawn(move || {
            if IS_DRAINING.replace(true) {
                // A run on this thread is waiting for its helpers, and must not wait for the whole queue too.
                std::thread::yield_now();
                return queue.send();
            }
            queue.drain();
            IS_DRAINING.set(false);
        });
    }

    fn is_current(&self) -> bool {
        self.current_thread_index().is_some()
    }
}
