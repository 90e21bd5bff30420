//! Adding the steps whose results depend on positions: running folds, sorts and indexing.

use std::sync::Arc;

use super::draft::{Step, Work};
use super::place::Place;
use super::scheduler::Scheduler;
use crate::cumulative::Cumulative;
use crate::indexing::{Gather, Scatter};
use crate::ordering::{ArgFirst, Argsort};
use crate::plan::BoundPlan;
use crate::window::{Count, Window};
use crate::{Descriptor, Direction, Fold, IndexedAxis, Result};

impl Scheduler {
    /// Fills a vector of `i64` with `0, 1, 2, ...`.
    pub fn count(&mut self, output: &Place) -> Result<()> {
        self.plan("count", &[], output, |_, output| Count::new(output))
    }

    /// The fold of each element with all before it along `axis`.
    pub fn cumulative(
        &mut self,
        fold: Fold,
        input: &Place,
        axis: usize,
        output: &Place,
    ) -> Result<()> {
        self.plan("cumulative", &[input], output, |inputs, output| {
            Cumulative::new(fold, &inputs[0], axis, output)
        })
    }

    /// The `i64` positions that sort each lane stably by some keys, of which the first counts most. NaN
    /// is the largest value, and complex numbers order by real part first.
    pub fn argsort(
        &mut self,
        keys: &[&Place],
        axis: usize,
        direction: Direction,
        output: &Place,
    ) -> Result<()> {
        self.plan("argsort", keys, output, |keys, output| {
            Argsort::new(keys, axis, direction, output)
        })
    }

    /// The `i64` position of each lane's first NaN, or else of the element that would sort first.
    pub fn arg_first(
        &mut self,
        input: &Place,
        axis: usize,
        direction: Direction,
        output: &Place,
    ) -> Result<()> {
        self.plan("arg_first", &[input], output, |inputs, output| {
            ArgFirst::new(&inputs[0], axis, direction, output)
        })
    }

    /// Reads `source` at positions that are data, with one rule for each of its axes. The `indices`
    /// are `i64` or `u64`, and have the output's shape and a last axis for their components. One is
    /// clamped so that its window fits.
    pub fn gather(
        &mut self,
        source: &Place,
        rules: &[IndexedAxis],
        indices: &Place,
        output: &Place,
    ) -> Result<()> {
        self.plan("gather", &[source, indices], output, |inputs, output| {
            Gather::new(&inputs[0], rules, &inputs[1], output)
        })
    }

    /// The reverse of [`Self::gather`]: replaces or folds elements of `target` in the row-major order of
    /// the `updates`, and drops those out of range. The updates of a fold have the target's
    /// [`widened`](crate::schedule::widened) dtype, and each element of a narrow target is rounded once.
    pub fn scatter(
        &mut self,
        fold: Option<Fold>,
        updates: &Place,
        indices: &Place,
        rules: &[IndexedAxis],
        target: &Place,
    ) -> Result<()> {
        self.plan("scatter", &[updates, indices], target, |inputs, target| {
            Scatter::new(fold, &inputs[0], &inputs[1], rules, target)
        })
    }

    /// Copies the part of `whole` that begins at `starts`, integers of rank 0 that are clamped to fit.
    pub fn read_window(&mut self, whole: &Place, starts: &[Place], part: &Place) -> Result<()> {
        let inputs: Vec<_> = [whole].into_iter().chain(starts).collect();
        self.plan("read window", &inputs, part, Window::reading)
    }

    /// The reverse of [`Self::read_window`]. The rest of `whole` stays as it is.
    pub fn write_window(&mut self, part: &Place, starts: &[Place], whole: &Place) -> Result<()> {
        let inputs: Vec<_> = [part].into_iter().chain(starts).collect();
        self.plan("write window", &inputs, whole, Window::writing)
    }

    fn plan<P: BoundPlan + 'static>(
        &mut self,
        name: &'static str,
        inputs: &[&Place],
        output: &Place,
        plan: impl FnOnce(&[Descriptor], &Descriptor) -> Result<P>,
    ) -> Result<()> {
        self.check_output(output)?;
        let descriptors =
            inputs.iter().map(|input| input.descriptor()).collect::<Result<Vec<_>>>()?;
        let work = Work::Plan(name, Arc::new(plan(&descriptors, &output.descriptor()?)?));
        self.add_unless_empty(Step {
            work,
            inputs: inputs.iter().copied().cloned().collect(),
            outputs: vec![output.clone()],
        })
    }
}
