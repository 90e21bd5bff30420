//! Handing work to the caller's rayon pool.
//!
//! A kernel cuts its work into tasks, and threads take them as they become free. How many threads do follows from the
//! amount of work, and from the size of the *team* that the current thread leads: the whole pool at first, and a part
//! of it while the others have work of their own.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tenloom_schedule::Interrupt;

use crate::{Error, Result};

/// For fewer element visits than this, waking a thread costs more than it saves.
pub(crate) const WORK_PER_THREAD: usize = 1 << 16;
/// The threads of a team have just been at work, and are quicker to start.
const WORK_PER_TEAM_MEMBER: usize = WORK_PER_THREAD / 8;
/// With so many tasks each, threads end at nearly the same time.
const TASKS_PER_THREAD: usize = 8;
/// Where each task has a cost of its own, so many are enough.
pub(crate) const FEWEST_TASKS_PER_THREAD: usize = 6;
const LONGEST_SPIN: Duration = Duration::from_micros(200);

thread_local! {
    /// The most threads that this one may use, itself included, if that is not the whole pool.
    static TEAM: Cell<Option<usize>> = const { Cell::new(None) };
}

/// How many threads `work` element visits deserve.
#[inline]
pub(crate) fn threads_for(work: usize) -> usize {
    if work < 2 * WORK_PER_TEAM_MEMBER {
        return 1;
    }
    match (TEAM.get(), work / WORK_PER_THREAD) {
        (Some(team), _) => team.min(work / WORK_PER_TEAM_MEMBER),
        (None, ..2) => 1,
        (None, paid) => paid.min(pool_size()),
    }
}

fn pool_size() -> usize {
    #[cfg(feature = "emulation")]
    if let Some(threads) = super::simulation::pool_size() {
        return threads;
    }
    rayon::current_num_threads()
}

/// Runs `work` with a team of so many threads.
pub(crate) fn with_team<T>(threads: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<usize>);

    impl Drop for Restore {
        fn drop(&mut self) {
            TEAM.set(self.0);
        }
    }

    let _restore = Restore(TEAM.replace(Some(threads)));
    work()
}

type Task<'a> = &'a (dyn Fn(Range<usize>) -> Result<()> + Sync);

/// Runs `task` on ranges that cover `0..count`, where the whole is `work` element visits.
///
/// The ranges depend on the pool, so a result must not depend on them.
#[inline]
pub(crate) fn for_each_range(count: usize, work: usize, task: Task<'_>) -> Result<()> {
    #[cfg(feature = "emulation")]
    let task = &|range: Range<usize>| {
        super::simulation::charged(work.div_ceil(count) * range.len(), || task(range))
    };
    match (count, threads_for(work)) {
        (0, _) => Ok(()),
        (1, _) | (_, 1) => task(0..count),
        (_, threads) => {
            let alone = |range| with_team(1, || task(range));
            share_out([count, range_count(count, threads)], threads, &alone)
        }
    }
}

/// As [`for_each_range`], for items that can each use several threads. While there is an item for every thread, each
/// works alone. The threads form teams for the items that remain.
pub(crate) fn for_each_in_teams(count: usize, work: usize, task: Task<'_>) -> Result<()> {
    let threads = threads_for(work);
    let mut done = 0;
    while done < count {
        let left = count - done;
        let (items, teams) = match left / threads {
            _ if busiest_share(left, threads) <= IMBALANCE => (left, threads),
            0 if threads as f64 <= IDLENESS * (threads / left * left) as f64 => (left, left),
            0 => (threads / threads.div_ceil(left), threads / threads.div_ceil(left)),
            each => (each * threads, threads),
        };
        let team = (threads / teams).max(1);
        let in_team =
            |range: Range<usize>| with_team(team, || task(done + range.start..done + range.end));
        if teams == 1 {
            in_team(0..items)
        } else {
            share_out([items, range_count(items, teams)], teams, &in_team)
        }?;
        done += items;
    }
    Ok(())
}

/// Runs some tasks at the same time, each with a team in proportion to its work. The costliest should come first.
pub(crate) fn for_each_by_weight(works: &[usize], task: &(dyn Fn(usize) + Sync)) -> Result<()> {
    let total = works.iter().copied().fold(0, usize::saturating_add);
    let threads = threads_for(total);
    let team = |item: usize| {
        (threads as f64 * works[item] as f64 / total as f64).round().max(1.0) as usize
    };
    let run = |items: Range<usize>| {
        items.for_each(|item| with_team(team(item), || task(item)));
        Ok(())
    };
    if threads.min(works.len()) <= 1 {
        run(0..works.len())
    } else {
        share_out([works.len(); 2], threads, &run)
    }
}

/// Tells a simulation of work that has been done, where tasks are unequal.
#[inline(always)]
pub(crate) fn record(_work: impl FnOnce() -> usize) {
    #[cfg(feature = "emulation")]
    super::simulation::record(_work());
}

/// The most that the busiest thread should get, over the mean.
const IMBALANCE: f64 = 1.15;
/// Equal teams may leave threads idle, up to this ratio of all threads to those at work.
const IDLENESS: f64 = 1.2;

/// What the busiest thread gets of some equal items, over the mean.
fn busiest_share(items: usize, threads: usize) -> f64 {
    (items.div_ceil(threads) * threads) as f64 / items as f64
}

/// The number of ranges that some items are cut into. Unless each item is one, all threads get as many.
fn range_count(items: usize, threads: usize) -> usize {
    if items < 2 * threads * TASKS_PER_THREAD { items } else { threads * TASKS_PER_THREAD }
}

/// Some ranges, and the threads that are taking them.
///
/// Each thread starts on the same stretch of the ranges in every job, so that it finds what it wrote in the step before
/// in its own cache. Then it helps with the other stretches.
struct Job<'a> {
    task: Task<'a>,
    items: usize,
    ranges: usize,
    /// The next range of each stretch.
    next: SmallVec<[AtomicUsize; 16]>,
    /// Whether the calling thread is none of the pool's. The first stretch is then its own.
    is_from_outside: bool,
    is_taken: AtomicBool,
    helping: AtomicUsize,
    failure: OnceLock<Error>,
    interrupt: Option<Interrupt>,
}

impl Job<'_> {
    /// Takes ranges with the help of so many more threads. Each wakes others, so that all have started in a time that
    /// grows with the logarithm of their number.
    fn work<'scope>(&'scope self, scope: &rayon::Scope<'scope>, mut helpers: usize) {
        while helpers > 0 && !self.is_taken.load(Relaxed) {
            let theirs = (helpers - 1) / 2;
            helpers -= theirs + 1;
            self.helping.fetch_add(1, Relaxed);
            scope.spawn(move |scope| {
                Interrupt::during(self.interrupt.clone(), || self.work(scope, theirs));
                self.helping.fetch_sub(1, Relaxed);
            });
        }
        let (stretches, first) = (self.next.len(), usize::from(self.is_from_outside));
        let own = rayon::current_thread_index()
            .map_or(0, |index| first + index % (stretches - first).max(1));
        for stretch in (own..own + stretches).map(|stretch| stretch % stretches) {
            let end = share(self.ranges, stretch, stretches).end;
            while self.next[stretch].load(Relaxed) < end
                && let range = self.next[stretch].fetch_add(1, Relaxed)
                && range < end
                && self.failure.get().is_none()
            {
                let run = |()| (self.task)(share(self.items, range, self.ranges));
                _ = Interrupt::check()
                    .map_err(Error::from)
                    .and_then(run)
                    .map_err(|error| self.failure.set(error));
            }
        }
        self.is_taken.store(true, Relaxed);
    }
}

fn share_out([items, ranges]: [usize; 2], threads: usize, task: Task<'_>) -> Result<()> {
    let (threads, is_from_outside) = (threads.min(ranges), rayon::current_thread_index().is_none());
    #[cfg(feature = "emulation")]
    if let Some(outcome) =
        super::simulation::share_out(ranges, threads, &|range| task(share(items, range, ranges)))
    {
        return outcome;
    }
    let next = (0..threads).map(|stretch| share(ranges, stretch, threads).start.into()).collect();
    let (is_taken, helping, failure) = Default::default();
    let interrupt = Interrupt::for_helpers();
    let job =
        Job { task, items, ranges, next, is_from_outside, is_taken, helping, failure, interrupt };
    // The caller works too, so the job is under way while the helpers wake up.
    rayon::in_place_scope(|scope| {
        job.work(scope, threads - 1);
        // A thread outside the pool would sleep at the scope's end, and waking takes longer than this.
        let start = Instant::now();
        while is_from_outside && job.helping.load(Relaxed) > 0 && start.elapsed() < LONGEST_SPIN {
            std::thread::yield_now();
        }
    });
    job.failure.into_inner().map_or(Ok(()), Err)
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
