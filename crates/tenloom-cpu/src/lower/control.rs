//! Loops and branches, whose bodies are lowered once, in line.

use tenloom_kernels::{Place, Repeat};
use tenloom_ops::Op;
use tenloom_program::Instruction;
use tenloom_runtime::planning::Segment;

use super::reduction::kernel_direction;
use super::scope::{Scope, lower};
use crate::{Outcome, unsupported};

impl Scope<'_> {
    pub(super) fn control(&mut self, instruction: &Instruction) -> Outcome<Vec<Place>> {
        let operands = self.places_of(instruction.operands())?;
        let captured = instruction
            .bodies()
            .iter()
            .map(|body| self.places_of(body.captured()))
            .collect::<Outcome<Vec<_>>>()?;
        let call = |scope: &mut Self, number: usize, inputs: &[Place]| {
            let body = instruction.bodies()[number].program();
            let whole = Segment::whole(body);
            lower(scope.builder, body, &whole, [inputs, &captured[number]].concat(), scope.sizes)
        };
        match *instruction.op() {
            Op::Cond => {
                let results = self.buffers_for(instruction, 0)?;
                self.builder.open_branch(&operands[0])?;
                call(self, 0, &[]).and_then(|outputs| self.copy_each(&outputs, &results))?;
                self.builder.otherwise()?;
                call(self, 1, &[]).and_then(|outputs| self.copy_each(&outputs, &results))?;
                Ok(self.builder.close_branch().map(|()| results)?)
            }
            Op::Checkpoint => call(self, 0, &[]),
            Op::While => {
                let carries = self.builder.open_loop(&operands, Repeat::Indefinitely)?;
                let condition = call(self, 1, &carries)?;
                self.builder.exit_unless(&condition[0])?;
                let next = call(self, 0, &carries)?;
                Ok(self.builder.close_loop(&next)?)
            }
            Op::Scan { carries, ref length, direction } => {
                let (stacks, count) =
                    (self.buffers_for(instruction, carries)?, self.sizes.extent(length)?);
                let (first, sequences) = operands.split_at(carries);
                if count == 0 {
                    return Ok([first, &stacks].concat());
                }
                let rows = Repeat::Rows {
                    count,
                    sequences: &[sequences, &stacks].concat(),
                    direction: kernel_direction(direction),
                };
                let places = self.builder.open_loop(first, rows)?;
                let (inputs, rows) = places.split_at(operands.len());
                let outputs = call(self, 0, inputs)?;
                self.copy_each(&outputs[carries..], rows)?;
                Ok([self.builder.close_loop(&outputs[..carries])?, stacks].concat())
            }
            ref op => Err(unsupported(op).into()),
        }
    }

    /// For the results from `first` on.
    fn buffers_for(&mut self, instruction: &Instruction, first: usize) -> Outcome<Vec<Place>> {
        let buffer = |result| {
            let dtype = self.dtype(result)?;
            Ok(self.builder.scratch(dtype, self.fusion.shape(result))?)
        };
        instruction.results().skip(first).map(buffer).collect()
    }

    fn copy_each(&mut self, from: &[Place], to: &[Place]) -> Outcome<()> {
        Ok(from.iter().zip(to).try_for_each(|(from, to)| self.builder.copy(from, to))?)
    }
}
