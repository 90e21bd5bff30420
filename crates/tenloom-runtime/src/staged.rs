//! Running a program stage by stage, where the host must step in to find a size or to run an op.

mod block;
mod control;
mod stages;

use tenloom_program::{Program, Sizes};
use tenloom_tensor::Tensor;

use self::block::{Block, Call, Profile};
pub(crate) use self::stages::Segment;
use crate::{Compiler, Executable, Explanation, InputSignature, Result, RunContext, Tensors};

/// A program with a schedule for each of its [segments](Segment).
pub(crate) struct StagedProgram {
    compiler: Compiler,
    block: Block,
    sizes: Sizes,
}

impl StagedProgram {
    /// Plans each segment whose inputs' layouts follow from the arguments'. The others are planned when
    /// they run, once for each set of sizes and layouts.
    pub(crate) fn new(
        compiler: Compiler,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Self> {
        let block = Block::new(&compiler, program, |_| false)?;
        block.plan_ahead(&compiler, arguments, &sizes)?;
        Ok(Self { compiler, block, sizes })
    }

    fn call(
        &self,
        arguments: &[&Tensor],
        context: RunContext<'_>,
        profile: Option<&mut Profile>,
    ) -> Result<Tensors> {
        let mut call =
            Call { compiler: &self.compiler, sizes: self.sizes.clone(), context, profile };
        let row_major = |output: Tensor| match output.layout().is_row_major() {
            true => Ok(output),
            false => self.compiler.dense_copy(&output, context.memory()),
        };
        let outputs = self.block.run(arguments.iter().copied().cloned(), &mut call)?;
        outputs.into_iter().map(row_major).collect()
    }

    fn explanation(&self, profile: &mut Profile) -> Explanation {
        let mut explanation = Explanation::default();
        self.block.explain(0, profile, &mut explanation);
        explanation
    }
}

impl Executable for StagedProgram {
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
