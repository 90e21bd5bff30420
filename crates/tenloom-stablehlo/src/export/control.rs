//! Ops with sub-programs.

use tenloom_ops::{DimExpr, Direction, Op, Term, ValueType};
use tenloom_program::Program;
use tenloom_tensor::{DType, Scalar};

use super::checks::Flag;
use super::{Printer, Terms};
use crate::Result;

/// A sub-program with the values that it captures.
type Closure<'a, 'p> = (&'a Program, Vec<Term<'p>>);

impl Printer {
    pub(super) fn control<'p>(
        &'p self,
        op: &Op,
        operands: &[Term<'p>],
        bodies: &[Closure<'_, 'p>],
        results: &[ValueType],
    ) -> Terms<'p> {
        match op {
            Op::Scan { carries, length, direction } => {
                self.scan(&bodies[0], operands.split_at(*carries), length, *direction, results)
            }
            Op::Checkpoint => self.call(&bodies[0], Vec::new()),
            Op::CustomDerivative { arguments, .. } => Ok(operands[*arguments..].into()),
            Op::While => self.while_loop(&bodies[0], &bodies[1], operands),
            _ => {
                let sides = [0, 1].map(|side| move || self.call(&bodies[side], Vec::new()));
                self.branch(self.flag_for(&[bodies[0].0, bodies[1].0]), operands[0], sides, results)
            }
        }
    }

    /// Prints a `stablehlo.if`, whose `sides` are for true and for false.
    pub(super) fn branch<'p>(
        &'p self,
        flag: Flag,
        condition: Term<'p>,
        sides: [impl FnOnce() -> Terms<'p>; 2],
        results: &[ValueType],
    ) -> Terms<'p> {
        let [yes, no] = sides.map(|side| self.region(&[], |_| Ok(self.with_flag(flag, side()?))));
        let mut types = results.to_vec();
        types.extend((flag == Flag::Carried).then(|| ValueType::scalar(DType::Bool)));
        let regions = format!("({}, {})", yes?, no?);
        Ok(self.take_flag(flag, self.operation("stablehlo.if", &[condition], &regions, &types)?))
    }

    /// Prints a `stablehlo.while`, whose condition must have no check.
    pub(super) fn repeat<'p>(
        &'p self,
        flag: Flag,
        first: Vec<Term<'p>>,
        condition: impl FnOnce(Vec<Term<'p>>) -> Result<Term<'p>>,
        step: impl FnOnce(Vec<Term<'p>>) -> Terms<'p>,
    ) -> Terms<'p> {
        let first = self.with_flag(flag, first);
        let types: Vec<_> = first.iter().map(|term| term.value_type()).collect();
        let condition =
            self.region(&types, |state| Ok(vec![condition(self.take_flag(flag, state))?]))?;
        let step = self
            .region(&types, |state| Ok(self.with_flag(flag, step(self.take_flag(flag, state))?)))?;
        let regions = format!("({condition}, {step})");
        Ok(self.take_flag(flag, self.operation("stablehlo.while", &first, &regions, &types)?))
    }

    /// Any failed check ends the loop, even an earlier one: what it lets through might never converge.
    fn while_loop<'p>(
        &'p self,
        step: &Closure<'_, 'p>,
        condition: &Closure<'_, 'p>,
        first: &[Term<'p>],
    ) -> Terms<'p> {
        let flag = self.flag_for(&[step.0, condition.0]);
        let goes_on = |state| Ok(self.and_passed(self.call(condition, state)?[0]));
        if self.flag_for(&[condition.0]) == Flag::Captured {
            return self.repeat(flag, first.into(), goes_on, |state| self.call(step, state));
        }

        // A condition cannot return the flag. So the step runs it, and carries its answer in front.
        let types: Vec<_> = first.iter().map(|term| term.value_type()).collect();
        let test_and_step = |state: Vec<Term<'p>>| {
            let (state, answer) = (&state[1..], goes_on(state[1..].into())?);
            let sides: [&dyn Fn() -> Terms<'p>; 2] =
                [&|| self.call(step, state.into()), &|| Ok(state.into())];
            Ok([vec![answer], self.branch(flag, answer, sides, &types)?].concat())
        };
        let first = [&[Term::constant(self, DType::Bool, Scalar::Bool(true))], first].concat();
        let last_answer = |state: Vec<Term<'p>>| Ok(self.and_passed(state[0]));
        Ok(self.repeat(flag, first, last_answer, test_and_step)?.split_off(1))
    }

    fn call<'p>(
        &'p self,
        (program, captured): &Closure<'_, 'p>,
        inputs: Vec<Term<'p>>,
    ) -> Terms<'p> {
        self.program(program, &[&inputs[..], captured].concat())
    }

    /// A loop that carries a counter first, and the stacked outputs last.
    fn scan<'p>(
        &'p self,
        body: &Closure<'_, 'p>,
        (first, sequences): (&[Term<'p>], &[Term<'p>]),
        length: &DimExpr,
        direction: Direction,
        results: &[ValueType],
    ) -> Terms<'p> {
        let zero = |dtype| Term::constant(self, dtype, Scalar::Int(0));
        let stacks =
            results[first.len()..].iter().map(|of| zero(of.dtype()).broadcast(of.shape(), &[]));
        let state: Vec<_> =
            [zero(DType::I64)].into_iter().chain(first.iter().copied()).chain(stacks).collect();
        let Some(count @ 1..) = length.as_constant().map(i128::from) else {
            return Ok(state[1..].into());
        };

        let step = |state: Vec<Term<'p>>| {
            let (counter, (carries, stacks)) = (state[0], state[1..].split_at(first.len()));
            let is_ascending = direction == Direction::Ascending;
            let row = if is_ascending { counter } else { -counter + (count - 1) };
            let origin = zero(DType::I64);
            let starts = |of: &ValueType| [vec![row], vec![origin; of.rank() - 1]].concat();
            let one_row = |of: &ValueType| [&[1.into()], &of.shape()[1..]].concat();
            let read = |sequence: &Term<'p>| {
                let of = sequence.value_type();
                let window = sequence.apply(Op::DynamicSlice { sizes: one_row(&of) }, &starts(&of));
                window.reshape(&of.shape()[1..])
            };
            let inputs = carries.iter().copied().chain(sequences.iter().map(read)).collect();
            let mut next = self.call(body, inputs)?;
            for (output, stack) in next[first.len()..].iter_mut().zip(stacks) {
                let of = stack.value_type();
                let update = [vec![output.reshape(&one_row(&of))], starts(&of)].concat();
                *output = stack.apply(Op::DynamicUpdateSlice, &update);
            }
            Ok([vec![counter + 1], next].concat())
        };
        let flag = self.flag_for(&[body.0]);
        Ok(self.repeat(flag, state, |state| Ok(state[0].less(count)), step)?.split_off(1))
    }
}
