//! Copying between two dense orders, in tiles that are long runs of both.
//!
//! The fastest axes of the output are taken as one index, and the fastest of the input as another.
//! That makes the copy a stack of transposed matrices, whose rows may lie anywhere.

use std::ops::Range;

use crate::Result;
use crate::executor::Addresses;
use crate::executor::parallel::{FEWEST_TASKS_PER_THREAD, for_each_range, share, threads_for};
use crate::executor::scratch::Scratch;
use crate::simd::{self, Transposer, prefetch, prefetch_far};
use crate::strides::{Axes, Axis, coalesce, distance, for_each_run, offsets_at, volume};

/// A run this long costs the memory system little more to start than to continue.
const RUN_BYTES: usize = 1024;
const MOST_LINES: usize = 256;
const CACHE_LINE: usize = 64;
/// An output this large would not stay in the cache anyway, so it is written past it. That saves
/// reading its old contents.
const STREAMED_BYTES: usize = 16 << 20;
/// It is then put together in a buffer, at least this many runs at a time and fewer than twice as many.
const BAND: usize = 8;

const OUTPUT: usize = 0;
const INPUT: usize = 1;

#[derive(Clone, Debug)]
pub(crate) struct Transposition {
    /// The bytes that move as one: an element, or a short run that both tensors share.
    unit: usize,
    /// The axes along which the output is contiguous, with their strides in the input; and the reverse.
    sides: [Axes<1>; 2],
    /// Into how many tiles each side is cut.
    cuts: [usize; 2],
    outer: Axes<2>,
}

impl Transposition {
    /// `axes` have their strides in the output and in the input, and are in the output's order.
    pub(crate) fn new(axes: &[Axis<2>], size: usize) -> Option<Self> {
        let shared = axes.first().filter(|axis| axis.strides == [size as isize; 2]);
        let unit = size * shared.map_or(1, |axis| axis.extent);
        let mut rest = axes[usize::from(shared.is_some())..].to_vec();
        let (mut sides, mut runs) = ([Vec::new(), Vec::new()], [unit; 2]);
        loop {
            let next = |side: usize| {
                let at = rest.iter().position(|axis| axis.strides[side] == runs[side] as isize)?;
                (runs[side] < 4 * RUN_BYTES).then_some((side, at))
            };
            let order = if runs[OUTPUT] <= runs[INPUT] { [OUTPUT, INPUT] } else { [INPUT, OUTPUT] };
            let Some((side, at)) = order.into_iter().find_map(next) else { break };
            let axis = rest.remove(at);
            runs[side] *= axis.extent;
            sides[side].push(Axis { extent: axis.extent, strides: [axis.strides[1 - side]] });
        }
        let fewest = if is_in_squares(unit) { 8 } else { 2 };
        if unit >= RUN_BYTES || runs.iter().any(|run| run / unit < fewest) {
            return None;
        }
        rest.sort_by_key(|axis| distance(axis.strides[OUTPUT]));
        let cuts = runs.map(|run| (run / unit).div_ceil((RUN_BYTES / unit).clamp(16, MOST_LINES)));
        Some(Self { unit, sides: sides.map(coalesce), cuts, outer: coalesce(rest) })
    }

    /// The plan's cuts, with more along the input's runs if that gives each thread several tiles.
    fn cuts_for(&self, threads: usize) -> [usize; 2] {
        const FEWEST_LINES: usize = 16;
        let wanted =
            (FEWEST_TASKS_PER_THREAD * threads).div_ceil(self.cuts[OUTPUT] * volume(&self.outer));
        let most = if threads == 1 { 1 } else { volume(&self.sides[INPUT]) / FEWEST_LINES };
        [self.cuts[OUTPUT], self.cuts[INPUT].max(wanted.min(most))]
    }

    /// # Safety
    ///
    /// The addresses must be bound.
    pub(crate) unsafe fn run(&self, addresses: Addresses<'_>, work: usize) -> Result<()> {
        let [written, read] = self.sides.each_ref().map(|side| volume(side));
        let cuts = self.cuts_for(threads_for(work));
        let run_bytes = (written.div_ceil(cuts[OUTPUT]) * self.unit).next_multiple_of(CACHE_LINE);
        let bytes = self.unit * written * read * volume(&self.outer);
        let is_streamed =
            cfg!(target_arch = "x86_64") && bytes >= STREAMED_BYTES && run_bytes >= RUN_BYTES / 2;
        for_each_range(cuts[0] * cuts[1] * volume(&self.outer), work, &|tiles| {
            let scratch =
                is_streamed.then(|| Scratch::carve([2 * BAND * run_bytes])).transpose()?;
            let buffer = scratch.as_ref().map(|&(_, [buffer])| buffer);
            // SAFETY: the addresses are bound, no other task has these tiles, and the processor has the
            // instructions.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                if crate::simd::isa::has_avx2() {
                    #[target_feature(enable = "avx2")]
                    unsafe fn with_avx2(
                        plan: &Transposition,
                        addresses: Addresses<'_>,
                        (cuts, tiles): ([usize; 2], Range<usize>),
                        buffer: Option<*mut u8>,
                    ) {
                        // SAFETY: passed on to the caller.
                        unsafe { plan.copy::<simd::Avx2>(addresses, (cuts, tiles), buffer) }
                    }
                    with_avx2(self, addresses, (cuts, tiles), buffer);
                    return Ok(());
                }
                self.copy::<simd::Baseline>(addresses, (cuts, tiles), buffer);
            }
            Ok(())
        })
    }

    #[inline(always)]
    unsafe fn copy<X: Transposer>(
        &self,
        addresses: Addresses<'_>,
        (cuts, tiles): ([usize; 2], Range<usize>),
        buffer: Option<*mut u8>,
    ) {
        let mut tables = [[0; MOST_LINES]; 2];
        for number in tiles {
            let [to, from] = offsets_at(&self.outer, number / (cuts[0] * cuts[1]));
            let parts = [number % cuts[0], number / cuts[0] % cuts[1]];
            let ranges = [OUTPUT, INPUT]
                .map(|side| share(volume(&self.sides[side]), parts[side], cuts[side]));
            for side in [OUTPUT, INPUT] {
                let (stride, start) = (self.sides[side][0].strides[0], ranges[side].start);
                for_each_run(&self.sides[side], ranges[side].clone(), |[offset], run| {
                    let entries = tables[side][run.start - start..run.end - start].iter_mut();
                    entries.zip(0..).for_each(|(entry, i)| *entry = offset + i * stride);
                });
            }
            let input = addresses.input(0).wrapping_offset(from);
            let output = addresses.output().wrapping_offset(to);
            let tile = Tile {
                input: input.wrapping_add(ranges[INPUT].start * self.unit),
                output: output.wrapping_add(ranges[OUTPUT].start * self.unit),
                sources: &tables[OUTPUT][..ranges[OUTPUT].len()],
                targets: &tables[INPUT][..ranges[INPUT].len()],
            };
            // SAFETY: the tile is part of both tensors, and a band of it fits the buffer.
            unsafe {
                let Some(buffer) = buffer else {
                    tile.copy::<X>(self.unit);
                    continue;
                };
                let bytes = tile.sources.len() * self.unit;
                let rows: [isize; 2 * BAND] =
                    std::array::from_fn(|row| (row * bytes.next_multiple_of(CACHE_LINE)) as isize);
                let bands = (tile.targets.len() / BAND).max(1);
                for band in (0..bands).map(|band| share(tile.targets.len(), band, bands)) {
                    let input = tile.input.add(band.start * self.unit);
                    let targets = &rows[..band.len()];
                    Tile { input, output: buffer, targets, ..tile }.copy::<X>(self.unit);
                    for (&target, row) in tile.targets[band].iter().zip(rows) {
                        X::stream(buffer.offset(row), tile.output.offset(target), bytes);
                    }
                }
            }
        }
        X::finish_streaming();
    }
}

fn is_in_squares(unit: usize) -> bool {
    unit == 4 || unit == 8
}

/// Unit `j` of the run at `input + sources[i]` goes to unit `i` of the run at `output + targets[j]`.
struct Tile<'a> {
    input: *const u8,
    output: *mut u8,
    sources: &'a [isize],
    targets: &'a [isize],
}

impl Tile<'_> {
    /// The tile must be valid, and have a square's lines if it is made of squares.
    #[inline(always)]
    unsafe fn copy<X: Transposer>(&self, unit: usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            match unit {
                4 => self.in_squares::<X, [u8; 4]>(),
                8 => self.in_squares::<X, [u8; 8]>(),
                1 => self.in_units::<1>(1),
                2..4 => self.in_units::<2>(unit),
                5..8 => self.in_units::<4>(unit),
                9..16 => self.in_units::<8>(unit),
                16..32 => self.in_units::<16>(unit),
                _ => self.in_units::<32>(unit),
            }
        }
    }

    /// A last square overlaps the one before it.
    #[inline(always)]
    unsafe fn in_squares<X: Transposer, T: Copy>(&self) {
        let (size, side) = (size_of::<T>(), X::side(size_of::<T>()));
        let (band, [height, width]) = (CACHE_LINE / size, [self.targets.len(), self.sources.len()]);
        // Each band of targets takes one cache line of every source, and asks for the next.
        for top in (0..height).step_by(band) {
            for left in (0..width).step_by(side).map(|left| left.min(width - side)) {
                // SAFETY: the square lies within the tile.
                unsafe {
                    let sources = self.sources.get_unchecked(left..left + side);
                    for &source in sources {
                        let line = self.input.wrapping_offset(source);
                        prefetch_far(line.wrapping_add(top * size + 2 * CACHE_LINE));
                    }
                    let squares = (top..height.min(top + band)).step_by(side);
                    for j in squares.map(|j| j.min(height - side)) {
                        let targets = self.targets.get_unchecked(j..j + side);
                        let to = |k: usize| self.output.offset(targets[k]).add(left * size);
                        if left % band == 0 {
                            (0..side).for_each(|k| prefetch(to(k).wrapping_add(2 * CACHE_LINE)));
                        }
                        X::transpose::<T>(|i| self.input.offset(sources[i]).add(j * size), to);
                    }
                }
            }
        }
    }

    /// Moves each unit, of at least `N` bytes, in pieces of `N`. A last piece overlaps the one before it.
    #[inline(always)]
    unsafe fn in_units<const N: usize>(&self, unit: usize) {
        for (j, &target) in self.targets.iter().enumerate() {
            for (i, &source) in self.sources.iter().enumerate() {
                // SAFETY: the pieces lie within a unit of the tile.
                unsafe {
                    let from = self.input.offset(source).add(j * unit);
                    let to = self.output.offset(target).add(i * unit);
                    let mut at = 0;
                    while at + N < unit {
                        prefetch_far(from.wrapping_add(at + unit.max(CACHE_LINE)));
                        to.add(at).cast::<[u8; N]>().write(from.add(at).cast::<[u8; N]>().read());
                        at += N;
                    }
                    prefetch_far(from.wrapping_add(unit + unit.max(CACHE_LINE)));
                    let last = from.add(unit - N).cast::<[u8; N]>().read();
                    to.add(unit - N).cast::<[u8; N]>().write(last);
                }
            }
        }
    }
}
