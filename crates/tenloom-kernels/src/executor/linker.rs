//! From a schedule's steps to tasks over a table of addresses.

use std::cell::OnceCell;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_schedule::{
    BufferId, BufferView, Control, Lifetime, Role, Schedule, Step, Watch, Work,
};
use tenloom_tensor::Tensor;

use super::groups::Group;
use super::task::{Action, Address, Loop, Task, run_all};
use super::{CpuTarget, OpKernel};
use crate::codegen::ScalarLoop;
use crate::{Error, MachineCode, Result};

/// No tiled loop takes more, partial sums included.
const MOST_TILE_BYTES: usize = 1 << 20;
/// So many turns repay generating a loop's code. A loop of unknown length is expected to take them.
const WORTHWHILE_TURNS: usize = 256;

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
    /// Those of all tasks, in loops and branches too. The kernels in one list may run at the same time.
    pub op_kernels: Vec<Vec<Arc<dyn OpKernel>>>,
    /// The most that one task takes for each thread.
    pub thread_bytes: usize,
}

struct Linker<'a> {
    schedule: &'a Schedule,
    target: CpuTarget,
    /// How often a call runs the steps that are being linked.
    runs: usize,
    is_swapped: Vec<bool>,
    /// The schedule's ends and lifetimes, which only loops need.
    spans: OnceCell<(Vec<usize>, Vec<Lifetime>)>,
    /// The entry of each buffer that has one. Entry 0 is the arena's.
    entries: Vec<Option<usize>>,
    body: Body,
}

impl Body {
    /// A call is expected to run the body so many times.
    pub(super) fn new(schedule: &Schedule, target: CpuTarget, runs: usize) -> Result<Self> {
        let body = Self {
            tasks: Vec::new(),
            origins: vec![Origin::Arena(0)],
            arena_bytes: schedule.arena_bytes(),
            op_kernels: Vec::new(),
            thread_bytes: MOST_TILE_BYTES,
        };
        let (is_swapped, entries) = (schedule.swapped(), vec![None; schedule.buffers().len()]);
        let mut linker =
            Linker { schedule, target, runs, is_swapped, spans: OnceCell::new(), entries, body };
        let (tasks, _) = linker.tasks(&mut schedule.steps().iter().enumerate())?;
        Ok(Self { tasks, ..linker.body })
    }

    /// The cost of a run of a block's body, in visits of an element.
    pub(super) fn work(&self) -> usize {
        self.tasks.iter().map(|task| task.action.work()).fold(0, usize::saturating_add)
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
                    (self.repeated((number, step), *count, steps)?, 0)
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
                _ => (Action::of(step, self.target, self.runs)?, usize::MAX),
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
                Action::Op(kernel) => op_kernels.push(vec![kernel.clone()]),
                Action::Product(product) => {
                    *thread_bytes = product.scratch_bytes().max(*thread_bytes)
                }
                Action::Blocks(blocks) => *thread_bytes = blocks.thread_bytes().max(*thread_bytes),
                _ => {}
            }
            tasks.push(Task { action, operands, number });
            if let Some(group) =
                self.schedule.group_of(number).filter(|group| group.end == number + 1)
            {
                let members = tasks.split_off(tasks.len() - group.len());
                let ops =
                    members.iter().filter(|task| matches!(task.action, Action::Op(_))).count();
                let at_once = op_kernels.split_off(op_kernels.len() - ops).concat();
                op_kernels.push(at_once);
                let action = Action::Group(
                    Group::new(members, &self.schedule.steps()[group.clone()]).into(),
                );
                tasks.push(Task { action, operands: SmallVec::new(), number });
            }
        }
        Ok((tasks, &Control::Return))
    }

    fn repeated(
        &mut self,
        (number, start): (usize, &Step),
        count: Option<usize>,
        steps: &mut impl Iterator<Item = (usize, &'a Step)>,
    ) -> Result<Action> {
        let (mut rows, mut swaps, outer_runs) = (Vec::new(), Vec::new(), self.runs);
        for it in start.rows()? {
            let entry = self.address(it.row, 0)?.entry;
            rows.push((entry, self.address(it.sequence, it.first)?, it.stride));
        }
        let runs = outer_runs.saturating_mul(count.unwrap_or(WORTHWHILE_TURNS));
        if let Some((code, end)) = self.scalar_loop(number, runs) {
            steps.take(end - number).for_each(drop);
            let starts = code
                .buffers()
                .iter()
                .map(|&buffer| self.address(buffer, 0))
                .collect::<Result<_>>()?;
            return Ok(Action::Loop(Box::new(Loop {
                count,
                rows,
                body: Vec::new(),
                swaps,
                code: Some((code, starts)),
            })));
        }
        self.runs = runs;
        let (body, end) = self.tasks(steps)?;
        self.runs = outer_runs;
        if let Control::EndLoop { swaps: pairs } = end {
            for &[carry, next] in pairs {
                swaps.push([self.address(carry, 0)?.entry, self.address(next, 0)?.entry]);
            }
        }
        Ok(Action::Loop(Box::new(Loop { count, rows, body, swaps, code: None })))
    }

    /// Machine code for the whole loop that starts at this step, and the number of the step that ends it.
    fn scalar_loop(&self, start: usize, turns: usize) -> Option<(ScalarLoop, usize)> {
        let is_worthwhile =
            turns >= WORTHWHILE_TURNS || self.target.machine_code == MachineCode::Always;
        let machine = self.target.machine().filter(|_| is_worthwhile)?;
        let (ends, lifetimes) =
            self.spans.get_or_init(|| (self.schedule.ends(), self.schedule.lifetimes()));
        Some((
            ScalarLoop::new(machine, self.schedule, start..ends[start] + 1, lifetimes)?,
            ends[start],
        ))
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
