//! Extension ops that are defined by what they do to one matrix of a batch.

mod signature;
mod stack;

use std::fmt::Debug;

use tenloom_array::{Array, ErrorKind, Result, array_rule};
use tenloom_ops::{
    Batched, Coupled, Decomposition, DimExpr, Dual, Effect, Extension, ExtensionError, Problem,
    Role, RuleError, ShapeContext, Term, Usage, ValueType,
};
use tenloom_tensor::Tensor;

pub(crate) use self::signature::{Element, Extent, Signature, Slot};
pub(crate) use self::stack::{Item, Piece};
use crate::Defect;
use crate::dense::Field;
use crate::rules::{self, Point, Terms};
use crate::tracking::{Spectral, Tracking};

pub(crate) trait MatrixOp: Copy + Debug + Send + Sync + 'static {
    /// Saved programs hold it, so it never changes.
    fn identity(self) -> &'static str;

    fn signature(self) -> Signature;

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect>;

    fn effects(self) -> &'static [Effect] {
        &[]
    }

    /// An op without a rule is applied only to constants.
    fn tangents(self, _at: Point) -> Result<Vec<Array>> {
        Err(NO_RULE.into())
    }

    /// See [`rules::transpose`].
    fn cotangents(self, _operands: &[Array], _cotangents: &[Array]) -> Result<Vec<Array>> {
        Err(NO_RULE.into())
    }

    /// For an op that gives only the values of a decomposition, which is differentiated in its place.
    fn values_of(self) -> Option<Spectral> {
        None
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

    fn effects(&self) -> &[Effect] {
        self.0.effects()
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        rules::jvp(operands, results, |at| self.0.tangents(at))
    }

    fn transpose<'a>(&self, operands: &[Role<'a>], cotangents: &[Term<'a>]) -> Terms<'a> {
        rules::transpose(operands, cotangents, |operands, c| self.0.cotangents(operands, c))
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        rules::batch(*self, operands, size)
    }

    fn decomposition(&self) -> Option<Decomposition> {
        let values = Decomposition { values: 0, left: None, right: None, expects_cut: false };
        self.0.values_of().and(Some(values))
    }

    fn coupled<'a>(&self, operands: &[Term<'a>], usage: Usage) -> Result<Coupled<'a>, RuleError> {
        let spectral = self.0.values_of().ok_or(RuleError::Missing)?;
        let factors = array_rule(operands, |a: Array| spectral.constant_factors(&a))?;
        let coupled = Tracking::new(spectral).coupled(&[operands, &factors].concat(), usage)?;
        Ok(Coupled { results: vec![coupled.results[1]], ..coupled })
    }
}
