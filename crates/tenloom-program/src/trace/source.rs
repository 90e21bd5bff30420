//! Looking back at what a trace has recorded.

use tenloom_ops::Symbol;
use tenloom_tensor::Tensor;

use super::TraceContext;
use crate::{Definition, Error, Instruction, Result, Value};

/// Where a value of an open scope comes from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Source<'a> {
    /// It is an input of the program, or a parameter of a sub-program.
    Input,
    /// It is a constant of the program.
    Constant(&'a Tensor),
    /// It is a sub-program's name for this value of an enclosing scope.
    Outer(Value),
    /// It is one of the instruction's results.
    Instruction(&'a Instruction),
}

impl TraceContext {
    /// Where a value of any open scope comes from.
    pub fn source(&self, value: Value) -> Result<Source<'_>> {
        let scope = &self.scopes[self.depth_of(value.scope).ok_or(Error::ForeignValue)?];
        Ok(match scope.graph.info(value)?.definition {
            Definition::Input(_) => Source::Input,
            Definition::Capture(number) if scope.graph.is_sub_program => {
                Source::Outer(scope.captured[number])
            }
            Definition::Capture(number) => {
                self.bindings.constants.get(number).map_or(Source::Input, Source::Constant)
            }
            Definition::Result { instruction, .. } => {
                Source::Instruction(&scope.graph.instructions[instruction])
            }
        })
    }

    /// The instruction of an open scope that defines a run-time symbol, if there is one.
    pub fn definer(&self, symbol: Symbol) -> Option<&Instruction> {
        let info = self.symbol_info(symbol)?;
        self.scopes[self.depth_of(info.scope)?].graph.instructions.get(info.instruction?)
    }
}
