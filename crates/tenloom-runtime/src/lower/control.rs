//! Loops and branches, whose bodies are lowered once, in line.

use tenloom_ops::Op;
use tenloom_program::{Body, Instruction, Program, Value};
use tenloom_schedule::{BufferView, Repeat};

use super::indexing::apart_from;
use super::scope::{Scope, lower_scope};
use super::values::{is_update, maker};
use crate::staged::Segment;
use crate::{Error, Result};

impl Scope<'_, '_> {
    pub(super) fn control(&mut self, instruction: &Instruction) -> Result<Vec<BufferView>> {
        let operands = self.views_of(instruction.operands())?;
        let captured = instruction.bodies().iter().map(|body| self.views_of(body.captured()));
        let captured = captured.collect::<Result<Vec<_>>>()?;
        let call = |scope: &mut Self, number: usize, inputs: &[BufferView]| {
            scope.body(&instruction.bodies()[number], [inputs, &captured[number]].concat())
        };
        match *instruction.op() {
            Op::Cond => self.cond(instruction, &operands[0], captured),
            Op::Checkpoint => call(self, 0, &[]),
            Op::While => {
                let carries = self.builder.open_loop(&operands, Repeat::Indefinitely)?;
                let condition = call(self, 1, &carries)?;
                self.builder.exit_unless(&condition[0])?;
                let next = call(self, 0, &carries)?;
                Ok(self.builder.close_loop(&next)?)
            }
            Op::Scan { carries, ref length, direction } => {
                let stacks = self.buffers_for(instruction, carries)?;
                let count = self.sizes.extent(length)?;
                let (first, sequences) = operands.split_at(carries);
                if count == 0 {
                    return Ok([first, &stacks].concat());
                }
                let rows =
                    Repeat::Rows { count, sequences: &[sequences, &stacks].concat(), direction };
                let views = self.builder.open_loop(first, rows)?;
                let (inputs, rows) = views.split_at(operands.len());
                let outputs = call(self, 0, inputs)?;
                self.copy_each(&outputs[carries..], rows)?;
                Ok([self.builder.close_loop(&outputs[..carries])?, stacks].concat())
            }
            ref op => Err(Error::Backend(
                format!("{}: it must be expanded before it is lowered", op.name()).into(),
            )),
        }
    }

    /// A result that one branch passes through starts as a copy of that value, and stands for it in both.
    /// A branch that updates a part of the value then does so in place.
    fn cond(
        &mut self,
        instruction: &Instruction,
        condition: &BufferView,
        mut captured: Vec<Vec<BufferView>>,
    ) -> Result<Vec<BufferView>> {
        let (results, bodies) = (self.buffers_for(instruction, 0)?, instruction.bodies());
        let mut stood_for = Vec::new();
        for (position, result) in results.iter().enumerate() {
            let passed = bodies.iter().find_map(|body| passed_through(body, position));
            let is_updated = bodies.iter().any(|body| updates(body.program(), position));
            let is_unchanged = bodies.iter().all(|body| passed_through(body, position) == passed);
            let Some(value) = passed.filter(|_| is_updated || is_unchanged) else { continue };
            if stood_for.contains(&value) {
                continue;
            }
            let first = self.view(value)?;
            self.builder.copy(&first, result)?;
            let uses = bodies.iter().flat_map(Body::captured).zip(captured.iter_mut().flatten());
            uses.filter(|&(&used, _)| used == value).for_each(|(_, view)| *view = result.clone());
            stood_for.push(value);
        }
        self.builder.open_branch(condition)?;
        for (number, (body, captured)) in bodies.iter().zip(captured).enumerate() {
            let mut outputs = self.body(body, captured)?;
            // An output that views a result must be read before the results are written.
            for (output, own) in outputs.iter_mut().zip(&results) {
                let viewed = results.iter().find(|result| output.buffer == result.buffer);
                if let Some(viewed) = viewed.filter(|_| output != own) {
                    *output = apart_from(self.builder, viewed, output)?;
                }
            }
            self.copy_each(&outputs, &results)?;
            if number == 0 { self.builder.otherwise()? } else { self.builder.close_branch()? }
        }
        Ok(results)
    }

    fn body(&mut self, body: &Body, arguments: Vec<BufferView>) -> Result<Vec<BufferView>> {
        let (program, segment) = (body.program(), Segment::whole(body.program()));
        lower_scope(self.builder, self.origins, program, &segment, arguments, self.sizes)
    }

    /// New buffers for the results from `first` on.
    fn buffers_for(&mut self, instruction: &Instruction, first: usize) -> Result<Vec<BufferView>> {
        let buffer = |result| {
            let dtype = self.dtype(result)?;
            Ok(self.builder.scratch(dtype, self.fusion.shape(result))?)
        };
        instruction.results().skip(first).map(buffer).collect()
    }

    fn copy_each(&mut self, from: &[BufferView], to: &[BufferView]) -> Result<()> {
        let mut moves = from.iter().zip(to).filter(|(from, to)| from != to);
        Ok(moves.try_for_each(|(from, to)| self.builder.copy(from, to))?)
    }
}

/// The captured value that an output of a branch is.
fn passed_through(branch: &Body, position: usize) -> Option<Value> {
    let (program, output) = (branch.program(), branch.program().outputs()[position]);
    Some(branch.captured()[program.arguments().position(|argument| argument == output)?])
}

/// Whether an output of a branch is the result of an update.
fn updates(branch: &Program, position: usize) -> bool {
    maker(branch, branch.outputs()[position]).is_some_and(|it| is_update(it.op()))
}
