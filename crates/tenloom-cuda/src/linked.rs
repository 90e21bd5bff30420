//! A schedule with the commands of each step, and their loaded kernels.

mod replay;
mod run;

use std::sync::Arc;
use std::time::Duration;

use tenloom_runtime::{Followed, Kernel, Linked, Memory, Tensors};
use tenloom_schedule::{Schedule, Watch};
use tenloom_tensor::Tensor;

use self::replay::Replays;
use self::run::Run;
use crate::Outcome;
use crate::command::{Command, Commands};
use crate::device::{Device, is_unshared};
use crate::driver::Function;
use crate::encoder::{ALIGNMENT, Abilities, encode};

pub(crate) struct CudaSchedule {
    device: Arc<Device>,
    followed: Followed,
    commands: Vec<Vec<Command>>,
    /// The kernel of each module.
    functions: Vec<Function>,
    /// One allocation holds the arena, and from this byte on the workspace.
    workspace_start: usize,
    scratch_bytes: usize,
    replays: Replays,
}

impl CudaSchedule {
    pub(crate) fn new(
        device: &Arc<Device>,
        schedule: Schedule,
        abilities: Abilities<'_>,
    ) -> Outcome<Self> {
        let Commands { of_steps, modules, workspace_bytes } = encode(&schedule, abilities)?;
        let workspace_start = schedule.arena_bytes().next_multiple_of(ALIGNMENT);
        Ok(Self {
            device: device.clone(),
            followed: Followed::new(schedule),
            commands: of_steps,
            functions: device.load_all(&modules)?,
            workspace_start,
            scratch_bytes: workspace_start.saturating_add(workspace_bytes),
            replays: Replays::default(),
        })
    }
}

impl Linked for CudaSchedule {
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
        Run::new(self, &Vec::from_iter(inputs.iter().copied().chain(&*outputs)), memory)?.all(watch)
    }

    fn kernels(&self, times: &[Duration]) -> Vec<Kernel> {
        self.schedule()
            .report_launches(times, |step| self.commands[step].iter().flat_map(Command::names))
    }

    /// Without what the libraries ask for as they run.
    fn peak_bytes(&self) -> usize {
        let results = self
            .schedule()
            .allocations()
            .iter()
            .map(|(dtype, layout)| layout.span().saturating_mul(dtype.size()));
        results.fold(self.scratch_bytes, usize::saturating_add)
    }
}
