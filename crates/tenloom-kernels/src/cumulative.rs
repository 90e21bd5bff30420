//! Running folds along one axis.

mod tiles;

use std::ops::Range;

use tenloom_tensor::{Complex32, Complex64, DType};

use self::tiles::{add_errors, are_in_range, scan, scan_products, scan_sums, scan_totals};
use crate::lanes::Lanes;
use crate::loops::Loop;
use crate::math::totals::{Inexact, Scaled, Total, by_inexact};
use crate::math::{Number, by_number};
use crate::parallel::{chunks, for_each_range};
use crate::plan::{Bound, BoundPlan, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES, Writer};
use crate::walk::distance;
use crate::{Descriptor, Fold, Result, widened};

/// With this many lanes side by side in memory, a vector loop runs across them.
const FEWEST_ABREAST: usize = 8;

/// See [`Scheduler::cumulative`](crate::schedule::Scheduler::cumulative).
///
/// Floats are folded in [`Total`]s, so that a sum loses no small terms and a product no range.
#[derive(Debug)]
pub(crate) struct Cumulative {
    fold: Fold,
    join: Loop,
    lanes: Lanes,
    /// The input's and the output's stride along the axis, if tiles lie across the lanes.
    abreast: Option<[isize; 2]>,
    reader: Reader,
    writer: Writer,
}

impl Cumulative {
    pub(crate) fn new(
        fold: Fold,
        input: &Descriptor,
        axis: usize,
        output: &Descriptor,
    ) -> Result<Self> {
        let signature = Signature::new("cumulative", std::slice::from_ref(input), output);
        signature.need_shape(output, input.shape())?;
        let (others, dtype) = (signature.other_axes(input, &[axis])?, widened(input.dtype()));
        let (lanes, across) = (
            Lanes::new(&signature.inputs, axis, &others, output),
            input.fastest_first(others.iter().copied()),
        );
        let is_abreast = lanes.count() >= FEWEST_ABREAST
            && (lanes.length < FEWEST_ABREAST
                || distance(input.byte_stride(across[0])) < distance(input.byte_stride(axis)));
        let tiled = if is_abreast { &across[..] } else { &[axis] };
        Ok(Self {
            fold,
            join: fold.function().loop_for(dtype).ok_or_else(|| signature.unsupported(dtype))?,
            lanes,
            abreast: is_abreast.then(|| [input, output].map(|tensor| tensor.byte_stride(axis))),
            reader: Reader::new(&signature, input, tiled, dtype)?,
            writer: Writer::new(&signature, tiled, dtype)?,
        })
    }

    /// `scan_tile` folds the next values of a lane into a carry, which is `None` at the lane's start, and
    /// writes a result for each. `T` must be the widened dtype of the input.
    fn scan_lanes<T: Number, A>(
        &self,
        bound: &Bound,
        lanes: Range<usize>,
        scan_tile: impl Fn(Option<A>, &[T], &mut [T]) -> A,
    ) -> Result<()> {
        let (_scratch, [a, b, c, d]) = Scratch::carve([TILE_BYTES; 4])?;
        for lane in lanes {
            let mut carry = None;
            for tile in chunks(0..self.lanes.length, TILE) {
                // SAFETY: the tensors are bound, no other task has this lane, and the reader and
                // the writer deal in `T`, for which any bytes are valid.
                unsafe {
                    let first = bound.inputs[0].offset(self.lanes.input_offset(0, lane));
                    let values = self.reader.read(first, tile.clone(), [a, b]).cast::<T>();
                    let values = std::slice::from_raw_parts(values, tile.len());
                    let first = bound.output.offset(self.lanes.output_offset(lane));
                    self.writer.write_with(first, tile, [c, d], |results| {
                        let results = std::slice::from_raw_parts_mut(results.cast(), values.len());
                        carry = Some(scan_tile(carry.take(), values, results));
                    });
                }
            }
        }
        Ok(())
    }

    fn scan_along(&self, bound: &Bound, lanes: Range<usize>) -> Result<()> {
        let (fold, dtype) = (self.fold, self.join.output);
        match (fold, dtype) {
            (Fold::Sum, DType::F32) => self.scan_lanes(bound, lanes, scan_totals::<f32, f64>),
            (Fold::Sum, DType::Complex32) => {
                self.scan_lanes(bound, lanes, scan_totals::<Complex32, Complex64>)
            }
            (Fold::Sum, DType::F64) => self.scan_lanes(bound, lanes, scan_sums::<f64>),
            (Fold::Sum, DType::Complex64) => self.scan_lanes(bound, lanes, scan_sums::<Complex64>),
            (Fold::Product, _) if dtype.is_inexact() => {
                by_inexact!(dtype, T => self.scan_lanes(bound, lanes, scan_products::<T>), _ => Ok(()))
            }
            _ => {
                by_number!(dtype, T => self.scan_lanes::<T, T>(bound, lanes, |carry, values, results| {
                scan(carry, values, results, |x, y| fold.apply(x, y), |total| total)
            }), _ => Ok(()))
            }
        }
    }

    /// Goes on with the products of [`Self::scan_abreast`] from step `first`, where plain ones left the
    /// range. `earlier` is the tile of the products before that step, and `T` their dtype.
    fn multiply_abreast<T: Inexact>(
        &self,
        bound: &Bound,
        lanes: Range<usize>,
        [from, to]: [isize; 2],
        (first, earlier): (usize, &[T]),
    ) -> Result<()> {
        let (_scratch, [a, b, c, d]) = Scratch::carve([TILE_BYTES; 4])?;
        let mut totals = Vec::from_iter(earlier.iter().map(|&product| Scaled::of(product)));
        for step in first as isize..self.lanes.length as isize {
            // SAFETY: the tensors are bound, no other task has these lanes, and the reader and the writer
            // deal in tiles of `T` with an element for each.
            unsafe {
                let values =
                    self.reader.read(bound.inputs[0].offset(step * from), lanes.clone(), [a, b]);
                self.writer.write_with(
                    bound.output.offset(step * to),
                    lanes.clone(),
                    [c, d],
                    |results| {
                        for (i, total) in totals.iter_mut().enumerate() {
                            *total = total.join(values.cast::<T>().add(i).read());
                            results.cast::<T>().add(i).write(total.value());
                        }
                    },
                );
            }
        }
        Ok(())
    }

    /// The lanes must be no more than a tile. A sum restarts after each [`TILE`] terms, from the rounding
    /// error of the earlier total, and adds that total last.
    fn scan_abreast(
        &self,
        bound: &Bound,
        lanes: Range<usize>,
        [from, to]: [isize; 2],
    ) -> Result<()> {
        let (_scratch, [a, b, c, d, mut running, mut spare, mut earlier, mut total]) =
            Scratch::carve([TILE_BYTES; 8])?;
        let (len, bytes) = (lanes.len(), lanes.len() * self.join.output.size());
        let period = if self.fold == Fold::Sum { TILE } else { usize::MAX };
        for step in 0..self.lanes.length {
            // SAFETY: the tensors are bound, no other task has these lanes, and each loop writes to a
            // tile that it does not read.
            unsafe {
                let values = self.reader.read(
                    bound.inputs[0].offset(step as isize * from),
                    lanes.clone(),
                    [a, b],
                );
                if step % period == 0 {
                    let values = by_inexact!(self.join.output, T => match step > period {
                        true => add_errors::<T>([values, running, earlier], spare, len),
                        false => values,
                    }, _ => values);
                    std::mem::swap(
                        &mut earlier,
                        if step > period { &mut total } else { &mut running },
                    );
                    values.copy_to_nonoverlapping(running, bytes);
                } else {
                    (self.join.run)([running, values, values], spare, len);
                    if self.fold == Fold::Product {
                        by_inexact!(self.join.output, T => {
                            let tile = |at: *mut u8| std::slice::from_raw_parts(at.cast::<T>(), len);
                            if !are_in_range(tile(spare)) {
                                return self.multiply_abreast(bound, lanes, [from, to], (step, tile(running)));
                            }
                        }, _ => ());
                    }
                    std::mem::swap(&mut running, &mut spare);
                }
                if step >= period {
                    (self.join.run)([running, earlier, earlier], total, len);
                }
                self.writer.write(
                    bound.output.offset(step as isize * to),
                    lanes.clone(),
                    if step >= period { total } else { running },
                    [c, d],
                );
            }
        }
        Ok(())
    }
}

impl BoundPlan for Cumulative {
    fn run_bound(&self, bound: &Bound) -> Result<()> {
        let (count, work) = (self.lanes.count(), self.lanes.count() * self.lanes.length);
        match self.abreast {
            Some(strides) => for_each_range(count.div_ceil(TILE), work, &|tiles| {
                chunks(tiles.start * TILE..count.min(tiles.end * TILE), TILE)
                    .try_for_each(|lanes| self.scan_abreast(bound, lanes, strides))
            }),
            None => for_each_range(count, work, &|lanes| self.scan_along(bound, lanes)),
        }
    }
}
