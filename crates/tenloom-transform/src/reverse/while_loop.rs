//! A while loop in reverse: it runs once to count its steps, and is then a scan of that length.

use tenloom_ops::{DimExpr, Direction, Op, Term};
use tenloom_program::Instruction;
use tenloom_tensor::{DType, Scalar};

use crate::Result;
use crate::builder::{Builder, Copying, varying_axes};

pub(super) fn as_scan(instruction: &Instruction, steps: DimExpr) -> Op {
    Op::Scan {
        carries: instruction.operands().len(),
        length: steps,
        direction: Direction::Ascending,
    }
}

/// Runs the loop on constants, and gives the number of its steps as a run-time extent.
pub(super) fn count_steps<'b>(
    builder: &'b Builder,
    copying: &impl Copying,
    instruction: &Instruction,
    uses: &[Term<'b>],
) -> Result<DimExpr> {
    let uses = Vec::from_iter(uses.iter().map(|x| x.stop_gradient()));
    let (carries, captured) = instruction.split_uses(&uses);
    let first = [&[Term::constant(builder, DType::I64, Scalar::Int(0))], carries].concat();
    let varying = [vec![Vec::new()], varying_axes(instruction)].concat();
    let last = builder.control(Op::While, &varying, &first, |body, given| {
        let program = instruction.bodies()[body].program();
        let outputs = copying.outputs(builder, program, &[&given[1..], captured[body]].concat())?;
        let counted = (body == 0).then(|| given[0] + 1);
        Ok(counted.into_iter().chain(outputs).collect())
    })?;
    builder.extent_from(last[0], i32::MAX.into())
}
