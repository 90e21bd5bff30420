//! Seeing how work would be shared among more threads than a machine has.

use std::cell::Cell;

use super::parallel::share;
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

/// Runs the tasks of a job in turn, or gives `None` if there is no simulation. As in a real job, each thread has a
/// stretch of the `ranges`, and helps with the next ones when that is done.
pub(super) fn share_out(
    ranges: usize,
    threads: usize,
    task: &dyn Fn(usize) -> Result<()>,
) -> Option<Result<()>> {
    let start = LOAD.get()?.span;
    let set_span = |span| LOAD.set(LOAD.get().map(|load| Load { span, ..load }));
    let mut stretches = Vec::from_iter((0..threads).map(|stretch| share(ranges, stretch, threads)));
    let mut ends = vec![start; threads];
    let outcome = loop {
        let thread = (0..threads).min_by_key(|&thread| ends[thread])?;
        let Some(range) =
            (thread..thread + threads).find_map(|stretch| stretches[stretch % threads].next())
        else {
            break Ok(());
        };
        set_span(ends[thread]);
        if let Err(error) = task(range) {
            break Err(error);
        }
        ends[thread] = LOAD.get()?.span;
    };
    set_span(ends.into_iter().max()?);
    Some(outcome)
}
