//! Launching a stretch of kernels as one CUDA graph, from the second time that it comes up.

#![allow(unsafe_code)]

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::command::Kernel;
use crate::driver::{Driver, Function, Graph, Launch};
use crate::{Error, lock};

/// Fewer launches take no longer than that of a graph. With more, the device would wait long for its first work.
const SHORTEST_GRAPH: usize = 3;
const LONGEST_GRAPH: usize = 128;
/// A schedule remembers no more stretches than this.
const MOST_STRETCHES: usize = 256;

/// Launches that are still to be queued, each with its complete parameter.
#[derive(Default)]
pub(super) struct Pending<'a> {
    kernels: Vec<&'a Kernel>,
    parameters: Vec<Vec<u8>>,
}

impl<'a> Pending<'a> {
    pub(super) fn push(&mut self, kernel: &'a Kernel, parameter: Vec<u8>) {
        self.kernels.push(kernel);
        self.parameters.push(parameter);
    }

    pub(super) fn is_full(&self) -> bool {
        self.kernels.len() >= LONGEST_GRAPH
    }
}

/// A graph, with the parameters that it now has.
struct Replay {
    graph: Box<dyn Graph>,
    parameters: Vec<Vec<u8>>,
}

/// The stretches that one schedule has launched, by the addresses of their [`Kernel`]s.
#[derive(Default)]
pub(super) struct Replays(Mutex<FxHashMap<Vec<usize>, Option<Replay>>>);

impl Replays {
    /// The pool mostly gives a run the memory of the one before, so few of a graph's launches need an update.
    ///
    /// # Safety
    ///
    /// As for [`Driver::launch`], for each. The kernels and the functions must be those of this one's schedule.
    pub(super) unsafe fn launch(
        &self,
        driver: &dyn Driver,
        functions: &[Function],
        pending: Pending<'_>,
    ) -> Result<(), Error> {
        let Pending { kernels, parameters } = pending;
        let launch = |(kernel, parameter): (&&Kernel, _)| Launch {
            function: &functions[kernel.module],
            blocks: kernel.blocks,
            parameter,
        };
        let launches =
            Vec::from_iter(kernels.iter().zip(parameters.iter().map(Vec::as_slice)).map(launch));
        if launches.len() >= SHORTEST_GRAPH {
            let key =
                Vec::from_iter(kernels.iter().map(|&kernel| std::ptr::from_ref(kernel).addr()));
            let mut stretches = lock(&self.0);
            if let Some(known) = stretches.get_mut(&key) {
                // After a failure, the graph's parameters are not known, so it is not put back.
                let mut graph = match known.take() {
                    Some(Replay { mut graph, parameters: old }) => {
                        let mut changed =
                            launches.iter().enumerate().filter(|(n, it)| it.parameter != old[*n]);
                        // SAFETY: the key says that these are the graph's own kernels.
                        changed.try_for_each(|(number, &launch)| unsafe {
                            graph.update(number, launch)
                        })?;
                        graph
                    }
                    // SAFETY: the caller's promise.
                    None => unsafe { driver.record(&launches) }?,
                };
                // SAFETY: the graph now has these launches.
                unsafe { graph.launch() }?;
                *known = Some(Replay { graph, parameters });
                return Ok(());
            } else if stretches.len() < MOST_STRETCHES {
                stretches.insert(key, None);
            }
        }
        // SAFETY: the caller's promise.
        launches.into_iter().try_for_each(|launch| unsafe { driver.launch(launch) })
    }
}
