//! What the rules share beyond the methods of [`Term`].

use tenloom_ops::{DimExpr, Guard, Op, RuleError, Term, ValueType};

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

/// All results of an op.
pub(crate) fn results_of<'a>(op: Op, operands: &[Term<'a>]) -> Result<Vec<Term<'a>>, RuleError> {
    Term::all_of(operands[0].emitter(), op, operands).ok_or(RuleError::Missing)
}

/// Holds what an extension's rule gave to the types that it must have. `None` accepts any.
pub(crate) fn checked<'a>(
    given: Vec<Term<'a>>,
    needed: &[Option<ValueType>],
) -> Result<Vec<Term<'a>>, RuleError> {
    if given.len() != needed.len() {
        return Err(RuleError::Failed(
            format!("its rule gave {} result(s), not {}", given.len(), needed.len()).into(),
        ));
    }
    let check = |(term, needed): (Term<'a>, &Option<ValueType>)| {
        let (Some(needed), found) = (needed, term.value_type()) else { return Ok(term) };
        let can_be_equal = |(x, y): (&DimExpr, &DimExpr)| {
            x == y
                || term
                    .emitter()
                    .require(Guard::equal(x, y), "a rule's result must have its value's shape")
                    .is_some()
        };
        if (found.dtype(), found.rank()) == (needed.dtype(), needed.rank())
            && found.shape().iter().zip(needed.shape()).all(can_be_equal)
        {
            return Ok(term);
        }
        Err(RuleError::Failed(format!("its rule gave {found}, not {needed}").into()))
    };
    given.into_iter().zip(needed).map(check).collect()
}
