//! Counting the memory that a program keeps alive, for caches to bound themselves by.

use tenloom_ops::{Attribute, DimExpr};

use crate::program::Graph;
use crate::value::ValueInfo;
use crate::{Assumption, BoundProgram, Error, Instruction, Program, Result};

impl Program {
    /// An estimate of the bytes that the program keeps alive, sub-programs included. What is shared
    /// counts each time, and an extension op counts as the length of its identity and parameters.
    pub fn retained_bytes(&self) -> Result<usize> {
        let graph = &self.0;
        let tables = [
            size_of::<Graph>(),
            allocated(&graph.values),
            allocated(&graph.inputs),
            allocated(&graph.captures),
            allocated(&graph.outputs),
            allocated(&graph.instructions),
        ];
        let own = tables.into_iter().chain(graph.bounds.values().map(size_bytes));
        let own = own
            .chain(graph.values.iter().map(value_bytes))
            .chain(graph.guards.iter().map(guard_bytes));
        total(own.map(Ok).chain(graph.instructions.iter().map(instruction_bytes)))
    }
}

impl BoundProgram {
    /// [`Program::retained_bytes`] and the bytes that the bound tensors span.
    pub fn retained_bytes(&self) -> Result<usize> {
        let spans =
            self.tensors().flatten().map(|tensor| Ok(tensor.layout().byte_span(tensor.dtype())?));
        total(spans.chain([self.program().retained_bytes()]))
    }
}

fn total(mut parts: impl Iterator<Item = Result<usize>>) -> Result<usize> {
    parts.try_fold(0_usize, |sum, part| sum.checked_add(part?).ok_or(Error::TooLarge))
}

fn allocated<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}

fn size_bytes(size: &DimExpr) -> usize {
    size_of::<DimExpr>() + size.heap_bytes()
}

fn value_bytes(value: &ValueInfo) -> usize {
    let label = value.provenance.label().map_or(0, str::len);
    value.value_type.shape().iter().map(size_bytes).fold(label, usize::saturating_add)
}

fn guard_bytes(assumption: &Assumption) -> usize {
    let sides = assumption.guard.sides().map(DimExpr::heap_bytes);
    size_of::<Assumption>() + assumption.op.len() + assumption.need.len() + sides[0] + sides[1]
}

fn attribute_bytes(attribute: &Attribute) -> usize {
    match attribute {
        Attribute::Size(size) => size_bytes(size),
        Attribute::Text(text) => text.len(),
        Attribute::List(items) => items.iter().map(attribute_bytes).fold(0, usize::saturating_add),
        Attribute::Record(fields) => {
            fields.iter().map(|field| attribute_bytes(&field.1)).fold(0, usize::saturating_add)
        }
    }
}

fn instruction_bytes(instruction: &Instruction) -> Result<usize> {
    let own = [
        size_of_val(instruction.operands()),
        allocated(&instruction.symbols),
        allocated(&instruction.bodies),
        attribute_bytes(&Attribute::Record(instruction.op.attributes())),
    ];
    let own = own.into_iter().chain(instruction.guards.iter().map(guard_bytes));
    let own = own.chain(instruction.bodies.iter().map(|body| allocated(&body.captured)));
    total(own.map(Ok).chain(instruction.bodies.iter().map(|body| body.program.retained_bytes())))
}
