//! The memory of a loop's body, one number at a time.
//!
//! What a step writes is remembered as a node of the graph, and later steps read that node. Only what outlasts the turn
//! is stored, at its end. A buffer that is indexed by a value is the exception: it is read and written in order.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use tenloom_ops::Op;
use tenloom_schedule::{BufferId, BufferView, Control, Lifetime, Role, Schedule, Work};
use tenloom_tensor::{DType, Kind};

use crate::codegen::assembler::Width;
use crate::codegen::elements::{constant, decoded, encoded, part_count};
use crate::codegen::graph::Id;
use crate::codegen::symbol::Parts;

/// A number that is not complex, at so many bytes from the start of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell {
    pub buffer: BufferId,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub cell: Cell,
    pub dtype: DType,
}

/// What an external node does. A load or a store may take an offset in bytes as its last operand.
#[derive(Clone, Copy, Debug)]
pub(super) enum External {
    /// Loads what is the same in every turn.
    Fixed(Place),
    Load(Place),
    Store(Place),
    /// Stores a part of the value that a check shows at this position.
    Show {
        position: usize,
        part: usize,
        dtype: DType,
    },
    ExitUnless,
    /// The check with this position among those of the loop.
    Check(u16),
}

/// A cell that one turn leaves to the next. Both values are as in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Carried {
    pub cell: Cell,
    pub dtype: DType,
    pub current: Id,
    pub next: Id,
}

/// How a loop's body uses a buffer.
#[derive(Clone, Copy, Debug)]
struct Use {
    /// The dtype of the first view's parts. All views must have parts like those.
    dtype: DType,
    is_written: bool,
    is_indexed: bool,
    /// Whether its contents end with the turn.
    is_local: bool,
}

/// The values that the steps so far have written.
pub(super) type Written = BTreeMap<Cell, Id>;

pub(super) struct Cells<'a> {
    pub schedule: &'a Schedule,
    /// How many steps have been recorded.
    pub recorded: usize,
    uses: FxHashMap<BufferId, Use>,
    pub written: Written,
    /// What each cell held at the start of the turn, as it is in memory, and what has been stored there since.
    loaded: BTreeMap<Cell, Id>,
    stored: BTreeMap<Cell, Id>,
    pub externals: Vec<External>,
    pub effects: Vec<Id>,
    pub carried: Vec<Carried>,
    /// Those whose memory is touched.
    pub buffers: Vec<BufferId>,
    pub checks: Vec<(usize, Vec<DType>)>,
}

impl<'a> Cells<'a> {
    /// For the loop that has these steps. `None` if it sees some memory in two ways.
    pub(super) fn new(
        schedule: &'a Schedule,
        steps: Range<usize>,
        lifetimes: &[Lifetime],
    ) -> Option<Self> {
        let mut uses = FxHashMap::<BufferId, Use>::default();
        for step in &schedule.steps()[steps.start + 1..steps.end] {
            let (indexed, listed) = match &step.work {
                Work::Op(op) if matches!(**op, Op::DynamicUpdateSlice | Op::Scatter { .. }) => {
                    (Some(&step.outputs[0]), &step.inputs[..])
                }
                Work::Op(_) => (step.inputs.first(), &step.inputs[..]),
                Work::Control(Control::ExitUnless) => (None, &step.inputs[..1]),
                Work::Control(Control::Loop { rows, .. }) if !rows.is_empty() => return None,
                Work::Control(Control::Loop { .. } | Control::EndLoop { .. }) => (None, &[][..]),
                _ => (None, &step.inputs[..]),
            };
            let swapped = match &step.work {
                Work::Control(Control::EndLoop { swaps }) => swaps.as_flattened(),
                _ => &[],
            };
            let swapped = step.inputs.iter().filter(|view| swapped.contains(&view.buffer));
            let written = step
                .outputs
                .iter()
                .filter(|_| !matches!(step.work, Work::Control(_)))
                .chain(swapped)
                .map(|view| (view, true));
            for (view, is_written) in listed.iter().map(|view| (view, false)).chain(written) {
                let (Lifetime { first, last, .. }, dtype) =
                    (lifetimes[view.buffer.0], view.dtype.real());
                let is_scratch = matches!(schedule.buffers()[view.buffer.0].role, Role::Scratch(_));
                let is_local = is_scratch && first > steps.start && last < steps.end;
                let known = uses.entry(view.buffer).or_insert(Use {
                    dtype,
                    is_written,
                    is_indexed: false,
                    is_local,
                });
                let is_alike =
                    dtype == known.dtype || dtype.size() == known.dtype.size() && dtype.size() >= 4;
                if !is_alike || dtype.kind() == Kind::Custom {
                    return None;
                }
                known.is_written |= is_written;
                known.is_indexed |= indexed.is_some_and(|it| it.buffer == view.buffer);
            }
        }
        let shares_root =
            |a: BufferId| uses.keys().any(|&b| a != b && schedule.root(a) == schedule.root(b));
        if uses.iter().any(|(&buffer, it)| it.is_written && shares_root(buffer)) {
            return None;
        }
        let (written, loaded, stored, externals, effects, carried, buffers, checks) =
            Default::default();
        Some(Self {
            schedule,
            recorded: 0,
            uses,
            written,
            loaded,
            stored,
            externals,
            effects,
            carried,
            buffers,
            checks,
        })
    }

    /// The element of a view at this position, in elements from the start of its buffer. `moved` adds bytes to that.
    pub(super) fn read(
        &mut self,
        view: &BufferView,
        position: usize,
        moved: Option<Id>,
    ) -> Option<Parts> {
        if let Some(value) = self.schedule.constant_in(view) {
            return Some(constant(value, view.dtype));
        }
        let mut parts = places(view, position)?.map(|place| self.read_part(place, moved));
        let first = parts.next()??;
        Some([first, parts.next().unwrap_or(Some(first))?])
    }

    pub(super) fn write(
        &mut self,
        view: &BufferView,
        position: usize,
        moved: Option<Id>,
        element: Parts,
    ) -> Option<()> {
        places(view, position)?
            .zip(element)
            .for_each(|(place, value)| self.write_part(place, moved, value));
        Some(())
    }

    fn read_part(&mut self, place @ Place { cell, dtype }: Place, moved: Option<Id>) -> Option<Id> {
        let (known, width) = (self.uses[&cell.buffer], Width::of(dtype.size()));
        let loaded = match self.written.get(&cell) {
            _ if moved.is_some() || known.is_indexed && known.is_written => {
                self.external(External::Load(place), width, moved.as_slice())
            }
            Some(&value) => return Some(value),
            None if known.is_local => return None,
            None if let Some(&loaded) = self.loaded.get(&cell) => loaded,
            None => {
                let is_fixed = !known.is_written && !self.is_row(cell.buffer);
                let load = if is_fixed { External::Fixed(place) } else { External::Load(place) };
                let loaded = self.external(load, width, &[]);
                *self.loaded.entry(cell).or_insert(loaded)
            }
        };
        Some(decoded(loaded, dtype))
    }

    fn write_part(&mut self, place: Place, moved: Option<Id>, value: Id) {
        if self.uses[&place.cell.buffer].is_indexed {
            let operands = Vec::from_iter([encoded(value, place.dtype)].into_iter().chain(moved));
            self.effect(External::Store(place), &operands);
        } else {
            self.written.insert(place.cell, value);
        }
    }

    fn is_row(&self, buffer: BufferId) -> bool {
        matches!(self.schedule.buffers()[buffer.0].role, Role::Row(_))
    }

    fn external(&mut self, external: External, width: Width, operands: &[Id]) -> Id {
        if let External::Fixed(place) | External::Load(place) | External::Store(place) = external
            && !self.buffers.contains(&place.cell.buffer)
        {
            self.buffers.push(place.cell.buffer);
        }
        self.externals.push(external);
        Id::external(self.externals.len() - 1, width, operands)
    }

    pub(super) fn effect(&mut self, external: External, operands: &[Id]) {
        let effect = self.external(external, Width::Single, operands);
        self.effects.push(effect);
    }

    /// Joins the two sides of a branch. What has been written holds where the condition is false.
    pub(super) fn merge(&mut self, condition: Id, if_true: Written) {
        let cells = Vec::from_iter(if_true.keys().chain(self.written.keys()).copied());
        let mut merged = Written::new();
        for cell in cells {
            let place = Place { cell, dtype: self.uses[&cell.buffer].dtype };
            let if_false = std::mem::take(&mut self.written);
            let sides = [&if_true, &if_false]
                .map(|side| side.get(&cell).copied().or_else(|| self.read_part(place, None)));
            self.written = if_false;
            let both = sides[0].zip(sides[1]).map(|(yes, no)| yes.matched(no));
            merged.extend(
                both.map(|[yes, no]| condition.select(yes, no))
                    .or(sides[0])
                    .or(sides[1])
                    .map(|it| (cell, it)),
            );
        }
        self.written = merged;
    }

    /// Stores what must outlast the turn.
    pub(super) fn flush(&mut self) {
        for (cell, value) in self.written.clone() {
            let Use { dtype, is_local, .. } = self.uses[&cell.buffer];
            let value = encoded(value, dtype);
            if !is_local && self.stored.insert(cell, value) != Some(value) {
                self.effect(External::Store(Place { cell, dtype }), &[value]);
            }
        }
    }

    /// Ends the turn, once each carry has been given the elements of its next value.
    pub(super) fn end_turn(&mut self) {
        self.flush();
        for (&cell, &current) in &self.loaded {
            if let Some(&next) = self.stored.get(&cell).filter(|_| !self.is_row(cell.buffer)) {
                self.carried.push(Carried {
                    cell,
                    dtype: self.uses[&cell.buffer].dtype,
                    current,
                    next,
                });
            }
        }
    }
}

/// The parts of a view's element.
fn places(view: &BufferView, position: usize) -> Option<impl Iterator<Item = Place> + use<>> {
    let (buffer, dtype) = (view.buffer, view.dtype.real());
    let first =
        i32::try_from(position * view.dtype.size()).ok().filter(|&first| first < i32::MAX / 2)?;
    let place = move |part| Place {
        cell: Cell { buffer, offset: first + (part * dtype.size()) as i32 },
        dtype,
    };
    Some((0..part_count(view.dtype)).map(place))
}
