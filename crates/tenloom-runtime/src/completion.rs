//! A submitted run, from its wait for its arguments to its end.

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tenloom_tensor::{Producer, ProducerError, Tensor};

use crate::error::catching;
use crate::monitor::{Monitor, Ticket};
use crate::queue::Queue;
use crate::{Error, Result};

/// How a submitted run ended. Every clone of its [`Completion`] and every run that depends on it gets the same error.
pub type Outcome = std::result::Result<(), Arc<Error>>;

/// The end of a submitted run. It is also a future, for any executor. Dropping it does not cancel the run.
pub struct Completion {
    job: Arc<Job>,
    ticket: Ticket,
}

/// The flag is set when the run is to stop.
pub(crate) type Work = Box<dyn FnOnce(&AtomicBool) -> Result<()> + Send>;

/// A job is locked before the jobs that it depends on, and before its queue.
pub(crate) struct Job {
    phase: Monitor<Phase>,
    stop: AtomicBool,
    queue: Weak<Queue>,
}

enum Phase {
    /// One thread is setting the job up, running it or cancelling it.
    Claimed,
    Waiting(Task),
    /// In its queue's list, with the failure of a dependency if there is one.
    Ready(Task, Outcome),
    Ended(Outcome),
}

struct Task {
    work: Work,
    unfinished: Vec<Completion>,
    /// It goes on when the runtime is dropped.
    queue: Arc<Queue>,
}

impl Completion {
    /// That of the submission which gave this tensor, or which gave one that this is a rearrangement of.
    pub fn of(tensor: &Tensor) -> Option<Self> {
        let producer: Arc<dyn Any + Send + Sync> = tensor.producer()?.clone();
        Some(Self { job: producer.downcast().ok()?, ticket: Ticket::default() })
    }

    /// How the run ended, or `None` if it has not.
    pub fn outcome(&self) -> Option<Outcome> {
        self.job.phase.with(Phase::outcome)
    }

    /// Blocks until the run has ended. By then it has given up its arguments and its intermediates.
    pub fn wait(&self) -> Outcome {
        self.job.wait()
    }

    /// As [`Self::wait`], or `None` if the time runs out first.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Outcome> {
        self.job.outcome_for_a_run().or_else(|| self.job.phase.wait_for(timeout, Phase::outcome))
    }

    /// Ends the run with [`Error::Cancelled`]: at once if it has not started, and otherwise before its next kernel.
    /// A run that has no kernel left succeeds all the same.
    pub fn cancel(&self) {
        self.job.stop.store(true, Ordering::Relaxed);
        if let Some((task, _)) = self.job.claim() {
            task.queue.withdraw(&self.job);
            self.job.end(task, |_| Err(Error::Cancelled.into()));
        }
    }

    /// For work that [`Self::start`] supplies.
    pub(crate) fn new(queue: &Arc<Queue>) -> Self {
        let (phase, stop) = (Monitor::new(Phase::Claimed), AtomicBool::new(false));
        let job = Arc::new(Job { phase, stop, queue: Arc::downgrade(queue) });
        Self { job, ticket: Ticket::default() }
    }

    pub(crate) fn producer(&self) -> Arc<dyn Producer> {
        self.job.clone()
    }

    /// Has `work` done once all `dependencies` have succeeded.
    pub(crate) fn start(
        &self,
        queue: Arc<Queue>,
        dependencies: Vec<Self>,
        work: Work,
    ) -> Result<()> {
        queue.admit()?;
        let task = Task { work, unfinished: dependencies, queue: queue.clone() };
        if queue.is_current() {
            // A run that submits another cannot wait for a thread, since it may have the only one.
            let so_far = task.unfinished.iter().try_for_each(Self::wait);
            self.job.run(task, so_far);
        } else {
            self.job.phase.with(|phase| *phase = Phase::Waiting(task));
            self.job.advance();
        }
        Ok(())
    }
}

impl Phase {
    fn outcome(&mut self) -> Option<Outcome> {
        if let Self::Ended(outcome) = self { Some(outcome.clone()) } else { None }
    }
}

impl Job {
    /// For a job from the queue's list, which may have been cancelled since.
    pub(crate) fn take_turn(&self) {
        if let Some((task, so_far)) = self.claim() {
            self.run(task, so_far);
        }
    }

    fn run(&self, task: Task, so_far: Outcome) {
        self.end(task, |work| so_far.and_then(|()| Ok(work(&self.stop)?)));
    }

    /// Becomes ready if no dependency is left, or if one has failed.
    fn advance(self: &Arc<Self>) {
        let waker = Waker::from(self.clone());
        self.phase.with(|phase| {
            let Phase::Waiting(task) = phase else { return };
            let mut so_far = Ok(());
            let mut context = Context::from_waker(&waker);
            task.unfinished.retain_mut(|dependency| {
                let Poll::Ready(outcome) = Pin::new(dependency).poll(&mut context) else {
                    return true;
                };
                so_far = so_far.clone().and(outcome);
                false
            });
            if (so_far.is_err() || task.unfinished.is_empty())
                && let Phase::Waiting(task) = std::mem::replace(phase, Phase::Claimed)
            {
                task.queue.push(self.clone());
                *phase = Phase::Ready(task, so_far);
            }
        });
    }

    /// Takes the task of a job that has not started.
    fn claim(&self) -> Option<(Task, Outcome)> {
        self.phase.with(|phase| match std::mem::replace(phase, Phase::Claimed) {
            Phase::Waiting(task) => Some((task, Ok(()))),
            Phase::Ready(task, so_far) => Some((task, so_far)),
            other => {
                *phase = other;
                None
            }
        })
    }

    /// All that the task holds is given up before anyone learns of the end.
    fn end(&self, Task { work, unfinished, queue }: Task, finish: impl FnOnce(Work) -> Outcome) {
        drop(unfinished);
        // Even work that is only dropped runs other people's code: that of its arguments' owners.
        let outcome = catching(|| Ok(finish(work))).unwrap_or_else(|panic| Err(panic.into()));
        queue.discharge();
        self.phase.change(|phase| *phase = Phase::Ended(outcome));
    }

    fn wait(&self) -> Outcome {
        self.outcome_for_a_run().unwrap_or_else(|| self.phase.wait(Phase::outcome))
    }

    /// What another run of the same queue gets in place of waiting, since it may have the only thread.
    fn outcome_for_a_run(&self) -> Option<Outcome> {
        self.queue.upgrade().filter(|queue| queue.is_current())?;
        Some(self.phase.with(Phase::outcome).unwrap_or_else(|| Err(Error::WaitInSubmission.into())))
    }
}

impl Wake for Job {
    fn wake(self: Arc<Self>) {
        self.advance();
    }
}

impl Producer for Job {
    fn wait(&self) -> std::result::Result<(), ProducerError> {
        Self::wait(self).map_err(|error| ProducerError(error))
    }
}

impl Future for Completion {
    type Output = Outcome;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        let Self { job, ticket } = self.get_mut();
        job.phase.poll(ticket, context.waker(), Phase::outcome)
    }
}

impl Clone for Completion {
    fn clone(&self) -> Self {
        Self { job: self.job.clone(), ticket: Ticket::default() }
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.job.phase.withdraw(&mut self.ticket);
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Completion").field(&self.outcome()).finish()
    }
}
