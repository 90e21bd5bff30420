//! Running reductions along one axis.

mod tiles;

use std::ops::Range;

use tenloom_ops::{BinaryOp, CumulativeOp, Op};
use tenloom_schedule::{BufferView, Combining};
use tenloom_tensor::{Complex32, Complex64, DType};

use self::tiles::{
    add_errors, are_in_range, scan, scan_maxima, scan_minima, scan_products, scan_sums, scan_totals,
};
use crate::executor::parallel::{chunks, for_each_range, threads_for};
use crate::executor::scratch::Scratch;
use crate::executor::{Addresses, OpKernel};
use crate::fused::functions::loop_for;
use crate::simd::loops::{Loop, widened};
use crate::simd::math::totals::{Inexact, Scaled, Total, by_inexact};
use crate::simd::math::{Number, by_number};
use crate::strides::fastest_first;
use crate::strides::lanes::Lanes;
use crate::strides::tiles::{Reader, TILE, TILE_BYTES, Writer};
use crate::{Error, Result};

/// With this many lanes side by side in memory, a vector loop runs across them.
const FEWEST_ACROSS: usize = 8;

/// Floats are combined in [`Total`]s, so that a sum loses no small terms and a product no range.
#[derive(Debug)]
pub(crate) struct Cumulative {
    combiner: BinaryOp,
    join: Loop,
    lanes: Lanes,
    /// The input's and the output's stride along the axis, if tiles lie across the lanes.
    across: Option<[isize; 2]>,
    reader: Reader,
    writer: Writer,
}

impl Cumulative {
    /// The views are those of a verified step.
    pub(crate) fn new(
        op: CumulativeOp,
        input: &BufferView,
        axis: usize,
        output: &BufferView,
    ) -> Result<Self> {
        let dtype = widened(input.dtype);
        let parts = op.combiner().and_then(|it| Some((it, loop_for(&Op::Binary(it), dtype)?)));
        let (combiner, join) = parts.ok_or(Error::Unsupported { plan: op.info().name, dtype })?;
        let lanes = Lanes::new(std::slice::from_ref(input), axis, output);
        let others = fastest_first(input, (0..input.rank()).filter(|&other| other != axis));
        let is_across = lanes.suit_vectors_across(input, axis, &others, FEWEST_ACROSS);
        let tiled = if is_across { &others[..] } else { &[axis] };
        Ok(Self {
            combiner,
            join,
            lanes,
            across: is_across.then(|| [input, output].map(|tensor| tensor.byte_stride(axis))),
            reader: Reader::new(input, tiled, dtype)?,
            writer: Writer::new(output, tiled, dtype)?,
        })
    }

    /// `scan_tile` takes the next values of a lane into a carry, which is `None` at the lane's start, and
    /// writes a result for each. `T` must be the widened dtype of the input.
    unsafe fn scan_lanes<T: Number, A>(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
        scan_tile: impl Fn(Option<A>, &[T], &mut [T]) -> A,
    ) -> Result<()> {
        let (_scratch, [a, b, c, d]) = Scratch::carve([TILE_BYTES; 4])?;
        for lane in lanes {
            let mut carry = None;
            for tile in chunks(0..self.lanes.length, TILE) {
                // SAFETY: the addresses are bound, no other task has this lane, and the reader and
                // the writer deal in `T`, for which any bytes are valid.
                unsafe {
                    let first = addresses.input(0).offset(self.lanes.input_offset(0, lane));
                    let values = self.reader.read(first, tile.clone(), [a, b]).cast::<T>();
                    let values = std::slice::from_raw_parts(values, tile.len());
                    let first = addresses.output().offset(self.lanes.output_offset(lane));
                    self.writer.write_with(first, tile, [c, d], |results| {
                        let results = std::slice::from_raw_parts_mut(results.cast(), values.len());
                        carry = Some(scan_tile(carry.take(), values, results));
                    });
                }
            }
        }
        Ok(())
    }

    unsafe fn scan_along(&self, addresses: Addresses<'_>, lanes: Range<usize>) -> Result<()> {
        let (op, dtype) = (self.combiner, self.join.output);
        // SAFETY: passed on to the caller, and each `T` is the widened dtype.
        unsafe {
            match (op, dtype) {
                (BinaryOp::Add, DType::F32) => {
                    self.scan_lanes(addresses, lanes, scan_totals::<f32, f64>)
                }
                (BinaryOp::Add, DType::Complex32) => {
                    self.scan_lanes(addresses, lanes, scan_totals::<Complex32, Complex64>)
                }
                (BinaryOp::Add, DType::F64) => self.scan_lanes(addresses, lanes, scan_sums::<f64>),
                (BinaryOp::Add, DType::Complex64) => {
                    self.scan_lanes(addresses, lanes, scan_sums::<Complex64>)
                }
                (BinaryOp::Mul, _) if dtype.is_inexact() => {
                    by_inexact!(dtype, T => self.scan_lanes(addresses, lanes, scan_products::<T>), _ => Ok(()))
                }
                (BinaryOp::Maximum, DType::F32) => {
                    self.scan_lanes(addresses, lanes, scan_maxima::<f32>)
                }
                (BinaryOp::Maximum, DType::F64) => {
                    self.scan_lanes(addresses, lanes, scan_maxima::<f64>)
                }
                (BinaryOp::Minimum, DType::F32) => {
                    self.scan_lanes(addresses, lanes, scan_minima::<f32>)
                }
                (BinaryOp::Minimum, DType::F64) => {
                    self.scan_lanes(addresses, lanes, scan_minima::<f64>)
                }
                _ => {
                    by_number!(dtype, T => self.scan_lanes::<T, T>(addresses, lanes, |carry, values, results| {
                    scan(carry, values, results, |x, y| x.combine(op, y), |total| total)
                }), _ => Ok(()))
                }
            }
        }
    }

    /// Goes on with the products of [`Self::scan_across`] from step `first`, where plain ones left the
    /// range. `earlier` is the tile of the products before that step, and `T` their dtype.
    unsafe fn multiply_across<T: Inexact>(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
        [from, to]: [isize; 2],
        (first, earlier): (usize, &[T]),
    ) -> Result<()> {
        let (_scratch, [a, b, c, d]) = Scratch::carve([TILE_BYTES; 4])?;
        let mut totals = Vec::from_iter(earlier.iter().map(|&product| Scaled::of(product)));
        for step in first as isize..self.lanes.length as isize {
            // SAFETY: the addresses are bound, no other task has these lanes, and the reader and the writer
            // deal in tiles of `T` with an element for each.
            unsafe {
                let input = addresses.input(0).offset(step * from);
                let output = addresses.output().offset(step * to);
                let values = self.reader.read(input, lanes.clone(), [a, b]);
                self.writer.write_with(output, lanes.clone(), [c, d], |results| {
                    for (i, total) in totals.iter_mut().enumerate() {
                        *total = total.join(values.cast::<T>().add(i).read());
                        results.cast::<T>().add(i).write(total.value());
                    }
                });
            }
        }
        Ok(())
    }

    /// The lanes must be no more than a tile. A sum restarts after each [`TILE`] terms, from the rounding
    /// error of the earlier total, and adds that total last.
    unsafe fn scan_across(
        &self,
        addresses: Addresses<'_>,
        lanes: Range<usize>,
        [from, to]: [isize; 2],
    ) -> Result<()> {
        let (_scratch, [a, b, c, d, mut running, mut spare, mut earlier, mut total]) =
            Scratch::carve([TILE_BYTES; 8])?;
        let (len, bytes) = (lanes.len(), lanes.len() * self.join.output.size());
        let period = if self.combiner == BinaryOp::Add { TILE } else { usize::MAX };
        for step in 0..self.lanes.length {
            // SAFETY: the addresses are bound, no other task has these lanes, and each loop writes to a
            // tile that it does not read.
            unsafe {
                let input = addresses.input(0).offset(step as isize * from);
                let values = self.reader.read(input, lanes.clone(), [a, b]);
                if step % period == 0 {
                    let values = by_inexact!(self.join.output, T => match step > period {
                        true => add_errors::<T>([values, running, earlier], spare, len),
                        false => values,
                    }, _ => values);
                    let latest = if step > period { &mut total } else { &mut running };
                    std::mem::swap(&mut earlier, latest);
                    values.copy_to_nonoverlapping(running, bytes);
                } else {
                    (self.join.run)([running, values, values], spare, len);
                    if self.combiner == BinaryOp::Mul {
                        by_inexact!(self.join.output, T => {
                            let tile = |at: *mut u8| std::slice::from_raw_parts(at.cast::<T>(), len);
                            if !are_in_range(tile(spare)) {
                                return self.multiply_across(addresses, lanes, [from, to], (step, tile(running)));
                            }
                        }, _ => ());
                    }
                    std::mem::swap(&mut running, &mut spare);
                }
                if step >= period {
                    (self.join.run)([running, earlier, earlier], total, len);
                }
                let output = addresses.output().offset(step as isize * to);
                let results = if step >= period { total } else { running };
                self.writer.write(output, lanes.clone(), results, [c, d]);
            }
        }
        Ok(())
    }
}

impl OpKernel for Cumulative {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let (count, work) = (self.lanes.count(), self.work());
        // SAFETY: passed on to the caller, and each task has lanes of its own.
        unsafe {
            match self.across {
                Some(strides) => {
                    let width = count
                        .div_ceil(threads_for(work))
                        .next_multiple_of(FEWEST_ACROSS)
                        .clamp(FEWEST_ACROSS, TILE);
                    for_each_range(count.div_ceil(width), work, &|tiles| {
                        chunks(tiles.start * width..count.min(tiles.end * width), width)
                            .try_for_each(|lanes| self.scan_across(addresses, lanes, strides))
                    })
                }
                None => for_each_range(count, work, &|lanes| self.scan_along(addresses, lanes)),
            }
        }
    }

    fn work(&self) -> usize {
        self.lanes.count() * self.lanes.length
    }
}
