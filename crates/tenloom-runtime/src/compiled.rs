//! Instructions that have become one schedule.

use std::time::{Duration, Instant};

use tenloom_program::{Program, Sizes};
use tenloom_schedule::{BufferView, Watch};
use tenloom_tensor::{Tensor, View, ViewMut};

use crate::footprint::schedule_bytes;
use crate::lower::{Results, lower};
use crate::origins::Origins;
use crate::staged::Segment;
use crate::{
    CodeGenerator, Executable, Explanation, InputSignature, Linked, Result, RunContext, Tensors,
};

pub(crate) struct Compiled {
    linked: Box<dyn Linked>,
    origins: Origins,
    retained_bytes: usize,
}

impl Compiled {
    pub(crate) fn new(
        generator: &dyn CodeGenerator,
        instructions: (&Program, &Segment),
        inputs: &[InputSignature],
        sizes: &Sizes,
        results: Results,
    ) -> Result<Self> {
        let (schedule, origins) = lower(generator.target(), instructions, inputs, sizes, results)?;
        let retained_bytes = schedule_bytes(&schedule) + origins.retained_bytes();
        Ok(Self { linked: generator.link(schedule)?, origins, retained_bytes })
    }

    /// Whether these have the signatures that were planned for.
    pub(crate) fn accepts(&self, inputs: &[&Tensor]) -> bool {
        let schedule = self.linked.schedule();
        inputs.iter().enumerate().all(|(number, input)| schedule.accepts(number, input))
    }

    pub(crate) fn results(&self) -> &[BufferView] {
        self.linked.schedule().results()
    }

    /// Runs, and explains the run with the time of each step.
    pub(crate) fn timed(
        &self,
        inputs: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Result<(Tensors, Explanation)> {
        let mut times = vec![Duration::ZERO; self.linked.schedule().steps().len()];
        let mut timer = |step: usize, start: Instant| times[step] += start.elapsed();
        let watch = &mut Watch::default().timed_by(&mut timer);
        let results = self.linked.run(inputs, &mut [], context.memory(), watch);
        Ok((results.map_err(|error| self.origins.explain(error))?, self.explanation(&times)))
    }

    fn explanation(&self, times: &[Duration]) -> Explanation {
        let (kernels, peak_bytes) = (self.linked.kernels(times), self.linked.peak_bytes());
        Explanation {
            kernels,
            peak_bytes,
            schedules: vec![self.linked.schedule().clone()],
            unplanned_ops: 0,
        }
    }

    /// Connects a run to its context's cancellation, timeline and progress.
    #[inline]
    fn watched<T>(
        &self,
        context: &RunContext<'_>,
        run: impl FnOnce(&mut Watch<'_>) -> Result<T>,
    ) -> Result<T> {
        let (mut shares, mut done) = (None, 0.0);
        let mut record = |step: usize, start| {
            let schedule = self.linked.schedule();
            if context.recorder.is_some() {
                context.record_kernel(&schedule.steps()[step].name().unwrap_or_default(), start);
            }
            if let Some(progress) = context.progress {
                done += shares.get_or_insert_with(|| schedule.step_shares())[step];
                progress(done);
            }
        };
        let mut watch =
            context.stop.map_or_else(Watch::default, |flag| Watch::default().stopped_by(flag));
        if context.recorder.is_some() || context.progress.is_some() {
            watch = watch.timed_by(&mut record);
        }
        run(&mut watch).map_err(|error| self.origins.explain(error))
    }
}

impl Executable for Compiled {
    #[inline]
    fn run(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        self.watched(context, |watch| self.linked.run(arguments, &mut [], context.memory(), watch))
    }

    fn run_into(
        &self,
        arguments: &[View<'_>],
        outputs: &mut [ViewMut<'_>],
        context: &RunContext<'_>,
    ) -> Result<()> {
        self.watched(context, |watch| {
            self.linked.run_into(arguments, outputs, context.memory(), watch)
        })
    }

    fn buffer_bytes(&self) -> Vec<usize> {
        self.linked.buffer_bytes()
    }

    fn needed_bytes(&self) -> usize {
        let on_host = self.buffer_bytes().into_iter().fold(0, usize::saturating_add);
        on_host.max(self.linked.peak_bytes())
    }

    fn retained_bytes(&self) -> usize {
        self.retained_bytes
    }

    fn explain(&self) -> Explanation {
        self.explanation(&[])
    }

    fn profile(&self, arguments: &[&Tensor], context: &RunContext<'_>) -> Result<Explanation> {
        Ok(self.timed(arguments, context)?.1)
    }
}
