//! Following a schedule's loops and branches on the host, for a device that queues each other step.

use std::ops::Range;

use tenloom_schedule::{BufferId, BufferView, Control, Rows, Schedule, Watch, Work};
use tenloom_tensor::{Scalar, Tensor};

use crate::{Error, Result};

/// One run of a schedule on such a device.
pub trait DeviceRun {
    /// Queues the step of this number, which is no step of control.
    fn queue(&mut self, step: usize) -> Result<()>;

    /// Blocks until all that was queued is done.
    fn wait(&mut self) -> Result<()>;

    /// Waits for a view of rank 0, and gives its value.
    fn read(&mut self, view: &BufferView) -> Result<Scalar>;

    /// Lets the buffer of a loop's row start so many bytes after that of its sequence.
    fn move_row(&mut self, rows: &Rows, bytes: usize);

    /// Exchanges the memory of two buffers.
    fn swap(&mut self, buffers: [BufferId; 2]);
}

/// A schedule whose steps of control the host follows. It waits for the device only to read a condition.
#[derive(Debug)]
pub struct Followed {
    schedule: Schedule,
    /// For the start of a loop or a branch, the number of the step that ends it.
    ends: Vec<usize>,
}

impl Followed {
    /// Finds where each loop and branch ends.
    pub fn new(schedule: Schedule) -> Self {
        Self { ends: schedule.ends(), schedule }
    }

    /// The schedule.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// Fails unless these are the inputs and the outputs that the schedule was planned for.
    pub fn check(&self, arguments: &[&Tensor]) -> Result<()> {
        let mut numbered = arguments.iter().enumerate();
        let are_planned = arguments.len() == self.schedule.arguments().len()
            && numbered.all(|(number, given)| self.schedule.accepts(number, given));
        let message = "a schedule was given other tensors than it was planned for";
        if are_planned { Ok(()) } else { Err(Error::Backend(message.into())) }
    }

    /// Goes through all steps before the return. If the watch times them, each is waited for.
    pub fn run(&self, run: &mut impl DeviceRun, watch: &mut Watch<'_>) -> Result<()> {
        if watch.start().is_some() {
            run.wait()?;
        }
        self.steps(0..self.schedule.steps().len() - 1, run, watch).map(drop)
    }

    /// Gives false if an exit test has ended the loop whose body these steps are.
    fn steps(
        &self,
        mut numbers: Range<usize>,
        run: &mut impl DeviceRun,
        watch: &mut Watch<'_>,
    ) -> Result<bool> {
        while let Some(number) = numbers.next() {
            watch.check()?;
            let (step, end) = (&self.schedule.steps()[number], self.ends[number]);
            let start = watch.start();
            let mut holds = || Ok::<_, Error>(run.read(&step.inputs[0])? == Scalar::Bool(true));
            match step.work {
                Work::Control(Control::Loop { count, .. }) => {
                    self.repeat(number, count, run, watch)?;
                    numbers.start = end + 1;
                }
                Work::Control(Control::If) => {
                    let taken = if holds()? { number + 1..end } else { end + 1..self.ends[end] };
                    self.steps(taken, run, watch)?;
                    numbers.start = self.ends[end] + 1;
                }
                Work::Control(Control::ExitUnless) if !holds()? => return Ok(false),
                Work::Control(Control::Check(number)) if !holds()? => {
                    let shown = step.inputs[1..].iter().map(|view| run.read(view));
                    let shown = shown.collect::<Result<_>>()?;
                    return Err(tenloom_schedule::Error::CheckFailed { number, shown }.into());
                }
                Work::Control(_) => {}
                _ => run.queue(number)?,
            }
            if start.is_some() {
                run.wait()?;
            }
            watch.finish(number, start);
        }
        Ok(true)
    }

    fn repeat(
        &self,
        start: usize,
        count: Option<usize>,
        run: &mut impl DeviceRun,
        watch: &mut Watch<'_>,
    ) -> Result<()> {
        let (steps, end) = (self.schedule.steps(), self.ends[start]);
        let sequences = steps[start].rows()?;
        for turn in 0..count.unwrap_or(usize::MAX) {
            watch.check()?;
            for rows in &sequences {
                run.move_row(rows, (rows.first + turn as isize * rows.stride) as usize);
            }
            if !self.steps(start + 1..end, run, watch)? {
                break;
            }
            if let Work::Control(Control::EndLoop { swaps }) = &steps[end].work {
                swaps.iter().for_each(|&pair| run.swap(pair));
            }
        }
        Ok(())
    }
}
