//! Sorting along an axis, and finding what would sort first.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use tenloom_tensor::{Complex64, DType, Kind};

use crate::isa::widest;
use crate::lanes::Lanes;
use crate::parallel::{chunks, for_each_range, threads_for};
use crate::pipeline::Staging;
use crate::plan::{Bound, BoundPlan, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES};
use crate::{Descriptor, Error, Result, widened};

/// What sorting an element costs, in element visits.
const SORT_WORK: usize = 16;

/// Which end of the order comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Direction {
    Ascending,
    Descending,
}

/// An integer that sorts as a number does, or as one part of a complex number.
type Key = u64;

const SIGN: Key = 1 << 63;
const LARGEST_KEPT_TABLE: usize = 4 << 20;

/// Reads one part of an input's lanes as keys.
#[derive(Debug)]
struct Column {
    input: usize,
    reader: Reader,
    /// One of the 64-bit integers, `f64` and `Complex64`.
    dtype: DType,
    is_imaginary: bool,
}

#[derive(Debug)]
struct KeyLanes {
    lanes: Lanes,
    /// The one that counts most comes first.
    columns: Vec<Column>,
    /// All ones to turn the order round.
    flip: Key,
    /// The key of NaN.
    nan: Key,
}

impl KeyLanes {
    fn new(
        signature: &Signature,
        axis: usize,
        others: &[usize],
        direction: Direction,
    ) -> Result<Self> {
        signature.need_dtype(&signature.output, DType::I64)?;
        let mut columns = Vec::new();
        for (input, keys) in signature.inputs.iter().enumerate() {
            signature.need_shape(keys, signature.inputs[0].shape())?;
            let (dtype, parts) = match keys.dtype().kind() {
                Kind::Custom => return Err(signature.unsupported(keys.dtype())),
                Kind::Complex => (DType::Complex64, 2),
                Kind::Float => (DType::F64, 1),
                _ => (widened(keys.dtype()), 1),
            };
            let reader = Reader::new(signature, keys, &[axis], dtype)?;
            columns.extend((0..parts).map(|part| Column {
                input,
                reader: reader.clone(),
                dtype,
                is_imaginary: part == 1,
            }));
        }
        let flip = if direction == Direction::Ascending { 0 } else { Key::MAX };
        Ok(Self {
            lanes: Lanes::new(&signature.inputs, axis, others, &signature.output),
            columns,
            flip,
            nan: !flip,
        })
    }

    /// Fills `keys` with those of a column, from position `start` of a lane on.
    ///
    /// # Safety
    ///
    /// The tensors must be bound, and have these positions.
    unsafe fn read(
        &self,
        bound: &Bound,
        column: &Column,
        [lane, start]: [usize; 2],
        staging: Staging,
        keys: &mut [Key],
    ) {
        let (flip, nan) = (self.flip, self.nan);
        // The two zeros are equal.
        let real =
            move |x: f64| (if x < 0.0 { !x.to_bits() } else { (x + 0.0).to_bits() | SIGN }) ^ flip;
        for (keys, start) in keys.chunks_mut(TILE).zip((start..).step_by(TILE)) {
            // SAFETY: the tile is part of the lane, and the reader gives the column's dtype.
            unsafe {
                let first =
                    bound.inputs[column.input].offset(self.lanes.input_offset(column.input, lane));
                let (tile, len) =
                    (column.reader.read(first, start..start + keys.len(), staging), keys.len());
                let (words, keys) = (from_raw_parts(tile.cast::<u64>(), len), keys.iter_mut());
                match column.dtype {
                    DType::F64 => widest(
                        #[inline(always)]
                        move || {
                            keys.zip(words).for_each(|(key, &bits)| {
                                let x = f64::from_bits(bits);
                                *key = if x.is_nan() { nan } else { real(x) };
                            });
                        },
                    ),
                    DType::Complex64 => keys
                        .zip(from_raw_parts(tile.cast::<Complex64>(), len))
                        .for_each(|(key, z)| {
                            *key = if z.is_nan() {
                                nan
                            } else {
                                real(if column.is_imaginary { z.im } else { z.re })
                            };
                        }),
                    dtype => {
                        let mask = if dtype == DType::I64 { flip ^ SIGN } else { flip };
                        keys.zip(words).for_each(|(key, bits)| *key = bits ^ mask);
                    }
                }
            }
        }
    }
}

/// See [`Scheduler::argsort`](crate::schedule::Scheduler::argsort).
///
/// An entry holds the leading bits of an element's first key above its position, so that sorting plain
/// integers does nearly all the work. Entries whose leading bits tie are then sorted by whole keys.
#[derive(Debug)]
pub(crate) struct Argsort {
    keys: KeyLanes,
    output_stride: isize,
}

impl Argsort {
    pub(crate) fn new(
        keys: &[Descriptor],
        axis: usize,
        direction: Direction,
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("argsort", keys, output);
        signature.need_input_count(keys.len(), keys.len().max(1))?;
        signature.need_shape(output, keys[0].shape())?;
        let others = signature.other_axes(output, &[axis])?;
        Ok(Self {
            keys: KeyLanes::new(&signature, axis, &others, direction)?,
            output_stride: output.byte_stride(axis),
        })
    }

    fn words_per_lane(&self) -> usize {
        self.keys
            .lanes
            .length
            .saturating_mul(self.keys.columns.len() + 1)
            .min(isize::MAX as usize / 16)
    }

    fn work(&self) -> usize {
        (self.keys.lanes.count() * self.keys.lanes.length).saturating_mul(SORT_WORK)
    }

    fn sort_lanes(&self, bound: &Bound, lanes: Range<usize>) -> Result<()> {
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
                // SAFETY: the tensors are bound.
                unsafe { self.keys.read(bound, column, [lane, 0], staging, keys) };
            }
            let leading = &keys[..length];
            let (low, high) = leading
                .iter()
                .fold((Key::MAX, 0), |(low, high), &key| (low.min(key), high.max(key)));
            let dropped = position_bits.saturating_sub((high - low).leading_zeros());
            entries.iter_mut().zip(leading).zip(0..).for_each(|((entry, key), at)| {
                *entry = (key - low) >> dropped << position_bits | at
            });
            sort(
                entries,
                if self.keys.lanes.count() == 1 { threads_for(length * SORT_WORK) } else { 1 },
            );
            if dropped > 0 || columns.len() > 1 {
                let whole = |&entry: &Key| keys[position(entry)..].iter().step_by(length);
                for tied in entries
                    .chunk_by_mut(|a, b| a >> position_bits == b >> position_bits)
                    .filter(|tied| tied.len() > 1)
                {
                    tied.sort_unstable_by(|a, b| whole(a).cmp(whole(b)).then(a.cmp(b)));
                }
            }
            let first = self.keys.lanes.output_offset(lane);
            for (rank, &entry) in entries.iter().enumerate() {
                // SAFETY: the tensors are bound, and no other task has this lane.
                unsafe {
                    bound
                        .output
                        .offset(first + rank as isize * self.output_stride)
                        .cast::<i64>()
                        .write(position(entry) as i64)
                };
            }
        }
        Ok(())
    }
}

fn sort(entries: &mut [Key], threads: usize) {
    if threads == 1 || entries.len() < TILE {
        return entries.sort_unstable();
    }
    let (low, _, high) = entries.select_nth_unstable(entries.len() / 2);
    rayon::join(|| sort(low, threads.div_ceil(2)), || sort(high, threads.div_ceil(2)));
}

impl BoundPlan for Argsort {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        for_each_range(self.keys.lanes.count(), self.work(), &|lanes| self.sort_lanes(bound, lanes))
    }

    fn workspace_bytes(&self) -> usize {
        let at_once = threads_for(self.work()).min(self.keys.lanes.count());
        (self.words_per_lane() * size_of::<Key>()).saturating_mul(at_once)
    }
}

/// See [`Scheduler::arg_first`](crate::schedule::Scheduler::arg_first).
#[derive(Debug)]
pub(crate) struct ArgFirst(KeyLanes);

impl ArgFirst {
    pub(crate) fn new(
        input: &Descriptor,
        axis: usize,
        direction: Direction,
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("arg_first", std::slice::from_ref(input), output);
        let (others, shape) = (signature.other_axes(input, &[axis])?, input.shape());
        signature.need_shape(output, &others.iter().map(|&a| shape[a]).collect::<Vec<_>>())?;
        if shape[axis] == 0 {
            let (plan, shape) = (signature.plan, shape.into());
            return Err(Error::Indexing { plan, axis, shape, reason: "it is empty" });
        }
        // As in NumPy, a NaN beats every number either way.
        Ok(Self(KeyLanes { nan: 0, ..KeyLanes::new(&signature, axis, &others, direction)? }))
    }
}

impl BoundPlan for ArgFirst {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let Self(keys) = self;
        for_each_range(keys.lanes.count(), keys.lanes.count() * keys.lanes.length, &|lanes| {
            let (_scratch, staging) = Scratch::carve([TILE_BYTES; 2])?;
            let mut parts = [[0; TILE]; 2];
            for lane in lanes {
                let mut best = (Key::MAX, Key::MAX, 0);
                for tile in chunks(0..keys.lanes.length, TILE) {
                    for (column, part) in keys.columns.iter().zip(&mut parts) {
                        // SAFETY: the tensors are bound.
                        unsafe {
                            keys.read(
                                bound,
                                column,
                                [lane, tile.start],
                                staging,
                                &mut part[..tile.len()],
                            )
                        };
                    }
                    let (leading, mut least) = (&parts[0][..tile.len()], Key::MAX);
                    widest(
                        #[inline(always)]
                        || least = leading.iter().fold(Key::MAX, |least, &key| least.min(key)),
                    );
                    if least <= best.0 {
                        let candidates = (0..tile.len()).filter(|&i| leading[i] == least);
                        best = candidates
                            .map(|i| (least, parts[1][i], tile.start + i))
                            .fold(best, Ord::min);
                    }
                }
                // SAFETY: the tensors are bound, and no other task has this lane.
                unsafe {
                    bound
                        .output
                        .offset(keys.lanes.output_offset(lane))
                        .cast::<i64>()
                        .write(best.2 as i64)
                };
            }
            Ok(())
        })
    }
}
