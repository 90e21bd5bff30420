//! What the symbols of a program stand for in a trace that it is copied into.

use std::collections::HashMap;

use tenloom_ops::{DimExpr, Guard, Op, Symbol, ValueType};

use super::{Parameter, TraceContext};
use crate::{Assumption, Program, Result, Value};

/// A size for each symbol of a program that is being copied. A symbol without one stands for itself, as
/// those around a sub-program do when it is copied into the trace that recorded it.
#[derive(Clone, Debug, Default)]
pub struct Renaming(HashMap<Symbol, DimExpr>);

impl Renaming {
    /// From now on, `symbol` stands for `size`.
    pub fn insert(&mut self, symbol: Symbol, size: DimExpr) {
        self.0.insert(symbol, size);
    }

    /// A size in the trace's terms.
    pub fn size(&self, size: &DimExpr) -> DimExpr {
        if self.0.is_empty() {
            return size.clone();
        }
        size.substitute(&|symbol| self.0.get(&symbol).cloned())
    }

    /// An op in the trace's terms.
    pub fn op(&self, op: &Op) -> Op {
        let mut op = op.clone();
        if !self.0.is_empty() {
            op.sizes_mut().into_iter().for_each(|size| *size = self.size(size));
        }
        op
    }

    /// The parameter for an input of a sub-program.
    pub(super) fn parameter(&self, body: &Program, input: Value) -> Result<Parameter> {
        let (of, own) = (body.value_type(input)?, body.input_symbols());
        let varies = |size: &DimExpr| size.as_symbol().is_some_and(|symbol| own.contains(&symbol));
        let shape = of.shape().iter().map(|size| (!varies(size)).then(|| self.size(size)));
        Ok(Parameter::new(of.dtype(), shape))
    }

    /// A guard in the trace's terms.
    pub fn guard(&self, guard: &Guard) -> Guard {
        guard.substitute(&|symbol| self.0.get(&symbol).cloned())
    }

    /// Adds guards of the program to the trace.
    pub fn require(&self, trace: &mut TraceContext, guards: &[Assumption]) -> Result<()> {
        guards.iter().try_for_each(|assumption| {
            let guard = self.guard(&assumption.guard);
            trace.require(Assumption { guard, ..assumption.clone() })
        })
    }

    /// Maps each new symbol in the type `of` to the extent of the same axis in its copy's shape, `found`.
    pub fn adopt(&mut self, of: &ValueType, found: &[DimExpr], is_new: &dyn Fn(Symbol) -> bool) {
        for (extent, size) in of.shape().iter().zip(found) {
            let symbol = extent.as_symbol().filter(|&symbol| is_new(symbol));
            self.0.extend(symbol.map(|symbol| (symbol, size.clone())));
        }
    }

    /// The shape of the type `of` in the trace's terms, or `None` if its copy's shape, `found`, has the same expressions.
    /// Loops compare shapes as expressions and not by value, so otherwise the copy must be reshaped.
    pub fn respelling(&self, of: &ValueType, found: &[DimExpr]) -> Option<Vec<DimExpr>> {
        let shape = || of.shape().iter().map(|size| self.size(size));
        (!shape().eq(found.iter().cloned())).then(|| shape().collect())
    }
}
