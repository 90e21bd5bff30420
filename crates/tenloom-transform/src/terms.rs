//! What the rules share beyond the methods of [`Term`].

use tenloom_ops::{Batched, DimExpr, Dual, Guard, Op, RuleError, Term, ValueType};
use tenloom_tensor::{DType, Scalar};

/// For a term that is zero: zero, as a function of it whose derivative of this order is NaN.
pub(crate) fn cusp(zero: Term<'_>, order: u8) -> Term<'_> {
    zero.pow(f64::from(order) - 0.5) - zero.pow(f64::from(order) - 0.25)
}

/// Zeros, whose derivative of this order in the chosen values is NaN.
pub(crate) fn cusp_where<'a>(is_chosen: Term<'a>, values: Term<'a>, order: u8) -> Term<'a> {
    cusp(values - values.stop_gradient(), order).masked(is_chosen)
}

/// The axes below `rank` that are not among these.
pub(crate) fn other_axes(axes: &[usize], rank: usize) -> Vec<usize> {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// The positions of a list's entries from its smallest to its largest; of a permutation, its inverse.
pub(crate) fn ascending_order(list: &[usize]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..list.len());
    order.sort_by_key(|&position| list[position]);
    order
}

/// The sum of some terms. `None` is zero.
pub(crate) fn total<'a>(terms: impl IntoIterator<Item = Option<Term<'a>>>) -> Option<Term<'a>> {
    terms.into_iter().flatten().reduce(|sum, term| sum + term)
}

/// `None` is zero.
pub(crate) fn difference<'a>(left: Option<Term<'a>>, right: Option<Term<'a>>) -> Option<Term<'a>> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left - right),
        _ => left.or_else(|| right.map(|right| -right)),
    }
}

pub(crate) fn values_of<'a>(duals: &[Dual<'a>]) -> Vec<Term<'a>> {
    duals.iter().map(|x| x.value).collect()
}

pub(crate) fn terms_of<'a>(operands: &[Batched<'a>]) -> Vec<Term<'a>> {
    operands.iter().map(|x| x.term).collect()
}

/// Whether each element of a `pad`'s result comes from its operand, which has this shape.
pub(crate) fn is_unpadded<'a>(pad: &Op, shape: &[DimExpr], beside: Term<'a>) -> Term<'a> {
    let truth = |truth| Term::constant(beside.emitter(), DType::Bool, Scalar::Bool(truth));
    truth(true).broadcast(shape, &[]).apply(pad.clone(), &[truth(false)])
}

/// All results of an op.
pub(crate) fn results_of<'a>(op: Op, operands: &[Term<'a>]) -> Result<Vec<Term<'a>>, RuleError> {
    Term::all_of(operands[0].emitter(), op, operands).ok_or(RuleError::Missing)
}

/// Holds what an extension's rule gave to the types that it must have. `None` accepts any.
pub(crate) fn checked<'a>(
    given: Vec<Term<'a>>,
    needed: &[Option<ValueType>],
) -> Result<Vec<Term<'a>>, RuleError> {
    let failed = |why: String| RuleError::Failed(format!("its rule gave {why}").into());
    if given.len() != needed.len() {
        return Err(failed(format!("{} result(s), not {}", given.len(), needed.len())));
    }
    for (term, needed) in given.iter().zip(needed) {
        const NEED: &str = "a rule's result must have its value's shape";
        let (Some(needed), found) = (needed, term.value_type()) else { continue };
        let can_be_equal =
            |(x, y)| x == y || term.emitter().require(Guard::equal(x, y), NEED).is_some();
        if (found.dtype(), found.rank()) != (needed.dtype(), needed.rank())
            || !found.shape().iter().zip(needed.shape()).all(can_be_equal)
        {
            return Err(failed(format!("{found}, not {needed}")));
        }
    }
    Ok(given)
}
