//! Lowering the instructions of one program or sub-program, task by task.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_program::{Instruction, Program, Sizes, Value};
use tenloom_schedule::{BufferView, Builder, Factor, Formula, ResultLayout};
use tenloom_tensor::{DType, Kind};

use super::fusion::{Fusion, Task};
use super::indexing::{argsort, sort};
use super::ops::{check, contraction, lower_op};
use super::table::ValueTable;
use super::values::maker;
use crate::Result;
use crate::origins::Origins;
use crate::staged::Segment;

pub(super) struct Scope<'a, 't> {
    pub builder: &'a mut Builder<'t>,
    pub origins: &'a mut Origins,
    pub program: &'a Program,
    pub sizes: &'a Sizes,
    pub fusion: &'a Fusion,
    /// The result of a view op, a padding or a concatenation gets its entry when something first asks for it.
    pub views: ValueTable<BufferView>,
    /// What the contractions that read a value must still do to its elements.
    prologues: ValueTable<Arc<Formula>>,
}

/// Adds the steps of a segment, and gives the views of its outputs.
pub(super) fn lower_scope(
    builder: &mut Builder<'_>,
    origins: &mut Origins,
    program: &Program,
    segment: &Segment,
    inputs: Vec<BufferView>,
    sizes: &Sizes,
) -> Result<Vec<BufferView>> {
    let fusion = &Fusion::new(program, segment, sizes)?;
    let views = ValueTable::new(program, &segment.instructions);
    let prologues = ValueTable::new(program, &[]);
    let mut scope = Scope { builder, origins, program, sizes, fusion, views, prologues };
    segment.inputs.iter().zip(inputs).for_each(|(&value, view)| scope.views.insert(value, view));
    for task in &fusion.tasks {
        match *task {
            Task::Group(ref group) => scope.group(group)?,
            Task::Single(number) => scope.single(&program.instructions()[number])?,
        }
    }
    scope.views_of(&segment.outputs)
}

impl<'a> Scope<'a, '_> {
    fn single(&mut self, instruction: &Instruction) -> Result<()> {
        let result = instruction.results().next().filter(|&it| !self.fusion.shape(it).contains(&0));
        let results = match (instruction.op(), result) {
            (Op::Pad { .. } | Op::PadTo { .. } | Op::Concatenate { .. }, _) => return Ok(()),
            (Op::Slice { .. }, _) => {
                let view = self.plainly(instruction)?.swap_remove(0);
                vec![self.builder.dense_copy(&view)?]
            }
            (op, _) if op.body_count() > 0 => self.control(instruction)?,
            (Op::Check { message }, _) => {
                let operands = self.views_of(instruction.operands())?;
                let number = self.origins.add_check(message, instruction.provenance());
                return check(self.builder, number, &operands);
            }
            (Op::Einsum { .. } | Op::DotGeneral { .. }, Some(result)) => {
                vec![self.contraction(instruction, result)?]
            }
            (&(Op::Sort { axis, .. } | Op::Argsort { axis, .. }), Some(_))
                if self.builder.target().sorts_partly() =>
            {
                self.sort(instruction, axis)?
            }
            (op, _) if op.is_linalg() => self.linalg(instruction)?,
            (op, Some(result)) if op.is_elementwise() && self.fusion.is_only_contracted(result) => {
                self.defer(instruction, result)?
            }
            _ => self.plainly(instruction)?,
        };
        instruction.results().zip(results).for_each(|(value, view)| self.views.insert(value, view));
        Ok(())
    }

    fn plainly(&mut self, instruction: &Instruction) -> Result<Vec<BufferView>> {
        let operands = self.views_of(instruction.operands())?;
        let results = instruction.results().map(|it| Ok((self.dtype(it)?, self.fusion.shape(it))));
        let results = results.collect::<Result<SmallVec<[_; 1]>>>()?;
        lower_op(self.builder, &*self.sizes.resolve(instruction.op())?, &operands, &results)
    }

    /// Sorts only as far as the results are read. Their views then end there, which the slices of them allow.
    fn sort(&mut self, instruction: &Instruction, axis: usize) -> Result<Vec<BufferView>> {
        let (operands, op) = (self.views_of(instruction.operands())?, instruction.op());
        let read = instruction.results().map(|result| self.fusion.extent_read(result, axis));
        let wanted = [axis, read.max().unwrap_or(0).max(1)];
        match *op {
            Op::Sort { keys, direction, .. } => {
                sort(self.builder, &operands, wanted, keys, direction)
            }
            _ => Ok(vec![argsort(self.builder, op, &operands, wanted, DType::I64)?]),
        }
    }

    /// Leaves an op of one stored operand to the contractions that read its result. That result's view is then
    /// the operand's.
    fn defer(&mut self, instruction: &Instruction, result: Value) -> Result<Vec<BufferView>> {
        let (mut stored, dtype) = (self.views_of(instruction.operands())?, self.dtype(result)?);
        let constants = Vec::from_iter(stored.iter().map(|it| self.builder.constant_in(it)));
        stored.retain(|it| self.builder.constant_in(it).is_none());
        if stored.len() != 1 || stored[0].dtype != dtype || dtype.kind() == Kind::Custom {
            return self.plainly(instruction);
        }
        let mut prologue = Formula::default();
        let nodes = constants.into_iter().map(|constant| match constant {
            Some(value) => prologue.constant(dtype, value),
            None => prologue.input(dtype),
        });
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        prologue.apply(instruction.op(), &nodes).and_then(|node| prologue.store(node))?;
        self.prologues.insert(result, prologue.into());
        Ok(stored)
    }

    fn contraction(&mut self, instruction: &Instruction, result: Value) -> Result<BufferView> {
        let views = self.views_of(instruction.operands())?;
        let factors = instruction.operands().iter().zip(views).map(|(&value, view)| Factor {
            view,
            prologue: self.prologues.get(self.fusion.source(value)).cloned(),
        });
        let order = self.fusion.preferred_order(result);
        let layout = match &order {
            None if self.fusion.is_only_contracted(result) => ResultLayout::Cheapest,
            _ => ResultLayout::Order(order.as_deref().unwrap_or_default()),
        };
        contraction(self.builder, instruction.op(), factors.collect(), layout)
    }

    pub(super) fn views_of(&mut self, values: &[Value]) -> Result<Vec<BufferView>> {
        values.iter().map(|&value| self.view(value)).collect()
    }

    /// View ops may be chained to any length, so this keeps a stack of its own.
    pub(super) fn view(&mut self, value: Value) -> Result<BufferView> {
        let mut wanted = Vec::new();
        loop {
            let current = wanted.last().copied().unwrap_or(value);
            if let Some(view) = self.views.get(current) {
                match wanted.pop() {
                    None => return Ok(view.clone()),
                    Some(_) => continue,
                }
            }
            let instruction = self.maker(current).ok_or(tenloom_program::Error::ForeignValue)?;
            let before = wanted.len();
            let missing = instruction.operands().iter().filter(|&&it| self.views.get(it).is_none());
            wanted.extend(missing);
            if wanted.len() == before {
                let view = self.plainly(instruction)?.swap_remove(0);
                self.views.insert(current, view);
            }
        }
    }

    pub(super) fn maker(&self, value: Value) -> Option<&'a Instruction> {
        maker(self.program, value)
    }

    pub(super) fn dtype(&self, value: Value) -> Result<DType> {
        Ok(self.program.value_type(value)?.dtype())
    }
}
