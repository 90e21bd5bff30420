//! Ops with sub-programs.

use tenloom_ops::{DimExpr, Direction, Op, Term, ValueType};
use tenloom_program::Program;
use tenloom_tensor::{DType, Scalar};

use super::{Printer, Terms};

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
        let region = |body: usize, types| {
            self.region(types, |parameters| self.call(&bodies[body], parameters))
        };
        match op {
            Op::Scan { carries, length, direction } => {
                self.scan(&bodies[0], operands.split_at(*carries), length, *direction, results)
            }
            Op::Checkpoint => self.call(&bodies[0], Vec::new()),
            Op::CustomDerivative { arguments, .. } => Ok(operands[*arguments..].into()),
            Op::While => self.operation(
                "stablehlo.while",
                operands,
                &format!("({}, {})", region(1, results)?, region(0, results)?),
                results,
            ),
            _ => self.operation(
                "stablehlo.if",
                operands,
                &format!("({}, {})", region(0, &[])?, region(1, &[])?),
                results,
            ),
        }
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

        let types: Vec<_> = state.iter().map(|term| term.value_type()).collect();
        let condition = self.region(&types, |state| Ok(vec![state[0].less(count)]))?;
        let step = self.region(&types, |state| {
            let (counter, (carries, stacks)) = (state[0], state[1..].split_at(first.len()));
            let (row, origin) = (
                if direction == Direction::Ascending { counter } else { -counter + (count - 1) },
                zero(DType::I64),
            );
            let starts = |of: &ValueType| [vec![row], vec![origin; of.rank() - 1]].concat();
            let one_row = |of: &ValueType| [&[1.into()], &of.shape()[1..]].concat();
            let read = |sequence: &Term<'p>| {
                let of = sequence.value_type();
                sequence
                    .apply(Op::DynamicSlice { sizes: one_row(&of) }, &starts(&of))
                    .reshape(&of.shape()[1..])
            };
            let mut next = self
                .call(body, carries.iter().copied().chain(sequences.iter().map(read)).collect())?;
            for (output, stack) in next[first.len()..].iter_mut().zip(stacks) {
                let of = stack.value_type();
                *output = stack.apply(
                    Op::DynamicUpdateSlice,
                    &[vec![output.reshape(&one_row(&of))], starts(&of)].concat(),
                );
            }
            Ok([vec![counter + 1], next].concat())
        })?;
        Ok(self
            .operation("stablehlo.while", &state, &format!("({condition}, {step})"), &types)?
            .split_off(1))
    }
}
