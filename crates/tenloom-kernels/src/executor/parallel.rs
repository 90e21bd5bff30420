//! Handing work to the caller's rayon pool.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::Result;

/// Below this many element visits, waking another thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;
const TASKS_PER_THREAD: usize = 8;
const LONGEST_SPIN: Duration = Duration::from_micros(200);

/// How many threads `work` element visits deserve.
pub(crate) fn threads_for(work: usize) -> usize {
    if work < PARALLEL_WORK || IS_ALONE.get() { 1 } else { rayon::current_num_threads() }
}

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` without help, because the other threads have work of their own.
pub(crate) fn alone<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ALONE.set(self.0);
        }
    }

    let _restore = Restore(IS_ALONE.replace(true));
    work()
}

/// Runs `task` on ranges that cover `0..count`, where the whole is `work` element visits.
///
/// The ranges depend on the pool, so a result must not depend on them.
#[inline]
pub(crate) fn for_each_range(count: usize, work: usize, task: Task<'_>) -> Result<()> {
    match (count, threads_for(work)) {
        (0, _) => Ok(()),
        (1, _) | (_, 1) => task(0..count),
        (_, threads) => share_out(count, threads, task),
    }
}

type Task<'a> = &'a (dyn Fn(Range<usize>) -> Result<()> + Sync);

fn share_out(count: usize, threads: usize, task: Task<'_>) -> Result<()> {
    let parts = count.min(threads * TASKS_PER_THREAD);
    let (next, helping, failure) = (AtomicUsize::new(0), AtomicUsize::new(0), OnceLock::new());
    let take_parts = || {
        while let part = next.fetch_add(1, Relaxed)
            && part < parts
            && failure.get().is_none()
        {
            _ = task(share(count, part, parts)).map_err(|error| failure.set(error));
        }
    };
    // The caller works too, so the job is under way while the helpers wake up.
    rayon::in_place_scope(|scope| {
        for _ in 1..threads.min(parts) {
            helping.fetch_add(1, Relaxed);
            scope.spawn(|_| {
                take_parts();
                helping.fetch_sub(1, Relaxed);
            });
        }
        take_parts();
        // A thread outside the pool would sleep at the scope's end, and waking takes longer than this.
        let (start, is_outside) = (Instant::now(), rayon::current_thread_index().is_none());
        while is_outside && helping.load(Relaxed) > 0 && start.elapsed() < LONGEST_SPIN {
            std::thread::yield_now();
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Part `part` of `0..count` cut into `parts` nearly equal ranges.
pub(crate) fn share(count: usize, part: usize, parts: usize) -> Range<usize> {
    let start = |part: usize| (count as u128 * part as u128 / parts as u128) as usize;
    start(part)..start(part + 1)
}

/// `range` in pieces of `size`, of which the last may be shorter.
pub(crate) fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start.saturating_add(size)))
}
