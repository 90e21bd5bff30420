//! Checks, in a language that cannot fail.
//!
//! One flag says whether every check so far has passed. Loops carry it, branches return it, and at the
//! end it selects between the outputs and NaN.

use tenloom_ops::{Effect, ReduceOp, Term};
use tenloom_program::Program;
use tenloom_tensor::{Complex64, DType, Scalar};

use super::{Printer, Terms};
use crate::Error;

/// What an export does with `check`s, such as that of an index in `take`. StableHLO has no op that fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checks {
    /// A failed check ends every `while` loop and makes every output NaN. A program with a check and an
    /// output that cannot be NaN is refused.
    #[default]
    Nan,
    /// Checks are left out, so input that would have failed one gives numbers that mean nothing.
    Drop,
}

/// How the flag gets into a loop's or a branch's regions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flag {
    /// They have no check, so they only read the flag of the region around them.
    Captured,
    /// It is the last of the values that they take and return.
    Carried,
}

impl Printer {
    pub(super) fn check(&self, holds: Term<'_>, message: &str) {
        let of = holds.value_type();
        if self.options.checks == Checks::Drop || of.shape().contains(&0.into()) {
            return;
        }
        self.first_check.get_or_init(|| message.into());
        let all = holds.reduce(ReduceOp::All, &Vec::from_iter(0..of.rank()));
        self.passed.set(self.and_passed(all).id());
    }

    /// How the flag must get into regions that run these sub-programs.
    pub(super) fn flag_for(&self, programs: &[&Program]) -> Flag {
        let has_check = programs.iter().any(|program| program.effects().contains(&Effect::Check));
        if has_check && self.options.checks == Checks::Nan { Flag::Carried } else { Flag::Captured }
    }

    /// `holds`, but false once a check has failed.
    pub(super) fn and_passed<'p>(&'p self, holds: Term<'p>) -> Term<'p> {
        self.passed.get().map_or(holds, |passed| holds & Term::new(self, passed))
    }

    /// Appends the flag to values that enter or leave a region, if that is to carry it.
    pub(super) fn with_flag<'p>(&'p self, flag: Flag, mut values: Vec<Term<'p>>) -> Vec<Term<'p>> {
        if flag == Flag::Carried {
            let passed = self.passed.get().map(|passed| Term::new(self, passed));
            values.push(passed.unwrap_or_else(|| Term::constant(self, DType::Bool, true.into())));
        }
        values
    }

    /// Undoes [`Self::with_flag`] on the other side, and makes that flag the current one.
    pub(super) fn take_flag<'p>(&self, flag: Flag, mut values: Vec<Term<'p>>) -> Vec<Term<'p>> {
        if flag == Flag::Carried {
            self.passed.set(values.pop().and_then(Term::id));
        }
        values
    }

    pub(super) fn nan_unless_passed<'p>(&'p self, outputs: Vec<Term<'p>>) -> Terms<'p> {
        let (Some(message), Some(passed)) = (self.first_check.get(), self.passed.get()) else {
            return Ok(outputs);
        };
        let is_empty = |output: &Term<'_>| output.value_type().shape().contains(&0.into());
        let exact = outputs.iter().position(|x| !is_empty(x) && !x.dtype().is_inexact());
        if exact.is_some() || outputs.iter().all(is_empty) {
            let output = exact.map(|position| (position, outputs[position].dtype()));
            return Err(Error::Check { message: message.clone(), output });
        }
        let (failed, nan) = (!Term::new(self, passed), Complex64::new(f64::NAN, f64::NAN));
        Ok(outputs.into_iter().map(|x| x.unless(failed, Scalar::Complex(nan))).collect())
    }
}
