//! What the transforms share: finding a trace to work in, and recording a user's function there.

use tenloom_ops::ValueType;
use tenloom_program::{Body, Input, Parameter, TraceContext, Value};

use crate::thread_state::{active_trace, call_back};
use crate::trace::{Recorded, Trace};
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
    Ok(Trace::common(arrays.into_iter().filter_map(Array::owner))?.cloned().or_else(active_trace))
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
    record_with_values(arrays, work)?.run_once(arrays)
}

/// Records `work` for the shapes of these arrays, in a trace that can read their values.
pub(crate) fn record_with_values(
    arrays: &[Array],
    work: impl FnOnce(&Trace, Vec<Array>) -> Result<Vec<Array>>,
) -> Result<Recorded> {
    let inputs = arrays.iter().map(|array| Ok(Input::fixed(array.dtype(), array.shape()?)));
    let traced = |inputs: Vec<Array>| {
        let trace = active_trace().ok_or(ErrorKind::ForeignTrace)?;
        trace.attach_values(&inputs, arrays);
        work(&trace, inputs)
    };
    Trace::record(inputs.collect::<Result<_>>()?, Box::new(traced))
}

/// As [`staged`], for work on the values of the arrays; see [`Trace::transform`].
pub(crate) fn staged_transform(
    trace: Option<Trace>,
    arrays: &[Array],
    record: impl FnOnce(&mut TraceContext, &[Value]) -> tenloom_transform::Result<Vec<Value>>,
) -> Result<Vec<Array>> {
    staged(trace, arrays, |trace, arrays| trace.transform(&arrays, record))
}

pub(crate) fn parameters_like<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Vec<Parameter> {
    arrays.into_iter().map(|array| Parameter::from(&array.value_type())).collect()
}

/// For each array, a parameter that takes one of its rows along the first axis.
pub(crate) fn parameters_like_rows(arrays: &[Array]) -> Vec<Parameter> {
    let row_type = |x: &Array| ValueType::new(x.dtype(), &x.value_type().shape()[1..]);
    arrays.iter().map(|x| Parameter::from(&row_type(x))).collect()
}

/// Records a function whose leading parameters will be the `arguments`, and gives the structure of its result.
pub(crate) fn record(
    trace: &Trace,
    function: Function<'_>,
    parameters: &[Parameter],
    arguments: &[Array],
) -> Result<(Body, Structure)> {
    let mut structure = Structure::default();
    let traced = |parameters: Vec<Array>| {
        trace.equate(&parameters, arguments);
        let result = function(parameters)?;
        structure = result.structure;
        Ok(result.arrays.into_vec())
    };
    Ok((trace.record_body(parameters, Box::new(traced))?, structure))
}
