//! Visiting each one-dimensional lane of some tensors along one axis.

use crate::Descriptor;
use crate::stream::Sequence;

/// Where each lane starts, in every input and in the output.
#[derive(Clone, Debug)]
pub(crate) struct Lanes {
    /// The number of elements in a lane of an input.
    pub length: usize,
    inputs: Vec<Sequence>,
    output: Sequence,
}

impl Lanes {
    /// `others` are the inputs' axes but `axis`, ascending. The output has either the inputs' axes
    /// or just those.
    pub(crate) fn new(
        inputs: &[Descriptor],
        axis: usize,
        others: &[usize],
        output: &Descriptor,
    ) -> Self {
        let order = inputs[0].fastest_first(others.iter().copied());
        let lacks_axis = output.shape().len() == others.len();
        let in_output: Vec<_> =
            order.iter().map(|&a| a - usize::from(lacks_axis && a > axis)).collect();
        Self {
            length: inputs[0].shape()[axis],
            inputs: inputs.iter().map(|input| Sequence::new(input, &order)).collect(),
            output: Sequence::new(output, &in_output),
        }
    }

    /// The number of lanes that have any elements.
    pub(crate) fn count(&self) -> usize {
        if self.length == 0 { 0 } else { self.output.len() }
    }

    /// The offset in bytes of a lane of input number `input`.
    pub(crate) fn input_offset(&self, input: usize, lane: usize) -> isize {
        self.inputs[input].offset(lane)
    }

    pub(crate) fn output_offset(&self, lane: usize) -> isize {
        self.output.offset(lane)
    }
}
