//! Loops. One that is counted becomes a scan, and arrays that it fills row by row become its outputs.

use tenloom_ops::{Direction, Op, Term};
use tenloom_tensor::Scalar;

use super::recorder::Known;
use super::{Extent, Terms, Use};
use crate::Problem;
use crate::error::ensure;
use crate::syntax::{Name, Region};

/// Values that a step passes on unchanged are captured instead of carried.
pub(super) fn while_loop<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [condition, step] = &it.op.regions[..] else {
        return Err(Problem::Invalid("there must be two regions").into());
    };
    let (recorder, returned) = (it.scope.recorder, step.split()?.1);
    ensure(returned.len() == it.operands.len(), "a step must return each value that it takes")?;
    let changing: Vec<_> = (0..returned.len())
        .filter(|&i| step.parameters.get(i).is_none_or(|parameter| parameter.name != returned[i]))
        .collect();
    let run = |region, state: &[Term<'r>]| it.scope.inner(Extent::Declared).run(region, state);
    let first = picked(it.operands, &changing);
    let state = |carries| replaced(it.operands, &changing, carries);

    let Some(counter) = counter(it, condition, step, &changing) else {
        let step =
            recorder.body(&first, |carries| Ok(picked(&run(step, &state(carries))?, &changing)))?;
        let condition = recorder.body(&first, |carries| run(condition, &state(carries)))?;
        return recorder.apply(Op::While, &first, vec![step, condition]).map(state);
    };
    let (length, direction) = (counter.steps, Direction::Ascending);
    let scan = |carries| Op::Scan { carries, length: length.into(), direction };
    let mut stacks = Vec::new();
    let body = recorder.body(&first, |carries| {
        let before = state(carries);
        let Counter { position, start, stride, .. } = counter;
        recorder
            .learn(before[position], Known::Counter { of: before[position].id(), start, stride });
        let after = run(step, &before)?;
        let stack = |&i: &usize| Some((i, fill_direction(it, &counter, &before, &after, i)?));
        stacks.extend(changing.iter().filter_map(stack));
        Ok(picked(&after, &changing))
    })?;
    if stacks.is_empty() {
        return recorder.apply(scan(first.len()), &first, vec![body]).map(state);
    }

    // Carrying a stack would copy it in every step, so the step is read again to give only the row.
    let (filled, carried): (Vec<_>, Vec<_>) =
        changing.iter().partition(|&&i| stacks.iter().any(|&(stack, _)| stack == i));
    let first = picked(it.operands, &carried);
    let body = recorder.body(&first, |carries| {
        let blanks = filled.iter().map(|&i| recorder.blank(it.operands[i])).collect();
        let before = replaced(&replaced(it.operands, &carried, carries), &filled, blanks);
        let after = run(step, &before)?;
        let row = |&i: &usize| after[i].slice(0, 0, 1, 1).reshape(&after[i].shape()[1..]);
        Ok(picked(&after, &carried).into_iter().chain(filled.iter().map(row)).collect())
    })?;
    let mut results = recorder.apply(scan(first.len()), &first, vec![body])?;
    for (result, (_, direction)) in results[first.len()..].iter_mut().zip(stacks) {
        if direction == Direction::Descending {
            *result = result.reversed(0);
        }
    }
    Ok(replaced(it.operands, &[carried, filled].concat(), results))
}

fn picked<'r>(all: &[Term<'r>], positions: &[usize]) -> Vec<Term<'r>> {
    positions.iter().map(|&i| all[i]).collect()
}

fn replaced<'r>(all: &[Term<'r>], positions: &[usize], terms: Vec<Term<'r>>) -> Vec<Term<'r>> {
    let mut all = all.to_vec();
    positions.iter().zip(terms).for_each(|(&i, term)| all[i] = term);
    all
}

/// The order in which the steps write the rows of value `i`, if each writes one, all are written, and
/// nothing else looks at the value.
fn fill_direction(
    it: &Use<'_, '_>,
    counter: &Counter,
    before: &[Term<'_>],
    after: &[Term<'_>],
    i: usize,
) -> Option<Direction> {
    let recorder = it.scope.recorder;
    let Known::RowWritten { target, counter: of, start, stride } = recorder.known(after[i])? else {
        return None;
    };
    let returns = |term: Term<'_>| after.iter().filter(|other| other.id() == term.id()).count();
    let is_private = recorder.uses(before[i]) == 1
        && recorder.uses(after[i]) == 0
        && returns(before[i]) == 0
        && returns(after[i]) == 1;
    let is_own = target == before[i].id() && of == before[counter.position].id();
    match (start, stride) {
        _ if !is_private || !is_own || after[i].shape()[0] != counter.steps.into() => None,
        (0, 1) => Some(Direction::Ascending),
        (_, -1) if start == i128::from(counter.steps) - 1 => Some(Direction::Descending),
        _ => None,
    }
}

struct Counter {
    /// Its position among the loop's values.
    position: usize,
    start: i128,
    stride: i128,
    steps: i64,
}

/// The counter, if one goes from a constant to a constant limit in constant strides.
fn counter<'t>(
    it: &Use<'_, '_>,
    condition: &Region<'t>,
    step: &Region<'t>,
    changing: &[usize],
) -> Option<Counter> {
    let initial = |term| {
        if let Some(Known::All(value)) = it.scope.recorder.known(term) { Some(value) } else { None }
    };
    let constant = |region: &Region<'t>, name: Name<'t>| {
        if let Some(i) = region.parameter(name) {
            return initial(*it.operands.get(i).filter(|_| !changing.contains(&i))?);
        }
        region.definition(name).map_or_else(|| initial(it.scope.value(name).ok()?), |op| op.splat())
    };
    let (tests, &[answer]) = condition.split().ok()? else { return None };
    let test = condition.definition(answer).filter(|test| test.name == "stablehlo.compare")?;
    // Anything else in the condition might be a check, which must run.
    tests.iter().all(|op| op.splat().is_some() || op.results == [answer]).then_some(())?;
    let [counter, limit] = test.operands[..] else { return None };
    let position = condition.parameter(counter)?;
    let advance = step.definition(*step.split().ok()?.1.get(position)?)?;
    let is_counter = |name| step.parameter(name) == Some(position);
    let (sign, stride) = match (advance.name, &advance.operands[..]) {
        ("stablehlo.add", &[own, stride] | &[stride, own]) if is_counter(own) => (1, stride),
        ("stablehlo.subtract", &[own, stride]) if is_counter(own) => (-1, stride),
        _ => return None,
    };
    let counter = *it.operands.get(position)?;
    let [Scalar::Int(start), Scalar::Int(limit), Scalar::Int(stride)] =
        [initial(counter)?, constant(condition, limit)?, constant(step, stride)?]
    else {
        return None;
    };
    let stride = sign * stride;
    let end = match (test.word("comparison_direction").ok()?, stride.signum()) {
        ("LT", 1) | ("GT", -1) => limit,
        ("LE", 1) | ("GE", -1) => limit + stride.signum(),
        ("NE", 1 | -1) if (limit - start) % stride == 0 && (limit - start) / stride >= 0 => limit,
        _ => return None,
    };
    let steps = ((end - start + stride - stride.signum()) / stride).max(0);
    // A counter that wraps would go on.
    let last = Scalar::Int(start + steps * stride);
    let steps = steps.try_into().ok()?;
    (last.cast(counter.dtype()) == last).then_some(Counter { position, start, stride, steps })
}
