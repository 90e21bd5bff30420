//! Running reductions of one tile.
//!
//! Each scan takes the carry of the tiles before it, if there are any, and returns the next one. It
//! writes a result for each value, of which there must be one at least.

use crate::simd::isa::{run_inlined, widest};
use crate::simd::loops::element;
use crate::simd::math::Number;
use crate::simd::math::totals::{Compensated, Inexact, Scaled, Total};

/// A result is `finish` of the running total.
#[inline(always)]
pub(super) fn scan<T: Copy>(
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
    join: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) -> T {
    let mut running = carry.map_or(values[0], |carry| join(carry, values[0]));
    results[0] = finish(running);
    for (result, &value) in results[1..].iter_mut().zip(&values[1..]) {
        running = join(running, value);
        *result = finish(running);
    }
    running
}

/// As [`scan`] with no carry, but four values at a time are first joined among themselves. The running total then waits
/// for only one operation in four. A short tile is joined in order.
#[inline(always)]
fn scan_in_fours<T: Copy>(
    values: &[T],
    results: &mut [T],
    join: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) -> T {
    const SHORTEST: usize = 64;
    let head = if values.len() < SHORTEST { values.len() } else { (values.len() - 1) % 4 + 1 };
    let mut running = scan(None, &values[..head], &mut results[..head], &join, &finish);
    for (results, &[a, b, c, d]) in
        results[head..].as_chunks_mut().0.iter_mut().zip(values[head..].as_chunks().0)
    {
        let (two, before) = (join(a, b), running);
        let three = join(two, c);
        running = join(before, join(three, d));
        *results = [
            finish(join(before, a)),
            finish(join(before, two)),
            finish(join(before, three)),
            finish(running),
        ];
    }
    running
}

/// Joins each value to the total by itself.
pub(super) fn scan_totals<T: Copy, A: Total<T>>(
    carry: Option<A>,
    values: &[T],
    results: &mut [T],
) -> A {
    let mut total = carry.map_or(A::of(values[0]), |carry| carry.join(values[0]));
    results[0] = total.value();
    for (result, &value) in results[1..].iter_mut().zip(&values[1..]) {
        total = total.join(value);
        *result = total.value();
    }
    total
}

/// Sums the tile plainly from zero, which is quicker, unless that overflows.
pub(super) fn scan_sums<T: Inexact>(
    carry: Option<T::Sum>,
    values: &[T],
    results: &mut [T],
) -> T::Sum {
    let sum = match carry.map(Total::value) {
        Some(earlier) => scan_in_fours(values, results, T::plus, |sum| sum.plus(earlier)),
        None => scan_in_fours(values, results, T::plus, |sum| sum),
    };
    if sum.magnitude() <= T::LARGEST {
        carry.map_or(Total::of(sum), |carry| carry.join(sum))
    } else {
        scan_totals(carry, values, results)
    }
}

pub(super) fn scan_maxima<T: Number + PartialOrd>(
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
) -> T {
    scan_extremes(carry, values, results, |x, extreme| x < extreme, T::larger)
}

pub(super) fn scan_minima<T: Number + PartialOrd>(
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
) -> T {
    scan_extremes(carry, values, results, |x, extreme| x > extreme, T::smaller)
}

/// Most stretches leave the extreme as it is, which one comparison of vectors shows.
#[inline(always)]
fn scan_extremes<T: Copy>(
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
    falls_short: impl Fn(T, T) -> bool,
    join: impl Fn(T, T) -> T,
) -> T {
    const STRETCH: usize = 8;
    let (mut extreme, (stretches, rest)) =
        (carry.unwrap_or(values[0]), values.as_chunks::<STRETCH>());
    let (whole, last) = results.as_chunks_mut::<STRETCH>();
    for (results, values) in whole.iter_mut().zip(stretches) {
        if values.iter().fold(true, |all, &x| all & falls_short(x, extreme)) {
            results.fill(extreme);
        } else {
            extreme = scan(Some(extreme), values, results, &join, |x| x);
        }
    }
    if rest.is_empty() { extreme } else { scan(Some(extreme), rest, last, join, |x| x) }
}

/// Multiplies plainly, which is quicker, unless that leaves the range.
pub(super) fn scan_products<T: Inexact>(
    carry: Option<Scaled<T>>,
    values: &[T],
    results: &mut [T],
) -> Scaled<T> {
    if carry.is_none_or(|carry| carry.exponent == 0) {
        let earlier = carry.map(|carry| carry.mantissa);
        let product = scan(earlier, values, results, T::times, |product| product);
        if earlier == Some(T::default()) || are_in_range(results) {
            return Scaled::of(product);
        }
    }
    scan_totals(carry, values, results)
}

pub(super) fn are_in_range<T: Inexact>(products: &[T]) -> bool {
    // A wide flag vectorises better than a `bool`.
    let mut outside = 0_u32;
    run_inlined!(widest, || {
        outside = products.iter().fold(0, |any, product| any | u32::from(!product.is_in_range()))
    });
    outside == 0
}

/// Writes `values` plus the rounding errors of `x + y` to `output`, and returns that tile.
///
/// # Safety
///
/// All four must be tiles of `len` elements of type `T`, and the output must be writable.
pub(super) unsafe fn add_errors<T: Inexact>(
    [values, x, y]: [*const u8; 3],
    output: *mut u8,
    len: usize,
) -> *const u8 {
    for i in 0..len {
        // SAFETY: passed on to the caller.
        unsafe {
            let sum = Compensated::<T>::of(element(x, i)).join(element(y, i));
            output.cast::<T>().add(i).write(sum.corrected(element(values, i)));
        }
    }
    output
}
