//! Guards with the reason for them.

use std::borrow::Cow;
use std::fmt;

use tenloom_ops::{Guard, Symbol};

use crate::{Error, Provenance, Result};

/// A guard of a program, with the op that needed it and why.
#[derive(Clone, Debug)]
pub struct Assumption {
    pub(crate) guard: Guard,
    pub(crate) op: String,
    pub(crate) need: Cow<'static, str>,
    pub(crate) provenance: Provenance,
}

impl Assumption {
    /// States that `op` needs `guard`. `need` says it in words: "the matrix must be square".
    pub fn new(
        guard: Guard,
        op: impl Into<String>,
        need: impl Into<Cow<'static, str>>,
        provenance: Provenance,
    ) -> Self {
        Self { guard, op: op.into(), need: need.into(), provenance }
    }

    /// The condition.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// The name of the op or function that first needed it.
    pub fn op(&self) -> &str {
        &self.op
    }

    /// The condition in words.
    pub fn need(&self) -> &str {
        &self.need
    }

    /// Where that op was traced.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    pub(crate) fn check(&self, value_of: &dyn Fn(Symbol) -> Option<i64>) -> Result<()> {
        if self.guard.holds(value_of)? { Ok(()) } else { Err(self.failure(value_of)) }
    }

    pub(crate) fn failure(&self, value_of: &dyn Fn(Symbol) -> Option<i64>) -> Error {
        let mut sizes = Vec::new();
        self.guard.find_symbol(&mut |symbol| {
            sizes.extend(value_of(symbol).map(|value| (symbol, value)));
            false
        });
        sizes.sort_unstable();
        sizes.dedup();
        Error::Guard(Box::new(GuardFailure { assumption: self.clone(), sizes }))
    }
}

/// A guard that does not hold, with the sizes that break it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardFailure {
    /// What was assumed.
    pub assumption: Assumption,
    /// The value of each symbol in the guard.
    pub sizes: Vec<(Symbol, i64)>,
}

impl fmt::Display for GuardFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Assumption { guard, op, need, provenance } = &self.assumption;
        write!(f, "{op}: {need}, but {guard} is false")?;
        for (i, (symbol, value)) in self.sizes.iter().enumerate() {
            write!(f, "{} {symbol} ", if i == 0 { ", where" } else { " and" })?;
            match symbol {
                Symbol::Input { input, axis } => write!(f, "(axis {axis} of input {input})")?,
                Symbol::Runtime(_) => f.write_str("(found at run time)")?,
            }
            write!(f, " is {value}")?;
        }
        write!(f, "{provenance}")
    }
}
