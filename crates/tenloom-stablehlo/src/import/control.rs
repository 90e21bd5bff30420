//! Calls and branches.

use tenloom_ops::{Op, Term};

use super::{Extent, Scope, Terms, Use, checks, dynamic, linalg, only_region, sorting};
use crate::Problem;
use crate::error::{Outcome, ensure};
use crate::syntax::Region;

pub(super) fn call<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    Scope { outer: None, ..it.scope.inner(Extent::Declared) }.run(callee(it)?, it.operands)
}

/// The body of the function that an op calls.
pub(super) fn callee<'s>(it: &Use<'s, '_>) -> Outcome<&'s Region<'s>> {
    let name = it.op.callee().ok_or(Problem::Attribute { name: "callee", needed: "a function" })?;
    only_region(
        it.scope.module.function(name).ok_or_else(|| Problem::Undefined(format!("@{name}")))?,
    )
}

pub(super) fn custom_call<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    match it.op.word("call_target_name")? {
        target if target.starts_with("check.") => checks::expect(it, target),
        // These only say where values should be.
        "Sharding" | "annotate_device_placement" | "LayoutConstraint" => Ok(it.operands.into()),
        "ApproxTopK" => dynamic::with_result_shapes(it, sorting::approximate_top_k),
        "shape_assertion" => dynamic::shape_assertion(it),
        target
            if let Some(name) = target.strip_prefix("stablehlo.")
                && dynamic::has_twin(name) =>
        {
            dynamic::as_twin(it, name)
        }
        target if let Some(rule) = linalg::lapack_rule(target) => {
            dynamic::with_result_shapes(it, rule)
        }
        target if target.contains("_python_") && target.ends_with("callback") => {
            Err(Problem::HostCallback.into())
        }
        target
            if ["cu", "hip"].iter().any(|maker| target.starts_with(maker))
                && target.ends_with("_ffi") =>
        {
            Err(Problem::GpuTarget(target.into()).into())
        }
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
