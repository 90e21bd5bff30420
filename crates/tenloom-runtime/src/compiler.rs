//! What a backend that runs schedules supplies, and what it gets in return.

mod eager;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_program::{Instruction, Program, Sizes};
use tenloom_schedule::{Kernel, Schedule, Target, Watch};
use tenloom_tensor::{DType, Layout, Scalar, Tensor, View, ViewMut};

use self::eager::EagerCache;
use crate::compiled::Compiled;
use crate::lower::Results;
use crate::staged::{Segment, StagedProgram};
use crate::{Error, Executable, InputSignature, Memory, Result, Tensors};

/// A device's part in compiling: its costs, and its code for each kind of step. It fuses and plans nothing.
pub trait CodeGenerator: Send + Sync + 'static {
    /// What the device's code can do, and what that costs.
    fn target(&self) -> &dyn Target;

    /// Where an op without sub-programs runs, whose operands and results have these dtypes; or why it cannot run.
    fn site(&self, op: &Op, dtypes: &[DType]) -> Result<Site>;

    /// Makes the code for each step of a schedule that was built for [`Self::target`].
    fn link(&self, schedule: Schedule) -> Result<Box<dyn Linked>>;

    /// Runs an op whose [site](Self::site) is the host, on tensors of the device.
    fn run_on_host(&self, op: &Op, operands: &[&Tensor], memory: &Memory) -> Result<Tensors>;

    /// A tensor of any values that shares its memory with no other.
    fn allocate(&self, dtype: DType, layout: &Layout, memory: &Memory) -> Result<Tensor>;

    /// Whether nothing else has the tensor's memory, so that it can be an output of a run.
    fn is_unshared(&self, tensor: &mut Tensor) -> bool;

    /// Waits for a tensor of rank 0, and gives its value.
    fn read_scalar(&self, tensor: &Tensor, memory: &Memory) -> Result<Scalar>;
}

/// Where an op runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// In a schedule.
    Schedule,
    /// Between schedules, as an extension op does.
    Extension,
    /// Between schedules, on a copy of its operands in the host's memory.
    HostFallback,
}

/// A schedule with a device's code for its steps.
pub trait Linked: Send + Sync {
    /// The schedule.
    fn schedule(&self) -> &Schedule;

    /// Gives the schedule's results. The outputs must be [unshared](CodeGenerator::is_unshared).
    fn run(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        memory: &Memory,
        watch: &mut Watch<'_>,
    ) -> Result<Tensors>;

    /// As [`Self::run`], from and into the caller's own host memory. A device with memory of its own cannot.
    fn run_into(
        &self,
        _inputs: &[View<'_>],
        _results: &mut [ViewMut<'_>],
        _memory: &Memory,
        _watch: &mut Watch<'_>,
    ) -> Result<()> {
        Err(Error::Backend("a device cannot run on views of the host's memory".into()))
    }

    /// The kernels of a run. `times` may have the time of each step.
    fn kernels(&self, times: &[Duration]) -> Vec<Kernel> {
        self.schedule().report(times)
    }

    /// The bytes of a run's results and intermediates.
    fn peak_bytes(&self) -> usize;

    /// See [`Executable::buffer_bytes`].
    fn buffer_bytes(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// Prepares programs and runs ops for a [`CodeGenerator`], which is most of what a [`Backend`](crate::Backend) must do.
/// Clones share the generator.
#[derive(Clone)]
pub struct Compiler(Arc<Shared<dyn CodeGenerator>>);

struct Shared<G: ?Sized> {
    eager: EagerCache,
    generator: G,
}

impl Compiler {
    /// The compiler for one device.
    pub fn new(generator: impl CodeGenerator) -> Self {
        Self(Arc::new(Shared { eager: EagerCache::default(), generator }))
    }

    /// The device's part.
    #[inline]
    pub fn generator(&self) -> &dyn CodeGenerator {
        &self.0.generator
    }

    /// As [`Backend::prepare`](crate::Backend::prepare). A program becomes one schedule, loops and branches included,
    /// unless the host must step in to find a size or to run an op. It then becomes a schedule for each stage.
    pub fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        if !self.can_schedule_all(program)? {
            return Ok(Box::new(StagedProgram::new(self.clone(), program, arguments, sizes)?));
        }
        let whole = (program, &Segment::whole(program));
        Ok(Box::new(Compiled::new(self.generator(), whole, arguments, &sizes, Results::RowMajor)?))
    }

    /// Whether an instruction can be part of a schedule. One with an op that can run nowhere is an error, even if
    /// that is in a branch which might never be taken.
    pub(crate) fn can_schedule(
        &self,
        program: &Program,
        instruction: &Instruction,
    ) -> Result<bool> {
        let (op, operands) = (instruction.op(), instruction.operands().len());
        // An error can carry only tensors that outlive the schedule's run.
        let mut can = instruction.symbols().is_empty()
            && !matches!(op, Op::Truncate { .. })
            && op.checked_operands(operands) == operands;
        for body in instruction.bodies().iter().map(|body| body.program()) {
            can &= self.can_schedule_all(body)?
                && body.input_symbols().is_empty()
                && body.guards().is_empty();
        }
        Ok(self.site(program, instruction)? == Site::Schedule && can)
    }

    fn can_schedule_all(&self, program: &Program) -> Result<bool> {
        let mut instructions = program.instructions().iter();
        instructions.try_fold(true, |all, it| Ok(self.can_schedule(program, it)? && all))
    }

    pub(crate) fn site(&self, program: &Program, instruction: &Instruction) -> Result<Site> {
        if !instruction.bodies().is_empty() {
            return Ok(Site::Schedule);
        }
        let types =
            instruction.uses().chain(instruction.results()).map(|it| program.value_type(it));
        let dtypes = types.map(|of| Ok(of?.dtype())).collect::<Result<SmallVec<[_; 4]>>>()?;
        self.site_of_op(instruction.op(), &dtypes)
    }

    /// The operands of a check or a truncation are only read back, which works for any dtype.
    fn site_of_op(&self, op: &Op, dtypes: &[DType]) -> Result<Site> {
        match op {
            Op::Check { .. } | Op::Truncate { .. } => Ok(Site::Schedule),
            _ => self.generator().site(op, dtypes),
        }
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").finish_non_exhaustive()
    }
}
