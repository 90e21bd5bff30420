//! Sorts. A comparator that compares keys in turn becomes a sort by those keys.

use std::collections::HashSet;

use tenloom_ops::{Direction, Op, ReduceOp, Term};
use tenloom_tensor::DType;

use super::bits::{ordered_as, totally_ordered};
use super::pattern::formulas;
use super::{Extent, Terms, Use, extents, only_region, sizes};
use crate::Problem;
use crate::error::Outcome;
use crate::syntax::{Name, Operation, Region};

pub(super) fn sort<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let rank = it.operands.first().map_or(0, |&first| extents(first).len());
    let given: i64 = it.op.integer("dimension", Some(-1))?;
    let axis = usize::try_from(if given < 0 { given + rank as i64 } else { given })
        .ok()
        .filter(|&axis| axis < rank);
    let axis = axis.ok_or(Problem::Attribute { name: "dimension", needed: "an axis" })?;
    let (keys, direction) = match comparisons(only_region(it.op)?) {
        Some((comparisons, direction)) => (keys(it, &comparisons)?, direction),
        None => (vec![predecessors(it, axis)?], Direction::Ascending),
    };
    // Leading operands that are their own keys need not be sorted twice.
    let is_own = keys.len() <= it.operands.len()
        && keys.iter().zip(it.operands).all(|(key, operand)| key.id() == operand.id());
    let (op, extra) =
        (Op::Sort { axis, keys: keys.len(), direction }, if is_own { &[][..] } else { &keys });
    Ok(it
        .scope
        .recorder
        .apply(op, &[extra, it.operands].concat(), Vec::new())?
        .split_off(extra.len()))
}

/// Reads the comparator as `f(a) < f(b) or (f(a) == f(b) and ...)`, and gives each `<`.
fn comparisons<'s, 't>(region: &'s Region<'t>) -> Option<(Vec<&'s Operation<'t>>, Direction)> {
    let own = formulas(region, |parameter| format!("@{parameter}"));
    // Each maps one side's parameters to common names, and the other's to names of their own.
    let [left, right] = [0, 1].map(|side| {
        formulas(
            region,
            |i| if i % 2 == side { format!("@{}", i / 2) } else { format!("other{side}") },
        )
    });
    let binary = |name: Name<'t>, op: &str| {
        let definition = region.definition(name).filter(|definition| definition.name == op)?;
        Some((definition, <[_; 2]>::try_from(&definition.operands[..]).ok()?))
    };
    let (mut comparisons, mut next) = (Vec::new(), Some(*region.split().ok()?.1.first()?));
    while let Some(name) = next.take() {
        let (first, tie) = binary(name, "stablehlo.or")
            .map_or((name, None), |(_, [first, tie])| (first, Some(tie)));
        let (comparison, [a, b]) = binary(first, "stablehlo.compare")?;
        (left.get(&a)? == right.get(&b)? && comparisons.len() < region.operations.len())
            .then_some(())?;
        comparisons.push(comparison);
        if let Some(tie) = tie {
            let [equal, rest] = binary(tie, "stablehlo.and")?.1;
            (own.get(&equal)?.strip_prefix("EQ")? == own.get(&first)?.get(2..)?).then_some(())?;
            next = Some(rest);
        }
    }
    let all_are = |direction| {
        comparisons
            .iter()
            .all(|comparison| comparison.word("comparison_direction").ok() == Some(direction))
    };
    let direction = [("LT", Direction::Ascending), ("GT", Direction::Descending)]
        .into_iter()
        .find(|(name, _)| all_are(name))?
        .1;
    Some((comparisons, direction))
}

/// Computes the left sides of the comparisons for all elements.
fn keys<'r>(it: &Use<'_, 'r>, comparisons: &[&Operation<'_>]) -> Terms<'r> {
    let region = only_region(it.op)?;
    let wanted: Vec<_> = comparisons.iter().map(|comparison| comparison.operands[0]).collect();
    let (mut needed, mut operations): (HashSet<_>, _) =
        (wanted.iter().copied().collect(), Vec::new());
    for op in region.operations.iter().rev() {
        if op.results.iter().any(|result| needed.contains(result)) {
            needed.extend(&op.operands);
            operations.push(op);
        }
    }
    let arguments: Vec<_> = it.operands.iter().flat_map(|&operand| [operand; 2]).collect();
    let keys = it.scope.inner(Extent::Lifted).run_part(
        region,
        operations.into_iter().rev(),
        &arguments,
        &wanted,
    )?;
    Ok(keys
        .into_iter()
        .zip(comparisons)
        .map(|(key, comparison)| ordered_as(comparison, key))
        .collect())
}

/// For any comparator: how many elements come before each. This compares all pairs.
fn predecessors<'r>(it: &Use<'_, 'r>, axis: usize) -> Outcome<Term<'r>> {
    let shape = extents(it.operands[0]);
    let (last, pairs) = (shape.len(), sizes(shape.iter().copied().chain([shape[axis]])));
    let (own, others): (Vec<_>, Vec<_>) =
        (0..last).map(|a| (a, if a == axis { last } else { a })).unzip();
    let arguments: Vec<_> = it
        .operands
        .iter()
        .flat_map(|x| [x.broadcast(&pairs, &others), x.broadcast(&pairs, &own)])
        .collect();
    let is_before = *it
        .lifted(&arguments)?
        .first()
        .ok_or(Problem::Invalid("a comparator must give a result"))?;
    Ok(is_before.convert(DType::I64).apply(Op::Reduce { op: ReduceOp::Sum, axes: vec![last] }, &[]))
}

pub(super) fn top_k<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], count): (_, usize) = (it.exactly()?, it.op.integer("k", None)?);
    let axis = extents(x).len().saturating_sub(1);
    let op = Op::Sort { axis, keys: 1, direction: Direction::Descending };
    let sorted = it.scope.recorder.apply(
        op,
        &[totally_ordered(x), x, x.positions(axis).convert(DType::I32)],
        Vec::new(),
    )?;
    Ok(sorted[1..].iter().map(|part| part.slice(axis, 0, count, 1)).collect())
}
