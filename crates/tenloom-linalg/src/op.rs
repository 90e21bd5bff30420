//! Extension ops that are defined by what they do to one matrix of a batch.

mod signature;
mod stack;

use std::fmt::Debug;

use tenloom_array::{Array, ErrorKind, Result};
use tenloom_ops::{
    Batched, DimExpr, Dual, Extension, ExtensionError, Problem, Role, ShapeContext, Term, ValueType,
};
use tenloom_tensor::Tensor;

pub(crate) use self::signature::{Element, Extent, Signature, Slot};
pub(crate) use self::stack::{Item, Piece};
use crate::Defect;
use crate::dense::Field;
use crate::rules::{self, Point, Terms};

pub(crate) trait MatrixOp: Copy + Debug + Send + Sync + 'static {
    /// Saved programs hold it, so it never changes.
    fn identity(self) -> &'static str;

    fn signature(self) -> Signature;

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect>;

    /// An op without a rule is applied only to constants.
    fn tangents(self, _at: Point) -> Result<Vec<Array>> {
        Err(NO_RULE.into())
    }

    /// See [`rules::transpose`].
    fn cotangent(self, _operands: &[Array], _cotangent: &Array) -> Result<Array> {
        Err(NO_RULE.into())
    }

    fn of<const N: usize>(
        self,
        operands: impl IntoIterator<Item: AsRef<Array>>,
    ) -> Result<[Array; N]> {
        rules::results(Stacked(self), operands)
    }

    fn one_of(self, operands: impl IntoIterator<Item: AsRef<Array>>) -> Result<Array> {
        self.of(operands).map(|[result]| result)
    }
}

const NO_RULE: ErrorKind = ErrorKind::Argument("the op has no such derivative");

/// The op on each matrix of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stacked<Op>(pub Op);

impl<Op: MatrixOp> Extension for Stacked<Op> {
    fn identity(&self) -> &str {
        self.0.identity()
    }

    fn parameters(&self) -> String {
        String::new()
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        self.0.signature().infer(operands, context)
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        stack::evaluate(self.0.signature(), operands, &|item| match item.is_complex() {
            true => self.0.compute::<faer::c64>(item),
            false => self.0.compute::<f64>(item),
        })
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        rules::jvp(operands, results, |at| self.0.tangents(at))
    }

    fn transpose<'a>(&self, operands: &[Role<'a>], cotangents: &[Term<'a>]) -> Terms<'a> {
        rules::transpose(operands, cotangents, |operands, c| self.0.cotangent(operands, c))
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        rules::batch(*self, operands, size)
    }
}
