//! Visiting each one-dimensional lane of some tensors along one axis.

use tenloom_schedule::BufferView;

use super::fastest_first;
use super::tiles::Sequence;

/// Where each lane starts, in every input and in the output.
#[derive(Clone, Debug)]
pub(crate) struct Lanes {
    /// The number of elements in a lane of an input.
    pub length: usize,
    inputs: Vec<Sequence>,
    output: Sequence,
}

impl Lanes {
    /// The output has the inputs' axes, or all of those but `axis`.
    pub(crate) fn new(inputs: &[BufferView], axis: usize, output: &BufferView) -> Self {
        let order = fastest_first(&inputs[0], (0..inputs[0].rank()).filter(|&other| other != axis));
        let lacks_axis = output.rank() < inputs[0].rank();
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

    /// Whether vectors of `width` had better lie across the lanes than along them. `others` are the input's axes
    /// apart from `axis`, fastest first.
    pub(crate) fn suit_vectors_across(
        &self,
        input: &BufferView,
        axis: usize,
        others: &[usize],
        width: usize,
    ) -> bool {
        let nearness = |axis: usize| super::distance(input.byte_stride(axis));
        self.count() >= width && (self.length < width || nearness(others[0]) < nearness(axis))
    }
}
