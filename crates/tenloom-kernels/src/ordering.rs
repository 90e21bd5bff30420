//! Sorting along an axis, and finding what would sort first.

use std::ops::Range;

use tenloom_tensor::{DType, Scalar, View, ViewMut};

use crate::lanes::Lanes;
use crate::math::by_number;
use crate::parallel::{chunks, for_each_range};
use crate::pipeline::Staging;
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES};
use crate::{Descriptor, Error, Plan, Result, widened};

/// Which end of the order comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Direction {
    Ascending,
    Descending,
}

/// An integer that sorts as its element does. The two zeros are equal, and NaN is largest.
type Key = u128;

#[inline(always)]
fn key(value: Scalar) -> Key {
    let real = |x: f64| {
        let bits = (x + 0.0).to_bits();
        Key::from(if x < 0.0 { !bits } else { bits | 1 << 63 })
    };
    match value {
        Scalar::Bool(x) => x.into(),
        Scalar::Int(x) => (x - i128::from(i64::MIN)) as Key,
        Scalar::Real(x) if !x.is_nan() => real(x),
        Scalar::Complex(z) if !z.is_nan() => real(z.re) << 64 | real(z.im),
        _ => Key::MAX,
    }
}

impl Direction {
    fn orient(self, key: Key) -> Key {
        if self == Self::Ascending { key } else { !key }
    }
}

/// Reads the lanes of some inputs as keys.
#[derive(Clone, Debug)]
struct KeyLanes {
    signature: Signature,
    lanes: Lanes,
    readers: Vec<Reader>,
    direction: Direction,
}

impl KeyLanes {
    fn new(
        signature: Signature,
        axis: usize,
        others: &[usize],
        direction: Direction,
    ) -> Result<Self> {
        signature.need_dtype(&signature.output, DType::I64)?;
        let reader = |input: &Descriptor| {
            signature.need_shape(input, signature.inputs[0].shape())?;
            if input.dtype().kind() == tenloom_tensor::Kind::Custom {
                return Err(signature.unsupported(input.dtype()));
            }
            Reader::new(&signature, input, &[axis], widened(input.dtype()))
        };
        let readers = signature.inputs.iter().map(reader).collect::<Result<_>>()?;
        let lanes = Lanes::new(&signature.inputs, axis, others, &signature.output);
        Ok(Self { signature, lanes, readers, direction })
    }

    /// Calls `visit(position, key)` along one lane of one input.
    ///
    /// # Safety
    ///
    /// The tensors must be bound, and the lane one of theirs.
    unsafe fn for_each_key(
        &self,
        bound: &Bound,
        [input, lane]: [usize; 2],
        staging: Staging,
        mut visit: impl FnMut(usize, Key),
    ) {
        for tile in chunks(0..self.lanes.length, TILE) {
            // SAFETY: the tile is part of the lane, and the reader gives the widened dtype.
            unsafe {
                let first = bound.inputs[input].offset(self.lanes.input_offset(input, lane));
                let values = self.readers[input].read(first, tile.clone(), staging);
                by_number!(widened(self.signature.inputs[input].dtype()), T => {
                    let values = std::slice::from_raw_parts(values.cast::<T>(), tile.len());
                    tile.zip(values).for_each(|(position, &value)| visit(position, key(value.into())));
                }, _ => ());
            }
        }
    }
}

/// Computes the positions, as `i64`, that sort each lane stably by one or more keys.
///
/// NaN counts as the largest value, and complex numbers order by real part first.
#[derive(Clone, Debug)]
pub struct Argsort {
    keys: KeyLanes,
    output_stride: isize,
}

impl Argsort {
    /// Plans a sort by `keys`, of which the first counts most. All have the output's shape.
    pub fn new(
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
            keys: KeyLanes::new(signature, axis, &others, direction)?,
            output_stride: output.byte_stride(axis),
        })
    }

    fn sort_lanes(&self, bound: &Bound, lanes: Range<usize>) -> Result<()> {
        let (_scratch, staging) = Scratch::carve([TILE_BYTES; 2])?;
        let length = self.keys.lanes.length;
        let mut ranks: Vec<usize> = try_filled(length)?;
        let mut entries: Vec<(Key, usize, usize)> = try_filled(length)?;
        for lane in lanes {
            ranks.iter_mut().enumerate().for_each(|(position, rank)| *rank = position);
            // From the least key to the greatest, each pass breaks ties by the rank in the one before.
            for input in (0..self.keys.readers.len()).rev() {
                let enter = |position: usize, key| {
                    entries[position] =
                        (self.keys.direction.orient(key), ranks[position], position);
                };
                // SAFETY: the tensors are bound.
                unsafe { self.keys.for_each_key(bound, [input, lane], staging, enter) };
                entries.sort_unstable();
                entries.iter().enumerate().for_each(|(rank, entry)| ranks[entry.2] = rank);
            }
            let first = self.keys.lanes.output_offset(lane);
            for (rank, entry) in entries.iter().enumerate() {
                let offset = first + rank as isize * self.output_stride;
                // SAFETY: the tensors are bound, and no other task has this lane.
                unsafe { bound.output.offset(offset).cast::<i64>().write(entry.2 as i64) };
            }
        }
        Ok(())
    }
}

fn try_filled<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let (mut elements, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    elements.try_reserve_exact(len).map_err(|_| tenloom_tensor::Error::OutOfMemory { bytes })?;
    elements.resize(len, T::default());
    Ok(elements)
}

impl Plan for Argsort {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        let bound = self.keys.signature.bind(inputs, output)?;
        let work = output.layout().len().saturating_mul(16);
        for_each_range(self.keys.lanes.count(), work, &|lanes| self.sort_lanes(&bound, lanes))
    }
}

/// Finds the position, as `i64`, of each lane's first smallest (ascending) or first largest
/// (descending) element. As in NumPy, a NaN beats every number either way.
#[derive(Clone, Debug)]
pub struct ArgFirst(KeyLanes);

impl ArgFirst {
    /// Plans a search along `axis`, which must not be empty. The output has the other axes.
    pub fn new(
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
        KeyLanes::new(signature, axis, &others, direction).map(Self)
    }
}

impl Plan for ArgFirst {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        let Self(keys) = self;
        let bound = &keys.signature.bind(inputs, output)?;
        for_each_range(keys.lanes.count(), inputs[0].layout().len(), &|lanes| {
            let (_scratch, staging) = Scratch::carve([TILE_BYTES; 2])?;
            for lane in lanes {
                let mut best = ((true, Key::MAX), usize::MAX);
                let compare = |position, key| {
                    best = best.min(((key != Key::MAX, keys.direction.orient(key)), position));
                };
                // SAFETY: the tensors are bound, and no other task has this lane.
                unsafe {
                    keys.for_each_key(bound, [0, lane], staging, compare);
                    bound
                        .output
                        .offset(keys.lanes.output_offset(lane))
                        .cast::<i64>()
                        .write(best.1 as i64);
                }
            }
            Ok(())
        })
    }
}
