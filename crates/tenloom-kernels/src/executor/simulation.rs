//! Seeing how work would be shared among more threads than a machine has.

use std::cell::Cell;
use std::ops::Range;

use crate::Result;

/// Work, in visits of an element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// What all threads do together.
    pub total: usize,
    /// What is done one after another: the share of the busiest thread, summed over the times that threads meet.
    pub span: usize,
}

thread_local! {
    static POOL_SIZE: Cell<Option<usize>> = const { Cell::new(None) };
    static LOAD: Cell<Option<Load>> = const { Cell::new(None) };
}

/// Runs `work` on the calling thread, cut into the tasks that a pool of so many threads would get. Each task is
/// charged to the thread that would be free first.
pub fn simulate_threads<T>(threads: usize, work: impl FnOnce() -> T) -> (T, Load) {
    let (outer_size, outer_load) =
        (POOL_SIZE.replace(Some(threads.max(1))), LOAD.replace(Some(Load::default())));
    let result = work();
    POOL_SIZE.set(outer_size);
    (result, LOAD.replace(outer_load).unwrap_or_default())
}

pub(super) fn pool_size() -> Option<usize> {
    POOL_SIZE.get()
}

pub(super) fn record(work: usize) {
    LOAD.set(
        LOAD.get().map(|Load { total, span }| Load { total: total + work, span: span + work }),
    );
}

/// Runs a task, and charges it `work` unless it records its own.
pub(super) fn charged(work: usize, task: impl FnOnce() -> Result<()>) -> Result<()> {
    let before = LOAD.get();
    task().inspect(|()| record(if LOAD.get() == before { work } else { 0 }))
}

/// Runs the tasks in turn, or gives `None` if there is no simulation.
pub(super) fn share_out(
    mut ranges: impl Iterator<Item = Range<usize>>,
    threads: usize,
    task: &dyn Fn(Range<usize>) -> Result<()>,
) -> Option<Result<()>> {
    let start = LOAD.get()?.span;
    let set_span = |span| LOAD.set(LOAD.get().map(|load| Load { span, ..load }));
    let mut ends = vec![start; threads];
    let outcome = ranges.try_for_each(|range| {
        ends.sort_unstable();
        set_span(ends[0]);
        task(range).inspect(|()| ends[0] = LOAD.get().unwrap_or_default().span)
    });
    set_span(ends.into_iter().max()?);
    Some(outcome)
}
