//! Instructions that have become one schedule.

use tenloom_kernels::{self as kernels, Schedule, StepReport};
use tenloom_program::{Program, Provenance, Sizes};
use tenloom_runtime::planning::Segment;
use tenloom_runtime::{Error, Executable, Explanation, InputSignature, Kernel, Result, Tensors};
use tenloom_tensor::Tensor;

use crate::pool::Pool;
use crate::{Failure, lower};

#[derive(Debug)]
pub(crate) struct Compiled {
    pub schedule: Schedule,
    /// The message of each of the schedule's requirements.
    pub checks: Vec<(String, Provenance)>,
}

impl Compiled {
    #[inline]
    pub(crate) fn run(&self, arguments: &[&Tensor], pool: &Pool) -> Result<Tensors> {
        self.schedule.run(arguments, pool).map_err(|error| self.translate(error))
    }

    pub(crate) fn profile(
        &self,
        arguments: &[&Tensor],
        pool: &Pool,
    ) -> Result<(Tensors, Vec<Kernel>)> {
        let (results, steps) =
            self.schedule.profile(arguments, pool).map_err(|error| self.translate(error))?;
        Ok((results, steps.into_iter().map(kernel).collect()))
    }

    pub(crate) fn kernels(&self) -> Vec<Kernel> {
        self.schedule.report().into_iter().map(kernel).collect()
    }

    #[cold]
    fn translate(&self, error: kernels::Error) -> Error {
        match error {
            kernels::Error::Requirement { number, shown } => {
                Error::failed_check(&self.checks[number].0, &shown, &self.checks[number].1)
            }
            error => Failure::from(error).into(),
        }
    }
}

fn kernel(step: StepReport) -> Kernel {
    let mut kernel = Kernel::default();
    StepReport {
        name: kernel.name,
        depth: kernel.depth,
        inputs: kernel.inputs,
        outputs: kernel.outputs,
        flops: kernel.flops,
        time: kernel.time,
        ..
    } = step;
    kernel
}

pub(crate) fn explanation(kernels: Vec<Kernel>, peak_bytes: usize) -> Explanation {
    let mut explanation = Explanation::default();
    (explanation.kernels, explanation.peak_bytes) = (kernels, peak_bytes);
    explanation
}

/// A program that is one schedule.
pub(crate) struct StaticProgram {
    compiled: Compiled,
    pool: Pool,
}

impl StaticProgram {
    pub(crate) fn new(
        program: &Program,
        arguments: &[InputSignature],
        sizes: &Sizes,
        pool: Pool,
    ) -> Result<Self> {
        let whole = Segment::whole(program);
        Ok(Self {
            compiled: lower::segment(program, &whole, arguments, sizes, lower::Results::RowMajor)?,
            pool,
        })
    }
}

impl Executable for StaticProgram {
    fn run(&self, arguments: &[&Tensor]) -> Result<Tensors> {
        self.compiled.run(arguments, &self.pool)
    }

    fn explain(&self) -> Explanation {
        explanation(self.compiled.kernels(), self.compiled.schedule.peak_bytes())
    }

    fn profile(&self, arguments: &[&Tensor]) -> Result<Explanation> {
        Ok(explanation(
            self.compiled.profile(arguments, &self.pool)?.1,
            self.compiled.schedule.peak_bytes(),
        ))
    }
}
