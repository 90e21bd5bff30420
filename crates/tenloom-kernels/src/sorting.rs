//! Sorting along an axis.

mod extremes;
mod float_extremes;
mod keys;
mod selection;

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use tenloom_ops::Direction;
use tenloom_schedule::BufferView;

pub(crate) use self::extremes::ArgReduce;
pub(crate) use self::float_extremes::FloatExtremes;
use self::keys::{Key, KeyLanes};
use crate::Result;
use crate::executor::parallel::{for_each_in_teams, threads_for};
use crate::executor::scratch::Scratch;
use crate::executor::{Addresses, OpKernel};
use crate::strides::tiles::{TILE, TILE_BYTES};

/// What sorting an element costs, in element visits.
const SORT_WORK: usize = 16;
const LARGEST_KEPT_TABLE: usize = 4 << 20;

/// Finds the positions that sort each lane stably.
///
/// An entry holds the leading bits of an element's first key above its position, so that sorting plain
/// integers does nearly all the work. Entries whose leading bits tie are then sorted by whole keys.
#[derive(Debug)]
pub(crate) struct Argsort {
    keys: KeyLanes,
    /// How many of the first positions are wanted.
    count: usize,
    output_stride: isize,
}

impl Argsort {
    pub(crate) fn new(
        keys: &[BufferView],
        axis: usize,
        direction: Direction,
        output: &BufferView,
    ) -> Result<Self> {
        let keys = KeyLanes::new(keys, axis, direction, output)?;
        Ok(Self { keys, count: output.shape()[axis], output_stride: output.byte_stride(axis) })
    }

    fn words_per_lane(&self) -> usize {
        let words = self.keys.lanes.length.saturating_mul(self.keys.columns.len() + 1);
        words.min(isize::MAX as usize / 16)
    }

    /// Writes a lane's first positions.
    unsafe fn write(
        &self,
        addresses: Addresses<'_>,
        lane: usize,
        positions: impl Iterator<Item = usize>,
    ) {
        let first = addresses.output().wrapping_offset(self.keys.lanes.output_offset(lane));
        for (rank, position) in (0..self.count as isize).zip(positions) {
            // SAFETY: the addresses are bound, and no other task has this lane.
            unsafe { first.offset(rank * self.output_stride).cast::<i64>().write(position as i64) };
        }
    }

    unsafe fn sort_lanes(&self, addresses: Addresses<'_>, lanes: Range<usize>) -> Result<()> {
        let (length, columns) = (self.keys.lanes.length, &self.keys.columns);
        let words = self.words_per_lane();
        let (mut scratch, [table, staging @ ..]) =
            Scratch::carve([words * size_of::<Key>(), TILE_BYTES, TILE_BYTES])?;
        // Idle threads must not sit on memory that grows with the data.
        scratch.keep_at_most(LARGEST_KEPT_TABLE);
        // SAFETY: the region is initialised, aligned and this long.
        let (entries, keys) =
            unsafe { from_raw_parts_mut(table.cast::<Key>(), words) }.split_at_mut(length);
        let position_bits = usize::BITS - (length - 1).leading_zeros();
        let position = |entry: Key| (entry & ((1 << position_bits) - 1)) as usize;
        for lane in lanes {
            for (column, keys) in columns.iter().zip(keys.chunks_mut(length)) {
                // SAFETY: the addresses are bound.
                unsafe { self.keys.read(addresses, column, [lane, 0], staging, keys) };
            }
            let leading = &keys[..length];
            let widen = |(low, high): (Key, Key), &key| (low.min(key), high.max(key));
            let (low, high) = leading.iter().fold((Key::MAX, 0), widen);
            let dropped = position_bits.saturating_sub((high - low).leading_zeros());
            entries.iter_mut().zip(leading).zip(0..).for_each(|((entry, key), at)| {
                *entry = (key - low) >> dropped << position_bits | at
            });
            sort(entries, threads_for(length * SORT_WORK));
            if dropped > 0 || columns.len() > 1 {
                let whole = |&entry: &Key| keys[position(entry)..].iter().step_by(length);
                let runs = entries.chunk_by_mut(|a, b| a >> position_bits == b >> position_bits);
                for tied in runs.filter(|tied| tied.len() > 1) {
                    tied.sort_unstable_by(|a, b| whole(a).cmp(whole(b)).then(a.cmp(b)));
                }
            }
            // SAFETY: passed on to the caller.
            unsafe { self.write(addresses, lane, entries.iter().copied().map(position)) };
        }
        Ok(())
    }
}

fn sort(entries: &mut [Key], threads: usize) {
    if threads == 1 || entries.len() < TILE {
        return entries.sort_unstable();
    }
    let (low, _, high) = entries.select_nth_unstable(entries.len() / threads * (threads / 2));
    rayon::join(|| sort(low, threads / 2), || sort(high, threads.div_ceil(2)));
}

impl OpKernel for Argsort {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // SAFETY: passed on to the caller, and each task has lanes of its own.
        let sort = |lanes| unsafe {
            if self.selects() {
                self.select(addresses, lanes)
            } else {
                self.sort_lanes(addresses, lanes)
            }
        };
        for_each_in_teams(self.keys.lanes.count(), self.work(), &sort)
    }

    fn work(&self) -> usize {
        (self.keys.lanes.count() * self.keys.lanes.length).saturating_mul(if self.selects() {
            2
        } else {
            SORT_WORK
        })
    }

    fn workspace_bytes(&self) -> usize {
        let at_once = threads_for(self.work()).min(self.keys.lanes.count());
        (self.words_per_lane() * size_of::<Key>()).saturating_mul(at_once)
    }
}
