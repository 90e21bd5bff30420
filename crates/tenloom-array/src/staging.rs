//! What the transforms share: finding a trace to work in, and recording a user's function there.

use tenloom_program::{Body, Input, Parameter};

use crate::program::Launch;
use crate::thread_state::{active_trace, call_back};
use crate::trace::Trace;
use crate::tree::Structure;
use crate::{Array, ErrorKind, Flattened, Result, Tree};

/// A function of trees, as one of their arrays.
pub(crate) type Function<'a> = &'a dyn Fn(Vec<Array>) -> Result<Flattened>;

/// A user's function, for arguments of the structure of `like`.
pub(crate) fn flat<'a, In: Tree, Out: Tree>(
    function: &'a impl Fn(In) -> Result<Out>,
    like: &'a Flattened,
) -> impl Fn(Vec<Array>) -> Result<Flattened> {
    move |arrays| {
        let trace = enclosing_trace(&arrays)?;
        let arguments = like.structure.rebuild(arrays)?;
        Ok(Flattened::of(&call_back(trace.as_ref(), || function(arguments))?))
    }
}

/// The trace in which to record a function of these arrays. Even if they are concrete, it may capture traced ones.
pub(crate) fn enclosing_trace<'a>(
    arrays: impl IntoIterator<Item = &'a Array>,
) -> Result<Option<Trace>> {
    Ok(Trace::common(arrays.into_iter().filter_map(Array::trace))?.cloned().or_else(active_trace))
}

/// Does `work` in a trace. If there is none, one is made for this call alone, and then run.
pub(crate) fn staged(
    trace: Option<Trace>,
    arrays: &[Array],
    work: impl FnOnce(&Trace, Vec<Array>) -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    if let Some(trace) = trace {
        return work(&trace, arrays.into());
    }
    let inputs = arrays.iter().map(|array| Ok(Input::fixed(array.dtype(), array.shape()?)));
    let recorded = Trace::record(
        inputs.collect::<Result<_>>()?,
        Box::new(|inputs| {
            let trace = active_trace().ok_or(ErrorKind::ForeignTrace)?;
            trace.attach_values(&inputs, arrays);
            work(&trace, inputs)
        }),
    )?;
    Ok(Launch::new(&recorded.program, recorded.device.as_ref(), arrays)?.run(arrays)?.into_vec())
}

pub(crate) fn parameters_like<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Vec<Parameter> {
    arrays.into_iter().map(|array| Parameter::from(&array.value_type())).collect()
}

/// Records a function whose leading parameters will be the `arguments`, and gives the structure of its result.
pub(crate) fn record(
    trace: &Trace,
    function: Function<'_>,
    parameters: &[Parameter],
    arguments: &[Array],
) -> Result<(Body, Structure)> {
    let mut structure = Structure::default();
    let body = trace.record_body(
        parameters,
        Box::new(|parameters| {
            trace.equate(&parameters, arguments);
            let result = function(parameters)?;
            structure = result.structure;
            Ok(result.arrays.into_vec())
        }),
    )?;
    Ok((body, structure))
}
