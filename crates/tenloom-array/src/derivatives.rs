//! Derivatives of functions of trees of arrays.
//!
//! A function is differentiated with respect to every float and complex array in its argument. The other
//! arrays there get zeros, and what it captures is constant.

mod cache;
mod check;
mod custom;
mod jacobian;
mod pullback;

use tenloom_ops::Op;
use tenloom_program::Body;

use crate::control::record_branch;
use crate::dispatch::emit;
use crate::error::ensure;
use crate::staging::{Function, enclosing_trace, flat, parameters_like, record, staged};
use crate::thread_state::{Site, call};
use crate::trace::{Enclosure, Trace};
use crate::tree::Structure;
use crate::{Array, Flattened, Result, Tree};
pub use check::{GradientCheckOptions, check_gradients, check_gradients_with};
pub use custom::{custom_jvp, custom_vjp, derivative_order, is_differentiated};
pub use jacobian::{hessian, hessians, jacobian, jacobians};
pub use pullback::{Pullback, vjp};

/// The gradient of a function whose result is one float of rank 0. It has the structure of the argument.
///
/// Arrays that the function captures are constants, and integer or boolean arguments get zeros. A complex
/// gradient points uphill. Outside [`jit`](crate::jit), the function may read values and branch on them.
///
/// ```
/// use tenloom_array::{Array, grad};
///
/// let derivative = grad(|x: Array| if x.item::<f64>()? > 0.0 { x.pow(3) } else { x.sin() });
/// assert_eq!(derivative(Array::scalar(2.0)?)?.item::<f64>()?, 12.0);
/// assert_eq!(grad(derivative)(Array::scalar(5.0)?)?.item::<f64>()?, 30.0);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn grad<In: Tree>(function: impl Fn(In) -> Result<Array>) -> impl Fn(In) -> Result<In> {
    Site::here("grad").wrap(move |x| {
        x.structure.rebuild(gradient(&flat(&function, x), &x.arrays, Wanted::Gradient)?.1)
    })
}

/// As [`grad`], with the function's value before its gradient.
#[track_caller]
pub fn value_and_grad<In: Tree>(
    function: impl Fn(In) -> Result<Array>,
) -> impl Fn(In) -> Result<(Array, In)> {
    with_value(Site::here("value_and_grad"), function)
}

/// As [`value_and_grad`], for a function that also gives a tree that is not differentiated.
#[track_caller]
pub fn value_and_grad_with_aux<In: Tree, Aux: Tree>(
    function: impl Fn(In) -> Result<(Array, Aux)>,
) -> impl Fn(In) -> Result<((Array, Aux), In)> {
    with_value(Site::here("value_and_grad_with_aux"), function)
}

fn with_value<In: Tree, Out: Tree>(
    site: Site,
    function: impl Fn(In) -> Result<Out>,
) -> impl Fn(In) -> Result<(Out, In)> {
    site.wrap(move |x| {
        let (results, gradient) = gradient(&flat(&function, x), &x.arrays, Wanted::Both)?;
        Ok((results.into_tree()?, x.structure.rebuild(gradient)?))
    })
}

/// Forward mode. The new function takes a point and a tangent of the same structure and shapes. It gives the
/// result there, and its derivative along the tangent.
#[track_caller]
pub fn jvp<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
) -> impl Fn((In, In)) -> Result<(Out, Out)> {
    let site = Site::here("jvp");
    move |(arguments, tangents)| {
        let x = Flattened::of(&arguments);
        site.call(|| {
            let tangents = Flattened::of(&tangents).fitted_to(&x, TANGENTS)?;
            let (results, tangents) = push_forward(&flat(&function, &x), &x.arrays, &tangents)?;
            let tangents = results.structure.rebuild(tangents)?;
            Ok((results.into_tree()?, tangents))
        })
    }
}

/// The product of a Hessian and a vector, without the Hessian. The new function takes a point and a
/// direction, and gives the derivative of the [gradient](grad) along it.
#[track_caller]
pub fn hvp<In: Tree>(function: impl Fn(In) -> Result<Array>) -> impl Fn((In, In)) -> Result<In> {
    let site = Site::here("hvp");
    move |(arguments, direction)| {
        let x = Flattened::of(&arguments);
        site.call(|| {
            let direction = Flattened::of(&direction).fitted_to(&x, TANGENTS)?;
            x.structure.rebuild(push_forward(&gradient_of(&function, &x), &x.arrays, &direction)?.1)
        })
    }
}

/// The same arrays, as constants to every derivative.
#[track_caller]
pub fn stop_gradient<T: Tree>(arrays: T) -> Result<T> {
    let x = Flattened::of(&arrays);
    call("stop_gradient", || x.structure.rebuild(as_constants(&x.arrays)?))
}

/// The same function, whose intermediate arrays a gradient computes again instead of keeping them.
///
/// Around the step of a [`scan`](crate::scan), it leaves only the states to be kept. Around a scan within a
/// scan, it leaves only those of the outer one.
#[track_caller]
pub fn checkpoint<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
) -> impl Fn(In) -> Result<Out> {
    let site = Site::here("checkpoint");
    move |arguments| {
        let Some(trace) = site.call(|| enclosing_trace(&Flattened::of(&arguments).arrays))? else {
            return function(arguments);
        };
        site.call(|| {
            let (body, results) = record_branch(&trace, || function(arguments))?;
            results.structure.rebuild(trace.apply(Op::Checkpoint, &[], vec![body])?)
        })
    }
}

const NEEDS_INEXACT: &str = "some array in the argument must be float or complex";
const TANGENTS: &str = "the tangents and the arguments";

fn as_constants(arrays: &[Array]) -> Result<Vec<Array>> {
    let constant = |x: &Array| match x.is_traced() && x.dtype().is_inexact() {
        true => emit(Op::StopGradient, &[x]),
        false => Ok(x.clone()),
    };
    arrays.iter().map(constant).collect()
}

/// Records a function that is to be differentiated at `x`.
fn record_at(trace: &Trace, function: Function<'_>, x: &[Array]) -> Result<(Body, Structure)> {
    ensure(x.iter().any(|x| x.dtype().is_inexact()), NEEDS_INEXACT)?;
    trace.inside(Enclosure::Derivative, || record(trace, function, &parameters_like(x), x))
}

/// Results that are not wanted are not computed.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Gradient,
    Both,
}

/// The function's results, and the gradient of the first.
fn gradient(
    function: Function<'_>,
    x: &[Array],
    wanted: Wanted,
) -> Result<(Flattened, Vec<Array>)> {
    let (mut gradient, structure) = match enclosing_trace(x)? {
        Some(trace) => record_gradient(&trace, function, x, wanted)?,
        None => cache::gradient(function, x, wanted)?,
    };
    Ok((Flattened { arrays: gradient.split_off(x.len()).into(), structure }, gradient))
}

/// The gradient and then the wanted results, with the structure of all results.
fn record_gradient(
    trace: &Trace,
    function: Function<'_>,
    x: &[Array],
    wanted: Wanted,
) -> Result<(Vec<Array>, Structure)> {
    let (body, structure) = record_at(trace, function, x)?;
    let arrays = trace.transform(x, |context, x| {
        let (results, mut gradient) = tenloom_transform::value_and_grad(context, &body, x)?;
        gradient.extend(results.into_iter().filter(|_| wanted == Wanted::Both));
        Ok(gradient)
    })?;
    Ok((arrays, structure))
}

/// The gradient of a user's function, for arguments of the structure of `like`.
fn gradient_of<'a, In: Tree>(
    function: &'a impl Fn(In) -> Result<Array>,
    like: &'a Flattened,
) -> impl Fn(Vec<Array>) -> Result<Flattened> {
    move |arrays| Ok(like.with(gradient(&flat(function, like), &arrays, Wanted::Gradient)?.1))
}

/// The function's results, and their tangents.
fn push_forward(
    function: Function<'_>,
    x: &[Array],
    tangents: &[Array],
) -> Result<(Flattened, Vec<Array>)> {
    let (both, mut structure) = ([x, tangents].concat(), Structure::default());
    let mut results = staged(enclosing_trace(&both)?, &both, |trace, both| {
        let body;
        (body, structure) = trace.inside(Enclosure::ForwardDerivative, || {
            record_at(trace, function, &both[..x.len()])
        })?;
        trace.transform(&both, |context, both| {
            let (results, tangents) =
                tenloom_transform::jvp(context, &body, &both[..x.len()], &both[x.len()..])?;
            Ok([results, tangents].concat())
        })
    })?;
    let tangents = results.split_off(results.len() / 2);
    Ok((Flattened { arrays: results.into(), structure }, tangents))
}
