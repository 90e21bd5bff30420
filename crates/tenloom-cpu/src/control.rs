//! Loops over sub-programs.

use tenloom_kernels::{Descriptor, Plan, StridedCopy};
use tenloom_ops::{Direction, ValueType};
use tenloom_runtime::Result;
use tenloom_tensor::{Layout, Tensor};

use crate::block::{Block, Call};
use crate::host::all_true;
use crate::kernel_error;

/// A sub-program with the tensors that it captures.
pub(crate) struct Closure<'a> {
    pub block: &'a Block,
    pub captured: Vec<&'a Tensor>,
}

impl Closure<'_> {
    pub(crate) fn call(&self, inputs: Vec<Tensor>, call: &mut Call<'_>) -> Result<Vec<Tensor>> {
        call.sizes.enter(&self.block.program, &inputs)?;
        self.block.run(inputs.into_iter().chain(self.captured.iter().copied().cloned()), call)
    }
}

pub(crate) fn while_loop(
    step: &Closure<'_>,
    condition: &Closure<'_>,
    first: &[&Tensor],
    call: &mut Call<'_>,
) -> Result<Vec<Tensor>> {
    let mut carries: Vec<_> = first.iter().copied().cloned().collect();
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
) -> Result<Vec<Tensor>> {
    let allocate = |of: &ValueType| {
        Ok(call.pool.tensor(of.dtype(), Layout::row_major(&call.sizes.shape(of)?)?)?)
    };
    let mut stacks = stacked.iter().map(allocate).collect::<Result<Vec<_>>>()?;
    let mut carries: Vec<_> = first.iter().copied().cloned().collect();
    for step in 0..rows.count {
        let row = if rows.direction == Direction::Ascending { step } else { rows.count - 1 - step };
        for &sequence in sequences {
            carries.push(sequence.clone().index_axis(0, row)?);
        }
        carries = body.call(carries, call)?;
        for (output, stack) in carries.drain(first.len()..).zip(&mut stacks) {
            let (from, mut to) = (output.view()?, stack.view_mut()?.index_axis(0, row)?);
            let copy = StridedCopy::new(&Descriptor::of(&from), &Descriptor::of(&to));
            copy.and_then(|copy| copy.run(&[from], &mut to)).map_err(kernel_error)?;
        }
    }
    carries.append(&mut stacks);
    Ok(carries)
}
