//! Sorting instructions into groups that each become one fused loop.
//!
//! The instructions are visited last to first. One that is elementwise joins the group that first needs
//! its result, if that reads it index for index. That delays it, but never past a reader, so the order
//! stays valid and the work is linear.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_schedule::Axes;
use tenloom_tensor::{DType, Kind};

use super::slices::{ends_of_sorted_reads, outlasting_slices};
use super::table::ValueTable;
use super::values::{Facts, among_long, element_count, gather, is_update, is_view, long, maker};
use crate::Result;
use crate::staged::Segment;

/// A longer group would have too many tiles and operands at once.
const MOST_MEMBERS: usize = 192;
/// Below this many elements, starting a kernel costs more than memory traffic does.
const SMALL: usize = 4096;

/// What to launch for some instructions.
#[derive(Debug)]
pub(super) struct Fusion {
    /// In order. Views are left out, and so is whatever nothing needs.
    pub tasks: Vec<Task>,
    facts: ValueTable<Facts>,
    needs: ValueTable<Needs>,
    /// For each result of a sort that anything reads, where its reads end along each axis.
    read_ends: FxHashMap<Value, Axes>,
}

/// One or more instructions.
#[derive(Debug)]
pub(super) enum Task {
    /// The instruction of this number. A slice is a task only if its elements must be copied.
    Single(usize),
    /// Elementwise ops and reductions.
    Group(Group),
}

/// Instructions that are computed together at each index of one shape.
#[derive(Debug)]
pub(super) struct Group {
    /// It has no extent of 1.
    pub shape: Axes,
    /// The axes that its reductions run along, if it has any.
    pub reduced: Option<Axes>,
    /// Each after those that it reads. An operand whose [source](Fusion::source) is a member is that
    /// member's element at the same index.
    pub members: Vec<Member>,
}

/// An instruction of a [`Group`].
#[derive(Debug)]
pub(super) struct Member {
    /// Its number.
    pub instruction: usize,
    /// For each of its operands' axes whose extent is not 1, the group's axis.
    pub axes: Axes,
    /// Whether anything outside the group reads its result.
    pub is_stored: bool,
}

/// What the instructions visited so far ask of a value that is not a view.
#[derive(Debug, Default)]
struct Needs {
    /// The first task that reads it, counted from the end and from 1. The outputs' is 0.
    first_reader: Option<usize>,
    /// That group's axis for each of its long axes, if all of the group's reads agree on one.
    axes: Option<Axes>,
    has_other_readers: bool,
    /// Whether anything but a contraction reads it.
    is_read_plainly: bool,
    /// The first task that would like to overwrite it.
    overwriter: Option<usize>,
    /// Its long axes from slowest to fastest, where a reader cares.
    order: Option<Axes>,
}

struct Planner<'a> {
    program: &'a Program,
    fusion: Fusion,
    /// The task of each shape that was started last.
    latest: FxHashMap<Axes, usize>,
    /// The last task that is not small.
    latest_large: usize,
}

impl Fusion {
    /// Groups a segment's instructions. Its outputs are best computed in row-major order.
    pub(super) fn new(program: &Program, segment: &Segment, sizes: &Sizes) -> Result<Self> {
        let Segment { instructions, inputs, outputs, .. } = segment;
        let mut facts = gather(program, instructions, inputs, &FxHashSet::default(), sizes)?;
        let copied = outlasting_slices(program, instructions, outputs, &facts);
        if !copied.is_empty() {
            facts = gather(program, instructions, inputs, &copied, sizes)?;
        }
        let read_ends = ends_of_sorted_reads(program, segment, &facts, sizes)?;
        let fusion = Self {
            tasks: Vec::new(),
            facts,
            needs: ValueTable::new(program, instructions),
            read_ends,
        };
        let mut planner =
            Planner { program, fusion, latest: FxHashMap::default(), latest_large: 0 };
        for &output in outputs {
            planner.read(output, 0, None).is_read_plainly = true;
            planner.prefer_row_major(output);
        }
        instructions.iter().rev().for_each(|&number| planner.visit(number));
        let mut fusion = planner.fusion;
        fusion.tasks.reverse();
        for task in &mut fusion.tasks {
            if let Task::Group(group) = task {
                group.members.reverse();
            }
        }
        Ok(fusion)
    }

    /// A value's extents. A value that the instructions do not touch has none.
    pub(super) fn shape(&self, value: Value) -> &[usize] {
        self.facts.get(value).map_or(&[], |facts| &facts.shape)
    }

    /// The value that this one is a view of, or itself.
    pub(super) fn source(&self, value: Value) -> Value {
        self.facts.get(value).map_or(value, |facts| facts.source)
    }

    /// How far a result of a sort or a decomposition is read along an axis.
    pub(super) fn extent_read(&self, value: Value, axis: usize) -> usize {
        self.read_ends.get(&value).map_or(0, |ends| ends[axis])
    }

    /// The order of a value's axes, fastest first, that would spare a copy. Short axes are left out.
    pub(super) fn preferred_order(&self, value: Value) -> Option<Axes> {
        let (order, shape) = (self.needs.get(value)?.order.as_ref()?, self.shape(value));
        let long_axes: Axes = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
        Some(order.iter().rev().map(|&axis| long_axes[axis]).collect())
    }

    /// Whether only contractions read a value, so that any layout suits it.
    pub(super) fn is_only_contracted(&self, value: Value) -> bool {
        self.needs.get(value).is_some_and(|needs| !needs.is_read_plainly)
    }
}

impl Planner<'_> {
    fn visit(&mut self, number: usize) {
        let instruction = &self.program.instructions()[number];
        let is_copy = |result| self.fusion.source(result) == result;
        if is_view(instruction.op()) && !is_copy(first_result(instruction)) {
            let [operand, result] = [instruction.operands()[0], first_result(instruction)];
            if matches!(instruction.op(), Op::Reshape { .. })
                && long(self.fusion.shape(operand)) != long(self.fusion.shape(result))
            {
                self.prefer_row_major(operand);
            }
            return;
        }
        let is_read =
            |value| self.fusion.needs.get(value).is_some_and(|needs| needs.first_reader.is_some());
        if !instruction.results().any(is_read) && instruction.effects().next().is_none() {
            return;
        }
        if self.is_fusible(instruction) && !self.is_absorbed(instruction) {
            return self.fuse(number, instruction);
        }
        let mut values = instruction.uses().chain(instruction.results());
        let is_large = values.any(|value| !is_small(self.fusion.shape(value)));
        let task = self.start(Task::Single(number), is_large);
        let is_contraction = matches!(instruction.op(), Op::Einsum { .. } | Op::DotGeneral { .. })
            && instruction.operands().len() > 1;
        for value in instruction.uses() {
            self.read(value, task, None).is_read_plainly |= !is_contraction;
        }
        if is_update(instruction.op()) {
            self.read(instruction.operands()[0], task, None).overwriter = Some(task);
        }
    }

    fn is_fusible(&self, instruction: &Instruction) -> bool {
        let is_plain = |value| {
            self.dtype(value).kind() != Kind::Custom && !self.fusion.shape(value).contains(&0)
        };
        (instruction.op().is_elementwise() || matches!(instruction.op(), Op::Reduce { .. }))
            && instruction.uses().all(is_plain)
    }

    /// A conjugate or a scaling of stored elements is left to the contractions that read it.
    fn is_absorbed(&self, instruction: &Instruction) -> bool {
        let op_of = |value| maker(self.program, self.fusion.source(value)).map(Instruction::op);
        let is_constant = |value| matches!(op_of(value), Some(Op::Constant { .. }));
        let is_stored =
            |value| !is_constant(value) && !op_of(value).is_some_and(Op::is_elementwise);
        let result = first_result(instruction);
        self.fusion.is_only_contracted(result)
            && !is_small(self.fusion.shape(result))
            && match (instruction.op(), instruction.operands()) {
                (Op::Unary(UnaryOp::Conj), &[x]) => is_stored(x),
                (Op::Binary(BinaryOp::Mul), &[x, y])
                    if matches!(self.dtype(x), DType::F32 | DType::F64) =>
                {
                    is_stored(x) && is_constant(y) || is_constant(x) && is_stored(y)
                }
                _ => false,
            }
    }

    fn fuse(&mut self, number: usize, instruction: &Instruction) {
        let full = self.fusion.shape(instruction.operands()[0]);
        let shape = long(full);
        let reduced: Option<Axes> = match instruction.op() {
            Op::Reduce { axes, .. } => {
                let ascending = (0..full.len()).filter(|axis| axes.contains(axis));
                Some(ascending.filter_map(|axis| among_long(full, axis)).collect())
            }
            _ => None,
        };
        let Some(needs) = self.fusion.needs.get(first_result(instruction)) else { return };
        let reader = needs.first_reader.unwrap_or(0);
        // Reading an array after it is updated would take a copy of it.
        let sources = instruction.uses().map(|value| self.fusion.source(value));
        let overwriter = sources.filter_map(|it| self.fusion.needs.get(it)?.overwriter).max();
        let has_room = |task: usize| match &self.fusion.tasks[task - 1] {
            Task::Group(group) => {
                group.members.len() < MOST_MEMBERS
                    && Some(task) > overwriter
                    && (reduced.is_none() || group.reduced.is_none() || group.reduced == reduced)
            }
            Task::Single(_) => false,
        };
        let can_join =
            |&task: &usize| task > reader && (is_small(&shape) || task == self.latest_large);
        let sibling = self.latest.get(&shape).copied().filter(can_join);
        let in_order = || (0..shape.len()).collect();
        let (task, axes, is_stored) = match (&needs.axes, sibling) {
            (Some(axes), _) if reduced.is_none() && has_room(reader) => {
                (reader, axes.clone(), needs.has_other_readers)
            }
            (_, Some(task)) if has_room(task) => (task, in_order(), true),
            _ => {
                let group = Group { shape: shape.clone(), reduced: None, members: Vec::new() };
                let task = self.start(Task::Group(group), !is_small(&shape));
                self.latest.insert(shape.clone(), task);
                (task, in_order(), true)
            }
        };
        for value in instruction.uses() {
            self.read(value, task, Some(&axes)).is_read_plainly = true;
        }
        if let Task::Group(group) = &mut self.fusion.tasks[task - 1] {
            group.reduced = group.reduced.take().or(reduced);
            group.members.push(Member { instruction: number, axes, is_stored });
        }
    }

    fn start(&mut self, task: Task, is_large: bool) -> usize {
        self.fusion.tasks.push(task);
        if is_large {
            self.latest_large = self.fusion.tasks.len();
        }
        self.fusion.tasks.len()
    }

    /// Notes that `task` reads a value. A group gives its axis for each of the value's long axes.
    fn read(&mut self, value: Value, task: usize, axes: Option<&Axes>) -> &mut Needs {
        let order = self.fusion.facts.get(value).and_then(|facts| facts.order.as_ref());
        let in_group = order.zip(axes).map(|(order, axes)| {
            let mut in_group: Axes = SmallVec::from_elem(0, order.len());
            order.iter().zip(axes).for_each(|(&of_source, &axis)| in_group[of_source] = axis);
            in_group
        });
        let needs = self.fusion.needs.get_or_insert_with(self.fusion.source(value), Needs::default);
        needs.has_other_readers |= needs.first_reader.is_some_and(|first| first != task);
        if Some(task) > needs.first_reader {
            (needs.first_reader, needs.axes) = (Some(task), in_group);
        } else if Some(task) == needs.first_reader && needs.axes != in_group {
            needs.axes = None;
        }
        needs
    }

    fn prefer_row_major(&mut self, value: Value) {
        if let Some(Facts { source, order: Some(order), .. }) = self.fusion.facts.get(value) {
            let needs = self.fusion.needs.get_or_insert_with(*source, Needs::default);
            needs.order.get_or_insert_with(|| order.clone());
        }
    }

    fn dtype(&self, value: Value) -> DType {
        self.program.value_type(value).map_or(DType::Bool, |of| of.dtype())
    }
}

fn is_small(shape: &[usize]) -> bool {
    element_count(shape) <= SMALL
}

fn first_result(instruction: &Instruction) -> Value {
    instruction.results().next().expect("views, elementwise ops and reductions have a result")
}
