//! Copying a frozen program into a trace, as it is or through a [`Rewriter`].

use std::collections::HashMap;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Guard, Op, Symbol, ValueType};

use super::{Parameter, TraceContext};
use crate::{Assumption, Body, Error, Program, Provenance, Result, Value};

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
        let (needed, found) = (program.arguments().count(), arguments.len());
        if needed != found {
            return Err(Error::InputCount { needed, found });
        }
        let mut copier =
            Copier { trace: self, rewriter: &mut Verbatim, sizes: HashMap::new(), here };
        let mut fitted = Vec::with_capacity(needed);
        for (input, (parameter, &argument)) in program.arguments().zip(arguments).enumerate() {
            fitted.push(copier.pass(input, program.0.type_of(parameter), argument)?);
        }
        copier.copy(program, &fitted)
    }
}

/// Decides what becomes of each instruction in [`Program::rewrite`].
pub trait Rewriter {
    /// Called as the program or a sub-program begins. Says which of its instructions to copy, or `None`
    /// for all. Nothing that is copied may need one that is not.
    fn enter(&mut self, _: &Program) -> Option<Vec<bool>> {
        None
    }

    /// Called as it ends, and its values with it.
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
        if self.0.is_sub_program {
            return Err(Error::SubProgram);
        }
        let (mut trace, mut arguments) = (TraceContext::new(), Vec::new());
        for (number, argument) in self.arguments().enumerate() {
            let (of, from) = (self.0.type_of(argument).clone(), self.provenance(argument)?.clone());
            let scope = &mut trace.scopes[0];
            arguments.push(if number < self.inputs().len() {
                scope.add_input(of, from)
            } else {
                scope.add_capture(of, from)
            }?);
        }
        trace.examples.resize(self.inputs().len(), None);
        let mut copier = Copier {
            trace: &mut trace,
            rewriter,
            sizes: HashMap::new(),
            here: Provenance::default(),
        };
        let outputs = copier.copy(self, &arguments)?;
        trace.freeze_unbound(&outputs)
    }
}

struct Copier<'a> {
    trace: &'a mut TraceContext,
    rewriter: &'a mut dyn Rewriter,
    /// What each symbol of the program stands for in the trace.
    sizes: HashMap<Symbol, DimExpr>,
    here: Provenance,
}

impl Copier<'_> {
    fn pass(&mut self, input: usize, needed: &ValueType, argument: Value) -> Result<Value> {
        let found = self.trace.value_type(argument)?.clone();
        if (found.dtype(), found.rank()) != (needed.dtype(), needed.rank()) {
            return Err(Error::InputType {
                input,
                needed: needed.clone().into(),
                found: found.into(),
            });
        }
        for (extent, size) in needed.shape().iter().zip(found.shape()) {
            if extent.as_constant().is_some() {
                let (guard, need) =
                    (Guard::equal(size, extent), "an input must have its fixed extents");
                self.trace.require(Assumption::new(guard, "call", need, self.here.clone()))?;
            }
        }
        self.adopt(needed, argument, &|_| true)
    }

    /// Names the `new` symbols of a type after the extents of the value that stands for it, and
    /// then spells that value's shape as the type does, since loops compare shapes by spelling.
    fn adopt(
        &mut self,
        of: &ValueType,
        value: Value,
        new: &dyn Fn(Symbol) -> bool,
    ) -> Result<Value> {
        let found = self.trace.value_type(value)?;
        if self.sizes.is_empty()
            && of == found
            && !of.shape().iter().filter_map(DimExpr::as_symbol).any(new)
        {
            return Ok(value);
        }
        for (extent, size) in of.shape().iter().zip(found.shape()) {
            self.sizes.extend(extent.as_symbol().filter(|&s| new(s)).map(|s| (s, size.clone())));
        }
        let shape: Vec<_> = of.shape().iter().map(|size| self.translate(size)).collect();
        if shape == found.shape() {
            return Ok(value);
        }
        Ok(self.trace.apply_with(Op::Reshape { shape }, &[value], Vec::new(), self.here.clone())?
            [0])
    }

    fn translate(&self, size: &DimExpr) -> DimExpr {
        if self.sizes.is_empty() {
            size.clone()
        } else {
            size.substitute(&|symbol| self.sizes.get(&symbol).cloned())
        }
    }

    fn require(&mut self, guards: &[Assumption]) -> Result<()> {
        guards.iter().try_for_each(|assumption| {
            let guard = assumption.guard.substitute(&|symbol| self.sizes.get(&symbol).cloned());
            self.trace.require(Assumption { guard, ..assumption.clone() })
        })
    }

    fn copy(&mut self, program: &Program, arguments: &[Value]) -> Result<Vec<Value>> {
        let mut copies = vec![None; program.value_count()];
        program
            .arguments()
            .zip(arguments)
            .for_each(|(value, &copy)| copies[value.index()] = Some(copy));
        let look_up = |copies: &[Option<Value>], values: &[Value]| {
            values
                .iter()
                .map(|value| copies[value.index()].ok_or(Error::ForeignValue))
                .collect::<Result<SmallVec<[_; 3]>>>()
        };
        self.require(program.guards())?;
        let is_kept = self.rewriter.enter(program);
        for (number, instruction) in program.instructions().iter().enumerate() {
            if is_kept.as_ref().is_some_and(|is_kept| is_kept.get(number) == Some(&false)) {
                continue;
            }
            let copy_all = |values| look_up(&copies, values);
            let mut op = instruction.op.clone();
            op.sizes_mut().into_iter().for_each(|size| *size = self.translate(size));
            let bodies = instruction.bodies.iter();
            let bodies =
                bodies.map(|body| self.copy_body(&body.program, &copy_all(&body.captured)?));
            let (bodies, provenance) =
                (bodies.collect::<Result<_>>()?, instruction.provenance.clone());
            let results = self.rewriter.record(
                self.trace,
                op,
                &copy_all(&instruction.operands)?,
                bodies,
                provenance,
            )?;
            let is_new = |symbol| instruction.symbols.iter().any(|new| new.symbol == symbol);
            for (result, copy) in instruction.results().zip(results) {
                if let Some(label) = program.provenance(result)?.label() {
                    self.trace.set_label(copy, label)?;
                }
                copies[result.index()] =
                    Some(self.adopt(program.0.type_of(result), copy, &is_new)?);
            }
            self.require(&instruction.guards)?;
        }
        self.rewriter.leave();
        look_up(&copies, program.outputs()).map(SmallVec::into_vec)
    }

    fn copy_body(&mut self, program: &Program, captured: &[Value]) -> Result<Body> {
        let is_own = |symbol| program.0.input_symbols.contains(&symbol);
        let types = || program.inputs().iter().map(|&input| program.0.type_of(input));
        let steady =
            |size: &DimExpr| (!size.as_symbol().is_some_and(is_own)).then(|| self.translate(size));
        let parameters: Vec<_> =
            types().map(|of| Parameter::new(of.dtype(), of.shape().iter().map(steady))).collect();
        let mut arguments = self.trace.open_body_from(&parameters, &self.here)?;
        let mut fill = || {
            for (of, argument) in types().zip(&mut arguments) {
                *argument = self.adopt(of, *argument, &is_own)?;
            }
            let outputs = self.copy(program, &[&arguments, captured].concat())?;
            self.trace.close_body(&outputs)
        };
        fill().inspect_err(|_| self.trace.abandon_body())
    }
}
