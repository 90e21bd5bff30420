//! An extension's rules, for ops whose leading axes are a batch.

use tenloom_array::{Array, ErrorKind, Result, apply, array_rule};
use tenloom_ops::{Batched, DimExpr, Dual, Extension, ExtensionOp, Op, Role, RuleError, Term};
use tenloom_tensor::Scalar;

pub(crate) type Terms<'a> = Result<Vec<Term<'a>>, RuleError>;

/// Applies an op that has `N` results.
pub(crate) fn results<const N: usize>(
    op: impl Extension,
    operands: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<[Array; N]> {
    apply(op, operands)?.try_into().map_err(|_| WRONG_COUNT.into())
}

const WRONG_COUNT: ErrorKind = ErrorKind::Argument("an op gave another number of results");

/// Where an op is differentiated, and in which direction.
pub(crate) struct Point {
    pub operands: Vec<Array>,
    pub results: Vec<Array>,
    /// `None` for a constant.
    pub tangents: Vec<Option<Array>>,
}

impl Point {
    pub(crate) fn tangent(&self, operand: usize) -> Result<Array> {
        self.tangents[operand].clone().map_or_else(|| self.operands[operand].full_like(0), Ok)
    }

    /// The change that moves the solution of `a x = b`, where `b` is the last operand and `times_x`
    /// multiplies a change of the first by the solution.
    pub(crate) fn residual(&self, times_x: impl FnOnce(&Array) -> Result<Array>) -> Result<Array> {
        let last = self.operands.len() - 1;
        match (&self.tangents[0], &self.tangents[last]) {
            (Some(da), Some(db)) => db.subtract(times_x(da)?),
            (Some(da), None) => times_x(da)?.negative(),
            (None, _) => self.tangent(last),
        }
    }
}

pub(crate) fn jvp<'a>(
    operands: &[Dual<'a>],
    results: &[Term<'a>],
    rule: impl FnOnce(Point) -> Result<Vec<Array>>,
) -> Terms<'a> {
    let values = operands.iter().map(|operand| operand.value).chain(results.iter().copied());
    let terms = Vec::from_iter(values.chain(operands.iter().filter_map(|operand| operand.tangent)));
    array_rule(&terms, |arrays: Vec<Array>| {
        let mut arrays = arrays.into_iter();
        rule(Point {
            operands: arrays.by_ref().take(operands.len()).collect(),
            results: arrays.by_ref().take(results.len()).collect(),
            tangents: operands.iter().map(|x| x.tangent.and_then(|_| arrays.next())).collect(),
        })
    })
}

/// `rule` gets the operands, with zeros for those that are linear, and the results' cotangents. It gives a cotangent
/// for each of the last few operands, among which the linear ones must be.
pub(crate) fn transpose<'a>(
    operands: &[Role<'a>],
    cotangents: &[Term<'a>],
    rule: impl FnOnce(&[Array], &[Array]) -> Result<Vec<Array>>,
) -> Terms<'a> {
    let emitter = cotangents.first().ok_or(RuleError::Missing)?.emitter();
    let term = |role: &Role<'a>| match role {
        Role::Fixed(term) => *term,
        Role::Linear(of) => {
            Term::constant(emitter, of.dtype(), Scalar::Int(0)).broadcast(of.shape(), &[])
        }
    };
    let terms = Vec::from_iter(operands.iter().map(term).chain(cotangents.iter().copied()));
    let given = array_rule(&terms, |arrays: Vec<Array>| {
        let (operands, cotangents) = arrays.split_at(operands.len());
        rule(operands, cotangents)
    })?;
    let linear = (0..operands.len()).filter(|&i| matches!(operands[i], Role::Linear(_)));
    let of_operand = |i: usize| given.get((i + given.len()).checked_sub(operands.len())?).copied();
    linear.map(of_operand).collect::<Option<_>>().ok_or(RuleError::Missing)
}

/// The examples are one more axis of the batch.
pub(crate) fn batch<'a>(op: impl Extension, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
    let terms = Vec::from_iter(operands.iter().map(|operand| operand.spread(size)));
    Term::all_of(terms[0].emitter(), Op::Extension(ExtensionOp::new(op)), &terms)
        .ok_or(RuleError::Missing)
}
