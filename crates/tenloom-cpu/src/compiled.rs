//! Instructions that have become one schedule.

use std::sync::OnceLock;

use tenloom_kernels as kernels;
use tenloom_kernels::schedule::{Schedule, StepReport, Watch};
use tenloom_program::{Program, Provenance, Sizes};
use tenloom_runtime::planning::{Segment, SegmentPlan};
use tenloom_runtime::{
    Error, Executable, Explanation, InputSignature, Kernel, Result, RunContext, Tensors,
};
use tenloom_tensor::{Tensor, View, ViewMut};

use crate::memory::Supply;
use crate::{Failure, lower};

#[derive(Debug)]
pub(crate) struct Compiled {
    pub schedule: Schedule,
    /// The message of each of the schedule's requirements.
    checks: Vec<(String, Provenance)>,
    retained_bytes: OnceLock<usize>,
}

impl Compiled {
    pub(crate) fn new(schedule: Schedule, checks: Vec<(String, Provenance)>) -> Self {
        Self { schedule, checks, retained_bytes: OnceLock::new() }
    }

    #[inline]
    fn watched<T>(
        &self,
        context: &RunContext<'_>,
        run: impl FnOnce(&Supply<'_>, &mut Watch<'_>) -> kernels::Result<T>,
    ) -> Result<T> {
        let (mut shares, mut done) = (None, 0.0);
        let mut record = |step: usize, start| {
            if context.is_recording() {
                context.record_kernel(&self.schedule.step_name(step).unwrap_or_default(), start);
            }
            if let Some(progress) = context.progress() {
                done += shares.get_or_insert_with(|| self.schedule.step_shares())[step];
                progress(done);
            }
        };
        let mut watch = context
            .stop_flag()
            .map_or_else(Watch::default, |flag| Watch::default().stopped_by(flag));
        if context.is_recording() || context.progress().is_some() {
            watch = watch.timed_by(&mut record);
        }
        run(&Supply::new(context.memory(), &self.schedule)?, &mut watch)
            .map_err(|error| self.translate(error))
    }

    fn explanation(&self, kernels: Vec<Kernel>) -> Explanation {
        let mut explanation = Explanation::default();
        (explanation.kernels, explanation.peak_bytes) = (kernels, self.schedule.peak_bytes());
        explanation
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

impl SegmentPlan for Compiled {
    fn accepts(&self, inputs: &[&Tensor]) -> bool {
        self.schedule.accepts(inputs)
    }

    fn results(&self) -> Vec<InputSignature> {
        self.schedule.results().map(|(dtype, layout)| InputSignature::new(dtype, layout)).collect()
    }

    #[inline]
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        self.watched(context, |supply, watch| self.schedule.run_watched(arguments, supply, watch))
    }

    fn profile(
        &self,
        arguments: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Result<(Tensors, Vec<Kernel>)> {
        let (results, steps) =
            self.watched(context, |supply, _| self.schedule.profile(arguments, supply))?;
        Ok((results, steps.into_iter().map(kernel).collect()))
    }

    fn retained_bytes(&self) -> usize {
        *self.retained_bytes.get_or_init(|| {
            let messages = self.checks.iter().map(|check| size_of_val(check) + check.0.len());
            self.schedule.retained_bytes() + messages.sum::<usize>()
        })
    }

    fn explain(&self) -> Explanation {
        self.explanation(self.schedule.report().into_iter().map(kernel).collect())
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

/// A program that is one schedule.
pub(crate) struct StaticProgram(Compiled);

impl StaticProgram {
    pub(crate) fn new(
        program: &Program,
        arguments: &[InputSignature],
        sizes: &Sizes,
    ) -> Result<Self> {
        let whole = Segment::whole(program);
        Ok(Self(lower::segment(program, &whole, arguments, sizes, lower::Results::RowMajor)?))
    }
}

impl Executable for StaticProgram {
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        self.0.run(arguments, context)
    }

    fn run_into(
        &self,
        arguments: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
        context: &RunContext<'_>,
    ) -> Result<()> {
        self.0.watched(context, |supply, watch| {
            self.0.schedule.run_into(arguments, outputs, supply, watch)
        })
    }

    fn buffer_bytes(&self) -> Vec<usize> {
        self.0.schedule.buffer_bytes().collect()
    }

    fn retained_bytes(&self) -> usize {
        self.0.retained_bytes()
    }

    fn explain(&self) -> Explanation {
        self.0.explain()
    }

    fn profile(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Explanation> {
        Ok(self.0.explanation(self.0.profile(arguments, context)?.1))
    }
}
