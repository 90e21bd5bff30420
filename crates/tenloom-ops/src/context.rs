//! What a shape rule may ask for, and what it leaves behind.

use crate::{DimExpr, Guard, Problem, Symbol, ValueType};

/// A guard that a shape rule could not decide, with what it stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirement {
    /// The condition.
    pub guard: Guard,
    /// The condition in words, such as "the shapes must be equal".
    pub need: &'static str,
}

/// A run-time symbol. It takes its value from the first axis that has it for its whole extent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SymbolDefinition {
    /// Always a [`Symbol::Runtime`].
    pub symbol: Symbol,
    /// What the value cannot exceed.
    pub bound: Option<DimExpr>,
}

/// The inputs and outputs of a control-flow op's sub-program.
#[derive(Clone, Debug)]
pub struct BodyType {
    /// The inputs that the op supplies.
    pub parameters: Vec<ValueType>,
    /// The outputs.
    pub results: Vec<ValueType>,
    /// The run-time symbols from this number on are the body's own, and mean nothing outside it.
    pub first_local_symbol: u32,
}

impl BodyType {
    /// Whether an extent depends on one of the body's own symbols.
    pub fn is_local(&self, extent: &DimExpr) -> bool {
        let first_local = Symbol::Runtime(self.first_local_symbol);
        extent.find_symbol(&mut |symbol| symbol >= first_local).is_some()
    }
}

/// Gathers the guards and the run-time symbols of one op while its shape rule runs.
#[derive(Debug, Default)]
pub struct ShapeContext {
    pub(crate) bodies: Vec<BodyType>,
    next_symbol: u32,
    requirements: Vec<Requirement>,
    symbols: Vec<SymbolDefinition>,
}

impl ShapeContext {
    /// A context for an op with these sub-programs, whose symbols are numbered from `next_symbol`.
    pub fn new(next_symbol: u32, bodies: Vec<BodyType>) -> Self {
        Self { bodies, next_symbol, ..Self::default() }
    }

    /// States a condition on sizes. It fails now if it can never hold, and is otherwise checked
    /// when the sizes are known. `need` says it in words: "the matrix must be square".
    pub fn require(&mut self, guard: Guard, need: &'static str) -> Result<(), Problem> {
        match guard.decide()? {
            Some(true) => {}
            Some(false) => return Err(Problem::Size { need, guard }),
            None => self.requirements.push(Requirement { guard, need }),
        }
        Ok(())
    }

    /// Requires two sizes to be equal, and returns the one that says more.
    pub fn unify(
        &mut self,
        x: &DimExpr,
        y: &DimExpr,
        need: &'static str,
    ) -> Result<DimExpr, Problem> {
        if x == y {
            return Ok(x.clone());
        }
        self.require(Guard::equal(x, y), need)?;
        let vagueness =
            |size: &&DimExpr| (size.as_constant().is_none(), size.is_known_only_at_run_time());
        Ok(std::cmp::min_by_key(x, y, vagueness).clone())
    }

    /// Names an extent that only running the op will tell. Use it for the whole extent of one or
    /// more axes of the results.
    pub fn fresh_extent(&mut self, bound: Option<DimExpr>) -> DimExpr {
        let symbol = Symbol::Runtime(self.next_symbol);
        self.next_symbol += 1;
        self.symbols.push(SymbolDefinition { symbol, bound });
        symbol.into()
    }

    /// The guards that could not be decided.
    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    /// The symbols that the op defines.
    pub fn symbols(&self) -> &[SymbolDefinition] {
        &self.symbols
    }
}
