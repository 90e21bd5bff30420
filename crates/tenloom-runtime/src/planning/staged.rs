//! Running a program stage by stage, with the host in charge between the stages.

mod block;
mod control;

use std::fmt;

use tenloom_ops::Op;
use tenloom_program::{Instruction, Program, Provenance, Sizes};
use tenloom_tensor::{DType, Tensor};

use super::Segment;
use crate::{Executable, Explanation, InputSignature, Kernel, Result, RunContext, Tensors};
use block::{Block, Call, Profile};

/// What a backend does for a [`StagedProgram`], which itself drives the loops and branches that run alone.
pub trait Stager: Send + Sync + 'static {
    /// A segment that is ready to run.
    type Plan: SegmentPlan;

    /// Whether a [static](super::is_static) instruction must stay out of segments.
    fn runs_alone(&self, _program: &Program, _instruction: &Instruction) -> bool {
        false
    }

    /// What an explanation calls an instruction that runs alone.
    fn describe(&self, _program: &Program, instruction: &Instruction) -> String {
        instruction.op().name().into()
    }

    /// Plans a segment for inputs of these signatures.
    fn plan(
        &self,
        program: &Program,
        segment: &Segment,
        inputs: &[InputSignature],
        sizes: &Sizes,
    ) -> Result<Self::Plan>;

    /// Runs an op that has no bodies, and whose sizes are numbers.
    fn run_alone(
        &self,
        op: &Op,
        operands: &[&Tensor],
        provenance: &Provenance,
        context: &RunContext<'_>,
    ) -> Result<Tensors>;

    /// Reads a `bool` of rank 0.
    fn is_true(&self, flag: &Tensor, context: &RunContext<'_>) -> Result<bool>;

    /// A row-major tensor of any values, for [`Self::write_row`] to fill.
    fn allocate(&self, dtype: DType, shape: &[usize], context: &RunContext<'_>) -> Result<Tensor>;

    /// Sets the elements of `stack` whose first index is `row`.
    fn write_row(
        &self,
        stack: &mut Tensor,
        row: usize,
        values: &Tensor,
        context: &RunContext<'_>,
    ) -> Result<()>;

    /// An [`Op::DynamicUpdateSlice`], in place if nothing else has the target.
    fn update(
        &self,
        target: Tensor,
        update: &Tensor,
        starts: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Result<Tensor>;

    /// The tensor as a program must give it: in row-major order.
    fn deliver(&self, output: Tensor, context: &RunContext<'_>) -> Result<Tensor>;
}

/// A [`Segment`] that a [`Stager`] has planned.
pub trait SegmentPlan: Send + Sync {
    /// Whether these have the signatures that were planned for.
    fn accepts(&self, inputs: &[&Tensor]) -> bool;

    /// The signatures of the outputs.
    fn results(&self) -> Vec<InputSignature>;

    /// Computes the outputs, with any strides.
    fn run(&self, inputs: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors>;

    /// As [`Self::run`], and gives the kernels with their times.
    fn profile(
        &self,
        inputs: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Result<(Tensors, Vec<Kernel>)>;

    /// What a run does.
    fn explain(&self) -> Explanation;

    /// An estimate of the memory that the plan keeps alive.
    fn retained_bytes(&self) -> usize;
}

/// A program with a plan for each of its [segments](super::Segment).
pub struct StagedProgram<S: Stager> {
    stager: S,
    block: Block<S>,
    sizes: Sizes,
}

impl<S: Stager> StagedProgram<S> {
    /// Plans each segment whose inputs' layouts follow from the arguments'. The others are planned when
    /// they run, once for each set of sizes and layouts.
    pub fn new(
        stager: S,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Self> {
        let block = Block::new(&stager, program, |_| false);
        block.plan_ahead(&stager, arguments, &sizes)?;
        Ok(Self { stager, block, sizes })
    }

    fn call(
        &self,
        arguments: &[&Tensor],
        context: RunContext<'_>,
        profile: Option<&mut Profile>,
    ) -> Result<Tensors> {
        let mut call = Call { stager: &self.stager, sizes: self.sizes.clone(), context, profile };
        let outputs = self.block.run(arguments.iter().copied().cloned(), &mut call)?;
        outputs.into_iter().map(|output| self.stager.deliver(output, &context)).collect()
    }

    fn explanation(&self, profile: &mut Profile) -> Explanation {
        let mut explanation = Explanation::default();
        self.block.explain(&self.stager, 0, profile, &mut explanation);
        explanation
    }
}

impl<S: Stager> Executable for StagedProgram<S> {
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        self.call(arguments, *context, None)
    }

    fn retained_bytes(&self) -> usize {
        size_of::<Self>() + self.block.retained_bytes()
    }

    fn explain(&self) -> Explanation {
        self.explanation(&mut Profile::default())
    }

    fn profile(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Explanation> {
        let mut profile = Profile::default();
        self.call(arguments, *context, Some(&mut profile))?;
        Ok(self.explanation(&mut profile))
    }
}

impl<S: Stager> fmt::Debug for StagedProgram<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StagedProgram").finish_non_exhaustive()
    }
}
