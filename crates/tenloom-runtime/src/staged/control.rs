//! Loops that the host drives.

use tenloom_ops::{Direction, ValueType};
use tenloom_tensor::{Layout, Tensor};

use super::block::{Block, Call};
use crate::{Result, Tensors};

/// A sub-program with the tensors that it captures.
pub(super) struct Closure<'a> {
    pub block: &'a Block,
    pub captured: Vec<&'a Tensor>,
}

impl Closure<'_> {
    pub(super) fn call(&self, inputs: Tensors, call: &mut Call<'_>) -> Result<Tensors> {
        call.context.check_cancelled()?;
        call.sizes.enter(&self.block.program, &inputs)?;
        self.block.run(inputs.into_iter().chain(self.captured.iter().copied().cloned()), call)
    }
}

pub(super) fn while_loop(
    step: &Closure<'_>,
    condition: &Closure<'_>,
    first: &[&Tensor],
    call: &mut Call<'_>,
) -> Result<Tensors> {
    let mut carries = Tensors::from_iter(first.iter().copied().cloned());
    while condition.call(carries.clone(), call).and_then(|holds| call.is_true(&holds[0]))? {
        carries = step.call(carries, call)?;
    }
    Ok(carries)
}

pub(super) fn scan(
    body: &Closure<'_>,
    (first, sequences): (&[&Tensor], &[&Tensor]),
    count: usize,
    direction: Direction,
    stacked: &[ValueType],
    call: &mut Call<'_>,
) -> Result<Tensors> {
    let (compiler, memory) = (call.compiler, call.context.memory());
    let allocate = |of: &ValueType| {
        let layout = Layout::row_major(&call.sizes.shape(of)?)?;
        compiler.generator().allocate(of.dtype(), &layout, memory)
    };
    let mut stacks = stacked.iter().map(allocate).collect::<Result<Tensors>>()?;
    let mut carries: Tensors = first.iter().copied().cloned().collect();
    for step in 0..count {
        let row = if direction == Direction::Ascending { step } else { count - 1 - step };
        for &sequence in sequences {
            carries.push(sequence.clone().index_axis(0, row)?);
        }
        carries = body.call(carries, call)?;
        let write_row = |(output, stack): (Tensor, Tensor)| {
            let (whole, mut part) = (stack.layout().clone(), stack.index_axis(0, row)?);
            compiler.copy(&output, &mut part, memory)?;
            Ok(part.with_layout(whole)?)
        };
        stacks = carries.drain(first.len()..).zip(stacks).map(write_row).collect::<Result<_>>()?;
    }
    carries.append(&mut stacks);
    Ok(carries)
}
