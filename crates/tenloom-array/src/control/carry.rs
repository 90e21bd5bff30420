//! The state that a loop carries, and which of its extents change.

use tenloom_ops::{DimExpr, Guard};
use tenloom_program::{Body, Parameter};

use crate::error::ensure;
use crate::shape::Need;
use crate::thread_state::call_back;
use crate::trace::Trace;
use crate::{Array, Dim, Flattened, Result, Tree};

pub(super) struct Carries {
    first: Flattened,
    /// For each array and axis, the extent that every step keeps, or `None` if it varies.
    steady: Vec<Vec<Option<DimExpr>>>,
}

impl Carries {
    pub(super) fn new(state: &impl Tree) -> Self {
        let first = Flattened::of(state);
        let steady = |array: &Array| array.value_type().shape().iter().cloned().map(Some).collect();
        Self { steady: first.arrays.iter().map(steady).collect(), first }
    }

    pub(super) fn first(&self) -> &[Array] {
        &self.first.arrays
    }

    pub(super) fn rebuild<T: Tree>(&self, arrays: Vec<Array>) -> Result<T> {
        self.first.structure.rebuild(arrays)
    }

    pub(super) fn check(&self, next: &Flattened) -> Result<()> {
        self.first.check_alike(next, "the states before and after a step")
    }

    pub(super) fn parameters(&self) -> Vec<Parameter> {
        let arrays = self.first().iter().zip(&self.steady);
        arrays.map(|(array, steady)| Parameter::new(array.dtype(), steady.clone())).collect()
    }

    /// Records a step that also takes `extra` parameters and gives further outputs. Each time that
    /// it turns out to change another extent, it is traced again with that one free.
    pub(super) fn record<T: Tree>(
        &mut self,
        trace: &Trace,
        extra: &[Parameter],
        mut step: impl FnMut(T, Vec<Array>) -> Result<(T, Vec<Array>)>,
    ) -> Result<Body> {
        loop {
            let (parameters, mut is_settled) = ([&self.parameters(), extra].concat(), true);
            let traced_step = |mut before: Vec<Array>| {
                let extra = before.split_off(self.steady.len());
                let state = self.rebuild(before.clone())?;
                let (state, outputs) = call_back(Some(trace), || step(state, extra))?;
                let after = Flattened::of(&state);
                self.check(&after)?;
                is_settled = !self.free_changed_extents(&before, &after.arrays);
                ensure(is_settled, "the step is traced again")?;
                let respelled = after.arrays.iter().enumerate().map(|(i, x)| self.respell(i, x));
                respelled.chain(outputs.into_iter().map(Ok)).collect()
            };
            let body = trace.record_body(&parameters, Box::new(traced_step));
            if is_settled {
                return body;
            }
        }
    }

    /// Marks the extents that the step changed as varying, and returns whether there were any.
    fn free_changed_extents(&mut self, before: &[Array], after: &[Array]) -> bool {
        let mut has_changed = false;
        for ((steady, before), after) in self.steady.iter_mut().zip(before).zip(after) {
            for (axis, extent) in steady.iter_mut().enumerate() {
                let is_kept = looks_equal(&before.extent(axis), &after.extent(axis));
                has_changed |= extent.take_if(|_| !is_kept).is_some();
            }
        }
        has_changed
    }

    /// Writes the steady extents as the parameter does, which guards that they are equal.
    fn respell(&self, position: usize, next: &Array) -> Result<Array> {
        const NEED: &str = "a step must keep the extents that it kept when it was traced";
        let (first, mut shape) = (self.first()[position].dims(), next.dims());
        for axis in (0..shape.len()).filter(|&axis| self.steady[position][axis].is_some()) {
            Need(NEED, &[&first, &shape]).equal(&first[axis], &shape[axis])?;
            shape[axis] = first[axis].clone();
        }
        next.reshaped(&shape)
    }
}

/// Whether two spellings of an extent are best taken for one size, under a guard.
pub(super) fn looks_equal(before: &Dim, after: &Dim) -> bool {
    match (before.example(), after.example()) {
        _ if before.expr() == after.expr() => true,
        (Some(before), Some(after)) => before == after,
        // Arithmetic with another array may leave the result with that array's name for the axis.
        _ => {
            let equality = Guard::equal(before.expr(), after.expr());
            before.traces().iter().chain(after.traces()).any(|trace| trace.assumes(&equality))
        }
    }
}
