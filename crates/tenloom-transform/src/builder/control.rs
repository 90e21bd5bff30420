//! Recording ops that have bodies.

use tenloom_ops::{DimExpr, Mode, Op, Term, ValueType};
use tenloom_program::{Instruction, Parameter, Program};
use tenloom_tensor::{DType, Scalar};

use super::{Builder, Terms};
use crate::Result;

/// For each axis of a loop's carry, whether a step may change its extent.
pub(crate) type Varying = Vec<bool>;

type Fill<'f, 'b> = dyn FnMut(usize, &[Term<'b>]) -> Result<Terms<'b>> + 'f;

/// Whether a program, or any body in it, has such an op.
pub(crate) fn contains(program: &Program, is_wanted: &dyn Fn(&Op) -> bool) -> bool {
    program.instructions().iter().any(|instruction| {
        is_wanted(instruction.op())
            || instruction.bodies().iter().any(|body| contains(body.program(), is_wanted))
    })
}

pub(crate) fn carry_count(instruction: &Instruction) -> usize {
    match *instruction.op() {
        Op::Scan { carries, .. } => carries,
        Op::While => instruction.operands().len(),
        _ => 0,
    }
}

/// The axes that vary in each carry of an instruction, which has none unless it is a loop.
pub(crate) fn varying_axes(instruction: &Instruction) -> Vec<Varying> {
    let Some(body) = instruction.bodies().first() else { return Vec::new() };
    let step = body.signature();
    let varying = |of: &ValueType| of.shape().iter().map(|extent| step.is_local(extent)).collect();
    step.parameters[..carry_count(instruction)].iter().map(varying).collect()
}

impl Builder {
    /// Records `op`, with as many carries as `varying` has entries. `fill` gives the outputs of a body from
    /// its number and its parameters. Shapes are respelled as the op's rule needs them.
    pub(crate) fn control<'b>(
        &'b self,
        op: Op,
        varying: &[Varying],
        operands: &[Term<'b>],
        mut fill: impl FnMut(usize, &[Term<'b>]) -> Result<Terms<'b>>,
    ) -> Result<Terms<'b>> {
        self.record_control(op, varying, operands, &mut fill)
    }

    /// Not generic, so that it is compiled once.
    fn record_control<'b>(
        &'b self,
        mut op: Op,
        varying: &[Varying],
        operands: &[Term<'b>],
        fill: &mut Fill<'_, 'b>,
    ) -> Result<Terms<'b>> {
        self.status()?;
        let steady = |(first, varying): (&Term<'b>, &Varying)| -> Vec<_> {
            let axes = first.shape().into_iter().zip(varying);
            axes.map(|(extent, varies)| (!varies).then_some(extent)).collect()
        };
        let exact = |term: &Term<'b>| Vec::from_iter(term.shape().into_iter().map(Some));
        // The extents that the first body's leading outputs must have.
        let mut needed: Vec<_> = operands.iter().zip(varying).map(steady).collect();
        let parameter =
            |(first, shape): (&Term<'b>, &Vec<_>)| Parameter::new(first.dtype(), shape.clone());
        let mut parameters = Vec::from_iter(operands.iter().zip(&needed).map(parameter));
        match op {
            Op::Scan { ref mut carries, .. } => {
                *carries = varying.len();
                let row =
                    |rows: &Term<'b>| Parameter::new(rows.dtype(), exact(rows).into_iter().skip(1));
                parameters.extend(operands[*carries..].iter().map(row));
            }
            Op::CustomDerivative { arguments, mode } => {
                let (arguments, values) = operands.split_at(arguments);
                let (taken, given) =
                    if mode == Mode::Forward { (arguments, values) } else { (values, arguments) };
                let types = operands.iter().chain(taken).map(|term| term.value_type());
                parameters.extend(types.map(|of| Parameter::from(&of)));
                needed.extend(given.iter().map(exact));
            }
            _ => {}
        }
        let body = |number| {
            self.body(&parameters, |inputs| {
                let mut outputs = fill(number, inputs)?;
                for (output, needed) in outputs.iter_mut().zip(std::mem::take(&mut needed)) {
                    let extents = needed.into_iter().zip(output.shape());
                    let shape = Vec::from_iter(extents.map(|(needed, own)| needed.unwrap_or(own)));
                    *output = output.reshape(&shape);
                }
                Ok(outputs)
            })
        };
        let bodies = (0..op.body_count()).map(body).collect::<Result<_>>()?;
        self.apply(op, operands, bodies)
    }

    /// The same `values`, which fail the call with `message` if they are differentiated through `arguments`.
    pub(crate) fn without_derivative<'b>(
        &'b self,
        arguments: &[Term<'b>],
        values: &[Term<'b>],
        message: &str,
    ) -> Result<Terms<'b>> {
        let op = Op::CustomDerivative { arguments: arguments.len(), mode: Mode::Forward };
        self.control(op, &[], &[arguments, values].concat(), |_, _| {
            let never = Term::constant(self, DType::Bool, Scalar::Bool(false));
            self.apply(Op::Check { message: message.into() }, &[never], Vec::new())?;
            Ok(values.iter().map(|value| value.zeros_like()).collect())
        })
    }

    /// The one custom derivative that a rule may emit: that of a `zero` which is NaN where a `magnitude` is 0.
    pub(super) fn kink<'b>(&'b self, op: Op, [magnitude, zero]: [Term<'b>; 2]) -> Result<Term<'b>> {
        let results = self.control(op, &[], &[magnitude, zero], |_, inputs| {
            let (magnitude, tangent) = (inputs[0], inputs[2]);
            Ok(vec![tangent * magnitude.zeros_like().unless(magnitude.equal(0.0), f64::NAN)])
        })?;
        Ok(results[0])
    }

    /// Runs a scan to find the largest that each of `count` sizes gets. `step` gives the next carries, and
    /// the sizes in that step.
    pub(crate) fn largest_sizes<'b>(
        &'b self,
        scan: Op,
        varying: &[Varying],
        operands: &[Term<'b>],
        count: usize,
        step: impl Fn(&[Term<'b>]) -> Result<(Terms<'b>, Vec<DimExpr>)>,
    ) -> Result<Vec<DimExpr>> {
        // Only a shape can take a size out of a loop, so one more carry has the maxima as its extents.
        let gauge = |sizes: Vec<DimExpr>| self.empty(&sizes);
        let varying = [&[[vec![true; count], vec![false]].concat()], varying].concat();
        let operands = [&[gauge(vec![0.into(); count])], operands].concat();
        let last = self.control(scan, &varying, &operands, |_, inputs| {
            let (next, sizes) = step(&inputs[1..])?;
            let maxima =
                sizes.iter().zip(inputs[0].shape()).map(|(size, before)| size.maximum(before));
            Ok([vec![gauge(maxima.collect())], next].concat())
        })?;
        Ok(last[0].shape()[..count].into())
    }

    /// An integer of rank 0 as a run-time extent, which is no more than a `bound`.
    pub(crate) fn extent_from(&self, value: Term<'_>, bound: DimExpr) -> Result<DimExpr> {
        let cut =
            self.apply(Op::Truncate { axes: vec![0] }, &[self.empty(&[bound]), value], Vec::new())?;
        Ok(cut[0].shape().swap_remove(0))
    }

    /// A tensor with these extents and a last one of 0.
    pub(crate) fn empty(&self, extents: &[DimExpr]) -> Term<'_> {
        Term::constant(self, DType::Bool, Scalar::Bool(false))
            .broadcast(&[extents, &[0.into()]].concat(), &[])
    }
}
