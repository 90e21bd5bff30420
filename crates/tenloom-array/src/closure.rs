//! Turning what a function captures into arguments.

use std::fmt;

use tenloom_program::{Program, Renaming};

use crate::staging::{enclosing_trace, flat, parameters_like, record};
use crate::thread_state::call;
use crate::trace::Trace;
use crate::tree::Structure;
use crate::{Array, Flattened, Result, Tree};

/// A function with the traced arrays that it captures laid open, so that a custom rule can cover them.
///
/// In a trace the function is recorded once, for the shapes of an example. Outside one it captures nothing, and is
/// simply called.
///
/// ```
/// use tenloom_array::{Array, Closure, grad, stop_gradient};
///
/// let derivative = grad(|a: Array| {
///     let times_a = |x: Array| x.multiply(&a);
///     let closure = Closure::new(&times_a, &a)?;
///     closure.call_with(&stop_gradient(closure.captured().to_vec())?, a.clone())
/// });
/// assert_eq!(derivative(Array::scalar(3.0)?)?.item::<f64>()?, 3.0);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
pub struct Closure<'f, In, Out> {
    function: &'f dyn Fn(In) -> Result<Out>,
    recorded: Option<Recording>,
    captured: Vec<Array>,
}

struct Recording {
    trace: Trace,
    program: Program,
    example: Flattened,
    results: Structure,
}

impl<'f, In: Tree, Out: Tree> Closure<'f, In, Out> {
    /// Prepares calls with arguments that are like `example`.
    #[track_caller]
    pub fn new(function: &'f dyn Fn(In) -> Result<Out>, example: &In) -> Result<Self> {
        let example = Flattened::of(example);
        call("closure", || {
            let Some(trace) = enclosing_trace(&example.arrays)? else {
                return Ok(Self { function, recorded: None, captured: Vec::new() });
            };
            let parameters = parameters_like(&example.arrays);
            let (body, results) = record(&trace, &flat(&function, &example), &parameters, &[])?;
            let (captured, program) = (trace.captured(&body)?, body.program().clone());
            Ok(Self {
                function,
                recorded: Some(Recording { trace, program, example, results }),
                captured,
            })
        })
    }

    /// What the function captures.
    pub fn captured(&self) -> &[Array] {
        &self.captured
    }

    /// The function's result.
    #[track_caller]
    pub fn call(&self, argument: In) -> Result<Out> {
        self.call_with(&self.captured, argument)
    }

    /// The function's result, with other arrays of the same types in the place of those that it captures.
    #[track_caller]
    pub fn call_with(&self, captured: &[Array], argument: In) -> Result<Out> {
        let Some(Recording { trace, program, example, results }) = &self.recorded else {
            return (self.function)(argument);
        };
        call("closure", || {
            let given = Flattened::of(&(argument, captured.to_vec()));
            let needed = Flattened::of(&(
                example.rebuild::<In>(example.arrays.to_vec())?,
                self.captured.clone(),
            ));
            let arguments = given.fitted_to(&needed, "a closure's arguments and its example")?;
            results.rebuild(trace.transform(&arguments, |context, arguments| {
                Ok(context.copy_program(program, arguments, &mut Renaming::default())?)
            })?)
        })
    }
}

impl<In, Out> fmt::Debug for Closure<'_, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Closure").field("captured", &self.captured.len()).finish_non_exhaustive()
    }
}
