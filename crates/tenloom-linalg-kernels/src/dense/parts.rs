//! Sharing one matrix's work between threads. The parts follow from its shape, so the number of threads changes no result.

use faer::{MatMut, Par};

use super::Result;

/// The most columns that one task takes.
const STRIP: usize = 128;

/// Runs work of many short parallel steps on a thread of the pool. From outside, each step would have to wake one.
pub(super) fn in_pool<R: Send>(threads: Par, work: impl FnOnce() -> R + Send) -> R {
    if threads == Par::Seq { work() } else { rayon::scope(|_| work()) }
}

pub(super) fn join<A: Send, B: Send>(
    threads: Par,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads == Par::Seq { (first(), second()) } else { rayon::join(first, second) }
}

pub(super) fn for_each<T: Send>(items: &mut [T], threads: Par, work: &(dyn Fn(&mut T) + Sync)) {
    if threads == Par::Seq || items.len() < 2 {
        return items.iter_mut().for_each(work);
    }
    let (first, second) = items.split_at_mut(items.len() / 2);
    rayon::join(|| for_each(first, threads, work), || for_each(second, threads, work));
}

/// The results for the numbers below `count`.
pub(super) fn map<T: Send>(
    count: usize,
    threads: Par,
    work: &(dyn Fn(usize) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let mut slots = Vec::from_iter((0..count).map(|number| (number, None)));
    for_each(&mut slots, threads, &|(number, slot)| *slot = Some(work(*number)));
    slots.into_iter().filter_map(|(_, slot)| slot).collect()
}

pub(super) fn in_strips<T: Send + Sync>(
    a: MatMut<'_, T>,
    threads: Par,
    work: &(dyn Fn(MatMut<'_, T>) -> Result<()> + Sync),
) -> Result<()> {
    in_numbered_strips(a, 0, threads, &|strip, _| work(strip))
}

/// `work` also gets the number of its strip's first column, where that of `a` is `first`.
pub(super) fn in_numbered_strips<T: Send + Sync>(
    a: MatMut<'_, T>,
    first: usize,
    threads: Par,
    work: &(dyn Fn(MatMut<'_, T>, usize) -> Result<()> + Sync),
) -> Result<()> {
    if threads == Par::Seq || a.ncols() <= STRIP {
        return work(a, first);
    }
    let half = (a.ncols() / 2).next_multiple_of(4);
    let (left, right) = a.split_at_col_mut(half);
    let (left, right) = rayon::join(
        || in_numbered_strips(left, first, threads, work),
        || in_numbered_strips(right, first + half, threads, work),
    );
    left.and(right)
}
