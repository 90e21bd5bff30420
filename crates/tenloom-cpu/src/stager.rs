//! The CPU's part in a program that stops to learn sizes or to call extensions.

use tenloom_ops::Op;
use tenloom_program::{Program, Provenance, Sizes};
use tenloom_runtime::planning::{Segment, Stager};
use tenloom_runtime::{InputSignature, Result, RunContext, Tensors};
use tenloom_tensor::{DType, Layout, Tensor};

use crate::compiled::Compiled;
use crate::{host, lower};

pub(crate) struct CpuStager;

impl Stager for CpuStager {
    type Plan = Compiled;

    fn plan(
        &self,
        program: &Program,
        segment: &Segment,
        inputs: &[InputSignature],
        sizes: &Sizes,
    ) -> Result<Compiled> {
        Ok(lower::segment(program, segment, inputs, sizes, lower::Results::Strided)?)
    }

    fn run_alone(
        &self,
        op: &Op,
        operands: &[&Tensor],
        provenance: &Provenance,
        context: &RunContext<'_>,
    ) -> Result<Tensors> {
        host::run(op, operands, provenance, context.memory())
    }

    fn is_true(&self, flag: &Tensor, _: &RunContext<'_>) -> Result<bool> {
        host::all_true(flag)
    }

    fn allocate(&self, dtype: DType, shape: &[usize], context: &RunContext<'_>) -> Result<Tensor> {
        Ok(context.memory().allocate(dtype, &Layout::row_major(shape)?)?)
    }

    fn write_row(
        &self,
        stack: &mut Tensor,
        row: usize,
        values: &Tensor,
        _: &RunContext<'_>,
    ) -> Result<()> {
        Ok(host::copy(values.view()?, stack.view_mut()?.index_axis(0, row)?)?)
    }

    fn update(
        &self,
        mut target: Tensor,
        update: &Tensor,
        starts: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Result<Tensor> {
        if target.view_mut().is_err() {
            target = self.dense_copy(&target, context)?;
        }
        host::update(target.view_mut()?, update, starts)?;
        Ok(target)
    }

    fn deliver(&self, output: Tensor, context: &RunContext<'_>) -> Result<Tensor> {
        if output.layout().is_row_major() { Ok(output) } else { self.dense_copy(&output, context) }
    }
}

impl CpuStager {
    fn dense_copy(&self, tensor: &Tensor, context: &RunContext<'_>) -> Result<Tensor> {
        let mut copy = self.allocate(tensor.dtype(), tensor.shape(), context)?;
        host::copy(tensor.view()?, copy.view_mut()?)?;
        Ok(copy)
    }
}
