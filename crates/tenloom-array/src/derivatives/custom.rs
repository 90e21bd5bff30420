//! Functions whose derivatives are given by rules of the user's.

use tenloom_ops::{Mode, Op};

use super::as_constants;
use crate::staging::{Function, flat, parameters_like, record};
use crate::thread_state::{Site, active_trace, call_back};
use crate::trace::{Enclosure, Trace};
use crate::{Array, Flattened, Result, Tree, check};

/// The same function, with `rule(arguments, results, tangents)` for the results' tangents.
///
/// The rule must be linear in the tangents. Reverse mode and higher orders follow from it. It covers the
/// arguments: what the function captures is differentiated as usual.
///
/// ```
/// use tenloom_array::{Array, custom_jvp, grad};
///
/// // Rounds on the way forward, and lets the gradient straight through.
/// let quantise = custom_jvp(|x: Array| x.round(), |_, _, tangent| Ok(tangent));
/// let derivative = grad(|x: Array| quantise(x)?.pow(2))(Array::scalar(2.6)?)?;
/// assert_eq!(derivative.item::<f64>()?, 6.0);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    rule: impl Fn(In, Out, In) -> Result<Out>,
) -> impl Fn(In) -> Result<Out> {
    with_rule(Site::here("custom_jvp"), Mode::Forward, function, rule)
}

/// As [`custom_jvp`], with `rule(arguments, results, cotangents)` for what [`Pullback::call`](crate::Pullback::call)
/// gives. Forward mode follows from it, if it is linear in the cotangents.
#[track_caller]
pub fn custom_vjp<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    rule: impl Fn(In, Out, Out) -> Result<In>,
) -> impl Fn(In) -> Result<Out> {
    with_rule(Site::here("custom_vjp"), Mode::Reverse, function, rule)
}

/// Whether a transform around the running code may use a [`custom_vjp`] that is attached here.
///
/// A function whose rule is costly to trace, or calls that function again, can attach one that fails where this is false.
/// Under `grad` it is true in the function, and false in its rule. Under `jvp` it is true in the rule too, because forward
/// mode differentiates that.
pub fn is_differentiated() -> bool {
    active_trace().is_some_and(|trace| {
        let levels = trace.depth(Enclosure::Derivative) + trace.depth(Enclosure::ForwardDerivative);
        trace.depth(Enclosure::ReverseRule) < levels
    })
}

/// How many derivatives enclose the running code: 1 under `grad`, and 2 under `hessian`.
pub fn derivative_order() -> usize {
    active_trace().map_or(0, |trace| trace.depth(Enclosure::Derivative))
}

fn with_rule<In: Tree, Out: Tree, Taken: Tree, Given: Tree>(
    site: Site,
    mode: Mode,
    function: impl Fn(In) -> Result<Out>,
    rule: impl Fn(In, Out, Taken) -> Result<Given>,
) -> impl Fn(In) -> Result<Out> {
    site.wrap(move |x| {
        let rule = |trace: &Trace, [x, y, taken]: [Flattened; 3]| {
            let (x, y, taken) = (x.into_tree()?, y.into_tree()?, taken.into_tree()?);
            Ok(Flattened::of(&call_back(Some(trace), || rule(x, y, taken))?))
        };
        attach(mode, &flat(&function, x), &rule, x)?.into_tree()
    })
}

const TOO_DEEP: &str = "this program holds a custom rule only to a lower order; take the derivatives before it is traced";

type Rule<'a> = &'a dyn Fn(&Trace, [Flattened; 3]) -> Result<Flattened>;

fn attach(mode: Mode, function: Function<'_>, rule: Rule<'_>, x: &Flattened) -> Result<Flattened> {
    let Some(trace) = Trace::common(x.arrays.iter().filter_map(Array::owner))? else {
        return function(x.arrays.to_vec());
    };
    // A rule may call its own function. Each order of derivative allows one more level of that, and one is always allowed.
    // Forward mode needs a further level of a reverse rule, which it transposes.
    let transposed =
        if mode == Mode::Reverse { trace.depth(Enclosure::ForwardDerivative) } else { 0 };
    let allowed = (trace.depth(Enclosure::Derivative) + transposed.saturating_sub(1)).max(1);
    let is_too_deep = trace.depth(Enclosure::CustomRule) > allowed;
    let y = function(as_constants(&x.arrays)?)?;
    let (operands, count) = ([&x.arrays[..], &y.arrays].concat(), x.arrays.len());
    let (taken, given) = if mode == Mode::Forward { (x, &y) } else { (&y, x) };
    let checked_rule = |parameters: Vec<Array>| {
        let trees = [
            x.with(&parameters[..count]),
            y.with(&parameters[count..operands.len()]),
            taken.with(&parameters[operands.len()..]),
        ];
        if is_too_deep {
            check(&Array::scalar(false)?, TOO_DEEP, &[])?;
            let zeros = given.arrays.iter().map(|value| value.full_like(0));
            return Ok(given.with(zeros.collect::<Result<Vec<_>>>()?));
        }
        let mut results = rule(trace, trees)?;
        // Whatever stands for an integer's derivative is ignored.
        for (result, value) in results.arrays.iter_mut().zip(&given.arrays) {
            if !value.dtype().is_inexact() {
                result.clone_from(value);
            }
        }
        const WHAT: &str = "the rule's results and the values that they are derivatives of";
        Ok(given.with(results.fitted_to(given, WHAT)?))
    };
    let parameters = parameters_like(operands.iter().chain(&taken.arrays));
    let recorded = || {
        trace.inside(Enclosure::CustomRule, || record(trace, &checked_rule, &parameters, &operands))
    };
    let (body, _) = match mode {
        Mode::Forward => recorded()?,
        Mode::Reverse => trace.inside(Enclosure::ReverseRule, recorded)?,
    };
    let op = Op::CustomDerivative { arguments: count, mode };
    Ok(y.with(trace.apply(op, &Vec::from_iter(&operands), vec![body])?))
}
