//! Sorts. A comparator that compares keys in turn becomes a sort by those keys, and any other
//! a sorting network.

use std::collections::HashSet;

use tenloom_ops::{Direction, Op};
use tenloom_tensor::DType;

use super::bits::{ordered_as, totally_ordered};
use super::pattern::formulas;
use super::{Extent, Terms, Use, bitonic, dynamic, only_region};
use crate::Problem;
use crate::error::ensure;
use crate::syntax::{Name, Operation, Region};

pub(super) fn sort<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let rank = it.operands.first().map_or(0, |&first| first.rank());
    let given: i64 = it.op.integer("dimension", Some(-1))?;
    let axis = usize::try_from(if given < 0 { given + rank as i64 } else { given });
    let axis = axis.ok().filter(|&axis| axis < rank);
    let axis = axis.ok_or(Problem::Attribute { name: "dimension", needed: "an axis" })?;
    let are_alike =
        it.operands.iter().all(|&x| dynamic::may_agree(&x.shape(), &it.operands[0].shape()));
    ensure(are_alike, "the inputs must have one shape")?;
    let region = only_region(it.op)?;
    let (keys, direction) = if let Some((comparisons, direction)) = comparisons(region) {
        (keys(it, &comparisons)?, direction)
    } else if let Some((count, direction)) = exported_keys(region)
        && let Some(keys) = it.operands.get(..count)
    {
        (keys.into(), direction)
    } else {
        return bitonic::sort(it, axis);
    };
    // Leading operands that are their own keys need not be sorted twice.
    let is_own = keys.len() <= it.operands.len()
        && keys.iter().zip(it.operands).all(|(key, operand)| key.id() == operand.id());
    let op = Op::Sort { axis, keys: keys.len(), direction };
    let extra = if is_own { &[][..] } else { &keys };
    let mut sorted = it.scope.recorder.apply(op, &[extra, it.operands].concat(), Vec::new())?;
    Ok(sorted.split_off(extra.len()))
}

/// Reads the comparator as `f(a) < f(b) or (f(a) == f(b) and ...)`, and gives each `<`.
fn comparisons<'s, 't>(region: &'s Region<'t>) -> Option<(Vec<&'s Operation<'t>>, Direction)> {
    let own = formulas(region, |parameter| format!("@{parameter}"));
    // Each maps one side's parameters to common names, and the other's to names of their own.
    let spell =
        |side, i| if i % 2 == side { format!("@{}", i / 2) } else { format!("other{side}") };
    let [left, right] = [0, 1].map(|side| formulas(region, |i| spell(side, i)));
    let binary = |name, op| binary(region, name, op);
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
    let all_are =
        |name| comparisons.iter().all(|op| op.word("comparison_direction").ok() == Some(name));
    let directions = [("LT", Direction::Ascending), ("GT", Direction::Descending)];
    let (_, direction) = directions.into_iter().find(|&(name, _)| all_are(name))?;
    Some((comparisons, direction))
}

/// Reads the comparator that `export` writes, `before(a, b) or (not before(b, a) and ...)` with NaN as
/// the largest value. Gives the number of leading operands that it compares.
fn exported_keys(region: &Region<'_>) -> Option<(usize, Direction)> {
    let formulas = formulas(region, |parameter| format!("@{parameter}"));
    let is_before = |name, [a, b]: [usize; 2]| {
        let (a_is_number, b_is_nan) = (format!("not(NE(@{a},@{a}))"), format!("NE(@{b},@{b})"));
        let by = |test: &str, part: &str| format!("{test}({part}(@{a}),{part}(@{b}))");
        let by_parts =
            format!("select({},{},{})", by("EQ", "real"), by("LT", "imag"), by("LT", "real"));
        let complex = format!("and(and({by_parts},{a_is_number}),not({b_is_nan}))");
        [format!("LT(@{a},@{b})"), complex].iter().any(|less| {
            formulas.get(&name) == Some(&format!("or({less},and({b_is_nan},{a_is_number}))"))
        })
    };
    let count_keys = |first_side: usize| {
        let mut next = *region.split().ok()?.1.first()?;
        for key in 0..region.parameters.len() / 2 {
            let [a, b] = [first_side, 1 - first_side].map(|side| 2 * key + side);
            if is_before(next, [a, b]) {
                return Some(key + 1);
            }
            let [before, tie] = binary(region, next, "stablehlo.or")?.1;
            let [not_after, rest] = binary(region, tie, "stablehlo.and")?.1;
            let not = region.definition(not_after).filter(|op| op.name == "stablehlo.not")?;
            (is_before(before, [a, b]) && is_before(*not.operands.first()?, [b, a]))
                .then_some(())?;
            next = rest;
        }
        None
    };
    let ascending = count_keys(0).map(|count| (count, Direction::Ascending));
    ascending.or_else(|| Some((count_keys(1)?, Direction::Descending)))
}

/// The operation that defines `name`, with its operands, if it is `op` and has two.
fn binary<'s, 't>(
    region: &'s Region<'t>,
    name: Name<'t>,
    op: &str,
) -> Option<(&'s Operation<'t>, [Name<'t>; 2])> {
    let definition = region.definition(name).filter(|definition| definition.name == op)?;
    Some((definition, definition.operands[..].try_into().ok()?))
}

/// Computes the left sides of the comparisons for all elements.
fn keys<'r>(it: &Use<'_, 'r>, comparisons: &[&Operation<'_>]) -> Terms<'r> {
    let region = only_region(it.op)?;
    let wanted: Vec<_> = comparisons.iter().map(|comparison| comparison.operands[0]).collect();
    let mut needed: HashSet<_> = wanted.iter().copied().collect();
    let mut operations = Vec::new();
    for op in region.operations.iter().rev() {
        if op.results.iter().any(|result| needed.contains(result)) {
            needed.extend(&op.operands);
            operations.push(op);
        }
    }
    let arguments: Vec<_> = it.operands.iter().flat_map(|&operand| [operand; 2]).collect();
    let scope = it.scope.inner(Extent::Lifted);
    let keys = scope.run_part(region, operations.into_iter().rev(), &arguments, &wanted)?;
    Ok(comparisons.iter().zip(keys).map(|(op, key)| ordered_as(op, key)).collect())
}

pub(super) fn top_k<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], count): (_, usize) = (it.exactly()?, it.op.integer("k", None)?);
    let axis = x.last_axis();
    let op = Op::Sort { axis, keys: 1, direction: Direction::Descending };
    let operands = [totally_ordered(x), x, x.positions(axis).convert(DType::I32)];
    let sorted = it.scope.recorder.apply(op, &operands, Vec::new())?;
    Ok(sorted[1..].iter().map(|part| part.slice(axis, 0, count, 1)).collect())
}

/// The exact answer, as XLA gives on a CPU. The operands are the values, their positions, and an initial value for each.
pub(super) fn approximate_top_k<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([values, positions, ..], axis): ([_; 4], usize) =
        (it.exactly()?, it.op.integer("reduction_dim", None)?);
    let region = super::control::callee(it)?;
    let compares_values = |op: &Operation<'_>| {
        op.operands.iter().map(|&name| region.parameter(name)).eq([Some(0), Some(1)])
    };
    let (_, direction) = comparisons(region)
        .filter(|(all, _)| matches!(all[..], [only] if compares_values(only)))
        .ok_or(Problem::Invalid("the comparator must be one comparison of the values"))?;
    let count =
        it.op.result_type()?.shape().get(axis).ok_or(Problem::Invalid("the axis must exist"))?;
    let sorted = values.results::<2>(Op::Sort { axis, keys: 1, direction }, &[positions]);
    Ok(sorted.map(|part| part.slice(axis, 0, count, 1)).into())
}
