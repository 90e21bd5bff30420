//! Dispatches that are ready to run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenloom_runtime::planning::SegmentPlan;
use tenloom_runtime::{Explanation, InputSignature, Kernel, Memory, RunContext, Tensors};
use tenloom_tensor::{Layout, Tensor};

use crate::Outcome;
use crate::place::{Place, Source};
use crate::queue::{BATCH, Buffer, Launch, Pipeline, Queue};
use crate::shader::Dispatch;
use crate::transfer::buffer_of;

pub(crate) struct Step {
    pub pipeline: Arc<Pipeline>,
    pub dispatch: Dispatch,
    pub kernel: Kernel,
}

pub(crate) struct Schedule {
    pub queue: Arc<Queue>,
    pub arguments: Vec<InputSignature>,
    /// For each buffer. Each argument has the slot of its own number.
    pub slot_of: Vec<usize>,
    /// The bytes of the slots after those.
    pub slots: Vec<usize>,
    pub steps: Vec<Step>,
    /// Each is in a buffer.
    pub results: Vec<Place>,
}

/// The memory of one run.
struct Frame {
    slots: Vec<Buffer>,
    /// How much further on than planned each argument lies.
    shifts: Vec<usize>,
}

impl Frame {
    fn shift(&self, buffer: usize) -> usize {
        self.shifts.get(buffer).copied().unwrap_or(0)
    }
}

impl Schedule {
    /// Queues every step, and gives results that are safe to use at once.
    pub(crate) fn enqueue(&self, arguments: &[&Tensor], memory: &Memory) -> Outcome<Tensors> {
        let frame = self.frame(arguments, memory)?;
        self.steps.chunks(BATCH).try_for_each(|steps| self.launch(steps, &frame))?;
        self.tensors(&frame)
    }

    /// Waits for each step, to tell how long it took.
    fn watch(
        &self,
        arguments: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Outcome<(Tensors, Vec<Duration>)> {
        let (frame, mut times) = (self.frame(arguments, context.memory())?, Vec::new());
        self.queue.wait()?;
        for step in &self.steps {
            context.check_cancelled()?;
            let start = Instant::now();
            self.launch(std::slice::from_ref(step), &frame)?;
            self.queue.wait()?;
            times.push(start.elapsed());
            context.record_kernel(&step.kernel.name, start);
            context
                .progress()
                .inspect(|progress| progress(times.len() as f64 / self.steps.len() as f64));
        }
        Ok((self.tensors(&frame)?, times))
    }

    fn frame(&self, arguments: &[&Tensor], memory: &Memory) -> Outcome<Frame> {
        let given = arguments.iter().map(|tensor| buffer_of(tensor).cloned());
        let slots = given.chain(self.slots.iter().map(|&bytes| self.queue.allocate(bytes, memory)));
        let shift = |(given, planned): (&&Tensor, &InputSignature)| {
            given.layout().offset().saturating_sub(planned.layout().offset())
        };
        Ok(Frame {
            slots: slots.collect::<Outcome<_>>()?,
            shifts: arguments.iter().zip(&self.arguments).map(shift).collect(),
        })
    }

    fn launch(&self, steps: &[Step], frame: &Frame) -> Outcome<()> {
        let launches = steps.iter().map(|Step { pipeline, dispatch, .. }| {
            let mut parameters = dispatch.parameters.clone();
            dispatch.positions.iter().for_each(|&(parameter, buffer)| {
                parameters[parameter] += frame.shift(buffer) as u32
            });
            let buffers = dispatch
                .bindings
                .iter()
                .map(|binding| &frame.slots[self.slot_of[binding.buffer]])
                .collect();
            Launch { pipeline, parameters, buffers, workgroups: dispatch.workgroups }
        });
        self.queue.launch(&Vec::from_iter(launches))
    }

    fn tensors(&self, frame: &Frame) -> Outcome<Tensors> {
        let tensor = |result: &Place| {
            let Source::Buffer(buffer) = result.source else {
                unreachable!("results are given buffers")
            };
            let layout = Layout::new(
                result.shape(),
                result.strides(),
                result.layout.offset() + frame.shift(buffer),
            )?;
            Ok(Tensor::on_device(
                self.queue.domain,
                result.dtype,
                layout,
                frame.slots[self.slot_of[buffer]].clone(),
            )?)
        };
        self.results.iter().map(tensor).collect()
    }
}

impl SegmentPlan for Schedule {
    fn accepts(&self, inputs: &[&Tensor]) -> bool {
        self.arguments.len() == inputs.len()
            && self.arguments.iter().zip(inputs).all(|(planned, given)| planned.matches(given))
    }

    fn results(&self) -> Vec<InputSignature> {
        let signature = |result: &Place| {
            InputSignature::new(result.dtype, &result.layout).with_domain(self.queue.domain)
        };
        self.results.iter().map(signature).collect()
    }

    fn run(&self, inputs: &[&Tensor], context: &RunContext<'_>) -> Outcome<Tensors> {
        if context.is_recording() || context.progress().is_some() {
            return Ok(self.watch(inputs, context)?.0);
        }
        let frame = self.frame(inputs, context.memory())?;
        for steps in self.steps.chunks(BATCH) {
            context.check_cancelled()?;
            self.launch(steps, &frame)?;
        }
        self.tensors(&frame)
    }

    fn profile(
        &self,
        inputs: &[&Tensor],
        context: &RunContext<'_>,
    ) -> Outcome<(Tensors, Vec<Kernel>)> {
        let ((results, times), mut kernels) =
            (self.watch(inputs, context)?, self.explain().kernels);
        kernels.iter_mut().zip(times).for_each(|(kernel, time)| kernel.time = Some(time));
        Ok((results, kernels))
    }

    fn explain(&self) -> Explanation {
        let mut explanation = Explanation::default();
        explanation.kernels.extend(self.steps.iter().map(|step| step.kernel.clone()));
        explanation.peak_bytes = self.slots.iter().sum();
        explanation
    }

    fn retained_bytes(&self) -> usize {
        let of_step = |Step { dispatch, kernel, .. }: &Step| {
            size_of::<Step>()
                + size_of_val(&*dispatch.parameters)
                + size_of_val(&*kernel.inputs)
                + size_of_val(&*kernel.outputs)
        };
        size_of_val(&*self.slot_of) + self.steps.iter().map(of_step).sum::<usize>()
    }
}
