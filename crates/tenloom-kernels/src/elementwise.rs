//! Applying a function at every index.

use std::ops::Range;

use tenloom_tensor::{View, ViewMut};

use crate::loops::Loop;
use crate::parallel::{chunks, for_each_range};
use crate::plan::{Bound, Signature};
use crate::scratch::Scratch;
use crate::stream::{Reader, TILE, TILE_BYTES, Writer};
use crate::{Descriptor, Function, Plan, Result};

/// Computes `output[i] = function(inputs[0][i], ...)` at every index `i`.
#[derive(Clone, Debug)]
pub struct Elementwise {
    signature: Signature,
    readers: Vec<Reader>,
    body: Loop,
    writer: Writer,
}

impl Elementwise {
    /// Plans `function` over inputs of the output's shape. The result is converted to the output's
    /// dtype, whichever built-in one that is.
    pub fn new(function: Function, inputs: &[Descriptor], output: &Descriptor) -> Result<Self> {
        Self::plan(Signature::new(function.name(), inputs, output), function)
    }

    pub(crate) fn plan(signature: Signature, function: Function) -> Result<Self> {
        let (inputs, output) = (&signature.inputs, &signature.output);
        let body = function.compile(&signature)?;
        let order = output.fastest_first(0..output.shape().len());
        let reader = |(input, &dtype)| {
            signature.need_shape(input, output.shape())?;
            Reader::new(&signature, input, &order, dtype)
        };
        let readers = inputs.iter().zip(body.inputs).map(reader).collect::<Result<_>>()?;
        let writer = Writer::new(&signature, &order, body.output)?;
        Ok(Self { signature, readers, body, writer })
    }

    /// Runs the plan on tensors that are bound to its signature.
    pub(crate) fn run_bound(&self, bound: &Bound) -> Result<()> {
        let len = self.signature.output.layout().len();
        for_each_range(len, len, &|elements| self.compute(bound, elements))
    }

    fn compute(&self, bound: &Bound, elements: Range<usize>) -> Result<()> {
        let (_scratch, regions) = Scratch::carve([TILE_BYTES; 8])?;
        let staging = regions.as_chunks::<2>().0;
        for tile in chunks(elements, TILE) {
            let mut inputs = [std::ptr::null(); 3];
            // SAFETY: the tensors are bound, no other task has this tile, and each reader and the
            // writer have staging of their own and the dtype that the loop has there.
            unsafe {
                for (i, reader) in self.readers.iter().enumerate() {
                    inputs[i] = reader.read(bound.inputs[i], tile.clone(), staging[i]);
                }
                let len = tile.len();
                self.writer.write_with(bound.output, tile, staging[3], |to| {
                    (self.body.run)(inputs, to, len)
                });
            }
        }
        Ok(())
    }
}

impl Plan for Elementwise {
    fn run(&self, inputs: &[View<'_>], output: &mut ViewMut<'_>) -> Result<()> {
        self.run_bound(&self.signature.bind(inputs, output)?)
    }
}
