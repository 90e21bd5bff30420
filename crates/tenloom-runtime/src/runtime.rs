//! A backend behind checked entry points.

use std::fmt;
use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_program::{Input, Program, Provenance, Sizes, TraceContext};
use tenloom_tensor::{DType, Scalar, Tensor};
use tenloom_transform::{expand, is_composite, simplify};

use crate::{Backend, Error, InputSignature, Prepared, Recent, Result, Tensors};

/// A backend with its cache of prepared programs. Clones share both, and only they are equal.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    prepared: Recent<Prepared, 256>,
    /// Pairs of a program and its simplified form.
    simplified: Recent<(Program, Program), 64>,
}

impl Runtime {
    /// A runtime that computes with `backend`.
    pub fn new(backend: impl Backend) -> Self {
        let (prepared, simplified) = Default::default();
        Self(Arc::new(Shared { backend: Box::new(backend), prepared, simplified }))
    }

    /// The handle by which arrays are sent to this runtime.
    pub fn device(&self) -> Device {
        Device(self.clone())
    }

    /// Checks the program's guards for arguments of these signatures, and plans it for them.
    pub fn prepare(&self, program: &Program, arguments: &[InputSignature]) -> Result<Prepared> {
        let fits = |entry: &Prepared| entry.signatures() == arguments && entry.program() == program;
        self.0.prepared.find_or_make(fits, || {
            let instructions = program.instructions().len();
            let _span = tracing::debug_span!("prepare", instructions).entered();
            let types: Vec<_> =
                arguments.iter().map(|given| (given.dtype(), given.layout().shape())).collect();
            let (sizes, simplified) = (Sizes::of_call(program, &types)?, self.simplified(program)?);
            let simplified = self.expanded(simplified, &sizes)?;
            let _span = tracing::debug_span!("plan", backend = self.0.backend.name()).entered();
            let executable = self.0.backend.prepare(&simplified, arguments, sizes)?;
            Ok(Prepared::new(program.clone(), arguments.into(), executable))
        })
    }

    fn simplified(&self, program: &Program) -> Result<Program> {
        if !self.0.backend.takes_simplified_programs() {
            return Ok(program.clone());
        }
        let make = || {
            let _span = tracing::debug_span!("simplify").entered();
            let simplified = simplify(program, &|op, operands| self.fold(op, operands))?;
            Ok::<_, Error>((program.clone(), simplified))
        };
        Ok(self.0.simplified.find_or_make(|(traced, _)| traced == program, make)?.1)
    }

    fn expanded(&self, program: Program, sizes: &Sizes) -> Result<Program> {
        if self.0.backend.takes_simplified_programs()
            && let Some(expanded) = expand(&program, sizes)?
        {
            return self.simplified(&expanded);
        }
        Ok(program)
    }

    /// Constants are folded by the backend, so that folding changes no bit.
    fn fold(&self, op: &Op, operands: &[(DType, Scalar)]) -> Option<Scalar> {
        let upload = |&(dtype, value)| self.upload(&Tensor::from_scalar(dtype, value).ok()?).ok();
        let operands: Vec<_> = operands.iter().map(upload).collect::<Option<_>>()?;
        let results = self.run_op(op, &Vec::from_iter(&operands)).ok()?;
        self.download(results.first()?).ok()?.view().ok()?.scalar(&[]).ok()
    }

    /// Prepares a program for these [`arguments`](Program::arguments) and runs it.
    pub fn run(&self, program: &Program, arguments: &[Tensor]) -> Result<Tensors> {
        let signatures: Vec<_> = arguments.iter().map(InputSignature::of).collect();
        self.prepare(program, &signatures)?.run(arguments)
    }

    /// Runs one op at once. The results may have any strides, and may be views of the operands.
    #[inline]
    pub fn run_op(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors> {
        if is_composite(op) || matches!(op, Op::Extension(_)) {
            self.run_as_program(op, operands)
        } else {
            self.0.backend.run_op(op, operands)
        }
    }

    /// Expands a composite op, or holds an extension to its shape rule, as in a program of that op alone.
    fn run_as_program(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors> {
        let mut trace = TraceContext::new();
        let types: Vec<_> =
            operands.iter().map(|tensor| (tensor.dtype(), tensor.shape())).collect();
        let inputs = types
            .iter()
            .map(|&(dtype, shape)| trace.input(Input::fixed(dtype, shape.iter().copied())));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let outputs = trace.apply_with(op.clone(), &inputs, Vec::new(), Provenance::default())?;
        let bound = trace.freeze(&outputs)?;
        let program = bound.program();
        if is_composite(op) {
            return self.run(program, &Vec::from_iter(operands.iter().copied().cloned()));
        }
        let results = self.0.backend.run_op(op, operands)?;
        Sizes::of_call(program, &types)?.define(program, &program.instructions()[0], &results)?;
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
