//! Running independent steps at the same time.

use std::cmp::Reverse;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use tenloom_schedule::{Step, Work};

use super::Addresses;
use super::parallel::{for_each_by_weight, threads_for};
use super::task::Task;
use crate::{Error, Result};

/// The tasks of a [group](tenloom_schedule::Schedule::groups).
#[derive(Debug)]
pub(super) struct Group {
    /// In the order of their steps.
    pub tasks: Vec<Task>,
    /// The costliest first.
    members: Vec<Member>,
    work: usize,
}

#[derive(Debug)]
struct Member {
    task: usize,
    work: usize,
    /// Whether it keeps as many threads busy as its work pays for. A factorisation does not.
    is_divisible: bool,
}

impl Group {
    pub(super) fn new(tasks: Vec<Task>, steps: &[Step]) -> Self {
        let member = |(number, (task, step)): (usize, (&Task, &Step))| match &step.work {
            Work::Op(op) if op.is_linalg() => {
                Member { task: number, work: step.visits(), is_divisible: false }
            }
            _ => Member { task: number, work: task.action.work().max(1), is_divisible: true },
        };
        let mut members = Vec::from_iter(tasks.iter().zip(steps).enumerate().map(member));
        members.sort_by_key(|member| Reverse(member.work));
        let work = members.iter().map(|member| member.work).fold(0, usize::saturating_add);
        Self { tasks, members, work }
    }

    /// A task that has work for all threads runs alone. If several fail, the error is that of the first step.
    ///
    /// # Safety
    ///
    /// The table must have the start of each buffer of the tasks' schedule.
    pub(super) unsafe fn run(&self, table: Addresses<'_>) -> Result<()> {
        let (threads, failure) = (threads_for(self.work), Mutex::new(None::<(usize, Error)>));
        let run = |&Member { task, .. }: &Member| {
            // SAFETY: passed on to the caller, and no step of a verified group touches what another writes.
            if let Err(error) = unsafe { self.tasks[task].compute(table.all()) } {
                let mut failure = failure.lock().unwrap_or_else(PoisonError::into_inner);
                if failure.as_ref().is_none_or(|(earliest, _)| task < *earliest) {
                    *failure = Some((task, error));
                }
            }
        };
        let (alone, beside): (SmallVec<[_; 16]>, SmallVec<[_; 16]>) = self
            .members
            .iter()
            .partition(|member| member.is_divisible && threads_for(member.work) >= threads);
        alone.into_iter().for_each(run);
        let weights: SmallVec<[_; 16]> = beside.iter().map(|member| member.work).collect();
        for_each_by_weight(&weights, &|number| run(beside[number]))?;
        failure
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .map_or(Ok(()), |(_, error)| Err(error))
    }
}
