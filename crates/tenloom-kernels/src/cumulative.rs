//! Running folds along one axis.

use std::ops::Range;

use tenloom_tensor::{View, ViewMut};

use crate::lanes::Lanes;
use crate::math::{Number, by_number};
use crate::parallel::{chunks, for_each_range};
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES, Writer};
use crate::{Descriptor, Fold, Plan, Result, widened};

/// Computes the fold of each element with all that come before it along an axis.
#[derive(Clone, Debug)]
pub struct Cumulative {
    signature: Signature,
    fold: Fold,
    lanes: Lanes,
    reader: Reader,
    writer: Writer,
}

impl Cumulative {
    /// Plans a running fold into an output of the input's shape and of any built-in dtype.
    pub fn new(fold: Fold, input: &Descriptor, axis: usize, output: &Descriptor) -> Result<Self> {
        let signature = Signature::new("cumulative", std::slice::from_ref(input), output);
        signature.need_shape(output, input.shape())?;
        let lanes =
            Lanes::new(&signature.inputs, axis, &signature.other_axes(input, &[axis])?, output);
        let dtype = widened(input.dtype());
        let reader = Reader::new(&signature, input, &[axis], dtype)?;
        let writer = Writer::new(&signature, &[axis], dtype)?;
        Ok(Self { signature, fold, lanes, reader, writer })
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
                        carry = scan_tile(self.fold, carry, values, results);
                    });
                }
            }
        }
        Ok(())
    }
}

/// Returns the last result, which is the carry into the next tile.
fn scan_tile<T: Number>(
    fold: Fold,
    carry: Option<T>,
    values: &[T],
    results: &mut [T],
) -> Option<T> {
    // A sum restarts in each tile and adds the carry last, so small terms are not lost in a large total.
    let (mut running, added_last) = if fold == Fold::Sum { (None, carry) } else { (carry, None) };
    for (result, &value) in results.iter_mut().zip(values) {
        let folded = running.map_or(value, |running| fold.apply(running, value));
        running = Some(folded);
        *result = added_last.map_or(folded, |carry| carry.plus(folded));
    }
    results.last().copied()
}

impl Plan for Cumulative {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        let (bound, dtype) = (self.signature.bind(inputs, output)?, inputs[0].dtype());
        for_each_range(self.lanes.count(), output.layout().len(), &|lanes| {
            by_number!(widened(dtype), T => self.scan_lanes::<T>(&bound, lanes), _ => {
                Err(self.signature.unsupported(dtype))
            })
        })
    }
}
