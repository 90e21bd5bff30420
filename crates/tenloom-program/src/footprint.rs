//! Estimating the memory that a program keeps alive, for caches to bound themselves by.

use crate::program::Graph;
use crate::{Assumption, Instruction, Program};

/// About what an op's attributes, an instruction's operands, or a guard's message take on the heap.
const DETAIL_BYTES: usize = 32;

impl Program {
    /// An estimate of the bytes that the program keeps alive, sub-programs included.
    pub fn retained_bytes(&self) -> usize {
        let Graph { values, instructions, guards, .. } = &*self.0;
        let guard_bytes = |guards: &[Assumption]| size_of_val(guards) + guards.len() * DETAIL_BYTES;
        let details = |it: &Instruction| {
            let bodies = it.bodies.iter().map(|body| body.program.retained_bytes());
            bodies.fold(DETAIL_BYTES + guard_bytes(&it.guards), usize::saturating_add)
        };
        let shapes = values.iter().map(|value| size_of_val(value.value_type.shape()));
        let lists =
            [size_of::<Graph>(), allocated(values), allocated(instructions), guard_bytes(guards)];
        instructions.iter().map(details).chain(shapes).chain(lists).fold(0, usize::saturating_add)
    }
}

fn allocated<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}
