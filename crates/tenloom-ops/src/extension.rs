//! Ops that other crates define.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use tenloom_tensor::Tensor;

use crate::{Batched, DimExpr, Dual, Problem, Role, RuleError, ShapeContext, Term, ValueType};

/// Why an extension's evaluation failed.
pub type ExtensionError = Box<dyn std::error::Error + Send + Sync>;

/// What an op does besides computing its results. Ops with effects keep their order and are never
/// dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Effect {
    /// Its purpose is to fail the call for some values.
    Check,
    /// It reads or changes something outside the program, such as a file or a counter.
    External,
}

/// A result that may share memory with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Alias {
    pub result: usize,
    pub operand: usize,
}

/// An op defined outside this crate. There is nothing to register: a program holds the op itself.
pub trait Extension: Any + Debug + Send + Sync {
    /// A stable name, such as `"org.example.cholesky.v1"`. Change it when the op's meaning changes.
    fn identity(&self) -> &str;

    /// All else that tells this op from others of its identity, as text from which a
    /// [`Resolver`](crate::Resolver) can rebuild it. Ops that agree in both count as the same, and
    /// may share a prepared program. By default it is the op's `Debug` text.
    fn parameters(&self) -> String {
        format!("{self:?}")
    }

    /// The types of the results. Conditions on sizes and run-time extents go through `context`.
    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem>;

    /// Computes the results from host tensors of any strides. Results of other types than
    /// [`Self::infer`] gave fail the call.
    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError>;

    /// What the op does besides computing its results.
    fn effects(&self) -> &[Effect] {
        &[]
    }

    /// Which results may be views of which operands.
    fn aliases(&self) -> &[Alias] {
        &[]
    }

    /// The tangent of each result. Those of results that are not floats or complex are ignored.
    ///
    /// Reverse mode and higher orders follow from this rule, if it is linear in the tangents and each op
    /// that it applies to them can be transposed.
    fn jvp<'a>(
        &self,
        _operands: &[Dual<'a>],
        _results: &[Term<'a>],
    ) -> Result<Vec<Term<'a>>, RuleError> {
        Err(RuleError::Missing)
    }

    /// The cotangent of each [linear](Role::Linear) operand, given those of the results. Only an op that
    /// some [`jvp`](Self::jvp) applies to tangents needs it.
    ///
    /// Nothing is conjugated: the transpose of a product with `z` is a product with `z`.
    fn transpose<'a>(
        &self,
        _operands: &[Role<'a>],
        _cotangents: &[Term<'a>],
    ) -> Result<Vec<Term<'a>>, RuleError> {
        Err(RuleError::Missing)
    }

    /// The results for a batch of `size` examples, each with the examples along a new first axis. Without
    /// this rule the op runs on one example after another.
    fn batch<'a>(
        &self,
        _operands: &[Batched<'a>],
        _size: &DimExpr,
    ) -> Result<Vec<Term<'a>>, RuleError> {
        Err(RuleError::Missing)
    }
}

/// A shared [`Extension`] that compares by identity and parameters.
#[derive(Clone, Debug)]
pub struct ExtensionOp(Arc<dyn Extension>);

impl ExtensionOp {
    /// Shares an extension.
    pub fn new(extension: impl Extension) -> Self {
        Self(Arc::new(extension))
    }
}

impl Deref for ExtensionOp {
    type Target = dyn Extension;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl PartialEq for ExtensionOp {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity() && self.parameters() == other.parameters()
    }
}

impl Eq for ExtensionOp {}

impl Hash for ExtensionOp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.identity(), self.parameters()).hash(state);
    }
}
