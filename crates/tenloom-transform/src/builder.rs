//! Recording the image of a program in a trace, with rules that are written as formulas.

mod control;
mod copy;
mod support;
mod walk;

use std::cell::RefCell;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Emitter, Guard, Id, Op, RuleError, Term, ValueType};
use tenloom_program::{
    Assumption, Body, Error as ProgramError, Parameter, Program, Provenance, Renaming,
    TraceContext, Value,
};
use tenloom_tensor::Tensor;

use crate::{Error, Result};
pub(crate) use control::{Varying, carry_count, contains, varying_axes};
pub(crate) use copy::{Copying, Replay, Verbatim};
use support::Derivatives;
pub(crate) use support::Support;
pub(crate) use walk::Images;

pub(crate) type Terms<'b> = Vec<Term<'b>>;

/// An [`Emitter`] that records in a trace, and knows what the symbols of the *source* program are there.
#[derive(Default)]
pub(crate) struct Builder {
    trace: RefCell<TraceContext>,
    /// The trace's value for each [`Id`].
    values: RefCell<Vec<Value>>,
    renaming: RefCell<Renaming>,
    /// Where the source's current instruction was traced.
    here: RefCell<Provenance>,
    derivatives: RefCell<Derivatives>,
    /// The first op that failed.
    failure: RefCell<Option<Error>>,
}

impl Builder {
    pub(crate) fn within<T>(
        trace: &mut TraceContext,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let builder = Self { trace: std::mem::take(trace).into(), ..Self::default() };
        let result = work(&builder).and_then(|result| builder.status().map(|()| result));
        *trace = builder.trace.into_inner();
        result
    }

    /// A program with the same arguments, whose outputs `record` makes of them.
    pub(crate) fn rebuild(
        program: &Program,
        record: impl for<'b> FnOnce(&'b Self, Terms<'b>) -> Result<Terms<'b>>,
    ) -> Result<Program> {
        program.rebuild(|trace, arguments| {
            Self::within(trace, |builder| {
                builder.values(&record(builder, builder.terms(arguments))?)
            })
        })
    }

    /// The terms for a function's arguments, of which each has `leading` axes before its parameter's.
    pub(crate) fn arguments(
        &self,
        function: &Body,
        given: &[Value],
        leading: usize,
    ) -> Result<Terms<'_>> {
        let parameters = function.signature().parameters;
        if parameters.len() != given.len() {
            let (needed, found) = (parameters.len(), given.len());
            return Err(ProgramError::InputCount { needed, found }.into());
        }
        for (input, (needed, &value)) in parameters.into_iter().zip(given).enumerate() {
            let found = self.trace.borrow().value_type(value)?.clone();
            if (found.dtype(), found.rank()) != (needed.dtype(), needed.rank() + leading) {
                let (needed, found) = (needed.into(), found.into());
                return Err(ProgramError::InputType { input, needed, found }.into());
            }
            for (extent, size) in needed.shape().iter().zip(&found.shape()[leading..]) {
                const NEED: &str = "an argument must have its parameter's extents";
                let is_free = |symbol| function.program().input_symbols().contains(&symbol);
                if !extent.as_symbol().is_some_and(is_free) {
                    self.require(Guard::equal(extent, size), NEED);
                }
            }
        }
        self.status().map(|()| self.terms(given))
    }

    /// The terms for a function's arguments, and then for what it captures.
    pub(crate) fn with_captures(&self, function: &Body, given: &[Value]) -> Result<Terms<'_>> {
        Ok([self.arguments(function, given, 0)?, self.terms(function.captured())].concat())
    }

    pub(crate) fn terms(&self, values: &[Value]) -> Terms<'_> {
        self.name(values).into_iter().map(|id| Term::new(self, id)).collect()
    }

    pub(crate) fn values(&self, terms: &[Term<'_>]) -> Result<Vec<Value>> {
        self.status()?;
        let value = |term: &Term<'_>| self.value(term.id()?);
        Ok(terms.iter().map(value).collect::<Option<_>>().ok_or(ProgramError::ForeignValue)?)
    }

    /// An op of the source in the trace's terms.
    pub(crate) fn renamed(&self, op: &Op) -> Op {
        self.renaming.borrow().op(op)
    }

    /// A size of the source in the trace's terms.
    pub(crate) fn renamed_size(&self, size: &DimExpr) -> DimExpr {
        self.renaming.borrow().size(size)
    }

    pub(crate) fn apply(
        &self,
        op: Op,
        operands: &[Term<'_>],
        bodies: Vec<Body>,
    ) -> Result<Terms<'_>> {
        let values = self.values(operands)?;
        if bodies.is_empty() {
            let results = self.emit(op, &Vec::from_iter(operands.iter().filter_map(|x| x.id())));
            let terms = results.into_iter().flatten().map(|id| Term::new(self, id));
            return self.status().map(|()| terms.collect());
        }
        let results = self.trace.borrow_mut().apply_with(op, &values, bodies, self.here())?;
        Ok(self.terms(&results))
    }

    pub(crate) fn body<'b>(
        &'b self,
        parameters: &[Parameter],
        fill: impl FnOnce(&[Term<'b>]) -> Result<Terms<'b>>,
    ) -> Result<Body> {
        let here = self.here();
        let inputs = self.trace.borrow_mut().open_body_from(parameters, &here)?;
        let opened_at = self.derivatives.borrow().open_body();
        let outputs = fill(&self.terms(&inputs)).and_then(|outputs| self.values(&outputs));
        self.derivatives.borrow_mut().close_body(opened_at);
        self.move_to(&here);
        let mut trace = self.trace.borrow_mut();
        let body = outputs.and_then(|outputs| Ok(trace.close_body(&outputs)?));
        body.inspect_err(|_| trace.abandon_body())
    }

    pub(crate) fn here(&self) -> Provenance {
        self.here.borrow().clone()
    }

    pub(crate) fn move_to(&self, provenance: &Provenance) {
        self.here.borrow_mut().clone_from(provenance);
    }

    /// Fails if an op in a formula has.
    pub(crate) fn status(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub(crate) fn fail(&self, error: Error) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    /// What a rule of `op` gave. A failed op in its formula is the cause of whatever it says.
    pub(crate) fn ruled<T>(
        &self,
        op: &Op,
        action: &'static str,
        outcome: Result<T, RuleError>,
    ) -> Result<T> {
        let outcome = self.status().map_err(|error| RuleError::Failed(error.into())).and(outcome);
        outcome.map_err(|source| {
            // An extension's own name says more than `apply`.
            let at = self.here();
            let function = at.function().filter(|_| !matches!(op, Op::Extension(_)));
            Error::Rule { op: function.unwrap_or(op.name()).into(), action, source, at }
        })
    }

    fn name(&self, values: &[Value]) -> Vec<Id> {
        let mut named = self.values.borrow_mut();
        named.extend_from_slice(values);
        (named.len() - values.len()..named.len()).map(Id).collect()
    }

    fn value(&self, Id(id): Id) -> Option<Value> {
        self.values.borrow().get(id).copied()
    }

    fn attempt<T>(
        &self,
        work: impl FnOnce(&mut TraceContext) -> tenloom_program::Result<T>,
    ) -> Option<T> {
        work(&mut self.trace.borrow_mut()).map_err(|error| self.fail(error.into())).ok()
    }
}

impl Emitter for Builder {
    fn emit(&self, op: Op, operands: &[Id]) -> Option<Vec<Id>> {
        if let Some(product) = self.chain_rule(&op, operands) {
            return Some(vec![product.id()?]);
        }
        if let (Op::CustomDerivative { .. }, &[magnitude, zero]) = (&op, operands) {
            let kink = self.kink(op, [magnitude, zero].map(|id| Term::new(self, id)));
            return Some(vec![kink.map_err(|error| self.fail(error)).ok()?.id()?]);
        }
        let values: SmallVec<[_; 3]> =
            operands.iter().map(|&id| self.value(id)).collect::<Option<_>>()?;
        let is_linear = operands.iter().any(|&id| self.derivatives.borrow().contains(id));
        let linear_op = is_linear.then(|| op.clone());
        let results =
            self.attempt(|trace| trace.apply_with(op, &values, Vec::new(), self.here()))?;
        let results = self.name(&results);
        let is_inexact = |&id: &Id| self.value_type(id).is_some_and(|of| of.dtype().is_inexact());
        if let Some(op) = linear_op.filter(|_| results.iter().all(is_inexact)) {
            self.derivatives.borrow_mut().record(op, operands, &results);
        }
        Some(results)
    }

    fn value_type(&self, id: Id) -> Option<ValueType> {
        self.trace.borrow().value_type(self.value(id)?).ok().cloned()
    }

    fn tensor(&self, tensor: &Tensor) -> Option<Id> {
        self.name(&[self.attempt(|trace| trace.constant_from(tensor.clone(), self.here()))?]).pop()
    }

    fn require(&self, guard: Guard, need: &str) -> Option<()> {
        let assumption = Assumption::new(guard, "transform", need.to_owned(), self.here());
        self.attempt(|trace| trace.require(assumption))
    }
}
