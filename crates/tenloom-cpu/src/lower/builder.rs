//! The steps that every lowering is written in.

use tenloom_kernels::{Descriptor, Elementwise, Function, Plan, StridedCopy};
use tenloom_runtime::{InputSignature, Result};
use tenloom_tensor::{DType, Layout, Scalar, Tensor, View, ViewMut};

use crate::kernel_error;
use crate::place::Place;
use crate::routine::{Contents, Routine, Step};

/// A routine under construction.
pub(super) struct Builder {
    operands: Vec<InputSignature>,
    buffers: Vec<Contents>,
    steps: Vec<Step>,
}

impl Builder {
    pub(super) fn new(operands: Vec<InputSignature>) -> (Self, Vec<Place>) {
        let mut builder = Self { operands: Vec::new(), buffers: Vec::new(), steps: Vec::new() };
        let places = operands
            .iter()
            .map(|of| builder.buffer(Contents::Operand, of.dtype(), of.layout().clone()));
        let places = places.collect();
        (Self { operands, ..builder }, places)
    }

    pub(super) fn finish(self, results: Vec<Place>) -> Routine {
        Routine::new(self.operands, self.buffers, self.steps, results)
    }

    fn buffer(&mut self, contents: Contents, dtype: DType, layout: Layout) -> Place {
        self.buffers.push(contents);
        Place { buffer: self.buffers.len() - 1, dtype, layout }
    }

    /// A new row-major buffer, for later steps to fill.
    pub(super) fn scratch(&mut self, dtype: DType, shape: &[usize]) -> Result<Place> {
        let layout = Layout::row_major(shape)?;
        Ok(self.buffer(Contents::Scratch(dtype, layout.clone()), dtype, layout))
    }

    pub(super) fn literal(&mut self, tensor: Tensor) -> Place {
        let (dtype, layout) = (tensor.dtype(), tensor.layout().clone());
        self.buffer(Contents::Literal(tensor), dtype, layout)
    }

    pub(super) fn scalar(&mut self, dtype: DType, value: Scalar) -> Result<Place> {
        Ok(self.literal(Tensor::from_scalar(dtype, value)?))
    }

    /// Zero bytes of rank 0, in any dtype.
    pub(super) fn zero(&mut self, dtype: DType) -> Result<Place> {
        Ok(self.literal(Tensor::zeros(dtype, &[])?))
    }

    /// Adds the step that `plan` makes for the descriptors of the inputs and the output.
    pub(super) fn step<P: Plan + 'static>(
        &mut self,
        inputs: &[&Place],
        output: &Place,
        plan: impl FnOnce(&[Descriptor], &Descriptor) -> tenloom_kernels::Result<P>,
    ) -> Result<()> {
        let descriptors =
            inputs.iter().map(|input| input.descriptor()).collect::<Result<Vec<_>>>()?;
        let plan = Box::new(plan(&descriptors, &output.descriptor()?).map_err(kernel_error)?);
        self.steps.push(Step {
            plan,
            inputs: inputs.iter().copied().cloned().collect(),
            output: output.clone(),
        });
        Ok(())
    }

    /// Copies `from`, repeated along leading axes and converted as needed.
    pub(super) fn assign(&mut self, to: &Place, from: &Place) -> Result<()> {
        let from = from.repeat_to(to.shape())?;
        match () {
            () if to.layout.is_empty() => Ok(()),
            () if to.dtype == from.dtype => {
                self.step(&[&from], to, |from, to| StridedCopy::new(&from[0], to))
            }
            () => {
                self.step(&[&from], to, |from, to| Elementwise::new(Function::IDENTITY, from, to))
            }
        }
    }

    /// A new row-major buffer with `from` in it, as for [`Self::assign`].
    pub(super) fn filled(&mut self, dtype: DType, shape: &[usize], from: &Place) -> Result<Place> {
        let place = self.scratch(dtype, shape)?;
        self.assign(&place, from).map(|()| place)
    }

    pub(super) fn copy(&mut self, x: &Place) -> Result<Place> {
        self.filled(x.dtype, x.shape(), x)
    }

    /// Converts each stored element once, so that what is broadcast stays so.
    pub(super) fn convert(&mut self, x: &Place, dtype: DType) -> Result<Place> {
        if x.dtype == dtype {
            return Ok(x.clone());
        }
        let mut repeated =
            (0..x.rank()).filter(|&axis| x.layout.strides()[axis] == 0 && x.shape()[axis] > 1);
        let stored = repeated.try_fold(x.clone(), |x, axis| x.narrow(axis, 0, 1, 1))?;
        self.filled(dtype, stored.shape(), &stored)?.repeat_to(x.shape())
    }

    pub(super) fn map(
        &mut self,
        function: Function,
        inputs: &[&Place],
        dtype: DType,
    ) -> Result<Place> {
        let output = self.scratch(dtype, inputs[0].shape())?;
        self.step(inputs, &output, |inputs, output| Elementwise::new(function, inputs, output))?;
        Ok(output)
    }

    /// The `i64` vector `0, 1, ..., length - 1`.
    pub(super) fn iota(&mut self, length: usize) -> Result<Place> {
        let output = self.scratch(DType::I64, &[length])?;
        self.step(&[], &output, |_, _| Ok(Count)).map(|()| output)
    }
}

struct Count;

impl Plan for Count {
    fn run(&self, _: &[View<'_>], output: &mut ViewMut<'_>) -> tenloom_kernels::Result<()> {
        let elements = output.reborrow().typed::<i64>()?.into_slice().unwrap_or_default();
        elements.iter_mut().zip(0..).for_each(|(element, count)| *element = count);
        Ok(())
    }
}
