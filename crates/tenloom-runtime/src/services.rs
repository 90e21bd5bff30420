//! What a runtime shares with the programs that it has prepared.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tenloom_tensor::{Domain, Tensor};

use crate::error::catching;
use crate::monitor::lock;
use crate::queue::Queue;
use crate::runtime::check_domain;
use crate::timeline::{Activity, Recorder};
use crate::{Backend, Memory, Result, RunContext, RuntimeOptions, workers};

pub(crate) struct Services {
    pub backend: Box<dyn Backend>,
    pub domain: Domain,
    pub memory: Memory,
    pub recorder: Recorder,
    options: RuntimeOptions,
    /// Until the first submission there is none, and so there are no threads.
    queue: Mutex<Option<Arc<Queue>>>,
}

impl Services {
    pub(crate) fn new(backend: Box<dyn Backend>, options: RuntimeOptions) -> Self {
        let memory = Memory::new(options.memory_budget, backend.memory_bytes());
        let domain = backend.domain();
        let (recorder, queue) = Default::default();
        Self { backend, domain, memory, recorder, options, queue }
    }

    pub(crate) fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.domain() == self.domain {
            return Ok(tensor.clone());
        }
        check_domain(0, tensor, Domain::HOST)?;
        let moved = catching(|| self.backend.upload(tensor, &self.memory))?;
        let bytes = moved.layout().byte_span(moved.dtype())? as u64;
        self.memory.count(|counters| counters.uploaded_bytes += bytes);
        Ok(moved)
    }

    pub(crate) fn queue(&self) -> Result<Arc<Queue>> {
        let mut queue = lock(&self.queue);
        if let Some(queue) = &*queue {
            return Ok(queue.clone());
        }
        let workers = workers::start(self.options.submission_threads)?;
        Ok(queue.insert(Queue::new(self.options.queue_capacity, workers)).clone())
    }

    #[inline]
    pub(crate) fn context<'a>(&'a self, stop: Option<&'a AtomicBool>) -> RunContext<'a> {
        RunContext { memory: &self.memory, stop, recorder: self.recorder.if_on(), progress: None }
    }
}

impl RunContext<'_> {
    /// Does a backend's work, with a place on the timeline. A panic becomes an error.
    #[inline]
    pub(crate) fn perform<T>(
        &self,
        activity: Activity,
        name: impl FnOnce() -> String,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let recording = self.recorder.map(|recorder| (recorder, Instant::now()));
        let result = catching(work);
        if let Some((recorder, start)) = recording {
            recorder.record(activity, name(), start, Some(self.memory.statistics().live_bytes));
        }
        result
    }
}
