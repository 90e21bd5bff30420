//! Sharing one matrix's work between threads. The parts follow from its shape, so the number of threads changes no result.

use faer::{MatMut, Par};

use super::Result;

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

/// Calls `work` with each strip of a matrix's columns, and the number of its first.
pub(super) fn in_strips<T: Send + Sync>(
    a: MatMut<'_, T>,
    threads: Par,
    work: &(dyn Fn(MatMut<'_, T>, usize) -> Result<()> + Sync),
) -> Result<()> {
    // Wide strips make better products, and a power of two of them shares out evenly.
    let n = a.ncols();
    let count =
        if threads == Par::Seq || n <= 40 { 1 } else { n.div_ceil(128).max(2).next_power_of_two() };
    let width = n.div_ceil(count).next_multiple_of(4);
    let (mut rest, mut strips) = (a, Vec::new());
    while rest.ncols() > 0 {
        let (first, strip);
        (first, (strip, rest)) =
            (n - rest.ncols(), rest.split_at_col_mut(width.min(n - strips.len() * width)));
        strips.push((strip, first, Ok(())));
    }
    for_each(&mut strips, threads, &|(strip, first, outcome)| {
        *outcome = work(strip.as_mut(), *first)
    });
    strips.into_iter().try_for_each(|(.., outcome)| outcome)
}
