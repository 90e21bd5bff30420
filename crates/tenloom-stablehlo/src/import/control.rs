//! Calls, branches and loops.

use tenloom_ops::{Direction, Op, Term};
use tenloom_tensor::Scalar;

use super::recorder::Known;
use super::{Extent, Scope, Terms, Use, checks, only_region};
use crate::Problem;
use crate::error::ensure;
use crate::syntax::{Name, Region};

pub(super) fn call<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let name = it.op.callee().ok_or(Problem::Attribute { name: "callee", needed: "a function" })?;
    let function =
        it.scope.module.function(name).ok_or_else(|| Problem::Undefined(format!("@{name}")))?;
    Scope { outer: None, ..it.scope.inner(Extent::Declared) }
        .run(only_region(function)?, it.operands)
}

pub(super) fn custom_call<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    match it.op.word("call_target_name")? {
        target if target.starts_with("check.") => checks::expect(it, target),
        // These only say where values should be.
        "Sharding" | "annotate_device_placement" | "LayoutConstraint" => Ok(it.operands.into()),
        target => Err(Problem::Unsupported(format!("the target @{target}")).into()),
    }
}

pub(super) fn branch<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [condition] = it.exactly()?;
    let body =
        |region| it.scope.recorder.body(&[], |_| it.scope.inner(Extent::Declared).run(region, &[]));
    let bodies = it.op.regions.iter().map(body).collect::<Result<_, _>>()?;
    it.scope.recorder.apply(Op::Cond, &[condition], bodies)
}

pub(super) fn case<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [index] = it.exactly()?;
    ensure(!it.op.regions.is_empty(), "there must be a branch")?;
    // Any index out of range means the last branch.
    choose(it, index.unless(index.less(0), it.op.regions.len() as i128), &it.op.regions, 0)
}

/// A binary search, so that many branches do not nest deeply.
fn choose<'r>(
    it: &Use<'_, 'r>,
    index: Term<'r>,
    regions: &[Region<'_>],
    first: usize,
) -> Terms<'r> {
    if let [only] = regions {
        return it.scope.inner(Extent::Declared).run(only, &[]);
    }
    let (recorder, (low, high)) = (it.scope.recorder, regions.split_at(regions.len() / 2));
    let middle = first + low.len();
    let bodies = vec![
        recorder.body(&[], |_| choose(it, index, low, first))?,
        recorder.body(&[], |_| choose(it, index, high, middle))?,
    ];
    recorder.apply(Op::Cond, &[index.less(middle as i128)], bodies)
}

/// Values that a step passes on unchanged are captured instead of carried.
pub(super) fn while_loop<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [condition, step] = &it.op.regions[..] else {
        return Err(Problem::Invalid("there must be two regions").into());
    };
    let (recorder, returned) = (it.scope.recorder, step.split()?.1);
    ensure(returned.len() == it.operands.len(), "a step must return each value that it takes")?;
    let changing: Vec<_> = (0..returned.len())
        .filter(|&i| step.parameters.get(i).is_none_or(|(name, _)| *name != returned[i]))
        .collect();
    let carried = |all: &[Term<'r>]| changing.iter().map(|&i| all[i]).collect::<Vec<_>>();
    let completed = |carries: Vec<Term<'r>>| {
        let mut all = it.operands.to_vec();
        changing.iter().zip(carries).for_each(|(&i, carry)| all[i] = carry);
        all
    };
    let (first, run) = (carried(it.operands), |region, carries| {
        it.scope.inner(Extent::Declared).run(region, &completed(carries))
    });

    let mut bodies = vec![recorder.body(&first, |carries| Ok(carried(&run(step, carries)?)))?];
    let op = match step_count(it, condition, step, &changing) {
        Some(count) => {
            Op::Scan { carries: first.len(), length: count.into(), direction: Direction::Ascending }
        }
        None => {
            bodies.push(recorder.body(&first, |carries| run(condition, carries))?);
            Op::While
        }
    };
    recorder.apply(op, &first, bodies).map(completed)
}

/// The number of steps, if a counter goes from a constant to a constant limit in constant strides.
fn step_count<'t>(
    it: &Use<'_, '_>,
    condition: &Region<'t>,
    step: &Region<'t>,
    changing: &[usize],
) -> Option<i64> {
    let initial = |term| {
        if let Some(Known::All(value)) = it.scope.recorder.known(term) { Some(value) } else { None }
    };
    let constant = |region: &Region<'t>, name: Name<'t>| match (
        region.parameter(name),
        region.definition(name),
    ) {
        (Some(i), _) => initial(*it.operands.get(i).filter(|_| !changing.contains(&i))?),
        (_, Some(definition)) => definition.splat(),
        _ => initial(it.scope.value(name).ok()?),
    };
    let (tests, &[answer]) = condition.split().ok()? else { return None };
    let test = condition.definition(answer).filter(|test| test.name == "stablehlo.compare")?;
    // Anything else in the condition might be a check, which must run.
    tests.iter().all(|op| op.splat().is_some() || op.results == [answer]).then_some(())?;
    let [counter, limit] = test.operands[..] else { return None };
    let position = condition.parameter(counter)?;
    let increment = step
        .definition(*step.split().ok()?.1.get(position)?)
        .filter(|op| op.name == "stablehlo.add")?;
    let stride = match increment.operands[..] {
        [own, stride] | [stride, own] if step.parameter(own) == Some(position) => {
            constant(step, stride)?
        }
        _ => return None,
    };
    let counter = *it.operands.get(position)?;
    let [Scalar::Int(start), Scalar::Int(limit), Scalar::Int(stride @ 1..)] =
        [initial(counter)?, constant(condition, limit)?, stride]
    else {
        return None;
    };
    let end = match test.word("comparison_direction").ok()? {
        "LT" => limit,
        "LE" => limit + 1,
        _ => return None,
    };
    let count = ((end - start + stride - 1) / stride).max(0);
    // A counter that wraps would go on.
    let last = Scalar::Int(start + count * stride);
    count.try_into().ok().filter(|_| last.cast(counter.dtype()) == last)
}
