//! The program that traced arrays belong to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Guard, Op, ValueType};
use tenloom_program::{
    Assumption, Body, BoundProgram, Input, Parameter, Program, TraceContext, Value,
};
use tenloom_runtime::Device;
use tenloom_tensor::{DType, Layout, Tensor};

use crate::array::{Repr, Traced};
use crate::dispatch::common_device;
use crate::thread_state::{call_back, function_name, provenance};
use crate::{Array, ErrorKind, Result};

/// A handle to a recording, which is gone once its function has returned.
#[derive(Clone)]
pub(crate) struct Trace(Arc<Mutex<Option<Recording>>>);

#[derive(Default)]
struct Recording {
    context: TraceContext,
    /// By address, which stays theirs because the context keeps the tensors.
    constants: HashMap<(usize, DType, Layout), Value>,
    /// The inputs' extents.
    sizes: Vec<DimExpr>,
    /// Where the captured arrays are, if one of them was sent to a device.
    device: Option<Device>,
}

/// A function of a list of arrays.
pub(crate) type FlatFunction<'a> = Box<dyn FnOnce(Vec<Array>) -> Result<Vec<Array>> + 'a>;

/// What a function did, and the device of the arrays that it captured.
pub(crate) struct Recorded {
    pub program: BoundProgram,
    pub device: Option<Device>,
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
        let outputs = call_back(Some(&trace), || function(parameters))?;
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
            Ok(recording.context.open_body_from(parameters, &provenance())?)
        })?;
        let mut abandon = OnDrop(Some(|| {
            self.lock().iter_mut().for_each(|recording| recording.context.abandon_body());
        }));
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
        if traces.all(|other| Some(other) == first) {
            Ok(first)
        } else {
            Err(ErrorKind::ForeignTrace.into())
        }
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

impl Recording {
    fn values(
        &mut self,
        own: &Trace,
        arrays: &[impl AsRef<Array>],
    ) -> Result<SmallVec<[Value; 3]>> {
        let value = |array: &Array| match array.repr() {
            Repr::Traced(traced) if traced.trace == *own => Ok(traced.value),
            Repr::Traced(_) => Err(ErrorKind::ForeignTrace.into()),
            Repr::Concrete(tensor, device) => {
                self.device = common_device(self.device.iter().chain(device))?.cloned();
                self.constant(tensor)
            }
        };
        arrays.iter().map(AsRef::as_ref).map(value).collect()
    }

    /// Axes along which the tensor only repeats become a broadcast, so that the program shows it.
    fn constant(&mut self, tensor: &Tensor) -> Result<Value> {
        let (shape, strides) = (tensor.shape(), tensor.layout().strides());
        let (repeating, axes): (Vec<_>, Vec<_>) = (0..shape.len())
            .partition(|&axis| (strides[axis] == 0 || shape[axis] == 1) && !shape.contains(&0));
        let core = repeating
            .iter()
            .rev()
            .try_fold(tensor.clone(), |rest, &axis| rest.index_axis(axis, 0))?;
        let core = self.capture(core)?;
        if repeating.is_empty() {
            return Ok(core);
        }
        let op = Op::Broadcast { shape: ValueType::of(tensor).shape().into(), axes };
        Ok(self.context.apply_with(op, &[core], Vec::new(), provenance())?[0])
    }

    fn capture(&mut self, tensor: Tensor) -> Result<Value> {
        // A scalar becomes an instruction of the open scope, which the next use may not see.
        let address =
            tensor.view().ok().filter(|_| tensor.rank() > 0).map(|view| view.as_ptr().addr());
        let key = address.map(|address| (address, tensor.dtype(), tensor.layout().clone()));
        if let Some(&known) = key.as_ref().and_then(|key| self.constants.get(key)) {
            return Ok(known);
        }
        let value = self.context.constant_from(tensor, provenance())?;
        self.constants.extend(key.map(|key| (key, value)));
        Ok(value)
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
