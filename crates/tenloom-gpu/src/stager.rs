//! What runs between schedules: the ops that need the host to look at a value, and those that the device lacks.

use std::sync::Arc;

use tenloom_ops::{Op, ReduceOp, ValueType};
use tenloom_program::{Instruction, Program, Provenance, Sizes};
use tenloom_runtime::planning::{Segment, SegmentPlan, Stager};
use tenloom_runtime::{InputSignature, RunContext, Runtime, Tensors, result_types};
use tenloom_tensor::{DType, Layout, Scalar, Tensor};

use crate::builder::Builder;
use crate::place::Place;
use crate::queue::{Buffer, Queue};
use crate::schedule::Schedule;
use crate::{Error, Outcome, kernels, lower, transfer, unsupported};

#[derive(Clone)]
pub(crate) struct GpuStager {
    pub queue: Arc<Queue>,
    /// Where the ops run that the device lacks.
    pub host: Option<Runtime>,
}

impl GpuStager {
    /// Refuses a program with an op that can run nowhere, even in a branch that is planned only when it is taken.
    pub(crate) fn admit(&self, program: &Program) -> Outcome<()> {
        for instruction in program.instructions().iter().filter(|_| self.host.is_none()) {
            self.check(program, instruction)?;
            instruction.bodies().iter().try_for_each(|body| self.admit(body.program()))?;
        }
        Ok(())
    }

    fn check(&self, program: &Program, instruction: &Instruction) -> Result<(), Error> {
        if !instruction.bodies().is_empty() {
            return Ok(());
        }
        let values = instruction.uses().chain(instruction.results());
        let dtypes =
            values.filter_map(|value| program.value_type(value).ok()).map(ValueType::dtype);
        self.queue.adapter.check(instruction.op(), &Vec::from_iter(dtypes))
    }

    /// Plans a few dispatches, and runs them once.
    fn run_once(
        &self,
        operands: &[&Tensor],
        context: &RunContext<'_>,
        plan: impl FnOnce(&mut Builder<'_>, &[Place]) -> Outcome<Vec<Place>>,
    ) -> Outcome<Tensors> {
        let (mut builder, places) =
            Builder::new(&self.queue, operands.iter().map(|&x| InputSignature::of(x)).collect());
        let results = plan(&mut builder, &places)?;
        builder.finish(results)?.run(operands, context)
    }

    fn run_on(
        &self,
        host: &Runtime,
        op: &Op,
        operands: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Outcome<Tensors> {
        let fetch = |tensor: &&Tensor| {
            host.upload(&transfer::download(&self.queue, tensor, context.memory())?)
        };
        let operands = operands.iter().map(fetch).collect::<Outcome<Vec<_>>>()?;
        let results = host.run_op(op, &Vec::from_iter(&operands))?;
        results
            .iter()
            .map(|result| transfer::upload(&self.queue, &host.download(result)?, context.memory()))
            .collect()
    }

    fn scalar(&self, tensor: &Tensor, context: &RunContext<'_>) -> Outcome<Scalar> {
        Ok(transfer::download(&self.queue, tensor, context.memory())?.view()?.scalar(&[])?)
    }

    fn truncate(&self, axes: &[usize], operands: &[&Tensor], wanted: i128) -> Outcome<Tensors> {
        let cuts = || operands.iter().zip(axes);
        let length =
            cuts().map(|(x, &axis)| x.shape()[axis] as i128).fold(wanted, i128::min).max(0);
        cuts().map(|(&x, &axis)| Ok(x.clone().slice_axis(axis, ..length as isize)?)).collect()
    }

    fn all_true(&self, mask: &Tensor, context: &RunContext<'_>) -> Outcome<bool> {
        if mask.rank() == 0 {
            return self.is_true(mask, context);
        }
        let all = Op::Reduce { op: ReduceOp::All, axes: (0..mask.rank()).collect() };
        self.is_true(&self.run_alone(&all, &[mask], &Provenance::default(), context)?[0], context)
    }
}

/// Whether the host must read an operand.
fn stops(op: &Op) -> bool {
    matches!(op, Op::Check { .. } | Op::Truncate { .. })
}

impl Stager for GpuStager {
    type Plan = Schedule;

    fn runs_alone(&self, program: &Program, instruction: &Instruction) -> bool {
        !instruction.bodies().is_empty()
            || stops(instruction.op())
            || self.check(program, instruction).is_err()
    }

    fn describe(&self, program: &Program, instruction: &Instruction) -> String {
        let is_on_host = !stops(instruction.op()) && self.check(program, instruction).is_err();
        format!("{}{}", instruction.op().name(), if is_on_host { " on the host" } else { "" })
    }

    fn plan(
        &self,
        program: &Program,
        segment: &Segment,
        inputs: &[InputSignature],
        sizes: &Sizes,
    ) -> Outcome<Schedule> {
        let (mut builder, inputs) = Builder::new(&self.queue, inputs.into());
        let outputs = lower::segment(&mut builder, program, segment, inputs, sizes)?;
        builder.finish(outputs)
    }

    fn run_alone(
        &self,
        op: &Op,
        operands: &[&Tensor],
        provenance: &Provenance,
        context: &RunContext<'_>,
    ) -> Outcome<Tensors> {
        // An extension's results may have extents that it finds.
        let results = if matches!(op, Op::Extension(_)) {
            Default::default()
        } else {
            result_types(op, operands)?
        };
        let dtypes = operands.iter().map(|x| x.dtype()).chain(results.iter().map(ValueType::dtype));
        match (op, self.queue.adapter.check(op, &Vec::from_iter(dtypes)), &self.host) {
            (Op::Check { .. }, ..) if self.all_true(operands[0], context)? => Ok(Tensors::new()),
            (Op::Check { message }, ..) => {
                let shown = operands[1..]
                    .iter()
                    .map(|x| self.scalar(x, context))
                    .collect::<Outcome<Vec<_>>>()?;
                Err(tenloom_runtime::Error::failed_check(message, &shown, provenance))
            }
            (Op::Truncate { axes }, ..) => match self.scalar(operands[axes.len()], context)? {
                Scalar::Int(wanted) => self.truncate(axes, operands, wanted),
                _ => Err(unsupported(op)),
            },
            (_, Err(_), Some(host)) => self.run_on(host, op, operands, context),
            (_, Err(lack), None) => Err(lack.into()),
            (_, Ok(()), _) => {
                let shape =
                    Sizes::default().shape(results.first().ok_or_else(|| unsupported(op))?)?;
                self.run_once(operands, context, |builder, x| {
                    builder.apply(op, x, results[0].dtype(), &shape)
                })
            }
        }
    }

    fn is_true(&self, flag: &Tensor, context: &RunContext<'_>) -> Outcome<bool> {
        Ok(self.scalar(flag, context)? == Scalar::Bool(true))
    }

    fn allocate(&self, dtype: DType, shape: &[usize], context: &RunContext<'_>) -> Outcome<Tensor> {
        let layout = Layout::row_major(shape)?;
        let buffer =
            self.queue.allocate(self.queue.adapter.bytes_for(dtype, &layout)?, context.memory())?;
        Ok(Tensor::on_device(self.queue.domain, dtype, layout, buffer)?)
    }

    fn write_row(
        &self,
        stack: &mut Tensor,
        row: usize,
        values: &Tensor,
        context: &RunContext<'_>,
    ) -> Outcome<()> {
        let row = stack.clone().index_axis(0, row)?;
        self.run_once(&[values, &row], context, |builder, x| {
            kernels::copy(builder, &x[0], &x[1]).map(|()| Vec::new())
        })
        .map(drop)
    }

    fn update(
        &self,
        mut target: Tensor,
        update: &Tensor,
        starts: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Outcome<Tensor> {
        if starts.iter().any(|start| !self.queue.adapter.has(start.dtype())) {
            let operands = [&[&target, update], starts].concat();
            return Ok(self
                .run_alone(&Op::DynamicUpdateSlice, &operands, &Provenance::default(), context)?
                .swap_remove(0));
        }
        let is_own = target
            .unshared_device_buffer::<Buffer>()
            .is_some_and(|buffer| Arc::strong_count(buffer) == 1);
        if !is_own || !target.layout().is_non_overlapping() {
            target = transfer::dense_copy(&self.queue, &target, context.memory())?;
        }
        let operands = [&[&target, update], starts].concat();
        self.run_once(&operands, context, |builder, x| {
            builder.write_window(&x[0], &x[1], &x[2..]).map(|()| Vec::new())
        })?;
        Ok(target)
    }

    fn deliver(&self, output: Tensor, context: &RunContext<'_>) -> Outcome<Tensor> {
        match output.layout().is_row_major() && output.layout().offset() == 0 {
            true => Ok(output),
            false => transfer::dense_copy(&self.queue, &output, context.memory()),
        }
    }
}
