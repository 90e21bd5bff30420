//! Initial value problems, with steps whose length adapts.
//!
//! A derivative is that of the accepted steps, with their lengths held fixed. [Probes](probes) see to it that those
//! lengths suit the derivative too.

mod dormand_prince;
mod probes;

use tenloom_array::{
    Array, Closure, Result, Tree, as_caller, call_as, check, concatenate, cond, derivative_order,
    impl_tree, keepdims, s, scan, select, stop_gradient, while_loop,
};
use tenloom_ops::linalg::epsilon;

use crate::implicit::without_derivative;
use crate::options::Limits;
use crate::space::Space;
use crate::vectors::{constant, counter, ensure, real_number};
use crate::{Options, Solution};
use dormand_prince::{Field, step};
use probes::Probes;

const MOST_STEPS: usize = 100_000;
/// By default an element's error counts relative to itself, or to this share of the largest element.
const SMALL_SHARE: f64 = 1e-3;

/// Solves `dy/dt = function(t, y)` from `initial` at the first of the `times`, by Dormand and Prince's method of order 5.
///
/// Each array of the result has a new first axis, along the times. Those may also descend. The residual is the
/// largest estimated relative error of a step, and the default tolerance is 1.5e-8 for `f64`. A solver that
/// fails has NaN at the times that it did not reach. The method is explicit, so a stiff problem takes many steps.
#[track_caller]
pub fn odeint<T: Tree>(
    function: impl Fn(Array, T) -> Result<T>,
    initial: T,
    times: &Array,
    options: Options,
) -> Result<Solution<T>> {
    call_as("odeint", || {
        let need = "the times must be a real vector";
        ensure(times.rank() == 1 && times.dtype() == times.dtype().real(), need)?;
        check(
            &times.size().to_array()?.greater(0)?,
            "odeint: there must be a time to start at",
            &[],
        )?;
        check(&times.isfinite()?, "odeint: the times must be finite", &[])?;
        // The clock keeps the digits of the times, even if the state has fewer.
        let space = Space::real(&initial)?;
        let (own_dtype, space) = (space.dtype(), space.with_precision_of(times));
        let initial = space.pack(&initial)?;
        let field = |(time, y): (Array, Array)| {
            let (time, argument) = (time.astype(own_dtype)?, space.unpack(&y)?);
            space.pack(&as_caller(|| function(time, argument))?)?.reshape(y.dims())
        };
        let options = options.max_iterations(options.max_iterations.unwrap_or(MOST_STEPS));
        let limits = options.limits(own_dtype, 0.5)?;
        let (rows, last) =
            integrate(&field, &initial, &times.astype(initial.dtype())?, &options, limits)?;

        let State { time, steps, counted_steps, largest_error, has_arrived, .. } =
            stop_gradient(last)?;
        let residual = select(&has_arrived, largest_error, f64::INFINITY)?;
        let found = Solution {
            result: space.unpack(&rows)?,
            iterations: steps,
            residual,
            converged: has_arrived,
        };
        let message = "odeint: no convergence; the steps vanish at the time {}, where the solution may be singular or NaN";
        found.require(
            &options,
            &found.converged.bitwise_or(counted_steps.greater_equal(limits.iterations)?)?,
            message,
            &[&time],
        )?;
        let message =
            "odeint: no convergence; {} steps reach only the time {}, so the problem may be stiff";
        found
            .require(&options, &found.converged, message, &[&found.iterations, &time])
            .map(|()| found)
    })
}

struct State {
    time: Array,
    y: Array,
    /// The solution and any probes as the rows of a matrix, and their rates of change. They are constants.
    rows: Array,
    rates: Array,
    /// The length of the next trial, without its sign.
    length: Array,
    steps: Array,
    /// Those that have not ended at one of the given times. Only they count against the limit.
    counted_steps: Array,
    largest_error: Array,
    has_arrived: Array,
}
impl_tree!(State {
    time,
    y,
    rows,
    rates,
    length,
    steps,
    counted_steps,
    largest_error,
    has_arrived
});

struct Integrator<'a> {
    /// For the solution with its derivatives, if any are wanted.
    field: Option<Field<'a>>,
    field_of_rows: Field<'a>,
    options: &'a Options,
    limits: Limits,
}

/// Gives a row for each time, and the last state.
fn integrate(
    field: Field<'_>,
    initial: &Array,
    times: &Array,
    options: &Options,
    limits: Limits,
) -> Result<(Array, State)> {
    let (start, y) = (times.slice(s![0])?, stop_gradient(initial.clone())?);
    let closure = Closure::new(field, &(start.clone(), y.clone()))?;
    let (fixed, live) = (constant(&closure)?, |at| closure.call(at));
    let is_probed = derivative_order() > 0;
    let probes = Probes::new(field, derivative_order(), closure.captured().len());
    let rows = probes.first_rows(&y)?;
    let of_rows = |(time, rows): (Array, Array)| match is_probed {
        true => probes.rates(time, rows),
        false => fixed((time, rows.squeeze(0)?))?.expand_dims(0),
    };
    let of_rows = Closure::new(&of_rows, &(start.clone(), rows.clone()))?;
    let field_of_rows = &constant(&of_rows)?;
    let integrator =
        Integrator { field: is_probed.then_some(&live), field_of_rows, options, limits };

    let (fixed_times, first) = if is_probed {
        (times.clone(), initial.clone())
    } else {
        (stop_gradient(times.clone())?, y)
    };
    let span = stop_gradient(times.max(..)?.subtract(times.min(..)?)?)?;
    let first = State {
        rates: field_of_rows((stop_gradient(start)?, rows.clone()))?,
        time: fixed_times.slice(s![0])?,
        length: span.multiply(1e-4)?.minimum(options.max_step.unwrap_or(f64::INFINITY))?,
        steps: counter(0)?,
        counted_steps: counter(0)?,
        largest_error: real_number(0.0, initial)?,
        has_arrived: Array::scalar(true)?,
        y: first,
        rows,
    };
    let start = first.y.expand_dims(0)?;
    let (last, later) =
        scan(|state, end| integrator.advance(state, &end), first, fixed_times.slice(s![1..])?)?;
    let mut result = concatenate([start, later], 0)?.reshape((times.size(), initial.size()))?;
    if !is_probed {
        let arguments = [&[initial.clone(), times.clone()], closure.captured()].concat();
        result = without_derivative(&arguments, &result)?;
    }
    Ok((result, last))
}

impl Integrator<'_> {
    /// Goes on to a time, and gives the solution there too. Even an empty interval takes a step, which has its derivative.
    fn advance(&self, state: State, end: &Array) -> Result<(State, Array)> {
        let was_on_time = state.has_arrived.clone();
        let goes_on = |state: &State| {
            let (time, end) = stop_gradient((state.time.clone(), end.clone()))?;
            // A step that cannot move the time is the sign of a singularity, or of NaN.
            let least = time.abs()?.multiply(epsilon(time.dtype()))?;
            let can_move = state
                .length
                .greater(least)?
                .bitwise_or(end.subtract(time)?.abs()?.less_equal(&state.length)?)?;
            let has_budget = state.counted_steps.less(self.limits.iterations)?;
            state
                .has_arrived
                .invert()?
                .bitwise_and(&was_on_time)?
                .bitwise_and(can_move)?
                .bitwise_and(has_budget)
        };
        let state = while_loop(
            goes_on,
            |state| self.try_step(state, end),
            State { has_arrived: Array::scalar(false)?, ..state },
        )?;
        // A product keeps a derivative from passing for zero.
        let y = state.y.multiply(select(&state.has_arrived, 1, real_number(f64::NAN, end)?)?)?;
        Ok((state, y))
    }

    fn try_step(&self, state: State, end: &Array) -> Result<State> {
        let remaining = end.subtract(&state.time)?;
        let (fixed_time, fixed_remaining) = stop_gradient((state.time.clone(), remaining.clone()))?;
        let is_last = fixed_remaining.abs()?.less_equal(&state.length)?;
        let length = select(&is_last, remaining, state.length.multiply(fixed_remaining.sign()?)?)?;
        let fixed_length = stop_gradient(length.clone())?;
        let [rows, rates, errors] =
            step(self.field_of_rows, &fixed_time, &fixed_length, [&state.rows, &state.rates])?;
        let excess =
            self.excess([&state.rows, &rows], &rates.multiply(fixed_remaining)?, &errors)?;
        let is_accepted = excess.less_equal(1)?;

        let mut rows = select(&is_accepted, rows, &state.rows)?;
        let mut y = rows.slice(s![0])?;
        if let Some(field) = self.field {
            // As a branch, the step is computed again instead of kept, and one that was rejected cannot spoil the gradient.
            let taken = || {
                let rate = field((state.time.clone(), state.y.clone()))?;
                step(field, &state.time, &length, [&state.y, &rate]).map(|[y, ..]| y)
            };
            y = cond(&is_accepted, taken, || Ok(state.y.clone()))?;
            rows = rows.with_slice(s![0], stop_gradient(y.clone())?)?;
        }
        let factor = excess.pow(-0.2)?.multiply(0.9)?;
        let next_length = fixed_length.abs()?.multiply(select(
            &factor.greater(0.2)?,
            factor.minimum(5)?,
            0.2,
        )?)?;
        let has_arrived = is_accepted.bitwise_and(is_last)?;
        Ok(State {
            time: select(
                &has_arrived,
                end,
                select(&is_accepted, state.time.add(length)?, &state.time)?,
            )?,
            rates: select(&is_accepted, rates, state.rates)?,
            // A step that was cut short says little about the next.
            length: select(&has_arrived, next_length.maximum(state.length)?, next_length)?
                .minimum(self.options.max_step.unwrap_or(f64::INFINITY))?,
            steps: state.steps.add(1)?,
            counted_steps: state.counted_steps.add(has_arrived.invert()?)?,
            largest_error: select(&is_accepted, excess.multiply(self.limits.tolerance)?, 0)?
                .maximum(state.largest_error)?,
            has_arrived,
            y,
            rows,
        })
    }

    /// The largest error over what is allowed. A solution that is still zero is measured by its `outlook`.
    fn excess(
        &self,
        [before, after]: [&Array; 2],
        outlook: &Array,
        errors: &Array,
    ) -> Result<Array> {
        let peaks = |x: &Array| x.abs()?.pad([(0, 0), (0, 1)], 0)?.max(keepdims(1));
        let sizes = before.abs()?.maximum(after.abs()?)?;
        let whole =
            peaks(&sizes)?.maximum(select(&peaks(before)?.equal(0)?, peaks(outlook)?, 0)?)?;
        let mut floor = whole.multiply(SMALL_SHARE * self.limits.tolerance)?;
        if let Some(absolute) = self.options.absolute_tolerance {
            floor =
                select(&Array::arange(before.dim(0)?)?.equal(0)?.expand_dims(1)?, absolute, floor)?;
        }
        let allowed = sizes.multiply(self.limits.tolerance)?.add(floor)?;
        let excess = select(&errors.equal(0)?, 0, errors.divide(allowed)?)?;
        select(&after.isfinite()?.all(..)?, peaks(&excess)?.max(..)?, f64::INFINITY)
    }
}
