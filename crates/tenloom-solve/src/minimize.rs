//! Local minima of a function that has a gradient.

mod adam;
mod lbfgs;
mod line_search;

use std::ops::ControlFlow;

use tenloom_array::{
    Array, Closure, Result, Tree, as_caller, call_as, impl_tree, select, stop_gradient,
    value_and_grad, vjp, while_loop,
};

use crate::implicit::{root, with_rule};
use crate::linear::{Krylov, LinearSolver};
use crate::options::Limits;
use crate::space::Space;
use crate::tree::zip_with;
use crate::vectors::{constant, counter, ensure, peak};
use crate::{Options, Solution, Unconverged};
pub use adam::{Adam, AdamState};
use lbfgs::Lbfgs;

/// A point, and the function's value there.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Minimum<T> {
    pub point: T,
    pub value: Array,
}
impl_tree!(Minimum<T: Tree> { point, value });

/// How [`minimize_with`] steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// L-BFGS, with a line search for the strong Wolfe conditions. Its [history](Options::history) has 10 steps by default.
    #[default]
    Lbfgs,
    /// Steps of [`Adam`].
    Adam(Adam),
}

/// Where a minimisation stands after a step.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Progress<T> {
    pub iterations: usize,
    pub point: T,
    pub value: f64,
    /// The largest element of the gradient.
    pub residual: f64,
}

/// A local minimum of a function whose result is one float, by L-BFGS.
///
/// The residual is the largest element of the gradient, and the default tolerance is 1.5e-8 for `f64`. A value that is
/// not finite makes the line search step back.
#[track_caller]
pub fn minimize<T: Tree>(
    function: impl Fn(T) -> Result<Array>,
    guess: T,
    options: Options,
) -> Result<Solution<Minimum<T>>> {
    call_as("minimize", || of_tree(&function, &guess, Method::Lbfgs, options, None))
}

/// As [`minimize`], by any method, and with a callback after each step. If that breaks, the best point so far is the result.
///
/// The callback needs values, so this is an error inside a trace. The function may still call compiled ones.
#[track_caller]
pub fn minimize_with<T: Tree>(
    function: impl Fn(T) -> Result<Array>,
    guess: T,
    method: Method,
    options: Options,
    mut callback: impl FnMut(Progress<T>) -> ControlFlow<()>,
) -> Result<Solution<Minimum<T>>> {
    call_as("minimize", || of_tree(&function, &guess, method, options, Some(&mut callback)))
}

/// The function at a point.
#[derive(Clone)]
struct Sample {
    x: Array,
    value: Array,
    gradient: Array,
}
impl_tree!(Sample { x, value, gradient });

impl Sample {
    fn unless(&self, mask: &Array, other: &Self) -> Result<Self> {
        zip_with(self, other, |own, other| select(mask, other, own))
    }
}

type Objective<'a> = &'a dyn Fn(Array) -> Result<Sample>;
/// Takes a sample and the number of steps so far, and says whether to go on.
type Watcher<'a> = &'a mut dyn FnMut(&Sample, &Array) -> Result<bool>;

fn of_tree<T: Tree>(
    function: &dyn Fn(T) -> Result<Array>,
    guess: &T,
    method: Method,
    mut options: Options,
    mut callback: Option<&mut dyn FnMut(Progress<T>) -> ControlFlow<()>>,
) -> Result<Solution<Minimum<T>>> {
    let space = Space::real(guess)?;
    let guess = space.pack(guess)?;
    let of_vector = |x: Array| {
        let argument = space.unpack(&x)?;
        as_caller(|| function(argument))
    };
    let mut is_stopped = false;
    let mut watch = |sample: &Sample, iterations: &Array| {
        let Some(callback) = &mut callback else { return Ok(true) };
        ensure(
            !sample.x.is_traced(),
            "a callback needs values, which a trace has not; use `minimize` there",
        )?;
        let number = |x: &Array| x.astype(tenloom_tensor::DType::F64)?.item();
        let (point, iterations) = (space.unpack(&sample.x)?, iterations.item::<i64>()? as usize);
        let progress = Progress {
            iterations,
            point,
            value: number(&sample.value)?,
            residual: number(&peak(&sample.gradient)?)?,
        };
        is_stopped = as_caller(|| callback(progress)).is_break();
        Ok(!is_stopped)
    };
    let limits = options.limits(guess.dtype(), 0.5)?;
    let found = of_vectors(&of_vector, &guess, method, &options, limits, &mut watch)?;
    if is_stopped {
        options = options.unconverged(Unconverged::Return);
    }
    found
        .try_map(|[x, value]| Ok(Minimum { point: space.unpack(&x)?, value }))?
        .checked("minimize", &options, limits)
}

/// Gives the point and the value.
fn of_vectors(
    function: &dyn Fn(Array) -> Result<Array>,
    guess: &Array,
    method: Method,
    options: &Options,
    limits: Limits,
    watch: Watcher<'_>,
) -> Result<Solution<[Array; 2]>> {
    let sample = |x: Array| {
        let (value, gradient) = value_and_grad(function)(x.clone())?;
        Ok(Sample { value: value.astype(x.dtype())?, gradient, x })
    };
    let objective = Closure::new(&sample, guess)?;
    let fixed = constant(&objective)?;
    let first = fixed(stop_gradient(guess.clone())?)?;
    let (best, iterations) = match method {
        Method::Lbfgs => {
            let state = Lbfgs::new(&first, options.history.unwrap_or(10).max(1))?;
            descend(first, state, &|state, from| state.step(&fixed, from), limits, watch)?
        }
        Method::Adam(adam) => {
            let step = |state, from: &Sample| {
                let state: AdamState<Array> = adam.step(state, &from.gradient)?;
                Ok((fixed(state.point.clone())?, state, Array::scalar(true)?))
            };
            descend(first.clone(), adam.start(first.x)?, &step, limits, watch)?
        }
    };
    let solver = LinearSolver::new("minimize", Krylov::Cg, options, guess.dtype())?
        .at_root(limits.tolerance);
    let x = root(&|x| Ok(objective.call(x)?.gradient), &best.x, solver)?;
    // The value does not change with the point to first order, so its own gradient needs no linear system.
    let value = with_rule(
        &[std::slice::from_ref(&x), objective.captured()].concat(),
        &best.value,
        &|arguments, _, cotangent| {
            let at_point = |captured: Vec<Array>| {
                Ok(objective.call_with(&captured, arguments[0].clone())?.value)
            };
            let of_captured = vjp(at_point)(arguments[1..].into())?.1.call(cotangent)?;
            Ok([vec![arguments[0].full_like(0)?], of_captured].concat())
        },
    )?;
    let residual = select(&best.value.isfinite()?, peak(&best.gradient)?, f64::NAN)?;
    Solution::new([x, value], iterations, residual, limits)
}

/// Gives the next sample, the method's next state, and whether it can go on.
type Step<'a, S> = &'a dyn Fn(S, &Sample) -> Result<(Sample, S, Array)>;

/// Gives the sample that has converged, or else the lowest, and the number of steps.
fn descend<S: Tree>(
    first: Sample,
    state: S,
    step: Step<'_, S>,
    limits: Limits,
    watch: Watcher<'_>,
) -> Result<(Sample, Array)> {
    let is_far = |sample: &Sample| peak(&sample.gradient)?.greater(limits.tolerance);
    let goes_on = |([latest, _], _, [iterations, can_go_on]): &([Sample; 2], S, [Array; 2])| {
        is_far(latest)?.bitwise_and(iterations.less(limits.iterations)?)?.bitwise_and(can_go_on)
    };
    let advance = |([latest, best], state, [iterations, _]): ([Sample; 2], S, [Array; 2])| {
        let ((next, state, can_go_on), iterations) = (step(state, &latest)?, iterations.add(1)?);
        let has_converged = peak(&next.gradient)?.less_equal(limits.tolerance)?;
        let best =
            best.unless(&next.value.less_equal(&best.value)?.bitwise_or(has_converged)?, &next)?;
        let can_go_on = can_go_on.bitwise_and(watch(&next, &iterations)?)?;
        Ok(([next, best], state, [iterations, can_go_on]))
    };
    let first = ([first.clone(), first], state, [counter(0)?, Array::scalar(true)?]);
    while_loop(goes_on, advance, first).map(|([_, best], _, [iterations, _])| (best, iterations))
}
