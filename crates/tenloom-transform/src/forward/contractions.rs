//! The derivatives of einsums. With more than two operands they stay whole, until sizes choose an order.

use std::sync::Arc;

use tenloom_einsum::Equation;
use tenloom_ops::{Dual, EinsumDerivative, Op, RuleError, Term, ValueType};

use super::rules::Tangent;
use crate::terms::{results_of, total, values_of};

/// A tensor for each slot in which a direction is not zero.
pub(crate) type Direction<'a> = Vec<(usize, Term<'a>)>;

pub(crate) fn equation_of(op: &Op, operands: &[ValueType]) -> Result<Arc<Equation>, RuleError> {
    match op {
        Op::Einsum { equation } => Ok(equation.clone()),
        Op::DotGeneral { axes } => axes
            .equation([0, 1].map(|side| operands[side].rank()))
            .map(Arc::new)
            .ok_or(RuleError::Missing),
        _ => Err(RuleError::Missing),
    }
}

/// The op and its operands, for an einsum's `operands` and some directions.
pub(crate) fn derivative<'a>(
    equation: &Arc<Equation>,
    operands: &[Term<'a>],
    directions: &[Direction<'a>],
    wanted: Vec<usize>,
) -> (Arc<EinsumDerivative>, Vec<Term<'a>>) {
    let slots =
        directions.iter().map(|direction| direction.iter().map(|part| part.0).collect()).collect();
    let operands =
        operands.iter().copied().chain(directions.iter().flatten().map(|part| part.1)).collect();
    (Arc::new(EinsumDerivative { equation: equation.clone(), directions: slots, wanted }), operands)
}

fn apply<'a>(
    (derivative, operands): (Arc<EinsumDerivative>, Vec<Term<'a>>),
) -> Result<Vec<Term<'a>>, RuleError> {
    results_of(Op::EinsumDerivative { derivative }, &operands)
}

fn tangents_in<'a>(slots: impl IntoIterator<Item = usize>, x: &[Dual<'a>]) -> Direction<'a> {
    slots.into_iter().zip(x).filter_map(|(slot, x)| Some((slot, x.tangent?))).collect()
}

pub(super) fn einsum<'a>(op: &Op, x: &[Dual<'a>]) -> Result<Tangent<'a>, RuleError> {
    let (values, direction) = (values_of(x), tangents_in(0.., x));
    if x.len() > 2 {
        let equation = equation_of(op, &Vec::from_iter(values.iter().map(|x| x.value_type())))?;
        return Ok(apply(derivative(&equation, &values, &[direction], vec![x.len()]))?.pop());
    }
    Ok(total(direction.into_iter().map(|(slot, tangent)| {
        let mut operands = values.clone();
        operands[slot] = tangent;
        Some(Term::of(tangent.emitter(), op.clone(), &operands))
    })))
}

/// The einsum's operands give a further direction, and the op is linear in each that it has.
pub(super) fn einsum_derivative<'a>(
    op: &EinsumDerivative,
    x: &[Dual<'a>],
) -> Result<Vec<Tangent<'a>>, RuleError> {
    let (point, mut rest) = x.split_at(op.output_slot());
    let (mut directions, mut tangents) = (Vec::<Direction<'a>>::new(), Vec::new());
    for slots in &op.directions {
        let own;
        (own, rest) = rest.split_at(slots.len());
        directions.push(slots.iter().zip(own).map(|(&slot, x)| (slot, x.value)).collect());
        tangents.push(tangents_in(slots.iter().copied(), own));
    }
    tangents.push(tangents_in(0.., point));

    let (point, mut sums) = (values_of(point), vec![None; op.wanted.len()]);
    for (number, tangent) in tangents.into_iter().enumerate().filter(|(_, t)| !t.is_empty()) {
        let mut directions = directions.clone();
        directions.splice(number..directions.len().min(number + 1), [tangent]);
        let terms = apply(derivative(&op.equation, &point, &directions, op.wanted.clone()))?;
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = total([*sum, Some(term)]));
    }
    Ok(sums)
}
