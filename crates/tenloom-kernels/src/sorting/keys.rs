//! Reading elements of any dtype as integers that sort as they do.

use std::slice::from_raw_parts;

use tenloom_ops::Direction;
use tenloom_schedule::BufferView;
use tenloom_tensor::{Complex64, DType, Kind};

use crate::executor::Addresses;
use crate::fused::pipeline::Staging;
use crate::simd::isa::{run_inlined, widest};
use crate::simd::loops::widened;
use crate::strides::lanes::Lanes;
use crate::strides::tiles::{Reader, TILE};
use crate::{Error, Result};

/// An integer that sorts as a number does, or as one part of a complex number.
pub(super) type Key = u64;

const SIGN: Key = 1 << 63;

/// Reads one part of an input's lanes as keys.
#[derive(Debug)]
pub(super) struct Column {
    input: usize,
    reader: Reader,
    /// One of the 64-bit integers, `f64` and `Complex64`.
    dtype: DType,
    is_imaginary: bool,
}

#[derive(Debug)]
pub(super) struct KeyLanes {
    pub lanes: Lanes,
    /// The one that counts most comes first.
    pub columns: Vec<Column>,
    /// All ones to turn the order round.
    flip: Key,
    /// The key of NaN.
    pub nan: Key,
}

impl KeyLanes {
    /// The views are those of a verified step.
    pub(super) fn new(
        inputs: &[BufferView],
        axis: usize,
        direction: Direction,
        output: &BufferView,
    ) -> Result<Self> {
        if output.dtype != DType::I64 {
            return Err(Error::DType { plan: "argsort", found: output.dtype, needed: DType::I64 });
        }
        let mut columns = Vec::new();
        for (input, keys) in inputs.iter().enumerate() {
            let (dtype, parts) = match keys.dtype.kind() {
                Kind::Complex => (DType::Complex64, 2),
                Kind::Float => (DType::F64, 1),
                _ => (widened(keys.dtype), 1),
            };
            let reader = Reader::new(keys, &[axis], dtype)?;
            for part in 0..parts {
                let is_imaginary = part == 1;
                columns.push(Column { input, reader: reader.clone(), dtype, is_imaginary });
            }
        }
        let flip = if direction == Direction::Ascending { 0 } else { Key::MAX };
        Ok(Self { lanes: Lanes::new(inputs, axis, output), columns, flip, nan: !flip })
    }

    /// Fills `keys` with those of a column, from position `start` of a lane on.
    ///
    /// # Safety
    ///
    /// The addresses must be bound, and have these positions.
    pub(super) unsafe fn read(
        &self,
        addresses: Addresses<'_>,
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
                let (offset, len) = (self.lanes.input_offset(column.input, lane), keys.len());
                let first = addresses.input(column.input).offset(offset);
                let tile = column.reader.read(first, start..start + len, staging);
                let (words, keys) = (from_raw_parts(tile.cast::<u64>(), len), keys.iter_mut());
                match column.dtype {
                    DType::F64 => run_inlined!(widest, move || {
                        keys.zip(words).for_each(|(key, &bits)| {
                            let x = f64::from_bits(bits);
                            *key = if x.is_nan() { nan } else { real(x) };
                        });
                    }),
                    DType::Complex64 => keys
                        .zip(from_raw_parts(tile.cast::<Complex64>(), len))
                        .for_each(|(key, z)| {
                            let part = if column.is_imaginary { z.im } else { z.re };
                            *key = if z.is_nan() { nan } else { real(part) };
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
