//! Conditions on sizes under which a program is valid.

use std::fmt;

use crate::{DimError, DimExpr, Symbol};

/// How the two sides of a [`Guard`] must compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Relation {
    Equal,
    AtMost,
    AtLeast,
}

/// A comparison of two sizes that must hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guard {
    left: DimExpr,
    relation: Relation,
    right: DimExpr,
}

impl Guard {
    /// `left relation right`. The sides of an equality are put in a fixed order.
    pub fn new(left: impl Into<DimExpr>, relation: Relation, right: impl Into<DimExpr>) -> Self {
        let (left, right) = (left.into(), right.into());
        match relation {
            Relation::Equal if right < left => Self { left: right, relation, right: left },
            _ => Self { left, relation, right },
        }
    }

    /// `left == right`.
    pub fn equal(left: impl Into<DimExpr>, right: impl Into<DimExpr>) -> Self {
        Self::new(left, Relation::Equal, right)
    }

    /// `left <= right`.
    pub fn at_most(left: impl Into<DimExpr>, right: impl Into<DimExpr>) -> Self {
        Self::new(left, Relation::AtMost, right)
    }

    /// `left >= right`.
    pub fn at_least(left: impl Into<DimExpr>, right: impl Into<DimExpr>) -> Self {
        Self::new(left, Relation::AtLeast, right)
    }

    /// The left and the right side.
    pub fn sides(&self) -> [&DimExpr; 2] {
        [&self.left, &self.right]
    }

    /// How the sides must compare.
    pub fn relation(&self) -> Relation {
        self.relation
    }

    /// The first symbol on either side that passes `test`.
    pub fn find_symbol(&self, test: &mut dyn FnMut(Symbol) -> bool) -> Option<Symbol> {
        self.left.find_symbol(test).or_else(|| self.right.find_symbol(test))
    }

    /// Applies [`DimExpr::substitute`] to both sides.
    pub fn substitute(&self, replacement: &dyn Fn(Symbol) -> Option<DimExpr>) -> Guard {
        let [left, right] = self.sides().map(|side| side.substitute(replacement));
        Self::new(left, self.relation, right)
    }

    /// Whether the guard holds for these values of the symbols.
    pub fn holds(&self, value_of: &dyn Fn(Symbol) -> Option<i64>) -> Result<bool, DimError> {
        let (left, right) = (self.left.evaluate(value_of)?, self.right.evaluate(value_of)?);
        Ok(match self.relation {
            Relation::Equal => left == right,
            Relation::AtMost => left <= right,
            Relation::AtLeast => left >= right,
        })
    }

    /// Whether the guard holds, if that can be proved or refuted for all values of the symbols.
    pub fn decide(&self) -> Result<Option<bool>, DimError> {
        if let Some(error) = self.left.error().or(self.right.error()) {
            return Err(error);
        }
        if self.left == self.right {
            return Ok(Some(true));
        }
        if let Ok(holds) = self.holds(&|_| None) {
            return Ok(Some(holds));
        }
        let (small, large) = match self.relation {
            Relation::AtLeast => (&self.right, &self.left),
            _ => (&self.left, &self.right),
        };
        let exceeds = |x: &DimExpr, y: &DimExpr| (x - y - 1).is_never_negative();
        Ok(match self.relation {
            Relation::Equal => (exceeds(small, large) || exceeds(large, small)).then_some(false),
            _ if (large - small).is_never_negative() => Some(true),
            _ => exceeds(small, large).then_some(false),
        })
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = match self.relation {
            Relation::Equal => "==",
            Relation::AtMost => "<=",
            Relation::AtLeast => ">=",
        };
        write!(f, "{} {relation} {}", self.left, self.right)
    }
}
