//! Copying instructions as they are, or with some replaced.

use tenloom_ops::{Effect, Op, Term};
use tenloom_program::{Instruction, Program};

use super::{Builder, Images, Terms, varying_axes};
use crate::{Error, Result};

/// A way to copy instructions, those in bodies included.
pub(crate) trait Copying: Sized {
    /// The results of an instruction that is not to be copied as it is. By default every one is copied.
    fn replace<'b>(
        &self,
        _builder: &'b Builder,
        _instruction: &Instruction,
        _uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        Ok(None)
    }

    /// A copy of a whole program.
    fn program(&self, program: &Program) -> Result<Program> {
        Builder::rebuild(program, |builder, arguments| self.outputs(builder, program, &arguments))
    }

    fn instruction<'b>(
        &self,
        builder: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Terms<'b>> {
        if let Some(results) = self.replace(builder, instruction, uses)? {
            return Ok(results);
        }
        let op = builder.renamed(instruction.op());
        if instruction.bodies().is_empty() {
            return builder.apply(op, uses, Vec::new());
        }
        let (operands, captured) = instruction.split_uses(uses);
        builder.control(op, &varying_axes(instruction), operands, |number, inputs| {
            let program = instruction.bodies()[number].program();
            self.outputs(builder, program, &[inputs, captured[number]].concat())
        })
    }

    fn values<'b>(
        &self,
        builder: &'b Builder,
        program: &Program,
        arguments: &[Term<'b>],
    ) -> Result<Images<Term<'b>>> {
        builder.walk(program, arguments, |_, instruction, uses| {
            self.instruction(builder, instruction, uses)
        })
    }

    fn outputs<'b>(
        &self,
        builder: &'b Builder,
        program: &Program,
        arguments: &[Term<'b>],
    ) -> Result<Terms<'b>> {
        Ok(self.values(builder, program, arguments)?.of(program.outputs()))
    }
}

pub(crate) struct Verbatim;

impl Copying for Verbatim {}

/// For what also runs elsewhere, and must not have its effects twice.
pub(crate) struct Replay;

impl Copying for Replay {
    fn replace<'b>(
        &self,
        builder: &'b Builder,
        instruction: &Instruction,
        uses: &[Term<'b>],
    ) -> Result<Option<Terms<'b>>> {
        match instruction.op() {
            // Its body does not run here.
            Op::CustomDerivative { .. } => {
                Verbatim.instruction(builder, instruction, uses).map(Some)
            }
            _ if instruction.results().len() == 0 => Ok(Some(Vec::new())),
            op if op.effects().contains(&Effect::External) => {
                Err(Error::RepeatedEffect { op: op.name().into(), at: builder.here() })
            }
            _ => Ok(None),
        }
    }
}
