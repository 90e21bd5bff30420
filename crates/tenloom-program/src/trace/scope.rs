//! A program or sub-program that is still being recorded.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tenloom_ops::{Guard, ValueType, ValueTypes};

use super::input::check_rank;
use crate::program::Graph;
use crate::value::{ScopeId, ValueInfo};
use crate::{Definition, Error, Provenance, Result, Value};

#[derive(Debug)]
pub(super) struct Scope {
    pub graph: Graph,
    /// The number of the first run-time symbol that was defined after the scope opened.
    pub first_symbol: u32,
    /// The outer value behind each capture.
    pub captured: Vec<Value>,
    capture_of: HashMap<Value, Value>,
    /// Every guard that the scope has, so that none is recorded twice.
    pub guarded: HashSet<Guard>,
}

impl Scope {
    pub(super) fn program() -> Self {
        Self { graph: Graph::new(false), ..Self::body(0) }
    }

    pub(super) fn body(first_symbol: u32) -> Self {
        let (captured, capture_of, guarded) = Default::default();
        Self { graph: Graph::new(true), first_symbol, captured, capture_of, guarded }
    }

    pub(super) fn id(&self) -> ScopeId {
        self.graph.scope
    }

    pub(super) fn add_input(&mut self, of: ValueType, from: Provenance) -> Result<Value> {
        let value = self.add(of, Definition::Input(self.graph.inputs.len()), from)?;
        self.graph.inputs.push(value);
        Ok(value)
    }

    pub(super) fn add_capture(&mut self, of: ValueType, from: Provenance) -> Result<Value> {
        let value = self.add(of, Definition::Capture(self.graph.captures.len()), from)?;
        self.graph.captures.push(value);
        Ok(value)
    }

    pub(super) fn capture(&mut self, outer: Value, of: ValueType) -> Result<Value> {
        if let Some(&value) = self.capture_of.get(&outer) {
            return Ok(value);
        }
        let value = self.add_capture(of, Provenance::default())?;
        self.captured.push(outer);
        self.capture_of.insert(outer, value);
        Ok(value)
    }

    /// Adds the results of the instruction that comes next.
    pub(super) fn add_results(&mut self, of: ValueTypes, from: &Provenance) -> Result<Range<u32>> {
        let (first, instruction) = (self.next_index()?, self.graph.instructions.len());
        for (position, value_type) in of.into_iter().enumerate() {
            self.add(value_type, Definition::Result { instruction, position }, from.clone())?;
        }
        Ok(first..self.next_index()?)
    }

    fn add(
        &mut self,
        value_type: ValueType,
        definition: Definition,
        provenance: Provenance,
    ) -> Result<Value> {
        check_rank(value_type.rank())?;
        let value = Value { scope: self.id(), index: self.next_index()? };
        self.graph.values.push(ValueInfo { value_type, definition, provenance });
        Ok(value)
    }

    fn next_index(&self) -> Result<u32> {
        self.graph.values.len().try_into().map_err(|_| Error::TooLarge)
    }
}
