//! A backend behind checked entry points.

use std::fmt;
use std::sync::Arc;

use tenloom_ops::{Op, ShapeContext, ValueType};

use tenloom_program::{BoundProgram, Input, Program, Provenance, Sizes, TraceContext};
use tenloom_tensor::{DType, Domain, Scalar, Tensor};
use tenloom_transform::is_composite;

use crate::error::catching;
use crate::prepared::{PreparedCache, Preparer};
use crate::services::Services;
use crate::timeline::Activity;
use crate::{
    Backend, CacheStatistics, Compiler, Completion, Error, InputSignature, Memory, Prepared,
    Result, RuntimeOptions, Tensors, Timeline,
};

/// A backend with its memory, its cache of prepared programs and its queue. Threads can share it. Clones share
/// all that, and only they are equal.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    cache: PreparedCache,
    services: Arc<Services>,
}

impl Runtime {
    /// A runtime that computes with `backend`.
    pub fn new(backend: impl Backend) -> Self {
        Self::with_options(backend, RuntimeOptions::default())
    }

    /// As [`Self::new`], within bounds of your own.
    pub fn with_options(backend: impl Backend, options: RuntimeOptions) -> Self {
        let cache = PreparedCache::new(options.cache);
        Self(Arc::new(Shared { cache, services: Services::new(Box::new(backend), options).into() }))
    }

    /// The handle by which arrays are sent to this runtime.
    pub fn device(&self) -> Device {
        Device(self.clone())
    }

    /// The allocation domain of the tensors that it takes and gives. It refuses all others.
    pub fn domain(&self) -> Domain {
        self.0.services.domain
    }

    /// The compiler of its backend, if that runs schedules.
    pub fn compiler(&self) -> Option<&Compiler> {
        self.0.services.backend.compiler()
    }

    /// Its budget, its counters and its idle buffers.
    pub fn memory(&self) -> &Memory {
        &self.0.services.memory
    }

    /// Checks the program's guards for arguments of these signatures, and plans it for them.
    ///
    /// The plan is cached. Threads that ask for the same one together prepare it once.
    pub fn prepare(&self, program: &Program, arguments: &[InputSignature]) -> Result<Prepared> {
        let Shared { cache, services } = &*self.0;
        let evaluate = &|op: &Op, operands: &[(DType, Scalar)]| self.evaluate(op, operands);
        Preparer { backend: &*services.backend, services, cache, evaluate }
            .prepare(program, arguments)
    }

    /// What the cache of prepared programs holds, and how it has been used.
    pub fn cache_statistics(&self) -> CacheStatistics {
        self.0.cache.statistics()
    }

    /// Empties that cache. A [`Prepared`] that is held elsewhere goes on working.
    pub fn clear_cache(&self) {
        self.0.cache.clear();
    }

    /// Starts to record a timeline afresh, of which the last `capacity` events are kept.
    pub fn start_timeline(&self, capacity: usize) {
        self.0.services.recorder.restart(capacity);
    }

    /// Stops recording, and gives what has ended since [`Self::start_timeline`].
    pub fn stop_timeline(&self) -> Timeline {
        self.0.services.recorder.restart(0)
    }

    /// Constants are folded by the backend, so that folding changes no bit.
    fn evaluate(&self, op: &Op, operands: &[(DType, Scalar)]) -> Option<Scalar> {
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

    /// Prepares a program for these arguments and [submits](Prepared::submit) it.
    pub fn submit(&self, program: &Program, arguments: &[Tensor]) -> Result<(Tensors, Completion)> {
        let signatures: Vec<_> = arguments.iter().map(InputSignature::of).collect();
        self.prepare(program, &signatures)?.submit(arguments)
    }

    /// Runs one op at once. The results may have any strides, and may be views of the operands.
    #[inline]
    pub fn run_op(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors> {
        for (argument, operand) in operands.iter().enumerate() {
            check_domain(argument, operand, self.domain())?;
        }
        if matches!(op, Op::Extension(_)) {
            catching(|| self.run_extension(op, operands))
        } else if is_composite(op) || self.lacks(op) || self.may_not_fit(op, operands) {
            let arguments = Vec::from_iter(operands.iter().copied().cloned());
            catching(|| self.run(program_of(op, operands)?.program(), &arguments))
        } else {
            self.run_alone(op, operands)
        }
    }

    /// Runs one op for another backend, which says how its tensors get to the host and back.
    pub fn run_op_for(
        &self,
        op: &Op,
        operands: &[&Tensor],
        to_host: impl Fn(&Tensor) -> Result<Tensor>,
        from_host: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Tensors> {
        let operands = operands.iter().map(|operand| self.upload(&to_host(operand)?));
        let results = self.run_op(op, &Vec::from_iter(&operands.collect::<Result<Vec<_>>>()?))?;
        results.iter().map(|result| from_host(&self.download(result)?)).collect()
    }

    /// Whether it is a statistic that the backend does not compute.
    #[inline]
    fn lacks(&self, op: &Op) -> bool {
        matches!(op, Op::Reduce { op, .. } if op.is_statistic())
            && !self.0.services.backend.computes_statistics()
    }

    /// Whether it is an einsum whose intermediates could be too large in some order.
    #[inline]
    fn may_not_fit(&self, op: &Op, operands: &[&Tensor]) -> bool {
        let (Op::Einsum { equation }, [first, _, _, ..]) = (op, operands) else { return false };
        // Labels are numbered by first appearance.
        let (mut seen, mut bytes) = (0, operands.len() * first.dtype().size());
        let labelled = equation.inputs().iter().zip(operands);
        for (&label, &extent) in labelled.flat_map(|(labels, x)| labels.iter().zip(x.shape())) {
            if label == seen {
                (seen, bytes) = (seen + 1, bytes.saturating_mul(extent));
            }
        }
        bytes > self.memory().limit()
    }

    #[inline]
    fn run_alone(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors> {
        let context = self.0.services.context(None);
        let run = || self.0.services.backend.run_op(op, operands, &context);
        context.perform(Activity::Run, || op.name().into(), run)
    }

    /// Holds an extension to its shape rule, as in a program of that op alone.
    fn run_extension(&self, op: &Op, operands: &[&Tensor]) -> Result<Tensors> {
        let types = Vec::from_iter(operands.iter().map(|&tensor| ValueType::of(tensor)));
        let needed = op.infer(&Vec::from_iter(&types), &mut ShapeContext::default())?;
        let results = self.run_alone(op, operands)?;
        // The program is needed only for run-time extents, and to say what is wrong.
        if !results.iter().map(ValueType::of).eq(needed) {
            let bound = program_of(op, operands)?;
            let program = bound.program();
            let types = Vec::from_iter(operands.iter().map(|x| (x.dtype(), x.shape())));
            let mut sizes = Sizes::of_call(program, &types)?;
            sizes.define(program, &program.instructions()[0], &results)?;
        }
        Ok(results)
    }

    /// Blocks until the device has done all that it was given. A run on a GPU returns as soon as its work is queued,
    /// so a timing should end with this. It does not wait for [submissions](Self::submit) that have yet to start.
    pub fn synchronize(&self) -> Result<()> {
        catching(|| self.0.services.backend.synchronize())
    }

    /// Moves a host tensor into this runtime's domain. One that is there already stays as it is.
    pub fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        self.0.services.upload(tensor)
    }

    /// Moves one of this runtime's tensors to the host. One that is there already stays as it is.
    pub fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.domain() == Domain::HOST {
            return Ok(tensor.clone());
        }
        check_domain(0, tensor, self.domain())?;
        let moved = catching(|| self.0.services.backend.download(tensor, self.memory()))?;
        let bytes = moved.layout().byte_span(moved.dtype())? as u64;
        self.memory().count(|counters| counters.downloaded_bytes += bytes);
        Ok(moved)
    }
}

#[inline]
pub(crate) fn check_domain(argument: usize, tensor: &Tensor, needed: Domain) -> Result<()> {
    let found = tensor.domain();
    if found == needed { Ok(()) } else { Err(Error::Domain { argument, found, needed }) }
}

impl PartialEq for Runtime {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Runtime {}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Runtime({})", self.0.services.backend.name())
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
        f.write_str(self.0.0.services.backend.name())
    }
}

/// The program of one op, for operands of these shapes.
fn program_of(op: &Op, operands: &[&Tensor]) -> Result<BoundProgram> {
    let mut trace = TraceContext::new();
    let inputs =
        operands.iter().map(|x| trace.input(Input::fixed(x.dtype(), x.shape().iter().copied())));
    let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
    let outputs = trace.apply_with(op.clone(), &inputs, Vec::new(), Provenance::default())?;
    Ok(trace.freeze(&outputs)?)
}
