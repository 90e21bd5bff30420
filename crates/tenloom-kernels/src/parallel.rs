//! Handing work to the caller's rayon pool.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;

/// Below this many element visits, waking another thread costs more than it saves.
const PARALLEL_WORK: usize = 1 << 17;
const TASKS_PER_THREAD: usize = 8;

/// How many threads `work` element visits deserve.
pub(crate) fn threads_for(work: usize) -> usize {
    if work < PARALLEL_WORK { 1 } else { rayon::current_num_threads() }
}

/// Runs `task` on ranges that cover `0..count`, where the whole is `work` element visits.
///
/// The ranges depend on the pool, so a result must not depend on them.
pub(crate) fn for_each_range(
    count: usize,
    work: usize,
    task: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let threads = threads_for(work);
    let parts = count.min(if threads == 1 { 1 } else { threads * TASKS_PER_THREAD });
    if parts <= 1 {
        return if count == 0 { Ok(()) } else { task(0..count) };
    }
    (0..parts).into_par_iter().with_max_len(1).try_for_each(|part| task(share(count, part, parts)))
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
