//! Loops whose bodies are more than one schedule.

use tenloom_ops::{Direction, ValueType};
use tenloom_runtime::Tensors;
use tenloom_tensor::{Layout, Tensor};

use crate::Outcome;
use crate::block::{Block, Call};
use crate::host::{all_true, copy};

/// A sub-program with the tensors that it captures.
pub(crate) struct Closure<'a> {
    pub block: &'a Block,
    pub captured: Vec<&'a Tensor>,
}

impl Closure<'_> {
    pub(crate) fn call(&self, inputs: Tensors, call: &mut Call<'_>) -> Outcome<Tensors> {
        call.context.check_cancelled()?;
        call.sizes.enter(&self.block.program, &inputs)?;
        self.block.run(inputs.into_iter().chain(self.captured.iter().copied().cloned()), call)
    }
}

pub(crate) fn while_loop(
    step: &Closure<'_>,
    condition: &Closure<'_>,
    first: &[&Tensor],
    call: &mut Call<'_>,
) -> Outcome<Tensors> {
    let mut carries: Tensors = first.iter().copied().cloned().collect();
    while all_true(&condition.call(carries.clone(), call)?[0])? {
        carries = step.call(carries, call)?;
    }
    Ok(carries)
}

pub(crate) struct Rows {
    pub count: usize,
    pub direction: Direction,
}

pub(crate) fn scan(
    body: &Closure<'_>,
    (first, sequences): (&[&Tensor], &[&Tensor]),
    rows: Rows,
    stacked: &[ValueType],
    call: &mut Call<'_>,
) -> Outcome<Tensors> {
    let allocate = |of: &ValueType| {
        Ok(call
            .context
            .memory()
            .allocate(of.dtype(), &Layout::row_major(&call.sizes.shape(of)?)?)?)
    };
    let mut stacks = stacked.iter().map(allocate).collect::<Outcome<Tensors>>()?;
    let mut carries: Tensors = first.iter().copied().cloned().collect();
    for step in 0..rows.count {
        let row = if rows.direction == Direction::Ascending { step } else { rows.count - 1 - step };
        for &sequence in sequences {
            carries.push(sequence.clone().index_axis(0, row)?);
        }
        carries = body.call(carries, call)?;
        for (output, stack) in carries.drain(first.len()..).zip(&mut stacks) {
            copy(output.view()?, stack.view_mut()?.index_axis(0, row)?)?;
        }
    }
    carries.append(&mut stacks);
    Ok(carries)
}
