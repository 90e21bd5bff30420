//! Lowering the instructions of one program or sub-program, task by task.

use tenloom_kernels::Transform;
use tenloom_kernels::schedule::{Factor, Place};
use tenloom_ops::{Op, ReduceOp};
use tenloom_program::{Definition, Instruction, Program, Sizes, Value};
use tenloom_runtime::planning::{Fusion, Segment, Task, ValueTable};
use tenloom_tensor::{DType, Scalar};

use super::Builder;
use super::contraction::{Arrangement, plain};
use crate::Outcome;

pub(super) struct Scope<'a> {
    pub builder: &'a mut Builder,
    pub program: &'a Program,
    pub sizes: &'a Sizes,
    pub fusion: &'a Fusion,
    /// A view, a padding or a concatenation gets its place when something first asks for it.
    pub places: ValueTable<Place>,
    /// What the contractions that read a value must still do to its elements.
    pending: ValueTable<(Transform, Option<Scalar>)>,
}

/// Gives the places of the segment's outputs.
pub(super) fn lower(
    builder: &mut Builder,
    program: &Program,
    segment: &Segment,
    inputs: Vec<Place>,
    sizes: &Sizes,
) -> Outcome<Vec<Place>> {
    let fusion =
        &Fusion::new(program, &segment.instructions, [&segment.inputs, &segment.outputs], sizes)?;
    let (places, pending) =
        (ValueTable::new(program, &segment.instructions), ValueTable::new(program, &[]));
    let mut scope = Scope { builder, program, sizes, fusion, places, pending };
    segment.inputs.iter().zip(inputs).for_each(|(&value, place)| scope.places.insert(value, place));
    for task in &fusion.tasks {
        match *task {
            Task::Group(ref group) => scope.group(group)?,
            Task::Single(number) => scope.single(&program.instructions()[number])?,
        }
    }
    scope.places_of(&segment.outputs)
}

impl<'a> Scope<'a> {
    fn single(&mut self, instruction: &Instruction) -> Outcome<()> {
        let results = match instruction.op() {
            Op::Pad { .. } | Op::PadTo { .. } | Op::Concatenate { .. } => return Ok(()),
            Op::Slice { .. } => {
                let view = self.plainly(instruction)?.swap_remove(0);
                vec![self.builder.dense_copy(&view)?]
            }
            op if op.body_count() > 0 => self.control(instruction)?,
            Op::Check { message } => {
                let (operands, number) =
                    (self.places_of(instruction.operands())?, self.builder.checks.len());
                let all = match operands[0].rank() {
                    0 => operands[0].clone(),
                    rank => self.builder.reduce(
                        ReduceOp::All,
                        &operands[0],
                        &Vec::from_iter(0..rank),
                        DType::Bool,
                    )?,
                };
                self.builder.checks.push((message.clone(), instruction.provenance().clone()));
                return Ok(self.builder.require(number, &all, &operands[1..])?);
            }
            op => match instruction
                .results()
                .next()
                .filter(|&result| !self.fusion.shape(result).contains(&0))
            {
                Some(result) if matches!(op, Op::Einsum { .. } | Op::DotGeneral { .. }) => {
                    vec![self.contraction(instruction, result)?]
                }
                Some(result)
                    if op.is_elementwise()
                        && self.fusion.is_only_contracted(result)
                        && self.leave_pending(instruction, result)? =>
                {
                    return Ok(());
                }
                _ => self.plainly(instruction)?,
            },
        };
        instruction
            .results()
            .zip(results)
            .for_each(|(value, place)| self.places.insert(value, place));
        Ok(())
    }

    fn plainly(&mut self, instruction: &Instruction) -> Outcome<Vec<Place>> {
        let (operands, program) = (self.places_of(instruction.operands())?, self.program);
        let shape =
            instruction.results().next().map_or(&[][..], |result| self.fusion.shape(result));
        let dtypes = instruction
            .results()
            .filter_map(|result| Some(program.value_type(result).ok()?.dtype()));
        self.builder.apply(&*self.sizes.resolve(instruction.op())?, &operands, shape, dtypes)
    }

    /// Says whether the instruction is a conjugate or a scaling, which the contractions will do.
    fn leave_pending(&mut self, instruction: &Instruction, result: Value) -> Outcome<bool> {
        let mut operands = self.places_of(instruction.operands())?;
        let scale =
            (0..operands.len()).find_map(|i| Some((i, self.builder.constant_in(&operands[i])?)));
        let reading = match (instruction.op(), scale) {
            (Op::Unary(tenloom_ops::UnaryOp::Conj), None) => (Transform::Conjugate, None),
            (Op::Binary(tenloom_ops::BinaryOp::Mul), Some((constant, scale))) => {
                operands.remove(constant);
                (Transform::Identity, Some(scale))
            }
            _ => return Ok(false),
        };
        self.pending.insert(result, reading);
        self.places.insert(result, operands.swap_remove(0));
        Ok(true)
    }

    fn contraction(&mut self, instruction: &Instruction, result: Value) -> Outcome<Place> {
        let places = self.places_of(instruction.operands())?;
        let factors = instruction.operands().iter().zip(places).map(|(&value, place)| {
            match self.pending.get(self.fusion.source(value)) {
                Some(&(transform, scale)) => Factor { place, transform, scale },
                None => plain(place),
            }
        });
        let order = self.fusion.preferred_order(result);
        let arrangement = match &order {
            None if self.fusion.is_only_contracted(result) => Arrangement::Cheapest,
            _ => Arrangement::Order(order.as_deref().unwrap_or_default()),
        };
        self.builder.contraction(instruction.op(), factors.collect(), arrangement)
    }

    pub(super) fn places_of(&mut self, values: &[Value]) -> Outcome<Vec<Place>> {
        values.iter().map(|&value| self.place(value)).collect()
    }

    /// Views may be chained to any length, so this keeps a stack of its own.
    pub(super) fn place(&mut self, value: Value) -> Outcome<Place> {
        let mut wanted = Vec::new();
        loop {
            let current = wanted.last().copied().unwrap_or(value);
            if let Some(place) = self.places.get(current) {
                match wanted.pop() {
                    None => return Ok(place.clone()),
                    Some(_) => continue,
                }
            }
            let (instruction, before) =
                (self.maker(current).ok_or(tenloom_program::Error::ForeignValue)?, wanted.len());
            wanted.extend(
                instruction
                    .operands()
                    .iter()
                    .filter(|&&operand| self.places.get(operand).is_none()),
            );
            if wanted.len() == before {
                let place = self.plainly(instruction)?.swap_remove(0);
                self.places.insert(current, place);
            }
        }
    }

    pub(super) fn maker(&self, value: Value) -> Option<&'a Instruction> {
        match self.program.definition(value).ok()? {
            Definition::Result { instruction, .. } => {
                Some(&self.program.instructions()[instruction])
            }
            _ => None,
        }
    }

    pub(super) fn dtype(&self, value: Value) -> Outcome<DType> {
        Ok(self.program.value_type(value)?.dtype())
    }
}
