//! Running a plan on the CPU.

use std::sync::OnceLock;

use smallvec::SmallVec;
use tenloom_tensor::{Scalar, View, ViewMut};

use super::form::{Case, Form, Weight};
use super::{Addend, PlanOptions};
use crate::simd::loops::bytes_of;
use crate::{CpuTarget, Error, InstructionSet, LinkedSchedule, Result};

/// The first run of a case builds its schedule and generates its code, which takes up to this much for each step.
const STEP_BYTES: usize = 128 << 10;

/// A form with the schedule of each case that has been asked for.
#[derive(Debug)]
pub(super) struct LinkedForm {
    pub form: Form,
    target: CpuTarget,
    schedules: [OnceLock<Box<Result<LinkedSchedule>>>; Case::COUNT],
}

impl LinkedForm {
    /// Plans the commonest case at once, which finds whatever is wrong with the form.
    pub(super) fn new(form: Form, options: &PlanOptions) -> Result<Self> {
        let instruction_set = options.instruction_set.unwrap_or_else(InstructionSet::best);
        let schedules = [const { OnceLock::new() }; Case::COUNT];
        let linked = Self {
            form,
            target: CpuTarget::default().instruction_set(instruction_set)?,
            schedules,
        };
        if !options.is_for_one_run {
            linked.schedule(Case::PLAIN)?;
        }
        Ok(linked)
    }

    #[inline]
    pub(super) fn schedule(&self, case: Case) -> Result<&LinkedSchedule> {
        let link = || {
            let Form { inputs, addend, output, .. } = &self.form;
            let operands = inputs.iter().chain(addend.iter().filter(|_| case.has_tensor_addend()));
            let layouts = Vec::from_iter(operands.map(|operand| operand.descriptor().layout()));
            let schedule =
                self.form.schedule(&self.target, case, &layouts, output.descriptor().layout())?;
            LinkedSchedule::new(schedule, self.target)
        };
        let linked = self.schedules[case.number()].get_or_init(|| link().into());
        linked.as_ref().as_ref().map_err(Error::clone)
    }

    #[inline]
    pub(super) fn run<'a, 'v: 'a>(
        &self,
        factors: &[Scalar],
        inputs: impl ExactSizeIterator<Item = &'a View<'v>>,
        addend: &Addend<View<'_>>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        let (form, mut firsts) = (&self.form, SmallVec::<[*mut u8; 8]>::new());
        let (needed, found) = (form.inputs.len(), inputs.len());
        if found != needed {
            return Err(Error::InputCount { plan: form.name, needed, found });
        }
        for (number, (operand, input)) in form.inputs.iter().zip(inputs).enumerate() {
            operand.descriptor().check(form.name, &format_args!("input {number}"), input)?;
            firsts.push(input.as_ptr().cast_mut());
        }
        form.output.descriptor().check(form.name, &"the output", output)?;
        let (case, factors) = form.case(factors, addend)?;
        if let Addend::Tensor(_, c) = addend {
            form.addend()?.descriptor().check(form.name, &"the addend", c)?;
            firsts.extend(case.has_tensor_addend().then(|| c.as_ptr().cast_mut()));
        }
        let mut values = [[0; 2]; 3];
        for (bytes, &factor) in values.iter_mut().zip(&factors) {
            *bytes = bytes_of(factor, form.compute);
            firsts.push(bytes.as_mut_ptr().cast());
        }
        firsts.push(output.as_mut_ptr());
        // SAFETY: each view matches its descriptor, and the output is borrowed exclusively. The lowering reads
        // only slices and diagonals of the inputs, and writes each scratch buffer before it reads it.
        unsafe { self.schedule(case)?.run_at(&mut firsts) }
    }

    /// No case takes more than the plain one, or than that with every factor and an addend.
    pub(super) fn workspace_bytes(&self, threads: usize) -> usize {
        let general =
            Case { terms: [Weight::Other, Weight::One], addend: Weight::Other, adds_output: true };
        let schedules =
            [Case::PLAIN, general].into_iter().filter_map(|case| self.schedule(case).ok());
        let bytes = |it: &LinkedSchedule| {
            let shared = it.schedule().arena_bytes() + it.schedule().steps().len() * STEP_BYTES;
            it.thread_bytes().saturating_mul(threads).saturating_add(shared)
        };
        schedules.map(bytes).max().unwrap_or(0)
    }
}
