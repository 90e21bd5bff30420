//! Scatters that keep their running totals apart from the target: sums with more digits, products with
//! more range, and any combination of a narrow dtype.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tenloom_tensor::Buffer;

use super::scatter::{Part, Scatter};
use super::{INDEXED, INDICES};
use crate::executor::parallel::{chunks, for_each_range, share, threads_for, with_team};
use crate::executor::scratch::Scratch;
use crate::executor::{Addresses, OpKernel};
use crate::simd::loops::Run;
use crate::simd::math::Number;
use crate::simd::math::totals::{Inexact, Scaled, Sum, Total};
use crate::simd::prefetch;
use crate::strides::{for_each_run, offsets_at, volume};
use crate::{Error, Result};

/// This many terms are added in their own dtype, as in one block of a blocked sum.
pub(super) const LONGEST_PLAIN_SUM: usize = 256;
/// One update in this many is sampled to find crowded elements.
const SAMPLING: usize = 128;
/// An element that is sampled this often is crowded. That finds almost every one with 2,000 updates.
const CROWDED_SAMPLES: u8 = 8;
/// The indices of this many samples are fetched together, since each is a miss in the cache.
const SAMPLES_AT_ONCE: usize = 32;
/// A copy of the target is worth making for so many updates, and for so many for each of its bytes.
const UPDATES_PER_COPY: usize = 1 << 12;
const UPDATES_PER_BYTE: usize = 2;
const FEWEST_COPIES: usize = 4;
const MOST_COPIES: usize = 512;
/// An upper bound on the bytes that a table takes for each element in it.
pub(super) const TABLE_ENTRY_BYTES: usize = 80;

impl Scatter {
    /// Whether some element gets so many updates that a plain sum would lose digits. Counting them all
    /// would take as long as the scatter, so this goes by a fixed, irregular sample.
    pub(super) unsafe fn is_crowded(&self, addresses: Addresses<'_>) -> Result<bool> {
        let plan = &self.addressing;
        if plan.len / LONGEST_PLAIN_SUM > volume(&self.elements) {
            return Ok(true);
        }
        // An element gets at most one update for each step of the loops that do not move through the target.
        let most = plan
            .loops
            .iter()
            .filter(|axis| axis.strides[INDEXED] == 0 || plan.has_overlapping_windows());
        // All elements of a row get as many updates, so its first stands for the others.
        let inner = plan.loops[0];
        let has_rows =
            plan.has_windows() && inner.strides[INDEXED] != 0 && !plan.has_overlapping_windows();
        let row = if has_rows { inner.extent } else { 1 };
        let (most, samples) =
            (most.map(|axis| axis.extent).product::<usize>(), plan.len / row / SAMPLING);
        if most <= SAMPLING * usize::from(CROWDED_SAMPLES) {
            return Ok(false);
        }
        // Elements that share a counter can only raise a false alarm.
        let counters = (4 * samples.min(volume(&self.elements))).next_power_of_two();
        let (_scratch, [counts]) = Scratch::carve([counters])?;
        // SAFETY: the scratch has this many initialised bytes, and outlives the slice.
        let counts = unsafe { std::slice::from_raw_parts_mut(counts, counters) };
        counts.fill(0);
        let mut pending = [(0, addresses.input(0), 0); SAMPLES_AT_ONCE];
        for batch in chunks(0..samples, SAMPLES_AT_ONCE) {
            for (entry, sample) in pending.iter_mut().zip(batch.clone()) {
                let update = (sample * SAMPLING + hash(sample) % SAMPLING) * row;
                let at = match plan.loops[..] {
                    [only] => only.strides.map(|stride| stride * update as isize),
                    _ => offsets_at(&plan.loops, update),
                };
                *entry = (update, addresses.input(0).wrapping_offset(at[INDICES]), at[INDEXED]);
                prefetch(entry.1);
            }
            for &(update, index, within) in &pending[..batch.len()] {
                // SAFETY: the indices are bound, and this is the index of one of the updates.
                let window =
                    unsafe { plan.inside(index).or_else(|| plan.partly_inside(index, update)) };
                let Some(window) = window else { continue };
                let count =
                    &mut counts[hash(window.wrapping_add(within) as usize) & (counters - 1)];
                *count += 1;
                if *count == CROWDED_SAMPLES {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Into how many parts the updates are cut, if each part is added in a copy of the target. That changes the order of
    /// summation, so it follows from the shape alone.
    pub(super) fn copies(&self) -> usize {
        let most = self.addressing.len
            / UPDATES_PER_COPY.max(self.copy_bytes().saturating_mul(UPDATES_PER_BYTE));
        if most < FEWEST_COPIES { 1 } else { 1 << most.min(MOST_COPIES).ilog2() }
    }

    /// Adds in copies of the target that have sums of type `S`. `T` must be the dtype of both tensors.
    pub(super) unsafe fn add_in_copies<T: Number, S: Sum<T>>(
        &self,
        addresses: Addresses<'_>,
    ) -> Result<()> {
        const { assert!(size_of::<S>() == size_of::<T>() || size_of::<S>() == 2 * size_of::<T>()) };
        let (copies, bytes) =
            (self.copies(), self.copy_bytes().next_multiple_of(Buffer::ALIGNMENT));
        let (_scratch, all) = Scratch::carve([copies * bytes])?;
        let (all, wider) = (Addresses(&all), const { size_of::<S>() / size_of::<T>() });
        let sums_of = |copy: usize| {
            let first = all.output().wrapping_add(copy * bytes + wider * self.bytes_before);
            move |offset: isize| {
                first
                    .wrapping_offset(
                        offset.wrapping_mul(const { (size_of::<S>() / size_of::<T>()) as isize }),
                    )
                    .cast::<S>()
            }
        };
        let elements = volume(&self.elements);
        for_each_range(copies, self.work(), &|own| {
            // SAFETY: the addresses are bound. A copy spans twice the target's bytes, so each element has a sum in it,
            // which is written before it is read. No other task has these copies.
            own.for_each(|copy| unsafe {
                let sum = sums_of(copy);
                self.for_each_element(0..elements, |at| sum(at).write(S::empty()));
                let add = move |update: *const u8, at| {
                    sum(at).write(sum(at).read().join(update.cast::<T>().read()))
                };
                let part =
                    Part { updates: share(self.addressing.len, copy, copies), ..self.whole() };
                self.for_each_target(addresses, (part, size_of::<T>()), add, None);
            });
            Ok(())
        })?;
        let merge = |own: Range<usize>| {
            // SAFETY: as above. The tasks have filled the copies, and no other has these elements.
            self.for_each_element(own, |at| unsafe {
                let element = addresses.output().offset(at).cast::<T>();
                let sums = (0..copies).map(|copy| sums_of(copy)(at).read());
                element.write(sums.fold(S::of(element.read()), S::merge).value());
            });
            Ok(())
        };
        with_team(threads_for(self.work()), || for_each_range(elements, elements * copies, &merge))
    }

    /// Calls `visit` with the offset in bytes of some elements of the target.
    #[inline(always)]
    fn for_each_element(&self, elements: Range<usize>, mut visit: impl FnMut(isize)) {
        let [stride] = self.elements[0].strides;
        for_each_run(&self.elements, elements, |[first], run| {
            (0..run.len() as isize).for_each(|i| visit(first + i * stride))
        });
    }

    /// Multiplies in place. An element that would leave the range keeps a mantissa, and gets its
    /// exponent back at the end. `T` must be the dtype of both tensors.
    pub(super) unsafe fn multiply<T: Inexact>(&self, addresses: Addresses<'_>) -> Result<()> {
        let (mut exponents, mut outcome) = (FxHashMap::default(), Ok(()));
        let target = addresses.output();
        let element = move |offset| target.wrapping_offset(offset).cast::<T>();
        let multiply = |update: *const u8, at| {
            // SAFETY: both addresses lead to elements of bound tensors.
            let exponent = unsafe {
                let product = Scaled::of(element(at).read()).join(update.cast::<T>().read());
                element(at).write(product.mantissa);
                product.exponent
            };
            if exponent != 0 && outcome.is_ok() {
                outcome = add_exponent(&mut exponents, at, exponent);
            }
        };
        // SAFETY: passed on to the caller.
        unsafe { self.for_each_target(addresses, (self.whole(), size_of::<T>()), multiply, None) };
        for (at, exponent) in exponents {
            // SAFETY: an update went to this element.
            unsafe { element(at).write(element(at).read().scaled(exponent)) };
        }
        outcome
    }

    /// As [`Self::combine_in_table`], with a kind of total.
    pub(super) unsafe fn total_in_table<T: Number, A: Total<T>>(
        &self,
        addresses: Addresses<'_>,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        unsafe { self.combine_in_table::<T, A>(addresses, A::of, A::join, A::value) }
    }

    /// Keeps a total for each element that gets an update, so the target's size does not matter. `T`
    /// must be the dtype of the updates.
    pub(super) unsafe fn combine_in_table<T: Number, A: Copy>(
        &self,
        addresses: Addresses<'_>,
        start: impl Fn(T) -> A,
        join: impl Fn(A, T) -> A,
        finish: impl Fn(A) -> T,
    ) -> Result<()> {
        let (mut slots, mut totals) = (FxHashMap::<isize, usize>::default(), Vec::new());
        let len = self.addressing.len;
        slots.try_reserve(len).and(totals.try_reserve_exact(len)).map_err(|_| no_room_for(len))?;
        let [widen, narrow] = self.conversions.unwrap_or([copy_one::<T> as Run; 2]);
        let mut absorb = |update: *const u8, at| {
            let slot = *slots.entry(at).or_insert_with(|| {
                let mut old = T::default();
                // SAFETY: the offset is that of an element of the bound target, which `widen` makes a `T`.
                unsafe { widen([addresses.output().offset(at); 3], (&raw mut old).cast(), 1) };
                totals.push(start(old));
                totals.len() - 1
            });
            // SAFETY: the updates are bound.
            totals[slot] = join(totals[slot], unsafe { update.cast::<T>().read() });
        };
        // SAFETY: passed on to the caller.
        unsafe { self.for_each_target_slowly(addresses, &mut absorb) };
        for (at, slot) in slots {
            let new = finish(totals[slot]);
            // SAFETY: as above, and `narrow` makes an element of the target from a `T`.
            unsafe { narrow([(&raw const new).cast(); 3], addresses.output().offset(at), 1) };
        }
        Ok(())
    }

    /// As [`Self::for_each_target`], but compiled once.
    #[inline(never)]
    unsafe fn for_each_target_slowly(
        &self,
        addresses: Addresses<'_>,
        apply: &mut dyn FnMut(*const u8, isize),
    ) {
        // SAFETY: passed on to the caller.
        unsafe { self.for_each_target(addresses, (self.whole(), 0), apply, None) };
    }
}

/// A [`Run`] for one element that needs no conversion.
unsafe fn copy_one<T>([from, ..]: [*const u8; 3], to: *mut u8, _: usize) {
    // SAFETY: by the contract of `Run`.
    unsafe { to.cast::<T>().write(from.cast::<T>().read()) }
}

#[cold]
fn add_exponent(exponents: &mut FxHashMap<isize, i64>, at: isize, exponent: i64) -> Result<()> {
    exponents.try_reserve(1).map_err(|_| no_room_for(exponents.len()))?;
    *exponents.entry(at).or_default() += exponent;
    Ok(())
}

fn no_room_for(entries: usize) -> Error {
    tenloom_tensor::Error::OutOfMemory { bytes: entries.saturating_mul(TABLE_ENTRY_BYTES) }.into()
}

/// Mixes the bits of a number, in the same way on every platform.
fn hash(number: usize) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let once = (number as u64).wrapping_mul(GOLDEN_RATIO);
    ((once ^ (once >> 32)).wrapping_mul(GOLDEN_RATIO) >> 32) as usize
}
