//! The commands for each kind of step.

mod indexing;
mod ordering;
mod scatter;

use tenloom_ops::{CumulativeOp, Extreme, Op};
use tenloom_schedule::{BufferView, Combining, Formula, Step, Store, Work};

use crate::encoder::Encoder;
use crate::kernels::{Access, FusedLoop, Product, Total, type_of};
use crate::{Outcome, unsupported};

impl Encoder<'_> {
    /// Adds the commands of a verified step. A control step has none, since the host follows those.
    pub(crate) fn step(&mut self, step: &Step) -> Outcome<()> {
        let (x, outputs, name) =
            (&step.inputs[..], &step.outputs[..], step.name().unwrap_or_default());
        match (&step.work, outputs) {
            (Work::Control(_), _) => Ok(()),
            (Work::Copy, [output]) => self.copy(&x[0], output),
            (Work::Fused(formula), _) => self.fused(&name, formula, x, outputs),
            (Work::Product(product), [result])
                if let (Some(factors), 2, Store::Overwrite) =
                    (step.factors(), x.len(), product.store) =>
            {
                Product { factors, result: result.clone() }.finish(self)
            }
            (Work::Op(op), _) if let Op::GroupedMatrix { op, group } = &**op => {
                step.of_each_matrix(*op, group)?.iter().try_for_each(|own| self.step(own))
            }
            (Work::Op(op), _) if op.is_linalg() => self.linalg(op, x, outputs),
            (Work::Op(_), [output]) if output.layout.is_empty() => Ok(()),
            (Work::Op(op), [output]) => self.op(op, x, output),
            _ => Err(unsupported(&name)),
        }
    }

    fn op(&mut self, op: &Op, x: &[BufferView], output: &BufferView) -> Outcome<()> {
        match op {
            Op::ArgReduce { extreme, axis } => self.arg_reduce(*extreme, &x[0], *axis, output),
            Op::Cumulative { op, axis } => self.cumulative(*op, &x[0], *axis, output),
            Op::Argsort { axis, direction } if output.shape() == x[0].shape() => {
                self.argsort(x, *axis, *direction, output)
            }
            Op::Gather { axes, .. } => self.gather(axes, &x[0], &x[1], output),
            Op::Scatter { op, axes } => self.scatter(*op, axes, [output, &x[0], &x[1]]),
            Op::GroupedCopy { group } => self.grouped_copy(group, &x[0], output),
            Op::GroupedProduct { group } => self.grouped_product(group, [&x[0], &x[1], output]),
            Op::DynamicSlice { .. } => self.read_window(&x[0], &x[1..], output),
            Op::DynamicUpdateSlice => self.write_window(output, &x[0], &x[1..]),
            _ => Err(unsupported(op.name())),
        }
    }

    pub(crate) fn fused(
        &mut self,
        name: &str,
        formula: &Formula,
        inputs: &[BufferView],
        outputs: &[BufferView],
    ) -> Outcome<()> {
        let mut fused = FusedLoop::new(self, name, outputs[0].shape());
        let values = fused.formula(formula, inputs)?;
        for (output, view) in formula.outputs().iter().zip(outputs) {
            let value = &values[output.node.0];
            let Some(op) = output.reduction else {
                fused.store(value, view)?;
                continue;
            };
            let total = Total::of_reduction(op, value.dtype).ok_or_else(|| unsupported(name))?;
            let term = total.of(&value.to_string(), value.dtype);
            fused.reduce(total, term, view);
        }
        fused.finish_reducing()
    }

    fn arg_reduce(
        &mut self,
        extreme: Extreme,
        x: &BufferView,
        axis: usize,
        result: &BufferView,
    ) -> Outcome<()> {
        let mut fused = FusedLoop::new(self, extreme.info().name, x.shape());
        let (total, element, position) =
            (Total::extreme(extreme, x.dtype), fused.load(x)?, fused.index(axis)?);
        let element = fused.define(crate::kernels::widened(x.dtype), &element.to_string());
        let term = format!("{}::of({element}, {position})", total.name);
        let kept = Vec::from_iter((0..x.rank()).filter(|&other| other != axis));
        fused.reduce(total, term, &result.spread(&kept, x.shape())?);
        fused.finish_reducing()
    }

    fn cumulative(
        &mut self,
        op: CumulativeOp,
        x: &BufferView,
        axis: usize,
        result: &BufferView,
    ) -> Outcome<()> {
        let name = op.info().name;
        let total = Total::running(op.combiner().ok_or_else(|| unsupported(name))?, x.dtype);
        let mut fused = FusedLoop::new(self, name, x.shape());
        let term = total.of(&fused.load(x)?.to_string(), x.dtype);
        let (element, own) = (fused.element(result, Access::Typed, None)?, type_of(result.dtype));
        fused.finish_scanning(
            axis,
            &total,
            &term,
            &format!("{element} = cast<{own}>(total.result());"),
        )
    }
}
