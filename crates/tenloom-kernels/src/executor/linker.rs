//! From a schedule's steps to tasks over a table of addresses.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_schedule::{BufferId, BufferView, Control, Role, Schedule, Step, Watch, Work};
use tenloom_tensor::Tensor;

use super::task::{Action, Address, Loop, Task, run_all};
use super::{CpuTarget, OpKernel};
use crate::{Error, Result};

/// No tiled loop takes more, partial sums included.
const MOST_TILE_BYTES: usize = 1 << 20;

/// What an entry of the table of addresses leads to when a run starts.
#[derive(Clone, Debug)]
enum Origin {
    /// An argument or, after those, a result's allocation.
    Outside(usize),
    Constant(Tensor),
    Arena(usize),
}

/// The tasks of a schedule, or of one of its blocks.
#[derive(Debug)]
pub(super) struct Body {
    pub tasks: Vec<Task>,
    origins: Vec<Origin>,
    pub arena_bytes: usize,
    /// Those of all tasks, in loops and branches too.
    pub op_kernels: Vec<Arc<dyn OpKernel>>,
    /// The most that one task takes for each thread.
    pub thread_bytes: usize,
}

struct Linker<'a> {
    schedule: &'a Schedule,
    target: CpuTarget,
    is_swapped: Vec<bool>,
    /// The entry of each buffer that has one. Entry 0 is the arena's.
    entries: Vec<Option<usize>>,
    body: Body,
}

impl Body {
    pub(super) fn new(schedule: &Schedule, target: CpuTarget) -> Result<Self> {
        let body = Self {
            tasks: Vec::new(),
            origins: vec![Origin::Arena(0)],
            arena_bytes: schedule.arena_bytes(),
            op_kernels: Vec::new(),
            thread_bytes: MOST_TILE_BYTES,
        };
        let (is_swapped, entries) = (schedule.swapped(), vec![None; schedule.buffers().len()]);
        let mut linker = Linker { schedule, target, is_swapped, entries, body };
        let (tasks, _) = linker.tasks(&mut schedule.steps().iter().enumerate())?;
        Ok(Self { tasks, ..linker.body })
    }

    /// # Safety
    ///
    /// `outside` must hold the start of each argument's buffer and then of each allocation, and `arena` that of
    /// as many initialised bytes as were planned, on a cache line. What a step writes must be no one else's.
    #[inline]
    pub(super) unsafe fn run(
        &self,
        outside: &[*mut u8],
        arena: *mut u8,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        let mut table = SmallVec::<[*mut u8; 32]>::new();
        for origin in &self.origins {
            table.push(match origin {
                Origin::Outside(number) => outside[*number],
                Origin::Constant(tensor) => tensor.as_ptr()?.cast_mut(),
                Origin::Arena(offset) => arena.wrapping_add(*offset),
            });
        }
        // SAFETY: the table now has the start of every buffer.
        unsafe { run_all(&self.tasks, &mut table, watch) }.map(drop)
    }
}

impl<'a> Linker<'a> {
    /// The tasks up to the step that ends a loop or a branch, and that step.
    fn tasks(
        &mut self,
        steps: &mut impl Iterator<Item = (usize, &'a Step)>,
    ) -> Result<(Vec<Task>, &'a Control)> {
        let mut tasks = Vec::new();
        while let Some((number, step)) = steps.next() {
            // A control step's other views are listed only to keep them alive.
            let (action, touched) = match &step.work {
                Work::Control(Control::Loop { count, .. }) => {
                    (self.repeated(step, *count, steps)?, 0)
                }
                Work::Control(Control::If) => {
                    (Action::Branch([self.tasks(steps)?.0, self.tasks(steps)?.0]), 1)
                }
                Work::Control(Control::ExitUnless) => (Action::ExitUnless, 1),
                Work::Control(Control::Check(number)) => {
                    let shown = step.inputs[1..].iter().map(|value| value.dtype);
                    (Action::Check(*number, shown.collect()), usize::MAX)
                }
                Work::Control(end) => return Ok((tasks, end)),
                _ => (Action::of(step, self.target)?, usize::MAX),
            };
            let operands = if let Work::Blocks(blocks) = &step.work {
                let starts = blocks.arguments.iter().map(|&(buffer, _)| self.address(buffer, 0));
                starts.collect::<Result<_>>()?
            } else {
                let first = |it: &BufferView| self.address(it.buffer, it.byte_offset() as isize);
                step.views().take(touched).map(first).collect::<Result<_>>()?
            };
            let Body { op_kernels, thread_bytes, .. } = &mut self.body;
            match &action {
                Action::Op(kernel) => op_kernels.push(kernel.clone()),
                Action::Product(product) => {
                    *thread_bytes = product.scratch_bytes().max(*thread_bytes)
                }
                Action::Blocks(blocks) => *thread_bytes = blocks.thread_bytes().max(*thread_bytes),
                _ => {}
            }
            tasks.push(Task { action, operands, number });
        }
        Ok((tasks, &Control::Return))
    }

    fn repeated(
        &mut self,
        start: &Step,
        count: Option<usize>,
        steps: &mut impl Iterator<Item = (usize, &'a Step)>,
    ) -> Result<Action> {
        let (body, end) = self.tasks(steps)?;
        let (mut rows, mut swaps) = (Vec::new(), Vec::new());
        for it in start.rows()? {
            let entry = self.address(it.row, 0)?.entry;
            rows.push((entry, self.address(it.sequence, it.first)?, it.stride));
        }
        if let Control::EndLoop { swaps: pairs } = end {
            for &[carry, next] in pairs {
                swaps.push([self.address(carry, 0)?.entry, self.address(next, 0)?.entry]);
            }
        }
        Ok(Action::Loop(Box::new(Loop { count, rows, body, swaps })))
    }

    fn address(&mut self, buffer: BufferId, offset: isize) -> Result<Address> {
        let origin = match &self.schedule.buffers()[buffer.0].role {
            _ if let Some(entry) = self.entries[buffer.0] => return Ok(Address { entry, offset }),
            &Role::Scratch(start) if !self.is_swapped[buffer.0] => {
                return Ok(Address { entry: 0, offset: start as isize + offset });
            }
            &Role::Scratch(start) => Origin::Arena(start),
            Role::Input | Role::Output => Origin::Outside(buffer.0),
            Role::Result(number) => Origin::Outside(self.schedule.arguments().len() + number),
            Role::Constant(tensor) => Origin::Constant(tensor.clone()),
            // Its loop sets the entry.
            Role::Row(_) | Role::Carried(_) => Origin::Arena(0),
            Role::Counter => return Err(Error::Invalid("the CPU's kernels read no counters")),
        };
        self.body.origins.push(origin);
        Ok(Address { entry: *self.entries[buffer.0].insert(self.body.origins.len() - 1), offset })
    }
}
