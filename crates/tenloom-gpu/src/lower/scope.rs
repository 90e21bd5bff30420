//! Lowering the instructions of a segment, task by task.

use tenloom_ops::Op;
use tenloom_program::{Definition, Instruction, Program, Sizes, Value};
use tenloom_runtime::planning::{Fusion, Segment, Task, ValueTable};
use tenloom_tensor::DType;

use crate::Outcome;
use crate::builder::Builder;
use crate::place::Place;

pub(super) struct Scope<'a, 'q> {
    pub builder: &'a mut Builder<'q>,
    pub program: &'a Program,
    pub fusion: &'a Fusion,
    /// A view gets its place when something first asks for it.
    pub places: ValueTable<Place>,
    sizes: &'a Sizes,
}

/// Gives the places of the segment's outputs. Those that the program gives are row-major.
pub(crate) fn segment(
    builder: &mut Builder<'_>,
    program: &Program,
    segment: &Segment,
    inputs: Vec<Place>,
    sizes: &Sizes,
) -> Outcome<Vec<Place>> {
    let fusion =
        &Fusion::new(program, &segment.instructions, [&segment.inputs, &segment.outputs], sizes)?;
    let mut scope = Scope {
        builder,
        program,
        fusion,
        places: ValueTable::new(program, &segment.instructions),
        sizes,
    };
    segment.inputs.iter().zip(inputs).for_each(|(&value, place)| scope.places.insert(value, place));
    for task in &fusion.tasks {
        match task {
            Task::Group(group) => scope.group(group)?,
            &Task::Single(number) => scope.single(&program.instructions()[number])?,
        }
    }
    let output = |value: &Value| match scope.place(*value)? {
        place if place.layout.is_row_major() || !program.outputs().contains(value) => Ok(place),
        place => scope.builder.dense_copy(&place),
    };
    segment.outputs.iter().map(output).collect()
}

impl Scope<'_, '_> {
    pub(super) fn single(&mut self, instruction: &Instruction) -> Outcome<()> {
        let operands = instruction
            .operands()
            .iter()
            .map(|&value| self.place(value))
            .collect::<Outcome<Vec<_>>>()?;
        let Some(first) = instruction.results().next() else { return Ok(()) };
        let (op, shape) = (self.sizes.resolve(instruction.op())?, self.fusion.shape(first));
        let results = match &*op {
            Op::Einsum { .. } | Op::DotGeneral { .. } if !shape.contains(&0) => {
                vec![self.builder.contraction(
                    &op,
                    &operands,
                    &self.fusion.preferred_order(first).unwrap_or_default(),
                )?]
            }
            Op::Slice { .. } if self.fusion.source(first) == first => {
                let view = self.builder.apply(&op, &operands, self.dtype(first)?, shape)?;
                vec![self.builder.dense_copy(&view[0])?]
            }
            op => self.builder.apply(op, &operands, self.dtype(first)?, shape)?,
        };
        instruction
            .results()
            .zip(results)
            .for_each(|(value, place)| self.places.insert(value, place));
        Ok(())
    }

    /// Views may be chained to any length, so this does not recurse along them.
    pub(super) fn place(&mut self, value: Value) -> Outcome<Place> {
        let (mut views, mut current) = (Vec::new(), value);
        while self.places.get(current).is_none() {
            let Definition::Result { instruction, .. } = self.program.definition(current)? else {
                break;
            };
            let view = &self.program.instructions()[instruction];
            views.push(view);
            current = view.operands()[0];
        }
        views.into_iter().rev().try_for_each(|view| self.single(view))?;
        Ok(self.places.get(value).ok_or(tenloom_program::Error::ForeignValue)?.clone())
    }

    pub(super) fn dtype(&self, value: Value) -> Outcome<DType> {
        Ok(self.program.value_type(value)?.dtype())
    }
}
