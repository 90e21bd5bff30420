//! Between functions of arrays and frozen programs.

use std::ops::ControlFlow;

use tenloom_program::{BoundProgram, Input};
use tenloom_runtime::{Completion, Device, Explanation, InputSignature, Prepared};
use tenloom_tensor::{Placement, Tensor};

use crate::array::{Arrays, Repr, collect};
use crate::dispatch::{common_device, concrete, runtime_of, with_tensors};
use crate::thread_state::{active_trace, call, call_back, isolated};
use crate::trace::{Recorded, Trace};
use crate::tree::Structure;
use crate::{Array, ErrorKind, Flattened, Result, Tree};

/// Records a function for inputs that are only declared, with no data.
///
/// The inputs fill the function's tree of arguments in order; a `Vec` takes all that remain. The
/// program's outputs are the arrays of its result, in order. Only an axis fixed at 1 broadcasts.
///
/// ```
/// use tenloom_array::{Array, run, trace};
/// use tenloom_program::Input;
/// use tenloom_tensor::DType;
///
/// let points = Input::partial(DType::F64, [None, Some(2)]);
/// let lengths = trace([points], |points: Array| points.norm(1))?;
///
/// let outputs = run(&lengths, [Array::from_vec([1, 2], vec![3.0, 4.0])?])?;
/// assert_eq!(outputs[0].to_vec::<f64>()?, [5.0]);
/// assert!(run(&lengths, [Array::ones([1, 3])?]).is_err());
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn trace<In: Tree, Out: Tree>(
    inputs: impl IntoIterator<Item = Input>,
    function: impl FnOnce(In) -> Result<Out>,
) -> Result<BoundProgram> {
    let inputs = inputs.into_iter().collect();
    call("trace", || Ok(record(inputs, &Structure::default(), function)?.0.program))
}

/// Calls a program, or makes it part of the current trace. Inputs left out take their defaults.
#[track_caller]
pub fn run(
    program: &BoundProgram,
    inputs: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<Vec<Array>> {
    let mut arguments = collect(inputs);
    call("run", || {
        // Without inputs, only the trace can tell where it is to run.
        let is_deferred = arguments.is_empty() || !program.program().effects().is_empty();
        let active = active_trace().filter(|_| is_deferred);
        let traced = Trace::common(arguments.iter().filter_map(Array::owner))?.cloned();
        let Some(trace) = traced.or(active) else {
            return Launch::new(program, None, &arguments)?.run(&arguments).map(Arrays::into_vec);
        };
        let bound = program.bindings().after(arguments.len())?;
        arguments.extend(bound.into_iter().cloned().map(Array::from));
        trace.inline(program.program(), &arguments)
    })
}

/// Traces a function, and gives the structure of its result too.
pub(crate) fn record<In: Tree, Out: Tree>(
    inputs: Vec<Input>,
    structure: &Structure,
    function: impl FnOnce(In) -> Result<Out>,
) -> Result<(Recorded, Structure)> {
    let mut outputs = Structure::default();
    let traced = |parameters: Vec<Array>| {
        let arguments = structure.rebuild(parameters)?;
        let result = Flattened::of(&call_back(active_trace().as_ref(), || function(arguments))?);
        outputs = result.structure;
        Ok(result.arrays.into_vec())
    };
    Ok((Trace::record(inputs, Box::new(traced))?, outputs))
}

/// Inputs of any extents, with these arrays as their examples.
pub(crate) fn inputs_like(examples: &[Array]) -> Result<Vec<Input>> {
    let like = |example: &Array| {
        Ok(Input::of_rank(example.dtype(), example.rank()).with_example(&example.shape()?))
    };
    examples.iter().map(like).collect()
}

/// A program that is prepared on a device, with the tensors that complete its arguments.
pub(crate) struct Launch {
    pub prepared: Prepared,
    bound: Vec<Tensor>,
    /// The signatures of the inputs before any upload.
    signatures: Vec<(InputSignature, Option<Device>)>,
    device: Option<Device>,
}

impl Launch {
    /// `device` is that of the program's constants.
    pub(crate) fn new(
        program: &BoundProgram,
        device: Option<&Device>,
        inputs: &[Array],
    ) -> Result<Self> {
        let device = common_device(inputs.iter().filter_map(Array::device).chain(device))?;
        let runtime = runtime_of(device);
        let upload = |tensor: &Tensor| match tensor.placement() {
            Placement::Host => isolated(|| runtime.upload(tensor)),
            _ => Ok(tensor.clone()),
        };
        let bound = program.bindings().after(inputs.len())?.into_iter().map(upload);
        let bound = bound.collect::<Result<Vec<_>, _>>()?;

        let (mut signatures, mut arguments) = (Vec::<(InputSignature, _)>::new(), Vec::new());
        for input in inputs {
            let Repr::Concrete(tensor, on) = input.repr() else {
                return Err(ErrorKind::Traced.into());
            };
            let signature = InputSignature::new(tensor.dtype(), tensor.layout());
            signatures.push((signature.with_domain(tensor.domain()), on.clone()));
            arguments.push(InputSignature::of(&*input.tensor_on(device)?));
        }
        arguments.extend(bound.iter().map(InputSignature::of));
        let prepared = isolated(|| runtime.prepare(program.program(), &arguments))?;
        Ok(Self { prepared, bound, signatures, device: device.cloned() })
    }

    #[inline]
    pub(crate) fn accepts(&self, inputs: &[Array]) -> bool {
        let fits = |((signature, device), input): (&(InputSignature, _), &Array)| matches!(input.repr(), Repr::Concrete(tensor, on) if signature.matches(tensor) && on == device);
        self.signatures.len() == inputs.len() && self.signatures.iter().zip(inputs).all(fits)
    }

    #[inline]
    pub(crate) fn run(&self, inputs: &[Array]) -> Result<Arrays> {
        self.with_arguments(inputs, |arguments| {
            Ok(concrete(self.prepared.run_borrowed(arguments)?, self.device.as_ref()))
        })
    }

    pub(crate) fn run_watched(
        &self,
        inputs: &[Array],
        callback: &mut (dyn FnMut(f64) -> ControlFlow<()> + Send),
    ) -> Result<Arrays> {
        self.with_arguments(inputs, |arguments| {
            let results = self.prepared.run_watched(&owned(arguments), callback)?;
            Ok(concrete(results, self.device.as_ref()))
        })
    }

    pub(crate) fn submit(&self, inputs: &[Array]) -> Result<(Arrays, Completion)> {
        self.with_arguments(inputs, |arguments| {
            let (results, completion) = self.prepared.submit(&owned(arguments))?;
            Ok((concrete(results, self.device.as_ref()), completion))
        })
    }

    pub(crate) fn profile(&self, inputs: &[Array]) -> Result<Explanation> {
        self.with_arguments(inputs, |arguments| Ok(self.prepared.profile(&owned(arguments))?))
    }

    #[inline]
    fn with_arguments<T>(
        &self,
        inputs: &[Array],
        work: impl FnOnce(&[&Tensor]) -> Result<T>,
    ) -> Result<T> {
        with_tensors(inputs.iter(), &self.bound, self.device.as_ref(), work)
    }
}

fn owned(tensors: &[&Tensor]) -> Vec<Tensor> {
    tensors.iter().copied().cloned().collect()
}
