//! A schedule with the dispatches of each step.

mod run;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tenloom_runtime::{Followed, Kernel, Linked, Memory, Tensors};
use tenloom_schedule::{Role, Schedule, Watch};
use tenloom_tensor::{Layout, Tensor};

use self::run::Run;
use crate::Outcome;
use crate::encoder::{self, Encoder};
use crate::queue::{Queue, is_unshared};

pub(crate) struct GpuSchedule {
    queue: Arc<Queue>,
    followed: Followed,
    /// The dispatches of each step.
    kernels: Vec<Vec<encoder::Kernel>>,
    /// The bytes of each device buffer that a run takes, after those of its arguments.
    allocations: Vec<usize>,
    /// For each of the schedule's buffers and then each of a step's own, the number of its device buffer.
    device_buffers: Vec<usize>,
}

impl GpuSchedule {
    pub(crate) fn new(queue: &Arc<Queue>, schedule: Schedule) -> Outcome<Self> {
        let (adapter, given) = (&queue.adapter, schedule.arguments().len());
        let mut allocations = Vec::new();
        let mut device_buffers = Vec::from_iter(0..schedule.buffers().len());
        for (dtype, layout) in schedule.allocations() {
            allocations.push(adapter.bytes_for(*dtype, layout)?);
        }
        // Scratch buffers that have one offset in the arena share a device buffer.
        let mut at_offset = BTreeMap::new();
        for view in schedule.steps().iter().flat_map(|step| step.outputs.iter().chain(&step.inputs))
        {
            let buffer = &schedule.buffers()[view.buffer.0];
            match buffer.role {
                Role::Result(number) => device_buffers[view.buffer.0] = given + number,
                Role::Scratch(offset) => {
                    // If it is too large, the view's shape says more than the buffer's length.
                    adapter.bytes_for(view.dtype, &view.without_repeats()?.layout)?;
                    let whole = Layout::row_major(&[buffer.bytes / buffer.dtype.size()])?;
                    let number = *at_offset.entry(offset).or_insert(allocations.len());
                    grow(&mut allocations, number, adapter.bytes_for(buffer.dtype, &whole)?);
                    device_buffers[view.buffer.0] = given + number;
                }
                _ => {}
            }
        }

        // The steps run in order, so they share the buffers that each takes for itself.
        let (first_own, mut kernels) = (allocations.len(), Vec::new());
        for step in schedule.steps() {
            let mut encoder = Encoder::new(queue, &schedule);
            encoder.step(step)?;
            for (number, bytes) in (first_own..).zip(encoder.workspace) {
                grow(&mut allocations, number, bytes);
            }
            kernels.push(encoder.kernels);
        }
        device_buffers.extend(given + first_own..given + allocations.len());
        let (queue, followed) = (queue.clone(), Followed::new(schedule));
        Ok(Self { queue, followed, kernels, allocations, device_buffers })
    }
}

/// Makes an allocation, which may be the next one, at least so large.
fn grow(allocations: &mut Vec<usize>, number: usize, bytes: usize) {
    allocations.resize(allocations.len().max(number + 1), 0);
    allocations[number] = allocations[number].max(bytes);
}

impl Linked for GpuSchedule {
    fn schedule(&self) -> &Schedule {
        self.followed.schedule()
    }

    /// Returns once the work is queued, with results that are safe to use at once.
    fn run(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        memory: &Memory,
        watch: &mut Watch<'_>,
    ) -> Outcome<Tensors> {
        if !outputs.iter_mut().all(is_unshared) {
            return Err(tenloom_tensor::Error::Shared.into());
        }
        let arguments = Vec::from_iter(inputs.iter().copied().chain(&*outputs));
        Run::new(self, &arguments, memory)?.all(watch)
    }

    fn kernels(&self, times: &[Duration]) -> Vec<Kernel> {
        let names = |step: usize| self.kernels[step].iter().map(|kernel| kernel.name.clone());
        self.schedule().report_launches(times, names)
    }

    fn peak_bytes(&self) -> usize {
        self.allocations.iter().sum()
    }
}
