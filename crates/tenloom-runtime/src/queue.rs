//! The bounded queue of submitted runs.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::completion::Job;
use crate::monitor::Monitor;
use crate::{Error, Result};

/// The threads that serve a queue.
pub(crate) trait Workers: Send + Sync {
    fn count(&self) -> usize;

    /// Has one of the threads call [`Queue::drain`].
    fn send(&self, queue: Arc<Queue>);

    /// Whether the calling thread is one of them.
    fn is_current(&self) -> bool;
}

pub(crate) struct Queue {
    state: Monitor<State>,
    capacity: usize,
    workers: Box<dyn Workers>,
}

#[derive(Default)]
struct State {
    /// Jobs whose arguments are there, oldest first.
    ready: VecDeque<Arc<Job>>,
    /// Those, and the jobs that wait or run.
    unfinished: usize,
    /// The threads that have been sent to drain the list.
    draining: usize,
}

impl Queue {
    pub(crate) fn new(capacity: usize, workers: impl Workers + 'static) -> Arc<Self> {
        let state = Monitor::new(State::default());
        Arc::new(Self { state, capacity, workers: Box::new(workers) })
    }

    /// Takes a place for a job, which [`Self::discharge`] gives back.
    pub(crate) fn admit(&self) -> Result<()> {
        self.state.with(|state| {
            if state.unfinished == self.capacity {
                return Err(Error::QueueFull { capacity: self.capacity });
            }
            state.unfinished += 1;
            Ok(())
        })
    }

    pub(crate) fn discharge(&self) {
        self.state.with(|state| state.unfinished -= 1);
    }

    pub(crate) fn push(self: &Arc<Self>, job: Arc<Job>) {
        let needs_thread = self.state.with(|state| {
            state.ready.push_back(job);
            let has_free_thread = state.draining < self.workers.count();
            state.draining += usize::from(has_free_thread);
            has_free_thread
        });
        if needs_thread {
            self.send();
        }
    }

    pub(crate) fn send(self: &Arc<Self>) {
        self.workers.send(self.clone());
    }

    pub(crate) fn withdraw(&self, job: &Arc<Job>) {
        self.state.with(|state| state.ready.retain(|other| !Arc::ptr_eq(other, job)));
    }

    /// Runs jobs until none is ready.
    pub(crate) fn drain(&self) {
        let next = |state: &mut State| {
            let job = state.ready.pop_front();
            state.draining -= usize::from(job.is_none());
            job
        };
        while let Some(job) = self.state.with(next) {
            job.take_turn();
        }
    }

    pub(crate) fn is_current(&self) -> bool {
        self.workers.is_current()
    }
}
