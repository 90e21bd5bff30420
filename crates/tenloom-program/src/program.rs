//! The frozen program.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tenloom_ops::{DimExpr, Effect, Extent, Symbol, ValueType};

use crate::value::{ScopeId, ValueInfo};
use crate::{Assumption, Definition, Error, Fingerprint, Instruction, Provenance, Result, Value};

/// An immutable function of tensors in SSA form, cheap to clone. It holds no tensor itself.
///
/// Programs are equal if their structure is: labels, source lines and the numbering of values do
/// not count. `Display` gives the text form.
#[derive(Clone, Debug)]
pub struct Program(pub(crate) Arc<Graph>);

#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub scope: ScopeId,
    pub is_sub_program: bool,
    pub values: Vec<ValueInfo>,
    pub inputs: Vec<Value>,
    pub captures: Vec<Value>,
    /// The run-time symbols that a sub-program's inputs define.
    pub input_symbols: Vec<Symbol>,
    pub guards: Vec<Assumption>,
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<Value>,
    pub effects: Vec<Effect>,
    /// The upper bound, in the inputs' sizes, of each run-time symbol in a type that has one.
    pub bounds: BTreeMap<Symbol, DimExpr>,
    pub fingerprint: OnceLock<Fingerprint>,
}

impl Graph {
    pub(crate) fn new(is_sub_program: bool) -> Self {
        Self { scope: ScopeId::fresh(), is_sub_program, ..Self::default() }
    }

    /// The type of a value that is known to be this graph's.
    pub(crate) fn type_of(&self, value: Value) -> &ValueType {
        &self.values[value.index()].value_type
    }

    pub(crate) fn info(&self, value: Value) -> Result<&ValueInfo> {
        let info = self.values.get(value.index()).filter(|_| value.scope == self.scope);
        info.ok_or(Error::ForeignValue)
    }
}

impl Program {
    /// The values that a call supplies. For a sub-program, the op supplies them.
    pub fn inputs(&self) -> &[Value] {
        &self.0.inputs
    }

    /// The values that come from around the program: the constants in its
    /// [`Bindings`](crate::Bindings) or, for a sub-program, [values of its parent](crate::Body::captured).
    pub fn captures(&self) -> &[Value] {
        &self.0.captures
    }

    /// The run-time symbols that take their values from a sub-program's inputs.
    pub fn input_symbols(&self) -> &[Symbol] {
        &self.0.input_symbols
    }

    /// The inputs and then the captures: all that running the program takes.
    pub fn arguments(&self) -> impl Iterator<Item = Value> {
        self.inputs().iter().chain(self.captures()).copied()
    }

    /// The results. A value may come more than once.
    pub fn outputs(&self) -> &[Value] {
        &self.0.outputs
    }

    /// The steps, each after those whose results it reads.
    pub fn instructions(&self) -> &[Instruction] {
        &self.0.instructions
    }

    /// The guards that are checked before the first instruction. Those on run-time extents are with
    /// the instructions that define them.
    pub fn guards(&self) -> &[Assumption] {
        &self.0.guards
    }

    /// Each effect that some instruction has, once.
    pub fn effects(&self) -> &[Effect] {
        &self.0.effects
    }

    /// The number of values.
    pub fn value_count(&self) -> usize {
        self.0.values.len()
    }

    /// A value's dtype and shape.
    pub fn value_type(&self, value: Value) -> Result<&ValueType> {
        Ok(&self.0.info(value)?.value_type)
    }

    /// What is known of each axis of a value before the program runs.
    pub fn extents(&self, value: Value) -> Result<Vec<Extent>> {
        let bound_of = |symbol| self.0.bounds.get(&symbol).cloned();
        Ok(self.value_type(value)?.shape().iter().map(|size| size.extent(&bound_of)).collect())
    }

    /// Where a value comes from.
    pub fn definition(&self, value: Value) -> Result<Definition> {
        Ok(self.0.info(value)?.definition)
    }

    /// A value's source line and label.
    pub fn provenance(&self, value: Value) -> Result<&Provenance> {
        Ok(&self.0.info(value)?.provenance)
    }
}
