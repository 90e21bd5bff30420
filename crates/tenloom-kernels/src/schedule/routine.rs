//! From a finished draft to tasks over a table of addresses.

use smallvec::SmallVec;
use tenloom_tensor::{DType, Layout, Tensor};

use super::draft::{Control, Draft, Role, Step, Work};
use super::memory::arrange;
use super::place::{BufferId, Place};
use super::task::{Action, Address, Loop, Task, run_all};
use super::watch::Watch;
use crate::footprint::footprint;
use crate::{Error, Result};

/// What an entry of the table of addresses leads to when a run starts.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    /// An argument or, after those, an export.
    Outside(usize),
    Literal(Tensor),
    Arena(usize),
}

#[derive(Debug)]
pub(super) struct Routine {
    tasks: Vec<Task>,
    origins: Vec<Origin>,
    pub arena_bytes: usize,
    /// The buffers that results are views of, which a run allocates one by one.
    pub exports: Vec<(DType, Layout)>,
    pub results: Vec<(Origin, Place)>,
    /// Whether those are the same list.
    pub exports_are_results: bool,
    pub steps: Vec<Step>,
}

struct Linker<'a> {
    draft: &'a Draft,
    /// Of each buffer that is in the arena.
    offsets: Vec<usize>,
    is_swapped: Vec<bool>,
    /// The entry of each buffer that has one. Entry 0 is the arena's.
    entries: Vec<Option<usize>>,
    origins: Vec<Origin>,
}

impl Routine {
    pub(super) fn new(mut draft: Draft) -> Result<Self> {
        let (lives, returned) =
            (draft.lives(), draft.steps.pop().map(|last| last.inputs).unwrap_or_default());
        let given =
            draft.buffers.iter().filter(|buffer| matches!(buffer.role, Role::Outside(_))).count();
        let (mut exports, mut exports_are_results) = (Vec::new(), true);
        for place in &returned {
            let is_whole = draft.is_whole(place)
                && place.layout.offset() == 0
                && place.layout.is_non_overlapping();
            exports_are_results &= is_whole;
            if draft.is_scratch(place.buffer) {
                let buffer = &mut draft.buffers[place.buffer.0];
                buffer.role = Role::Outside(given + exports.len());
                let flat = || Layout::row_major(&[buffer.bytes / buffer.dtype.size()]);
                exports.push((buffer.dtype, if is_whole { place.layout.clone() } else { flat()? }));
            }
        }
        let (offsets, arena_bytes) =
            arrange(&draft, &lives, |buffer| draft.is_scratch(BufferId(buffer)))?;
        let (is_swapped, entries) = (draft.swapped(), vec![None; lives.len()]);
        let mut linker =
            Linker { draft: &draft, offsets, is_swapped, entries, origins: vec![Origin::Arena(0)] };
        let tasks = linker.tasks(&mut draft.steps.iter().enumerate())?.0;
        let results =
            returned.into_iter().map(|place| (linker.origin(place.buffer), place)).collect();
        Ok(Self {
            tasks,
            origins: linker.origins,
            arena_bytes,
            exports,
            results,
            exports_are_results,
            steps: draft.steps,
        })
    }

    /// The most that one step takes for itself.
    pub(super) fn workspace_bytes(&self) -> usize {
        let of_step = |step: &Step| match &step.work {
            Work::Plan(_, plan) => plan.workspace_bytes(),
            _ => 0,
        };
        self.steps.iter().map(of_step).max().unwrap_or(0)
    }

    /// Of those that are in no loop or branch.
    pub(super) fn cost_of_passes(&self) -> usize {
        let cost =
            |task: &Task| if let Action::Pass(pass) = &task.action { pass.cost() } else { 0 };
        self.tasks.iter().map(cost).fold(0, usize::saturating_add)
    }

    /// # Safety
    ///
    /// `outside` must hold the start of each buffer of that role, and `arena` that of as many
    /// initialised bytes as were planned, on a cache line. What a step writes must be no one else's.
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
                Origin::Literal(tensor) => tensor.as_ptr()?.cast_mut(),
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
    ) -> Result<(Vec<Task>, Option<&'a Control>)> {
        let mut tasks = Vec::new();
        while let Some((number, step)) = steps.next() {
            let mut touched = usize::MAX;
            let action = match &step.work {
                Work::Control(
                    end @ (Control::EndLoop { .. }
                    | Control::Else
                    | Control::EndIf
                    | Control::Return),
                ) => return Ok((tasks, Some(end))),
                Work::Control(Control::Loop { count, rows }) => {
                    let (body, end) = self.tasks(steps)?;
                    let swaps =
                        if let Some(Control::EndLoop { swaps }) = end { &swaps[..] } else { &[] };
                    let swaps = swaps
                        .iter()
                        .map(|pair| pair.map(|buffer| self.address(buffer, 0).entry))
                        .collect();
                    let rows = rows.iter().map(|&(row, first, stride)| {
                        let Role::Row(whole) = self.draft.buffers[row.0].role else {
                            unreachable!("a loop makes its row buffers")
                        };
                        (self.address(row, 0).entry, self.address(whole, first), stride)
                    });
                    touched = 0;
                    Action::Loop(Box::new(Loop {
                        count: *count,
                        rows: rows.collect(),
                        body,
                        swaps,
                    }))
                }
                Work::Control(Control::If) => {
                    Action::Branch([self.tasks(steps)?.0, self.tasks(steps)?.0])
                }
                Work::Control(Control::ExitUnless) => {
                    touched = 1;
                    Action::ExitUnless
                }
                Work::Control(Control::Require(number)) => {
                    Action::Require(*number, step.inputs[1..].iter().map(Place::dtype).collect())
                }
                _ => self.check_apart(step).and_then(|()| Action::of(step))?,
            };
            let operands = step
                .places()
                .take(touched)
                .map(|place| self.address(place.buffer, place.byte_offset() as isize))
                .collect();
            tasks.push(Task { action, operands, number });
        }
        Ok((tasks, None))
    }

    /// Buffers have been merged since the scheduler checked the step.
    fn check_apart(&self, step: &Step) -> Result<()> {
        for (number, output) in step.outputs.iter().enumerate() {
            let in_place = matches!(&step.work, Work::Formula(_, overwriting) if overwriting.contains(&number));
            let sharing = step
                .places()
                .filter(|place| self.draft.root(place.buffer) == self.draft.root(output.buffer));
            if sharing.count() > 1 + usize::from(in_place) {
                return Err(Error::Invalid(
                    "an output shares a buffer with another place of its step",
                ));
            }
        }
        Ok(())
    }

    fn address(&mut self, buffer: BufferId, offset: isize) -> Address {
        if self.draft.is_scratch(buffer) && !self.is_swapped[buffer.0] {
            return Address { entry: 0, offset: self.offsets[buffer.0] as isize + offset };
        }
        let entry = self.entries[buffer.0].unwrap_or_else(|| {
            self.origins.push(self.origin(buffer));
            *self.entries[buffer.0].insert(self.origins.len() - 1)
        });
        Address { entry, offset }
    }

    /// A row's entry is set by its loop.
    fn origin(&self, buffer: BufferId) -> Origin {
        match &self.draft.buffers[buffer.0].role {
            Role::Outside(number) => Origin::Outside(*number),
            Role::Literal(tensor) => Origin::Literal(tensor.clone()),
            Role::Scratch | Role::Carried(_) | Role::Row(_) => {
                Origin::Arena(self.offsets[buffer.0])
            }
        }
    }
}

footprint!(Routine { tasks, origins, steps; exports, results });
