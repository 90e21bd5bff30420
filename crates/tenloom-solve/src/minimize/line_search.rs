//! A step that meets the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5).

use tenloom_array::{Array, Result, impl_tree, select, while_loop};
use tenloom_ops::linalg::epsilon;

use super::{Objective, Sample};
use crate::tree::zip_with;
use crate::vectors::{add_scaled, counter};

/// The shares of the first slope that the decrease must reach, and that the last slope may keep.
const DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
const MOST_TRIALS: i64 = 40;

/// The function along the line, at a step of some length.
#[derive(Clone)]
struct Trial {
    length: Array,
    value: Array,
    slope: Array,
}
impl_tree!(Trial { length, value, slope });

/// An acceptable step lies between the lowest trial and the other end, which at first is at infinity.
struct Bracket {
    lowest: Trial,
    other: Trial,
    sample: Sample,
    next_length: Array,
    trials: Array,
    is_done: Array,
}
impl_tree!(Bracket { lowest, other, sample, next_length, trials, is_done });

/// Tries the whole direction first. If no step is acceptable it gives the lowest that it saw, which may be `from` itself.
pub(super) fn search(objective: Objective<'_>, from: &Sample, direction: &Array) -> Result<Sample> {
    let (slope, zero) = (from.gradient.matmul(direction)?, from.value.full_like(0)?);
    // Near a minimum the values agree to rounding, and only the slopes tell (Hager and Zhang, 2005).
    let noise = from.value.abs()?.multiply(epsilon(zero.dtype()).powf(0.75))?;
    let try_next = |Bracket { lowest, other, sample, next_length: length, trials, .. }: Bracket| {
        let found = objective(add_scaled(&from.x, &length, direction)?)?;
        let trial =
            Trial { slope: found.gradient.matmul(direction)?, value: found.value.clone(), length };
        let ceiling = add_scaled(&from.value, &trial.length.multiply(DECREASE)?, &slope)?
            .minimum(&lowest.value)?;
        let is_finite = trial.value.add(&trial.slope)?.isfinite()?;
        let is_low = trial.value.less_equal(ceiling.add(&noise)?)?.bitwise_and(is_finite)?;
        let is_flat = trial.slope.abs()?.less_equal(slope.multiply(-CURVATURE)?)?;
        let has_passed =
            trial.slope.multiply(other.length.subtract(&lowest.length)?)?.greater(0)?;
        let other = trial.unless(&is_low, &other.unless(&has_passed, &lowest)?)?;
        let lowest = lowest.unless(&is_low, &trial)?;
        Ok(Bracket {
            next_length: next_length(&lowest, &other)?,
            sample: sample.unless(&is_low, &found)?,
            trials: trials.add(1)?,
            is_done: is_low.bitwise_and(is_flat)?,
            lowest,
            other,
        })
    };
    let start = Trial { length: zero.clone(), value: from.value.clone(), slope: slope.clone() };
    let first = Bracket {
        other: Trial { length: zero.full_like(f64::INFINITY)?, ..start.clone() },
        lowest: start,
        sample: from.clone(),
        next_length: zero.full_like(1)?,
        trials: counter(0)?,
        is_done: slope.less(0)?.invert()?,
    };
    let goes_on = |bracket: &Bracket| {
        bracket.is_done.invert()?.bitwise_and(bracket.trials.less(MOST_TRIALS)?)
    };
    let Bracket { sample, is_done, .. } = while_loop(goes_on, try_next, first)?;
    from.unless(&is_done.bitwise_or(sample.value.less(&from.value)?)?, &sample)
}

impl Trial {
    fn unless(&self, mask: &Array, other: &Self) -> Result<Self> {
        zip_with(self, other, |own, other| select(mask, other, own))
    }
}

/// The minimum of the cubic through both ends, kept away from them. An open bracket grows instead.
fn next_length(from: &Trial, to: &Trial) -> Result<Array> {
    let width = to.length.subtract(&from.length)?;
    let (first, last) = (from.slope.multiply(&width)?, to.slope.multiply(&width)?);
    let bend = first.add(&last)?.subtract(to.value.subtract(&from.value)?.multiply(3)?)?;
    let root = bend.pow(2)?.subtract(first.multiply(&last)?)?.sqrt()?;
    let share =
        root.add(&bend)?.subtract(&first)?.divide(last.subtract(first)?.add(root.multiply(2)?)?)?;
    let share = select(&share.isfinite()?, share.clip(0.1, 0.9)?, 0.25)?;
    select(&width.isfinite()?, add_scaled(&from.length, &share, &width)?, from.length.multiply(4)?)
}
