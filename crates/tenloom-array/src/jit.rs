//! Tracing a function when it is first called, and reusing the program.

use std::fmt;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use tenloom_program::{BoundProgram, Sizes};
use tenloom_runtime::{Completion, Device, Explanation, PerThread, Recent};

use crate::array::Repr;
use crate::dispatch::common_device;
use crate::error::ensure;
use crate::program::{Launch, inputs_like, record};
use crate::staging::enclosing_trace;
use crate::thread_state::{active_trace, call};
use crate::trace::{Enclosure, Recorded};
use crate::tree::Structure;
use crate::{Array, Flattened, Result, Tree};

/// Compiles a function of arrays.
///
/// The function runs once, on traced arrays whose sizes are symbols. It is traced again for another
/// structure, dtype or rank of the arguments, and for sizes that break one of the program's guards.
/// Arrays that it captures become constants. Whatever else it does happens only while it is traced.
pub fn jit<In: Tree, Out: Tree, F: Fn(In) -> Result<Out>>(function: F) -> Jit<In, Out, F> {
    let (traces, launches, latest) = Default::default();
    Jit { function, device: None, traces, launches, latest, trees: PhantomData }
}

/// A function with its cache of programs; see [`jit`]. Threads can share it.
///
/// It keeps its last 64 traces and its last 16 plans, and the plan that each thread used last.
pub struct Jit<In, Out, F = fn(In) -> Result<Out>> {
    function: F,
    device: Option<Device>,
    traces: Recent<Arc<Traced>, 64>,
    launches: Recent<Arc<Launched>, 16>,
    /// The launch that each thread used last.
    latest: PerThread<Option<Arc<Launched>>>,
    trees: PhantomData<fn(In) -> Out>,
}

struct Launched {
    traced: Arc<Traced>,
    launch: Launch,
}

impl Launched {
    #[inline]
    fn accepts(&self, flat: &Flattened) -> bool {
        self.traced.inputs == flat.structure && self.launch.accepts(&flat.arrays)
    }
}

struct Traced {
    inputs: Structure,
    recorded: Recorded,
    outputs: Structure,
}

impl<In: Tree, Out: Tree, F: Fn(In) -> Result<Out>> Jit<In, Out, F> {
    /// Computes on a device, and leaves the results there, even if no argument was [sent](Array::to) to it.
    /// Arguments that are on the host are uploaded for each call.
    pub fn on(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..jit(self.function) }
    }

    /// Runs the function. Inside another trace, it becomes part of that trace.
    #[track_caller]
    pub fn call(&self, arguments: In) -> Result<Out> {
        let flat = Flattened::of(&arguments);
        let trace = flat.arrays.iter().find_map(Array::owner).cloned();
        if let Some(trace) = trace.or_else(active_trace) {
            return trace.inside(Enclosure::Jit, || (self.function)(arguments));
        }
        call("jit", || {
            let (mut own, mut spare) = (self.latest.own(), None);
            let Launched { traced, launch } = &**match own.as_deref_mut().unwrap_or(&mut spare) {
                Some(known) if known.accepts(&flat) => known,
                other => other.insert(self.launch(&flat)?),
            };
            traced.outputs.rebuild(launch.run(&flat.arrays)?)
        })
    }

    /// Runs the function, and tells `callback` which fraction is done: at the start, and then between kernels, 20 times
    /// a second at most. If that breaks, the call fails as cancelled.
    #[track_caller]
    pub fn call_watched(
        &self,
        arguments: In,
        mut callback: impl FnMut(f64) -> ControlFlow<()> + Send,
    ) -> Result<Out> {
        let flat = Flattened::of(&arguments);
        call("jit", || {
            let why = "a function that is being traced cannot watch a call; use `call`";
            ensure(enclosing_trace(&flat.arrays)?.is_none(), why)?;
            let Launched { traced, launch } = &*self.launch(&flat)?;
            traced.outputs.rebuild(launch.run_watched(&flat.arrays, &mut callback)?)
        })
    }

    /// Queues a call, and returns as soon as it is traced and prepared.
    ///
    /// The results are pending: whatever needs their values waits for the run, and fails if that does. A later
    /// submission takes them without waiting. Their shapes must not depend on values.
    #[track_caller]
    pub fn submit(&self, arguments: In) -> Result<(Out, Completion)> {
        let flat = Flattened::of(&arguments);
        call("submit", || {
            let why = "a function that is being traced cannot submit; use `call`";
            ensure(enclosing_trace(&flat.arrays)?.is_none(), why)?;
            let Launched { traced, launch } = &*self.launch(&flat)?;
            let (results, completion) = launch.submit(&flat.arrays)?;
            Ok((traced.outputs.rebuild(results)?, completion))
        })
    }

    /// The function as a closure, to hand to another transform.
    pub fn as_fn(&self) -> impl Fn(In) -> Result<Out> + Copy {
        |arguments| self.call(arguments)
    }

    /// Traces and plans what a call with these arguments would, but computes nothing.
    #[track_caller]
    pub fn prepare(&self, arguments: In) -> Result<()> {
        call("prepare", || self.launch(&Flattened::of(&arguments)).map(drop))
    }

    /// The kernels that a call with these arguments runs, with their layouts and operations, and the
    /// memory that it takes. Nothing is computed.
    #[track_caller]
    pub fn explain(&self, arguments: In) -> Result<Explanation> {
        call("explain", || Ok(self.launch(&Flattened::of(&arguments))?.launch.prepared.explain()))
    }

    /// As [`Self::explain`], with the time that each kernel takes in one call.
    #[track_caller]
    pub fn profile(&self, arguments: In) -> Result<Explanation> {
        let flat = Flattened::of(&arguments);
        call("profile", || self.launch(&flat)?.launch.profile(&flat.arrays))
    }

    /// The program that a call with these arguments runs, to read or to save.
    #[track_caller]
    pub fn program(&self, arguments: In) -> Result<BoundProgram> {
        call("program", || Ok(self.traced(&Flattened::of(&arguments))?.recorded.program.clone()))
    }

    fn launch(&self, flat: &Flattened) -> Result<Arc<Launched>> {
        let make = || {
            let traced = self.traced(flat)?;
            let Recorded { program, device } = &traced.recorded;
            let device = common_device(self.device.iter().chain(device))?;
            let launch = Launch::new(program, device, &flat.arrays)?;
            Ok(Arc::new(Launched { traced, launch }))
        };
        self.launches.find_or_make(|known| known.accepts(flat), make)
    }

    fn traced(&self, flat: &Flattened) -> Result<Arc<Traced>> {
        let fits = |traced: &Arc<Traced>| {
            traced.inputs == flat.structure && serves(&traced.recorded.program, &flat.arrays)
        };
        self.traces.find_or_make(fits, || {
            let (inputs, examples) = (flat.structure.clone(), inputs_like(&flat.arrays)?);
            let (recorded, outputs) = record(examples, &inputs, &self.function)?;
            Ok(Arc::new(Traced { inputs, recorded, outputs }))
        })
    }
}

/// Whether the inputs have the program's dtypes and ranks, and pass its guards.
fn serves(program: &BoundProgram, inputs: &[Array]) -> bool {
    let given = inputs.iter().filter_map(|input| match input.repr() {
        Repr::Concrete(tensor, _) => Some(tensor),
        Repr::Traced(_) => None,
    });
    let tensors = given.chain(program.bindings().constants());
    let types: Vec<_> = tensors.map(|tensor| (tensor.dtype(), tensor.shape())).collect();
    Sizes::of_call(program.program(), &types).is_ok()
}

impl<In, Out, F> fmt::Debug for Jit<In, Out, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit").finish_non_exhaustive()
    }
}
