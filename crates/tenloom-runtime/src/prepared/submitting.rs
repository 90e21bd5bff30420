//! Running a prepared program in the background.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tenloom_tensor::{Promise, Tensor};

use super::Prepared;
use crate::slots::Lease;
use crate::{Completion, Error, Result, RunContext, Tensors};

impl Prepared {
    /// Queues a run, and returns at once with its outputs, whose [shapes](Self::outputs) must be known.
    ///
    /// They are pending: reading one waits for the run, and fails if that does. They can be arguments of later
    /// submissions, which start when they are there. Submissions that do not depend on each other run in any order.
    pub fn submit(&self, arguments: &[Tensor]) -> Result<(Tensors, Completion)> {
        self.submit_with(arguments.into(), None)
    }

    /// With a lease, the run takes its buffers from the slot, and each output holds the lease.
    pub(crate) fn submit_with(
        &self,
        arguments: Vec<Tensor>,
        lease: Option<Arc<Lease>>,
    ) -> Result<(Tensors, Completion)> {
        self.check(arguments.iter())?;
        let (outputs, queue) = (self.outputs()?, self.services().queue()?);
        let completion = Completion::new(&queue);
        let pending = outputs.iter().map(|(dtype, layout)| {
            Tensor::pending(self.services().domain, *dtype, layout.shape(), completion.producer())
        });
        let (tensors, promises) = pending.collect::<Result<(Tensors, Vec<_>), _>>()?;
        let dependencies = arguments.iter().filter_map(Completion::of).collect();
        let run = Submission { prepared: self.clone(), arguments, promises, lease };
        completion.start(queue, dependencies, Box::new(|stop| run.perform(stop)))?;
        Ok((tensors, completion))
    }
}

/// The lease is dropped last, since the slot's next user needs its buffers unshared.
struct Submission {
    prepared: Prepared,
    arguments: Vec<Tensor>,
    promises: Vec<Promise>,
    lease: Option<Arc<Lease>>,
}

impl Submission {
    fn perform(mut self, stop: &AtomicBool) -> Result<()> {
        let plan = &self.prepared.0;
        let memory = self.lease.as_deref().map_or(&plan.services.memory, Lease::memory);
        let context = RunContext { memory, ..plan.services.context(Some(stop)) };
        let results = self.prepared.perform(&context, || {
            let results = plan.executable.run(&Vec::from_iter(&self.arguments), &context)?;
            plan.services.backend.synchronize().map(|()| results)
        })?;
        if results.len() != self.promises.len() {
            return Err(Error::OutputCount { needed: self.promises.len(), found: results.len() });
        }
        for (promise, result) in self.promises.drain(..).zip(results) {
            promise.fulfil(match &self.lease {
                Some(lease) => result.guarded_by(lease.clone())?,
                None => result,
            })?;
        }
        Ok(())
    }
}
