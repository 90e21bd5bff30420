//! A backend behind checked entry points.

use std::fmt;
use std::sync::Arc;

use tenloom_ops::{Op, ShapeContext, ValueType};
use tenloom_program::{Input, Program, Provenance, Sizes, TraceContext};
use tenloom_tensor::Tensor;

use crate::cache::PrepareCache;
use crate::{Backend, Error, InputSignature, Prepared, Result};

/// A backend with its cache of prepared programs. Clones share both, and only they are equal.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    cache: PrepareCache,
}

impl Runtime {
    /// A runtime that computes with `backend`.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(Shared { backend: Box::new(backend), cache: PrepareCache::default() }))
    }

    /// The handle by which arrays are sent to this runtime.
    pub fn device(&self) -> Device {
        Device(self.clone())
    }

    /// Checks the program's guards for arguments of these signatures, and plans it for them.
    pub fn prepare(&self, program: &Program, arguments: &[InputSignature]) -> Result<Prepared> {
        if let Some(prepared) = self.0.cache.find(program, arguments) {
            return Ok(prepared);
        }
        let types: Vec<_> =
            arguments.iter().map(|given| (given.dtype(), given.layout().shape())).collect();
        let executable =
            self.0.backend.prepare(program, arguments, Sizes::of_call(program, &types)?)?;
        let prepared = Prepared::new(program.clone(), arguments.into(), executable);
        self.0.cache.insert(prepared.clone());
        Ok(prepared)
    }

    /// Prepares a program for these [`arguments`](Program::arguments) and runs it.
    pub fn run(&self, program: &Program, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
        let signatures: Vec<_> = arguments.iter().map(InputSignature::of).collect();
        self.prepare(program, &signatures)?.run(arguments)
    }

    /// Runs one op at once. The results may have any strides, and may be views of the operands.
    pub fn run_op(&self, op: &Op, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
        if op.body_count() > 0
            || op.sizes().iter().any(|size| size.find_symbol(&mut |_| true).is_some())
        {
            return Err(Error::NeedsProgram { op: op.name().into() });
        }
        let types: Vec<_> = operands.iter().map(|tensor| ValueType::of(tensor)).collect();
        let promised = op.infer(&types.iter().collect::<Vec<_>>(), &mut ShapeContext::default())?;
        let results = self.0.backend.run_op(op, operands, &promised)?;
        if matches!(op, Op::Extension(_)) {
            check_results(op, operands, &results)?;
        }
        Ok(results)
    }

    /// Moves a host tensor to where this runtime computes.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        self.0.backend.upload(tensor)
    }

    /// Moves one of this runtime's tensors to the host.
    pub fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        self.0.backend.download(tensor)
    }
}

/// Holds an op to its shape rule, as a program of that op alone would.
fn check_results(op: &Op, operands: &[&Tensor], results: &[Tensor]) -> tenloom_program::Result<()> {
    let mut trace = TraceContext::new();
    let types: Vec<_> = operands.iter().map(|tensor| (tensor.dtype(), tensor.shape())).collect();
    let inputs =
        types.iter().map(|&(dtype, shape)| trace.input(Input::fixed(dtype, shape.iter().copied())));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let outputs = trace.apply_with(op.clone(), &inputs, Vec::new(), Provenance::default())?;
    let bound = trace.freeze(&outputs)?;
    let program = bound.program();
    Sizes::of_call(program, &types)?.define(program, &program.instructions()[0], results)
}

impl PartialEq for Runtime {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Runtime {}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Runtime({})", self.0.backend.name())
    }
}

/// Where arrays live and are computed. It carries its [`Runtime`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device(Runtime);

impl Device {
    /// The runtime that computes there.
    pub fn runtime(&self) -> &Runtime {
        &self.0
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.0.backend.name())
    }
}
