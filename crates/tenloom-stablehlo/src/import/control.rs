//! Calls and branches.

use tenloom_ops::{Op, Term};

use super::{Extent, Scope, Terms, Use, checks, only_region};
use crate::Problem;
use crate::error::ensure;
use crate::syntax::Region;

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
fn choose<'r>(it: &Use<'_, 'r>, index: Term<'r>, cases: &[Region<'_>], first: usize) -> Terms<'r> {
    if let [only] = cases {
        return it.scope.inner(Extent::Declared).run(only, &[]);
    }
    let (recorder, (low, high)) = (it.scope.recorder, cases.split_at(cases.len() / 2));
    let middle = first + low.len();
    let bodies = vec![
        recorder.body(&[], |_| choose(it, index, low, first))?,
        recorder.body(&[], |_| choose(it, index, high, middle))?,
    ];
    recorder.apply(Op::Cond, &[index.less(middle as i128)], bodies)
}
