//! Stopping and timing a run.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::{Error, Interrupt, Result};

/// A way to cancel a run, and to time its steps. The default does neither. A backend calls it around each step.
#[derive(Default)]
pub struct Watch<'a> {
    stop: Option<&'a AtomicBool>,
    timer: Option<&'a mut dyn FnMut(usize, Instant)>,
}

impl<'a> Watch<'a> {
    /// Once the flag is set, the run ends before its next step with [`Error::Cancelled`].
    pub fn stopped_by(self, flag: &'a AtomicBool) -> Self {
        Self { stop: Some(flag), ..self }
    }

    /// After each step, `timer` gets the step's number and the time of its start.
    pub fn timed_by(self, timer: &'a mut dyn FnMut(usize, Instant)) -> Self {
        Self { timer: Some(timer), ..self }
    }

    /// Fails if the run has been cancelled, or the thread [interrupted](Interrupt).
    #[inline]
    pub fn check(&self) -> Result<()> {
        let is_cancelled = self.stop.is_some_and(|flag| flag.load(Ordering::Relaxed));
        if is_cancelled { Err(Error::Cancelled) } else { Interrupt::check() }
    }

    /// The present time, if steps are timed.
    #[inline]
    pub fn start(&self) -> Option<Instant> {
        self.timer.is_some().then(Instant::now)
    }

    /// Reports that a step has ended, with what [`Self::start`] gave before it.
    #[inline]
    pub fn finish(&mut self, step: usize, start: Option<Instant>) {
        if let (Some(start), Some(timer)) = (start, &mut self.timer) {
            timer(step, start);
        }
    }
}

impl fmt::Debug for Watch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("stop", &self.stop).finish_non_exhaustive()
    }
}
