//! The program that traced arrays belong to.

mod preview;
mod recording;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tenloom_ops::{DimExpr, Guard, Op};
use tenloom_program::{
    Assumption, Body, BoundProgram, Input, Parameter, Program, TraceContext, Value,
};
use tenloom_runtime::Device;

use crate::array::{Repr, Traced};
use crate::error::ensure;
use crate::program::Launch;
use crate::thread_state::{as_part_of, function_name, isolated, provenance};
use crate::{Array, ErrorKind, Result};
use recording::Recording;

/// A handle to a recording, which is gone once its function has returned.
#[derive(Clone)]
pub(crate) struct Trace(Arc<Mutex<Option<Recording>>>);

/// What a traced function may be running inside of.
#[derive(Clone, Copy)]
pub(crate) enum Enclosure {
    Derivative,
    /// Such a derivative counts as a `Derivative` too.
    ForwardDerivative,
    CustomRule,
    /// Such a rule counts as a `CustomRule` too.
    ReverseRule,
    /// A rule of an extension op, which can hold no sub-program.
    ExtensionRule,
    Jit,
}

/// A function of a list of arrays.
pub(crate) type FlatFunction<'a> = Box<dyn FnOnce(Vec<Array>) -> Result<Vec<Array>> + 'a>;

/// What a function did, and the device of the arrays that it captured.
pub(crate) struct Recorded {
    pub program: BoundProgram,
    pub device: Option<Device>,
}

impl Recorded {
    /// Prepares the program for these inputs, and runs it.
    pub(crate) fn run_once(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        Ok(Launch::new(&self.program, self.device.as_ref(), inputs)?.run(inputs)?.into_vec())
    }
}

impl Trace {
    /// Records `function` as a program with these inputs.
    pub(crate) fn record(inputs: Vec<Input>, function: FlatFunction<'_>) -> Result<Recorded> {
        let trace = Self(Arc::new(Mutex::new(Some(Recording::default()))));
        let _finish = OnDrop(Some(|| drop(trace.lock().take())));
        let parameters = trace.arrays(|recording| {
            let add = |input| {
                let value = recording.context.input_from(input, provenance())?;
                recording.sizes.extend_from_slice(recording.context.value_type(value)?.shape());
                Ok(value)
            };
            inputs.into_iter().map(add).collect()
        })?;
        let outputs = as_part_of(&trace, || function(parameters))?;
        let mut recording = trace.lock().take().ok_or(ErrorKind::ForeignTrace)?;
        let outputs = recording.values(&trace, &outputs)?;
        Ok(Recorded { program: recording.context.freeze(&outputs)?, device: recording.device })
    }

    /// Records `function` as a sub-program.
    pub(crate) fn record_body(
        &self,
        parameters: &[Parameter],
        function: FlatFunction<'_>,
    ) -> Result<Body> {
        let parameters = self.arrays(|recording| {
            let thread = Some(std::thread::current().id());
            let (owner, count) = recording.open_bodies;
            let why = "only one thread at a time can trace control flow or a transform";
            ensure(count == 0 || owner == thread, why)?;
            let parameters = recording.context.open_body_from(parameters, &provenance())?;
            recording.open_bodies = (thread, count + 1);
            Ok(parameters)
        })?;
        let _close = OnDrop(Some(|| self.update(|recording| recording.open_bodies.1 -= 1)));
        let mut abandon = OnDrop(Some(|| self.update(|it| it.context.abandon_body())));
        let outputs = function(parameters)?;
        let body = self.with(|recording| {
            let outputs = recording.values(self, &outputs)?;
            Ok(recording.context.close_body(&outputs)?)
        })?;
        abandon.0 = None;
        Ok(body)
    }

    pub(crate) fn apply(
        &self,
        op: Op,
        operands: &[&Array],
        bodies: Vec<Body>,
    ) -> Result<Vec<Array>> {
        self.arrays(|recording| {
            let operands = recording.values(self, operands)?;
            Ok(recording.context.apply_with(op, &operands, bodies, provenance())?)
        })
    }

    pub(crate) fn inline(&self, program: &Program, arguments: &[Array]) -> Result<Vec<Array>> {
        self.arrays(|recording| {
            let arguments = recording.values(self, arguments)?;
            Ok(recording.context.inline_from(program, &arguments, provenance())?)
        })
    }

    /// The arrays that a sub-program captures.
    pub(crate) fn captured(&self, body: &Body) -> Result<Vec<Array>> {
        self.arrays(|_| Ok(body.captured().into()))
    }

    /// Has `record` add to the trace, given the values of `arrays`. It may call an extension's rules.
    pub(crate) fn transform(
        &self,
        arrays: &[Array],
        record: impl FnOnce(&mut TraceContext, &[Value]) -> tenloom_transform::Result<Vec<Value>>,
    ) -> Result<Vec<Array>> {
        let values = self.with(|recording| recording.values(self, arrays))?;
        let results = self.lend(|recording| Ok(record(&mut recording.context, &values)?))?;
        self.arrays(|_| Ok(results))
    }

    pub(crate) fn inside<T>(&self, enclosure: Enclosure, work: impl FnOnce() -> T) -> T {
        let set = |depth| self.update(|recording| recording.depths[enclosure as usize] = depth);
        let outside = self.depth(enclosure);
        set(outside + 1);
        let _restore = OnDrop(Some(|| set(outside)));
        work()
    }

    pub(crate) fn depth(&self, enclosure: Enclosure) -> usize {
        self.lock().as_ref().map_or(0, |recording| recording.depths[enclosure as usize])
    }

    pub(crate) fn require(&self, guard: Guard, need: &'static str) -> Result<()> {
        let assumption = Assumption::new(guard, function_name(), need, provenance());
        self.with(|recording| Ok(recording.context.require(assumption)?))
    }

    /// Guards every extent that has an example as equal to it.
    pub(crate) fn fix_sizes(&self) {
        let sizes =
            self.lock().as_ref().map(|recording| recording.sizes.clone()).unwrap_or_default();
        for size in sizes {
            // Such a guard holds for the examples, so it is never refused.
            _ = self.example(&size).map(|value| {
                self.require(Guard::equal(size, value), "an error was handled at these sizes")
            });
        }
    }

    pub(crate) fn assumes(&self, guard: &Guard) -> bool {
        self.lock().as_ref().is_some_and(|recording| recording.context.assumes(guard))
    }

    pub(crate) fn example(&self, size: &DimExpr) -> Option<i64> {
        self.lock().as_ref()?.context.example(size)
    }

    pub(crate) fn set_label(&self, value: Value, label: &str) -> Result<()> {
        self.with(|recording| Ok(recording.context.set_label(value, label)?))
    }

    /// The one trace that these all are, if there are any.
    pub(crate) fn common<'a>(
        traces: impl IntoIterator<Item = &'a Trace>,
    ) -> Result<Option<&'a Trace>> {
        let mut traces = traces.into_iter();
        let first = traces.next();
        let are_one = traces.all(|other| Some(other) == first);
        if are_one { Ok(first) } else { Err(ErrorKind::ForeignTrace.into()) }
    }

    /// Wraps the values that `make` adds to the recording.
    fn arrays(
        &self,
        make: impl FnOnce(&mut Recording) -> Result<Vec<Value>>,
    ) -> Result<Vec<Array>> {
        self.with(|recording| {
            let values = make(recording)?;
            let wrap = |value| {
                let value_type = recording.context.value_type(value)?.clone();
                Ok(Array::of(Repr::Traced(Traced { trace: self.clone(), value, value_type })))
            };
            values.into_iter().map(wrap).collect()
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Recording) -> Result<T>) -> Result<T> {
        work(self.lock().as_mut().ok_or(ErrorKind::ForeignTrace)?)
    }

    /// Changes the recording, unless it has finished.
    fn update(&self, change: impl FnOnce(&mut Recording)) {
        if let Some(recording) = &mut *self.lock() {
            change(recording);
        }
    }

    /// For work that runs code of the user's. If that uses this trace, it gets an error and not a deadlock.
    fn lend<T>(&self, work: impl FnOnce(&mut Recording) -> Result<T>) -> Result<T> {
        let mut recording = self.lock().take().ok_or(ErrorKind::ForeignTrace)?;
        let result = isolated(|| work(&mut recording));
        *self.lock() = Some(recording);
        result
    }

    fn lock(&self) -> MutexGuard<'_, Option<Recording>> {
        // Only an extension's shape rule can panic in here, before anything is recorded.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for Trace {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Cleans up however the user's function ends, a panic included.
struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        if let Some(clean_up) = self.0.take() {
            clean_up();
        }
    }
}
