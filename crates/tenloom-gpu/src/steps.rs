//! The dispatches for each kind of step.

mod bitcast;
mod fused;
mod indexing;
mod ordering;
mod reduction;
mod scatter;
mod totals;

use tenloom_ops::Op;
use tenloom_schedule::{Formula, Step, Store, Work};

pub(crate) use self::fused::reduced_angles;
use crate::encoder::Encoder;
use crate::kernels::{self, FusedLoop, Product};
use crate::operand::Operand;
use crate::{Outcome, unsupported};

impl Encoder<'_> {
    /// Adds the dispatches of a verified step. A control step has none, since the host follows those.
    pub(crate) fn step(&mut self, step: &Step) -> Outcome<()> {
        if matches!(step.work, Work::Control(_)) {
            return Ok(());
        }
        let operands = step.views().map(|view| self.operand(view)).collect::<Outcome<Vec<_>>>()?;
        let (x, outputs) = operands.split_at(step.inputs.len());
        let name = step.name().unwrap_or_default();
        match &step.work {
            Work::Copy => kernels::copy(self, &x[0], &outputs[0]),
            Work::Fused(formula) => {
                self.need_dtypes(&name, &operands, [&**formula])?;
                self.fused(&name, formula, x, outputs)
            }
            Work::Product(product) if x.len() == 2 && product.store == Store::Overwrite => {
                let prologues = product.prologues.iter().flatten().map(|formula| &**formula);
                self.need_dtypes(&name, &operands, prologues)?;
                let operands = [&x[0], &x[1], &outputs[0]].map(Operand::clone);
                Product { operands, prologues: product.prologues.clone() }.finish(self)
            }
            Work::Op(op) if let Op::GroupedProduct { group } = &**op => {
                kernels::grouped_product(self, group, step, [&x[0], &x[1], &outputs[0]])
            }
            Work::Op(op) if outputs.len() == 1 => self.op(op, x, &outputs[0]),
            _ => Err(crate::Error::UnsupportedOp { op: name }.into()),
        }
    }

    fn op(&mut self, op: &Op, x: &[Operand], output: &Operand) -> Outcome<()> {
        match op {
            Op::Bitcast { .. } => {
                let result = self.bitcast(&x[0], output.dtype, output.shape())?;
                kernels::copy(self, &result, output)
            }
            Op::Select => {
                let mut fused = FusedLoop::new(op.name(), output.shape());
                let values = Vec::from_iter(x.iter().map(|operand| fused.load(operand)));
                let chosen = fused.apply(op, &values)?;
                fused.store(chosen, output);
                fused.finish(self)
            }
            Op::ArgReduce { extreme, axis } => self.arg_reduce(*extreme, &x[0], *axis, output),
            Op::Cumulative { op, axis } => self.cumulative(*op, &x[0], *axis, output),
            Op::Argsort { axis, direction } => self.argsort(x, *axis, *direction, output),
            Op::Gather { axes, .. } => self.gather(axes, &x[0], &x[1], output),
            Op::Scatter { op, axes } => self.scatter(*op, axes, [output, &x[0], &x[1]]),
            Op::GroupedCopy { group } => kernels::grouped_copy(self, group, [&x[0], output]),
            Op::DynamicSlice { .. } => self.read_window(&x[0], &x[1..], output),
            Op::DynamicUpdateSlice => self.write_window(output, &x[0], &x[1..]),
            _ => Err(unsupported(op)),
        }
    }

    /// A program's dtypes are checked op by op before it is lowered, but those of a plan are not.
    fn need_dtypes<'f>(
        &self,
        name: &str,
        operands: &[Operand],
        formulas: impl IntoIterator<Item = &'f Formula>,
    ) -> Outcome<()> {
        let computed = formulas.into_iter().flat_map(Formula::nodes).map(|node| node.dtype);
        self.adapter().need_dtypes(name, operands.iter().map(|it| it.dtype).chain(computed))
    }
}
