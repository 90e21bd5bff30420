//! Which sizes a scope can see, and where its guards go.

use tenloom_ops::{DimExpr, Guard, Op, OpError, ShapeContext, Symbol, ValueType};

use super::{SymbolInfo, TraceContext};
use crate::{Assumption, Error, Provenance, Result};

impl TraceContext {
    /// Adds a guard, unless it always holds or is there already.
    ///
    /// One that can never hold, or that fails for the inputs' examples, is an error.
    pub fn require(&mut self, assumption: Assumption) -> Result<()> {
        for side in assumption.guard.sides() {
            self.check_visible(side, &|_| false)?;
        }
        match assumption.guard.decide()? {
            Some(true) => {}
            None if !self.fails_for_examples(&assumption) => self.record_guard(assumption),
            _ => return Err(assumption.failure(&|symbol| self.example_of(symbol))),
        }
        Ok(())
    }

    /// Whether an open scope has this very guard already.
    pub fn assumes(&self, guard: &Guard) -> bool {
        self.scopes.iter().any(|scope| scope.guarded.contains(guard))
    }

    /// The value of a size for the inputs' examples, if they settle it. Whoever acts on that value
    /// must [`require`](Self::require) what they rely on.
    pub fn example(&self, size: &DimExpr) -> Option<i64> {
        size.evaluate(&|symbol| self.example_of(symbol)).ok()
    }

    /// Checks that `size` has a meaning in the current scope, given that the new symbols do.
    pub(super) fn check_visible(
        &self,
        size: &DimExpr,
        is_new: &dyn Fn(Symbol) -> bool,
    ) -> Result<()> {
        if let Some(error) = size.error() {
            return Err(error.into());
        }
        let foreign = size.find_symbol(&mut |symbol| !self.is_visible(symbol) && !is_new(symbol));
        foreign.map_or(Ok(()), |symbol| Err(Error::ForeignSize(symbol)))
    }

    fn is_visible(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Input { input, axis } => {
                let graph = &self.scopes[0].graph;
                let input = graph.inputs.get(input as usize);
                let extent =
                    input.and_then(|&input| graph.type_of(input).shape().get(axis as usize));
                extent.is_some_and(|extent| extent.as_symbol() == Some(symbol))
            }
            Symbol::Runtime(_) => {
                self.symbol_info(symbol).is_some_and(|info| self.depth_of(info.scope).is_some())
            }
        }
    }

    /// The guards that an op's shape rule left open, unless the examples break one.
    pub(super) fn assumptions_of(
        &self,
        op: &Op,
        operands: &[&ValueType],
        context: &ShapeContext,
        provenance: &Provenance,
    ) -> Result<Vec<Assumption>> {
        let mut assumptions = Vec::new();
        for needed in context.requirements() {
            let assumption =
                Assumption::new(needed.guard.clone(), op.name(), needed.need, provenance.clone());
            if self.fails_for_examples(&assumption) {
                let error = self.error_for_examples(op, operands).map(Error::from);
                return Err(error.unwrap_or_else(|| assumption.failure(&|it| self.example_of(it))));
            }
            assumptions.push(assumption);
        }
        Ok(assumptions)
    }

    /// The error that running the op on tensors of the examples' sizes would give.
    fn error_for_examples(&self, op: &Op, operands: &[&ValueType]) -> Option<OpError> {
        let fix =
            |size: &DimExpr| size.substitute(&|symbol| self.example_of(symbol).map(Into::into));
        let mut op = Some(op).filter(|op| op.body_count() == 0)?.clone();
        op.sizes_mut().into_iter().for_each(|size| *size = fix(size));
        let types: Vec<_> = operands.iter().map(|of| of.map_extents(|_, size| fix(size))).collect();
        let mut context = ShapeContext::new(self.next_symbol().ok()?, Vec::new());
        op.infer(&types.iter().collect::<Vec<_>>(), &mut context).err()
    }

    fn fails_for_examples(&self, assumption: &Assumption) -> bool {
        assumption.guard.holds(&|symbol| self.example_of(symbol)) == Ok(false)
    }

    /// Puts a guard at the first point where all its symbols have values. One on run-time extents
    /// stays in its scope, which may never run.
    pub(super) fn record_guard(&mut self, assumption: Assumption) {
        let (current, mut depth, mut after) = (self.current().id(), 0, None);
        assumption.guard.find_symbol(&mut |symbol| {
            if let Some(info) = self.symbol_info(symbol) {
                depth = self.scopes.len() - 1;
                after = after.max(info.instruction.filter(|_| info.scope == current));
            }
            false
        });
        let scope = &mut self.scopes[depth];
        if scope.guarded.insert(assumption.guard.clone()) {
            match after {
                Some(instruction) => scope.graph.instructions[instruction].guards.push(assumption),
                None => scope.graph.guards.push(assumption),
            }
        }
    }

    pub(super) fn symbol_info(&self, symbol: Symbol) -> Option<&SymbolInfo> {
        let Symbol::Runtime(number) = symbol else { return None };
        self.symbols.get(number as usize)
    }

    fn example_of(&self, symbol: Symbol) -> Option<i64> {
        let Symbol::Input { input, axis } = symbol else { return None };
        let extent = self.examples.get(input as usize)?.as_ref()?.get(axis as usize)?;
        i64::try_from(*extent).ok()
    }
}
