//! A sequence of kernel plans over numbered buffers.

use smallvec::SmallVec;
use tenloom_kernels::Plan;
use tenloom_runtime::{InputSignature, Result};
use tenloom_tensor::{DType, Layout, Tensor};

use crate::kernel_error;
use crate::place::Place;
use crate::pool::Pool;

/// What a routine's buffer holds at first.
pub(crate) enum Contents {
    /// The routine's operand with the buffer's number.
    Operand,
    Literal(Tensor),
    /// Nothing: it is allocated by the first step that writes to it.
    Scratch(DType, Layout),
}

pub(crate) struct Step {
    pub plan: Box<dyn Plan>,
    pub inputs: SmallVec<[Place; 2]>,
    /// Never a view of an input's buffer.
    pub output: Place,
}

/// Computes some results from operands of given signatures.
pub(crate) struct Routine {
    operands: Vec<InputSignature>,
    buffers: Vec<Contents>,
    steps: Vec<Step>,
    results: Vec<Place>,
    /// For each buffer, the step after which it is freed; past the end for a result's.
    last_read: Vec<usize>,
}

impl Routine {
    pub(crate) fn new(
        operands: Vec<InputSignature>,
        buffers: Vec<Contents>,
        steps: Vec<Step>,
        results: Vec<Place>,
    ) -> Self {
        let mut last_read = vec![0; buffers.len()];
        for (number, places) in
            steps.iter().map(|step| &step.inputs[..]).chain([&results[..]]).enumerate()
        {
            places.iter().for_each(|place| last_read[place.buffer] = number);
        }
        Self { operands, buffers, steps, results, last_read }
    }

    pub(crate) fn accepts(&self, operands: &[&Tensor]) -> bool {
        self.operands.iter().zip(operands).all(|(signature, tensor)| signature.matches(tensor))
    }

    pub(crate) fn result_signatures(&self) -> impl Iterator<Item = InputSignature> {
        self.results.iter().map(|place| InputSignature::new(place.dtype, &place.layout))
    }

    pub(crate) fn run(&self, operands: &[&Tensor], pool: &Pool) -> Result<Vec<Tensor>> {
        let mut frame =
            Frame { routine: self, operands, pool, scratch: vec![None; self.buffers.len()] };
        for (number, step) in self.steps.iter().enumerate() {
            let inputs = step
                .inputs
                .iter()
                .map(|place| frame.read(place))
                .collect::<Result<SmallVec<[_; 3]>>>()?;
            let views = inputs.iter().map(Tensor::view).collect::<Result<SmallVec<[_; 3]>, _>>()?;
            let Place { buffer, dtype, ref layout } = step.output;
            let mut output = frame.take(buffer)?.with_layout_as(dtype, layout.clone())?;
            step.plan.run(&views, &mut output.view_mut()?).map_err(kernel_error)?;
            frame.scratch[buffer] = Some(output);
            for place in step.inputs.iter().filter(|place| self.last_read[place.buffer] == number) {
                frame.scratch[place.buffer] = None;
            }
        }
        self.results.iter().map(|place| frame.read(place)).collect()
    }
}

/// The buffers during one run.
struct Frame<'a> {
    routine: &'a Routine,
    operands: &'a [&'a Tensor],
    pool: &'a Pool,
    scratch: Vec<Option<Tensor>>,
}

impl Frame<'_> {
    fn read(&self, place: &Place) -> Result<Tensor> {
        let tensor =
            self.scratch[place.buffer].clone().map_or_else(|| self.initial(place.buffer), Ok)?;
        let mut layout = place.layout.clone();
        if let Some(planned) = self.routine.operands.get(place.buffer) {
            // An operand may start further into its storage than the one that was planned for.
            let shift = tensor.layout().offset() - planned.layout().offset();
            if shift > 0 {
                let offset = layout.offset() + shift * (tensor.dtype().size() / place.dtype.size());
                layout = Layout::new(layout.shape(), layout.strides(), offset)?;
            }
        }
        Ok(tensor.with_layout_as(place.dtype, layout)?)
    }

    /// The buffer, with no other handle to it left here.
    fn take(&mut self, buffer: usize) -> Result<Tensor> {
        self.scratch[buffer].take().map_or_else(|| self.initial(buffer), Ok)
    }

    fn initial(&self, buffer: usize) -> Result<Tensor> {
        Ok(match &self.routine.buffers[buffer] {
            Contents::Operand => self.operands[buffer].clone(),
            Contents::Literal(tensor) => tensor.clone(),
            Contents::Scratch(dtype, layout) => self.pool.tensor(*dtype, layout.clone())?,
        })
    }
}
