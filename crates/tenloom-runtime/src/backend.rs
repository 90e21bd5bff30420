//! What a device must do to run programs.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use smallvec::SmallVec;
use tenloom_ops::{DimExpr, Op, ShapeContext, ValueType, ValueTypes};
use tenloom_program::{Program, Sizes};
use tenloom_tensor::{Domain, Layout, Tensor, View, ViewMut};

use crate::timeline::{Activity, Recorder};
use crate::{Compiler, Error, Explanation, InputSignature, Memory, Result};

/// The results of an op or a program. One needs no allocation.
pub type Tensors = SmallVec<[Tensor; 1]>;

/// The types of the results of an op that runs alone, or why it cannot run on these operands.
pub fn result_types(op: &Op, operands: &[&Tensor]) -> Result<ValueTypes> {
    let is_symbolic = |size: &DimExpr| size.find_symbol(&mut |_| true).is_some();
    if op.body_count() > 0 || op.sizes().iter().any(|size| is_symbolic(size)) {
        return Err(Error::NeedsProgram { op: op.name().into() });
    }
    let types: SmallVec<[_; 3]> = operands.iter().map(|tensor| ValueType::of(tensor)).collect();
    Ok(op.infer(&types.iter().collect::<SmallVec<[_; 3]>>(), &mut ShapeContext::default())?)
}

/// A way to compute. A [`Runtime`](crate::Runtime) checks a program's arguments for its backend.
pub trait Backend: Send + Sync + 'static {
    /// The name in messages.
    fn name(&self) -> &str;

    /// Whether [`Self::prepare`] takes programs once they are simplified and their composite ops are expanded,
    /// and not as they were traced.
    fn takes_simplified_programs(&self) -> bool {
        true
    }

    /// The compiler of a backend that runs schedules.
    fn compiler(&self) -> Option<&Compiler> {
        None
    }

    /// Whether it runs the reductions that are [statistics](tenloom_ops::ReduceOp::is_statistic), as every schedule
    /// may have them. If not, it gets them as two passes of plain reductions.
    fn computes_statistics(&self) -> bool {
        self.compiler().is_some()
    }

    /// The domain of the tensors that it takes and gives. By default that is the host's.
    fn domain(&self) -> Domain {
        Domain::HOST
    }

    /// The bytes of the device's own memory. By default it has none, and shares the host's.
    fn memory_bytes(&self) -> Option<usize> {
        None
    }

    /// Plans `program` for arguments with these signatures, from which `sizes` were taken.
    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>>;

    /// Runs one op, or fails as [`result_types`] does. A backend that has seen such a call before need
    /// not ask again. The tensors that come back may have any strides.
    fn run_op(&self, op: &Op, operands: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors>;

    /// Blocks until the device has done all that it was given. A backend may return from a run before that, if its
    /// results are safe to pass on and to [download](Self::download).
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Moves a host tensor into the backend's domain. Only a backend with a domain of its own is asked to.
    fn upload(&self, _tensor: &Tensor, _memory: &Memory) -> Result<Tensor> {
        Err(Error::Unsupported { backend: self.name().into(), op: "upload".into() })
    }

    /// The reverse of [`Self::upload`].
    fn download(&self, _tensor: &Tensor, _memory: &Memory) -> Result<Tensor> {
        Err(Error::Unsupported { backend: self.name().into(), op: "download".into() })
    }
}

/// A program that a [`Backend`] has planned.
pub trait Executable: Send + Sync {
    /// Computes the outputs, in row-major order, from arguments that match their signatures.
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors>;

    /// As [`Self::run`], in the caller's memory. The outputs have the right dtypes and shapes, and any strides.
    ///
    /// By default the arguments are copied to row-major tensors, and the results are copied out. A plan that
    /// holds only for its own strides must do better.
    fn run_into(
        &self,
        arguments: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
        context: &RunContext<'_>,
    ) -> Result<()> {
        let copy = |view: &View<'_>| {
            let mut copy =
                context.memory().allocate(view.dtype(), &Layout::row_major(view.shape())?)?;
            copy.view_mut()?.copy_from(view).map(|()| copy)
        };
        let arguments = arguments.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let results = self.run(&Vec::from_iter(&arguments), context)?;
        let mut pairs = outputs.iter_mut().zip(results);
        Ok(pairs.try_for_each(|(output, result)| output.copy_from(&result.view()?))?)
    }

    /// The size of each buffer that a run [allocates](Memory::allocate), as far as that is known before.
    fn buffer_bytes(&self) -> Vec<usize> {
        Vec::new()
    }

    /// The bytes that a run needs at once, on the host or on a device, as far as that is known before.
    fn needed_bytes(&self) -> usize {
        self.buffer_bytes().into_iter().fold(0, usize::saturating_add)
    }

    /// An estimate of the memory that the plan keeps alive, apart from its program. It is asked for often.
    fn retained_bytes(&self) -> usize {
        0
    }

    /// What a run does. By default that is not told.
    fn explain(&self) -> Explanation {
        Explanation::default()
    }

    /// Runs the program, and adds the time that each kernel took to its explanation.
    fn profile(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Explanation> {
        self.run(arguments, context).map(|_| self.explain())
    }
}

/// What a runtime gives its backend for one run.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub(crate) memory: &'a Memory,
    pub(crate) stop: Option<&'a AtomicBool>,
    pub(crate) recorder: Option<&'a Recorder>,
    /// Hears, as often as is cheap, which fraction of a watched run is done.
    pub(crate) progress: Option<&'a (dyn Fn(f64) + Sync)>,
}

impl<'a> RunContext<'a> {
    /// Where results and intermediates come from. What a backend takes elsewhere is outside the budget.
    #[inline]
    pub fn memory(&self) -> &'a Memory {
        self.memory
    }

    /// Fails with [`Error::Cancelled`] once the run has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        let is_cancelled = self.stop.is_some_and(|flag| flag.load(Ordering::Relaxed));
        if is_cancelled { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Adds a kernel that ends now to the timeline, if there is one.
    pub fn record_kernel(&self, name: &str, start: Instant) {
        if let Some(recorder) = self.recorder {
            recorder.record(Activity::Kernel, name.into(), start, None);
        }
    }
}

impl fmt::Debug for RunContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunContext").field("memory", self.memory).finish_non_exhaustive()
    }
}
