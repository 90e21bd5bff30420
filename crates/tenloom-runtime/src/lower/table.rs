//! A side table over values.

use rustc_hash::FxHashMap;
use tenloom_program::{Instruction, Program, Value};

/// Something for each value that some of a program's instructions touch. Its size follows theirs, and
/// not the program's.
#[derive(Clone, Debug)]
pub(super) struct ValueTable<T> {
    /// For the values from `first` on.
    dense: Vec<Option<T>>,
    first: usize,
    others: FxHashMap<usize, T>,
}

impl<T> ValueTable<T> {
    /// An empty table for the instructions of these numbers, which ascend.
    pub(super) fn new(program: &Program, instructions: &[usize]) -> Self {
        let chosen = instructions.iter().map(|&number| &program.instructions()[number]);
        let mut results = chosen.flat_map(Instruction::results).map(Value::index);
        let range = match results.next() {
            _ if instructions.len() == program.instructions().len() => 0..program.value_count(),
            Some(first) => first..first + 2 * (results.count() + 1),
            None => 0..0,
        };
        let dense = range.clone().map(|_| None).collect();
        Self { dense, first: range.start, others: FxHashMap::default() }
    }

    /// A value's entry, if it has one.
    pub(super) fn get(&self, value: Value) -> Option<&T> {
        match self.dense.get(value.index().wrapping_sub(self.first)) {
            Some(entry) => entry.as_ref(),
            None => self.others.get(&value.index()),
        }
    }

    /// A value's entry, which is made if need be.
    pub(super) fn get_or_insert_with(&mut self, value: Value, make: impl FnOnce() -> T) -> &mut T {
        match self.dense.get_mut(value.index().wrapping_sub(self.first)) {
            Some(entry) => entry.get_or_insert_with(make),
            None => self.others.entry(value.index()).or_insert_with(make),
        }
    }

    /// Sets a value's entry.
    pub(super) fn insert(&mut self, value: Value, entry: T) {
        match self.dense.get_mut(value.index().wrapping_sub(self.first)) {
            Some(slot) => *slot = Some(entry),
            None => _ = self.others.insert(value.index(), entry),
        }
    }
}
