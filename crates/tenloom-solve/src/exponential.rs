//! The action of an operator's exponential.

use tenloom_array::{
    Array, Closure, Dim, Operand, Result, ScanOptions, Tree, call_as, check, checkpoint, impl_tree,
    s, scan_with, select, stack, stop_gradient, vjp, while_loop,
};
use tenloom_linalg::{Norm, expm, matrix_norm};
use tenloom_ops::linalg::epsilon;
use tenloom_tensor::DType;

use crate::arnoldi::{Arnoldi, row};
use crate::implicit::with_rule;
use crate::options::{Limits, MOST_ITERATIONS};
use crate::space::Space;
use crate::vectors::{Map, constant, counter, ensure, over, random_like, real_number, unit};
use crate::{Options, Solution, tree};

/// `exp(time · operator)` applied to `x`, for any linear operator and a real or complex time.
///
/// It takes steps in Krylov spaces of 30 vectors by default (Saad, 1992). The residual is the sum of their estimated
/// relative errors, which later growth may magnify. The default tolerance is 2e-14 for `f64`.
#[track_caller]
pub fn expm_multiply<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    time: impl Into<Operand>,
    x: T,
    options: Options,
) -> Result<Solution<T>> {
    let time = time.into();
    call_as("expm_multiply", || {
        ensure(Array::scalar(false)?.add(time.clone())?.rank() == 0, "the time must have rank 0")?;
        let exponent = |x: T| tree::scale(&operator(x)?, time.clone());
        let (space, _) = Space::of_operator(&exponent, &x)?;
        let x = space.pack(&x)?;
        let limits = options.limits(x.dtype(), 0.875)?;
        let found = exponential(
            &space.map(&exponent),
            &x,
            options.basis_size.unwrap_or(30).max(4),
            limits,
        )?;
        let is_finite = found.result.isfinite()?.all(..)?;
        let converged = found.converged.bitwise_and(&is_finite)?;
        let found = Solution { converged, ..found }.try_map(|x| space.unpack(&x))?;
        found.require(&options, &is_finite, "expm_multiply: the result overflows", &[])?;
        found.checked("expm_multiply", &options, limits)
    })
}

fn exponential(
    operator: Map<'_>,
    x: &Array,
    basis_size: usize,
    limits: Limits,
) -> Result<Solution<Array>> {
    let operator = Closure::new(operator, x)?;
    let fixed = constant(&operator)?;
    let found = Stepper { operator: &fixed, basis_size, limits }.run(&stop_gradient(x.clone())?)?;
    // A Krylov space suits one vector, so the derivative of its steps can be far off. A polynomial suits all.
    let rule = |arguments: Vec<Array>, _, cotangent| {
        let rounds = taylor_rounds(&fixed, &arguments[0], limits)?;
        let by_taylor = |arguments: Vec<Array>| {
            taylor(&|x| operator.call_with(&arguments[1..], x), &arguments[0], &rounds)
        };
        vjp(by_taylor)(arguments)?.1.call(cotangent)
    };
    found
        .try_map(|y| with_rule(&[std::slice::from_ref(x), operator.captured()].concat(), &y, &rule))
}

struct Stepper<'a> {
    operator: Map<'a>,
    basis_size: usize,
    limits: Limits,
}

struct State {
    x: Array,
    /// The share of the time that is left.
    remaining: Array,
    iterations: Array,
    error: Array,
}
impl_tree!(State { x, remaining, iterations, error });

/// A step of some length in a Krylov space.
struct Trial {
    length: Array,
    /// The result's weights in the basis.
    weights: Array,
    /// The estimated relative error.
    error: Array,
}
impl_tree!(Trial { length, weights, error });

impl Stepper<'_> {
    fn run(&self, x: &Array) -> Result<Solution<Array>> {
        let first = State {
            x: x.clone(),
            remaining: real_number(1.0, x)?,
            iterations: counter(0)?,
            error: real_number(0.0, x)?,
        };
        let goes_on = |state: &State| {
            state.remaining.greater(0)?.bitwise_and(state.iterations.less(self.limits.iterations)?)
        };
        let State { x, remaining, iterations, error } =
            while_loop(goes_on, |state| self.step(state), first)?;
        let converged = remaining.equal(0)?;
        // A result for only a part of the time has no small error.
        Ok(Solution {
            result: x,
            iterations,
            residual: select(&converged, error, f64::INFINITY)?,
            converged,
        })
    }

    /// Grows a basis until it serves for all that is left, or else takes as long a step as it does serve for.
    fn step(&self, State { x, remaining, iterations, error }: State) -> Result<State> {
        let length = x.norm(..)?;
        let goes_on = |(arnoldi, trial): &(Arnoldi, Trial)| {
            let has_budget = iterations.add(&arnoldi.count)?.less(self.limits.iterations)?;
            arnoldi.is_open()?.bitwise_and(has_budget)?.bitwise_and(self.is_too_long(trial)?)
        };
        let grow = |(arnoldi, _): (Arnoldi, Trial)| {
            let arnoldi = arnoldi.extend(self.operator)?;
            let message =
                "expm_multiply: the vector or the operator's result has a NaN or an infinity";
            check(&arnoldi.scale.isfinite()?, message, &[])?;
            Trial::new(&arnoldi, remaining.clone()).map(|trial| (arnoldi, trial))
        };
        let arnoldi = Arnoldi::new(&over(&x, &length)?, self.basis_size)?;
        let weights = arnoldi.rows()?.equal(0)?.astype(x.dtype())?;
        let untried = Trial {
            length: remaining.clone(),
            weights,
            error: select(&arnoldi.can_grow, f64::INFINITY, error.full_like(0)?)?,
        };
        let (arnoldi, trial) = while_loop(goes_on, grow, (arnoldi, untried))?;

        let shorten = |trial: Trial| {
            let order = arnoldi.count.astype(error.dtype())?;
            let factor =
                self.allowed(&trial)?.divide(trial.error)?.pow(order.pow(-1)?)?.multiply(0.9)?;
            Trial::new(
                &arnoldi,
                trial.length.multiply(select(&factor.greater(0.1)?, factor, 0.1)?)?,
            )
        };
        let trial = while_loop(|trial| self.is_too_long(trial), shorten, trial)?;
        Ok(State {
            x: arnoldi.combine(&trial.weights)?.multiply(length)?,
            remaining: remaining.subtract(trial.length)?,
            iterations: iterations.add(&arnoldi.count)?,
            error: error.add(trial.error)?,
        })
    }

    fn allowed(&self, trial: &Trial) -> Result<Array> {
        trial.length.multiply(self.limits.tolerance)?.maximum(epsilon(trial.length.dtype()))
    }

    fn is_too_long(&self, trial: &Trial) -> Result<Array> {
        trial.error.less_equal(self.allowed(trial)?)?.invert()
    }
}

/// A share of a step that is in no simple ratio to the whole.
const EARLIER: f64 = 0.854;

impl Trial {
    /// The error is about the weight of the vector after the last. That oscillates, so it is taken at two times.
    fn new(arnoldi: &Arnoldi, length: Array) -> Result<Self> {
        let exponent = arnoldi.projection.pad([(0, 0), (0, 1)], 0)?.multiply(&length)?;
        let weights = expm(&stack([exponent.clone(), exponent.multiply(EARLIER)?], 0)?)?
            .slice(s![.., .., 0])?;
        let last = row(&weights.transpose(..)?, &arnoldi.count)?.abs()?;
        let error = over(&last, &weights.norm(1)?)?.max(..)?;
        Ok(Self { length, weights: weights.slice(s![0])?, error })
    }
}

/// Taylor's series to this degree is exact to rounding for an operator of this norm.
const DEGREE: usize = 30;
const REACH: f64 = 4.0;

/// A gradient may take this many times as many products as the value may.
const BUDGET_FACTOR: usize = 10;

/// The number whose square is as many steps as Taylor's series needs.
fn taylor_rounds(operator: Map<'_>, like: &Array, limits: Limits) -> Result<Dim> {
    let first = Arnoldi::new(&unit(&random_like(like, &counter(0)?)?)?, 12)?;
    let arnoldi = while_loop(Arnoldi::is_open, |arnoldi| arnoldi.extend(operator), first)?;
    // The projection's norm falls a little short of the operator's.
    let norm = matrix_norm(&arnoldi.projection, Norm::Spectral)?.multiply(1.2)?;
    let products = norm.multiply(DEGREE as f64 / REACH)?.ceil()?;
    let budget = limits.iterations.max(MOST_ITERATIONS) as f64 * BUDGET_FACTOR as f64;
    let message = format!(
        "expm_multiply: its derivative needs {{}} products, which is more than {BUDGET_FACTOR} times `max_iterations`"
    );
    check(&products.less_equal(budget)?, &message, &[&products])?;
    norm.divide(REACH)?.sqrt()?.ceil()?.maximum(1)?.astype(DType::I64)?.to_dim()
}

/// Takes `rounds²` steps, of which a gradient keeps `2 · rounds` states at a time.
fn taylor(operator: Map<'_>, x: &Array, rounds: &Dim) -> Result<Array> {
    let repeat = |step: Map<'_>, x: Array| {
        let (step, options) = (checkpoint(step), ScanOptions::default().length(rounds));
        Ok(scan_with(|x, ()| Ok((step(x)?, ())), x, (), options)?.0)
    };
    let divisors = Array::arange(DEGREE)?
        .add(1)?
        .flip(0)?
        .multiply(rounds * rounds)?
        .astype(x.dtype().real())?;
    let step = |x: Array| {
        let horner = |sum: Array, divisor: Array| Ok((x.add(operator(sum)?.divide(divisor)?)?, ()));
        Ok(scan_with(horner, x.clone(), divisors.clone(), ScanOptions::default())?.0)
    };
    repeat(&|x| repeat(&step, x), x.clone())
}
