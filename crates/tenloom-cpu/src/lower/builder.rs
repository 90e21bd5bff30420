//! The steps that every lowering is written in.

use std::ops::{Deref, DerefMut};

use tenloom_kernels::Descriptor;
use tenloom_kernels::schedule::{Formula, Place, Scheduler};
use tenloom_ops::Op;
use tenloom_program::Provenance;
use tenloom_tensor::DType;

use super::elementwise::term_of;
use crate::Outcome;
use crate::compiled::Compiled;

/// A scheduler that knows ops.
pub(super) struct Builder {
    scheduler: Scheduler,
    pub checks: Vec<(String, Provenance)>,
}

impl Deref for Builder {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }
}

impl Builder {
    pub(super) fn new(arguments: Vec<Descriptor>) -> (Self, Vec<Place>) {
        let (scheduler, places) = Scheduler::new(arguments);
        (Self { scheduler, checks: Vec::new() }, places)
    }

    pub(super) fn finish(self, results: Vec<Place>) -> Outcome<Compiled> {
        Ok(Compiled::new(self.scheduler.finish(results)?, self.checks))
    }

    /// Copies `from`, repeated along leading axes and converted as needed.
    pub(super) fn assign(&mut self, to: &Place, from: &Place) -> Outcome<()> {
        let from = from.repeat_to(to.shape())?;
        if to.dtype() == from.dtype() {
            return Ok(self.copy(&from, to)?);
        }
        let mut formula = Formula::default();
        let element = formula.input(from.dtype())?;
        formula.convert(element, to.dtype()).and_then(|converted| formula.store(converted))?;
        Ok(self.compute(formula, to.shape(), &[from], &[], &[Some(to.clone())]).map(drop)?)
    }

    /// A new row-major buffer with `from` in it, as for [`Self::assign`].
    pub(super) fn filled(&mut self, dtype: DType, shape: &[usize], from: &Place) -> Outcome<Place> {
        let place = self.scratch(dtype, shape)?;
        self.assign(&place, from).map(|()| place)
    }

    /// Converts each stored element once, so that what is broadcast stays so.
    pub(super) fn convert(&mut self, x: &Place, dtype: DType) -> Outcome<Place> {
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        Ok(self
            .map(&Op::Convert { dtype }, &[&x.without_repeats()?], dtype)?
            .repeat_to(x.shape())?)
    }

    /// An elementwise op, whose result has the order of its operands.
    pub(super) fn map(&mut self, op: &Op, operands: &[&Place], dtype: DType) -> Outcome<Place> {
        let mut formula = Formula::default();
        let terms =
            operands.iter().map(|x| formula.input(x.dtype())).collect::<Result<Vec<_>, _>>()?;
        let result = term_of(&mut formula, op, &terms, dtype)?;
        formula.store(result)?;
        let inputs: Vec<_> = operands.iter().copied().cloned().collect();
        Ok(self.compute(formula, operands[0].shape(), &inputs, &[], &[None])?.swap_remove(0))
    }

    /// The `i64` vector `0, 1, ..., length - 1`.
    pub(super) fn iota(&mut self, length: usize) -> Outcome<Place> {
        let output = self.scratch(DType::I64, &[length])?;
        Ok(self.count(&output).map(|()| output)?)
    }
}
