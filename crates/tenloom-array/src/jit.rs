//! Tracing a function when it is first called, and reusing the program.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use tenloom_program::{BoundProgram, Sizes};

use crate::array::Repr;
use crate::program::{Launch, inputs_like, record};
use crate::thread_state::{active_trace, call};
use crate::trace::Recorded;
use crate::tree::Structure;
use crate::{Array, Flattened, Result, Tree};

/// Compiles a function of arrays.
///
/// The function runs once, on traced arrays whose sizes are symbols. It is traced again for another
/// structure, dtype or rank of the arguments, and for sizes that break one of the program's guards.
/// Arrays that it captures become constants. Whatever else it does happens only while it is traced.
pub fn jit<In: Tree, Out: Tree, F: Fn(In) -> Result<Out>>(function: F) -> Jit<In, Out, F> {
    Jit { function, traces: Recent::default(), launches: Recent::default(), trees: PhantomData }
}

/// A function with its cache of programs; see [`jit`]. Threads can share it.
pub struct Jit<In, Out, F = fn(In) -> Result<Out>> {
    function: F,
    traces: Recent<Traced, 64>,
    launches: Recent<(Arc<Traced>, Launch), 16>,
    trees: PhantomData<fn(In) -> Out>,
}

struct Traced {
    inputs: Structure,
    recorded: Recorded,
    outputs: Structure,
}

impl<In: Tree, Out: Tree, F: Fn(In) -> Result<Out>> Jit<In, Out, F> {
    /// Runs the function. Inside another trace, it becomes part of that trace.
    #[track_caller]
    pub fn call(&self, arguments: In) -> Result<Out> {
        let flat = Flattened::of(&arguments);
        if active_trace().is_some() || flat.arrays.iter().any(|array| array.trace().is_some()) {
            return (self.function)(arguments);
        }
        call("jit", || {
            let (traced, launch) = &*self.launch(&flat)?;
            traced.outputs.rebuild(launch.run(&flat.arrays)?)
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

    /// The program that a call with these arguments runs, to read or to save.
    #[track_caller]
    pub fn program(&self, arguments: In) -> Result<BoundProgram> {
        call("program", || Ok(self.traced(&Flattened::of(&arguments))?.recorded.program.clone()))
    }

    fn launch(&self, flat: &Flattened) -> Result<Arc<(Arc<Traced>, Launch)>> {
        self.launches.find_or_make(
            |(traced, launch)| traced.inputs == flat.structure && launch.accepts(&flat.arrays),
            || {
                let traced = self.traced(flat)?;
                let Recorded { program, device } = &traced.recorded;
                let launch = Launch::new(program, device.as_ref(), &flat.arrays)?;
                Ok((traced, launch))
            },
        )
    }

    fn traced(&self, flat: &Flattened) -> Result<Arc<Traced>> {
        self.traces.find_or_make(
            |traced| {
                traced.inputs == flat.structure && serves(&traced.recorded.program, &flat.arrays)
            },
            || {
                let (inputs, examples) = (flat.structure.clone(), inputs_like(&flat.arrays)?);
                let (recorded, outputs) = record(examples, &inputs, &self.function)?;
                Ok(Traced { inputs, recorded, outputs })
            },
        )
    }
}

/// Whether the inputs have the program's dtypes and ranks, and pass its guards.
fn serves(program: &BoundProgram, inputs: &[Array]) -> bool {
    let given = inputs.iter().filter_map(|input| match &input.0 {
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

/// The entries that were used last, most recent first.
struct Recent<T, const CAPACITY: usize>(Mutex<VecDeque<Arc<T>>>);

impl<T, const CAPACITY: usize> Default for Recent<T, CAPACITY> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T, const CAPACITY: usize> Recent<T, CAPACITY> {
    /// `make` runs the user's code, so it runs without the lock.
    fn find_or_make(
        &self,
        fits: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        // The list is whole at every point where a panic could arise.
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut entries = lock();
        let position = entries.iter().position(|entry| fits(entry));
        let entry = match position.and_then(|position| entries.remove(position)) {
            Some(found) => found,
            None => {
                drop(entries);
                let made = Arc::new(make()?);
                entries = lock();
                made
            }
        };
        entries.push_front(entry.clone());
        entries.truncate(CAPACITY);
        Ok(entry)
    }
}
