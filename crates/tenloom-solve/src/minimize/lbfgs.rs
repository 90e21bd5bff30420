//! The limited-memory BFGS method (Nocedal and Wright, Numerical Optimization, section 7.2).

use tenloom_array::{Array, Result, ScanOptions, impl_tree, scan, scan_with, select};
use tenloom_ops::Direction;

use super::line_search::search;
use super::{Objective, Sample};
use crate::vectors::{add_scaled, over, with_newest, zero_rows};

/// An estimate of the inverse Hessian.
pub(super) struct Lbfgs {
    /// The recent steps, oldest first, and how each changed the gradient. The product of a pair is 1, or both are zero.
    steps: Array,
    changes: Array,
    /// The estimate in all other directions.
    scale: Array,
}
impl_tree!(Lbfgs { steps, changes, scale });

impl Lbfgs {
    /// The first trial has length 1.
    pub(super) fn new(first: &Sample, history: usize) -> Result<Self> {
        let (empty, slope) = (zero_rows(history, &first.x)?, first.gradient.norm(..)?);
        Ok(Self {
            steps: empty.clone(),
            changes: empty,
            scale: over(&slope.full_like(1)?, &slope)?,
        })
    }

    /// Also says whether it can go on. A search that fails clears the history, and a second in a row is the end.
    pub(super) fn step(
        self,
        objective: Objective<'_>,
        from: &Sample,
    ) -> Result<(Sample, Self, Array)> {
        let to = search(objective, from, &self.times(&from.gradient.negative()?)?)?;
        let (step, change) = (to.x.subtract(&from.x)?, to.gradient.subtract(&from.gradient)?);
        let curvature = step.matmul(&change)?;
        let (is_curved, has_moved) = (curvature.greater(0)?, step.not_equal(0)?.any(..)?);
        let updated = |rows: &Array, newest: &Array| {
            let longer = with_newest(rows, &newest.divide(curvature.sqrt()?)?)?;
            select(&is_curved, longer, select(&has_moved, rows, 0)?)
        };
        let can_go_on = has_moved.bitwise_or(self.steps.not_equal(0)?.any(..)?)?;
        let length = change.norm(..)?;
        let next = Self {
            steps: updated(&self.steps, &step)?,
            changes: updated(&self.changes, &change)?,
            scale: select(&is_curved, curvature.divide(&length)?.divide(length)?, self.scale)?,
        };
        Ok((to, next, can_go_on))
    }

    fn times(&self, x: &Array) -> Result<Array> {
        let pairs = [self.steps.clone(), self.changes.clone()];
        let remove = |x: Array, [step, change]: [Array; 2]| {
            let weight = step.matmul(&x)?;
            Ok((add_scaled(&x, &weight.negative()?, &change)?, weight))
        };
        let newest_first = ScanOptions::default().direction(Direction::Descending);
        let (rest, weights) = scan_with(remove, x.clone(), pairs.clone(), newest_first)?;
        let restore = |x: Array, ([step, change], weight): ([Array; 2], Array)| {
            Ok((add_scaled(&x, &weight.subtract(change.matmul(&x)?)?, &step)?, ()))
        };
        Ok(scan(restore, rest.multiply(&self.scale)?, (pairs, weights))?.0)
    }
}
