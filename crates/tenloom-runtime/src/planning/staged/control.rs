//! Loops that the host drives.

use tenloom_ops::{Direction, ValueType};
use tenloom_tensor::Tensor;

use super::Stager;
use super::block::{Block, Call};
use crate::{Result, Tensors};

/// A sub-program with the tensors that it captures.
pub(super) struct Closure<'a, S: Stager> {
    pub block: &'a Block<S>,
    pub captured: Vec<&'a Tensor>,
}

impl<S: Stager> Closure<'_, S> {
    pub(super) fn call(&self, inputs: Tensors, call: &mut Call<'_, S>) -> Result<Tensors> {
        call.context.check_cancelled()?;
        call.sizes.enter(&self.block.program, &inputs)?;
        self.block.run(inputs.into_iter().chain(self.captured.iter().copied().cloned()), call)
    }
}

pub(super) fn while_loop<S: Stager>(
    step: &Closure<'_, S>,
    condition: &Closure<'_, S>,
    first: &[&Tensor],
    call: &mut Call<'_, S>,
) -> Result<Tensors> {
    let (mut carries, context) = (Tensors::from_iter(first.iter().copied().cloned()), call.context);
    while call.stager.is_true(&condition.call(carries.clone(), call)?[0], &context)? {
        carries = step.call(carries, call)?;
    }
    Ok(carries)
}

pub(super) struct Rows {
    pub count: usize,
    pub direction: Direction,
}

pub(super) fn scan<S: Stager>(
    body: &Closure<'_, S>,
    (first, sequences): (&[&Tensor], &[&Tensor]),
    rows: Rows,
    stacked: &[ValueType],
    call: &mut Call<'_, S>,
) -> Result<Tensors> {
    let allocate =
        |of: &ValueType| call.stager.allocate(of.dtype(), &call.sizes.shape(of)?, &call.context);
    let mut stacks = stacked.iter().map(allocate).collect::<Result<Tensors>>()?;
    let mut carries: Tensors = first.iter().copied().cloned().collect();
    for step in 0..rows.count {
        let row = if rows.direction == Direction::Ascending { step } else { rows.count - 1 - step };
        for &sequence in sequences {
            carries.push(sequence.clone().index_axis(0, row)?);
        }
        carries = body.call(carries, call)?;
        for (output, stack) in carries.drain(first.len()..).zip(&mut stacks) {
            call.stager.write_row(stack, row, &output, &call.context)?;
        }
    }
    carries.append(&mut stacks);
    Ok(carries)
}
