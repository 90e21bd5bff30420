//! What the rules for differentiating and batching an op are given.

use crate::{DimExpr, ExtensionError, Term, ValueType};

/// A value with its tangent.
#[derive(Clone, Copy, Debug)]
pub struct Dual<'a> {
    #[allow(missing_docs)]
    pub value: Term<'a>,
    /// `None` for a constant, which a rule can save work on.
    pub tangent: Option<Term<'a>>,
}

impl<'a> Dual<'a> {
    /// The tangent, which is zero for a constant.
    pub fn tangent_or_zero(self) -> Term<'a> {
        self.tangent.unwrap_or_else(|| self.value.zeros_like())
    }
}

/// An operand of an op that is being transposed.
#[derive(Clone, Debug)]
pub enum Role<'a> {
    /// A coefficient of the linear map.
    Fixed(Term<'a>),
    /// What the map is applied to. It has a type, but no value.
    Linear(ValueType),
}

/// An operand of an op that is being applied to a batch of examples.
#[derive(Clone, Copy, Debug)]
pub struct Batched<'a> {
    #[allow(missing_docs)]
    pub term: Term<'a>,
    /// Whether the term has the examples along a first axis. If not, they all share it.
    pub is_batched: bool,
}

impl<'a> Batched<'a> {
    /// The term with a first axis of `size` examples, along which a shared one repeats.
    pub fn spread(self, size: &DimExpr) -> Term<'a> {
        if self.is_batched {
            return self.term;
        }
        let of = self.term.value_type();
        let shape = [std::slice::from_ref(size), of.shape()].concat();
        self.term.broadcast(&shape, &Vec::from_iter(1..shape.len()))
    }
}

/// Why an [`Extension`](crate::Extension)'s rule gave nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// The op does not have the rule.
    #[error("it has no rule for that")]
    Missing,
    /// The rule does not hold here, or something that it called failed.
    #[error(transparent)]
    Failed(#[from] ExtensionError),
}
