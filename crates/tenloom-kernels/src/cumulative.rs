//! Running folds along one axis.

use std::ops::Range;

use crate::lanes::Lanes;
use crate::loops::Loop;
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
/// A sum restarts after each [`TILE`] terms and adds the earlier total last, so that small terms are
/// not lost in a large one.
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

    /// `T` must be the widened dtype of the input.
    fn scan_lanes<T: Number>(&self, bound: &Bound, lanes: Range<usize>) -> Result<()> {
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
                        match (self.fold, carry) {
                            (Fold::Sum, Some(earlier)) => {
                                scan(None, values, results, T::plus, |sum| sum.plus(earlier))
                            }
                            (fold, _) => {
                                scan(carry, values, results, |x, y| fold.apply(x, y), |total| total)
                            }
                        }
                        carry = results.last().copied();
                    });
                }
            }
        }
        Ok(())
    }

    /// The lanes must be no more than a tile.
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
                    std::mem::swap(
                        &mut earlier,
                        if step > period { &mut total } else { &mut running },
                    );
                    values.copy_to_nonoverlapping(running, bytes);
                } else {
                    (self.join.run)([running, values, values], spare, len);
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

#[inline(always)]
fn scan<T: Copy>(
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
    join: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) {
    let mut running = carry.map_or(values[0], |carry| join(carry, values[0]));
    results[0] = finish(running);
    for (result, &value) in results[1..].iter_mut().zip(&values[1..]) {
        running = join(running, value);
        *result = finish(running);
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
            None => for_each_range(
                count,
                work,
                &|lanes| by_number!(self.join.output, T => self.scan_lanes::<T>(bound, lanes), _ => Ok(())),
            ),
        }
    }
}
