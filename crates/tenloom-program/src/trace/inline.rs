//! Copying a frozen program into a trace, as it is or through a [`Rewriter`].

use smallvec::SmallVec;
use tenloom_ops::{Guard, Op, Symbol, ValueType};

use super::scope::Scope;
use super::{Renaming, TraceContext};
use crate::sizes::check_input_count;
use crate::{Assumption, Body, Error, Instruction, Program, Provenance, Result, Value};

impl TraceContext {
    /// Records every instruction and guard of `program` for these values of its
    /// [`arguments`](Program::arguments), and gives its outputs.
    #[track_caller]
    pub fn inline(&mut self, program: &Program, arguments: &[Value]) -> Result<Vec<Value>> {
        self.inline_from(program, arguments, Provenance::here())
    }

    /// As [`Self::inline`], for a caller that knows better where the call is.
    pub fn inline_from(
        &mut self,
        program: &Program,
        arguments: &[Value],
        here: Provenance,
    ) -> Result<Vec<Value>> {
        if program.0.is_sub_program {
            return Err(Error::SubProgram);
        }
        check_input_count(program.arguments().count(), arguments.len())?;
        let renaming = &mut Renaming::default();
        let mut copier = Copier { trace: self, rewriter: &mut Verbatim, renaming, here };
        let mut fitted = Vec::with_capacity(arguments.len());
        for (input, (parameter, &argument)) in program.arguments().zip(arguments).enumerate() {
            fitted.push(copier.check_argument(input, program.0.type_of(parameter), argument)?);
        }
        copier.copy(program, &fitted)
    }

    /// Records a sub-program's instructions and guards for these values of its
    /// [`arguments`](Program::arguments), and gives its outputs.
    pub fn copy_program(
        &mut self,
        body: &Program,
        arguments: &[Value],
        renaming: &mut Renaming,
    ) -> Result<Vec<Value>> {
        check_input_count(body.arguments().count(), arguments.len())?;
        Copier { trace: self, rewriter: &mut Verbatim, renaming, here: Provenance::default() }
            .call(body, arguments)
    }

    /// Records an instruction's op and sub-programs for these values of its [`uses`](Instruction::uses).
    /// The results are left for the caller to [`adopt`](Renaming::adopt).
    pub fn copy_instruction(
        &mut self,
        instruction: &Instruction,
        uses: &[Value],
        renaming: &mut Renaming,
    ) -> Result<Vec<Value>> {
        check_input_count(instruction.uses().count(), uses.len())?;
        let here = instruction.provenance.clone();
        Copier { trace: self, rewriter: &mut Verbatim, renaming, here }
            .instruction(instruction, uses)
    }
}

/// Decides what becomes of each instruction in [`Program::rewrite`].
pub trait Rewriter {
    /// Called as the program or a sub-program begins.
    fn enter(&mut self) {}

    /// Called as the program or a sub-program ends. Its values cannot be used afterwards.
    fn leave(&mut self) {}

    /// Records an op, or anything that gives the same results.
    fn record(
        &mut self,
        trace: &mut TraceContext,
        op: Op,
        operands: &[Value],
        bodies: Vec<Body>,
        provenance: Provenance,
    ) -> Result<Vec<Value>> {
        trace.apply_with(op, operands, bodies, provenance)
    }
}

struct Verbatim;

impl Rewriter for Verbatim {}

impl Program {
    /// A program with the same arguments and guards, whose instructions `rewriter` has recorded.
    pub fn rewrite(&self, rewriter: &mut dyn Rewriter) -> Result<Program> {
        self.rebuild(|trace, arguments| {
            let (renaming, here) = (&mut Renaming::default(), Provenance::default());
            Copier { trace, rewriter, renaming, here }.copy(self, arguments)
        })
    }

    /// A program with the same arguments, whose instructions, guards and outputs come from `record`.
    pub fn rebuild<E: From<Error>>(
        &self,
        record: impl FnOnce(&mut TraceContext, &[Value]) -> Result<Vec<Value>, E>,
    ) -> Result<Program, E> {
        if self.0.is_sub_program {
            return Err(Error::SubProgram.into());
        }
        let (mut trace, mut arguments) = (TraceContext::new(), Vec::new());
        for (number, argument) in self.arguments().enumerate() {
            let (of, from) = (self.0.type_of(argument).clone(), self.provenance(argument)?.clone());
            let scope = &mut trace.scopes[0];
            let add =
                if number < self.inputs().len() { Scope::add_input } else { Scope::add_capture };
            arguments.push(add(scope, of, from)?);
        }
        trace.examples.resize(self.inputs().len(), None);
        let outputs = record(&mut trace, &arguments)?;
        Ok(trace.freeze_unbound(&outputs)?)
    }
}

struct Copier<'a> {
    trace: &'a mut TraceContext,
    rewriter: &'a mut dyn Rewriter,
    renaming: &'a mut Renaming,
    here: Provenance,
}

impl Copier<'_> {
    fn check_argument(
        &mut self,
        input: usize,
        needed: &ValueType,
        argument: Value,
    ) -> Result<Value> {
        let found = self.trace.value_type(argument)?.clone();
        if (found.dtype(), found.rank()) != (needed.dtype(), needed.rank()) {
            let (needed, found) = (needed.clone().into(), found.into());
            return Err(Error::InputType { input, needed, found });
        }
        for (extent, size) in needed.shape().iter().zip(found.shape()) {
            if extent.as_constant().is_some() {
                let guard = Guard::equal(size, extent);
                let need = "an input must have its fixed extents";
                self.trace.require(Assumption::new(guard, "call", need, self.here.clone()))?;
            }
        }
        self.renaming.adopt(needed, found.shape(), &|_| true);
        self.respell(needed, argument)
    }

    fn adopt(
        &mut self,
        program: &Program,
        values: impl Iterator<Item = Value>,
        copies: &[Value],
        is_new: &dyn Fn(Symbol) -> bool,
    ) -> Result<()> {
        for (value, &copy) in values.zip(copies) {
            let found = self.trace.value_type(copy)?.shape();
            self.renaming.adopt(program.0.type_of(value), found, is_new);
        }
        Ok(())
    }

    fn respell(&mut self, of: &ValueType, value: Value) -> Result<Value> {
        let found = self.trace.value_type(value)?.shape();
        let Some(shape) = self.renaming.respelling(of, found) else { return Ok(value) };
        let reshape = Op::Reshape { shape };
        Ok(self.trace.apply_with(reshape, &[value], Vec::new(), self.here.clone())?[0])
    }

    fn call(&mut self, body: &Program, arguments: &[Value]) -> Result<Vec<Value>> {
        let is_own = |symbol| body.0.input_symbols.contains(&symbol);
        self.adopt(body, body.arguments(), arguments, &is_own)?;
        let respell = |(own, &given)| self.respell(body.0.type_of(own), given);
        let arguments = body.arguments().zip(arguments).map(respell).collect::<Result<Vec<_>>>()?;
        self.copy(body, &arguments)
    }

    fn copy(&mut self, program: &Program, arguments: &[Value]) -> Result<Vec<Value>> {
        let mut copies = vec![None; program.value_count()];
        for (value, &copy) in program.arguments().zip(arguments) {
            copies[value.index()] = Some(copy);
        }
        self.renaming.require(self.trace, program.guards())?;
        self.rewriter.enter();
        for instruction in program.instructions() {
            let uses =
                instruction.uses().map(|value| copies[value.index()].ok_or(Error::ForeignValue));
            let results =
                self.instruction(instruction, &uses.collect::<Result<SmallVec<[_; 3]>>>()?)?;
            let is_new = |symbol| instruction.symbols.iter().any(|new| new.symbol == symbol);
            if !instruction.symbols.is_empty() {
                self.adopt(program, instruction.results(), &results, &is_new)?;
            }
            for (result, copy) in instruction.results().zip(results) {
                if let Some(label) = program.provenance(result)?.label() {
                    self.trace.set_label(copy, label)?;
                }
                copies[result.index()] = Some(self.respell(program.0.type_of(result), copy)?);
            }
            self.renaming.require(self.trace, &instruction.guards)?;
        }
        self.rewriter.leave();
        let copy_of = |value: &Value| copies[value.index()].ok_or(Error::ForeignValue);
        program.outputs().iter().map(copy_of).collect()
    }

    fn instruction(&mut self, instruction: &Instruction, uses: &[Value]) -> Result<Vec<Value>> {
        let (operands, captured) = instruction.split_uses(uses);
        let bodies = instruction.bodies.iter().zip(captured);
        let bodies = bodies.map(|(body, captured)| self.body(&body.program, captured));
        let bodies = bodies.collect::<Result<_>>()?;
        let op = self.renaming.op(&instruction.op);
        self.rewriter.record(self.trace, op, operands, bodies, instruction.provenance.clone())
    }

    fn body(&mut self, program: &Program, captured: &[Value]) -> Result<Body> {
        let parameters =
            program.inputs().iter().map(|&input| self.renaming.parameter(program, input));
        let inputs =
            self.trace.open_body_from(&parameters.collect::<Result<Vec<_>>>()?, &self.here)?;
        let outputs = self.call(program, &[&inputs, captured].concat());
        let body = outputs.and_then(|outputs| self.trace.close_body(&outputs));
        body.inspect_err(|_| self.trace.abandon_body())
    }
}
