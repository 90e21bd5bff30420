//! Sending an op to a trace, or to a device.

use std::borrow::Cow;
use std::sync::LazyLock;

use smallvec::SmallVec;
use tenloom_cpu::CpuBackend;
use tenloom_ops::{Extension, ExtensionOp, Op};
use tenloom_runtime::{Device, Runtime, Tensors};
use tenloom_tensor::Tensor;

use crate::array::{Arrays, Repr, collect};
use crate::thread_state::{active_trace, call, isolated};
use crate::trace::Trace;
use crate::{Array, Dim, ErrorKind, Result};

const NO_RESULT: &str = "the backend gave no result";

/// The CPU, on which arrays are computed unless they were sent elsewhere with [`Array::to`].
pub fn default_device() -> &'static Device {
    static CPU: LazyLock<Device> = LazyLock::new(|| Runtime::new(CpuBackend::new()).device());
    &CPU
}

/// Applies an op that another crate defines, eagerly or as part of a trace.
#[track_caller]
pub fn apply(
    extension: impl Extension,
    operands: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<Vec<Array>> {
    apply_op(Op::Extension(ExtensionOp::new(extension)), operands)
}

/// Applies any op that has no sub-program, without promoting or broadcasting. The [sizes](Dim::expr) that it
/// holds must be numbers, or belong to the operands' trace.
#[track_caller]
pub fn apply_op(op: Op, operands: impl IntoIterator<Item: AsRef<Array>>) -> Result<Vec<Array>> {
    let operands = collect(operands);
    call("apply", || dispatch(op, &operands.iter().collect::<Vec<_>>(), &[]).map(Arrays::into_vec))
}

/// Records `op` if an operand or one of the `sizes` that it holds is traced, and else runs it.
pub(crate) fn dispatch(op: Op, operands: &[&Array], sizes: &[Dim]) -> Result<Arrays> {
    let traces = operands.iter().filter_map(|operand| operand.owner());
    if let Some(trace) = Trace::common(traces.chain(sizes.iter().flat_map(Dim::traces)))? {
        return trace.apply(op, operands, Vec::new()).map(Arrays::from_vec);
    }
    // An effect is due whenever the program gets there, not once while it is traced. A check that
    // passes now always will. That of a matrix goes with its factorisation, which runs now too.
    if !op.effects().is_empty()
        && !op.is_linalg()
        && let Some(trace) = active_trace()
        && !(matches!(op, Op::Check { .. }) && run_now(&op, operands).is_ok())
    {
        return trace.apply(op, operands, Vec::new()).map(Arrays::from_vec);
    }
    run_now(&op, operands)
}

fn run_now(op: &Op, operands: &[&Array]) -> Result<Arrays> {
    let device = common_device(operands.iter().filter_map(|operand| operand.device()))?;
    with_tensors(operands.iter().copied(), &[], device, |tensors| {
        Ok(concrete(runtime_of(device).run_op(op, tensors)?, device))
    })
}

/// Has a backend `work` on the arrays' tensors on `device`, followed by `more`.
#[inline]
pub(crate) fn with_tensors<'a, T>(
    arrays: impl Iterator<Item = &'a Array> + Clone,
    more: &[Tensor],
    device: Option<&Device>,
    work: impl FnOnce(&[&Tensor]) -> Result<T>,
) -> Result<T> {
    let uploaded: Vec<_> = if device.is_some() {
        arrays.clone().map(|array| array.tensor_on(device)).collect::<Result<_>>()?
    } else {
        Vec::new()
    };
    let mut tensors = SmallVec::<[&Tensor; 8]>::new();
    for (number, array) in arrays.enumerate() {
        let Repr::Concrete(tensor, _) = array.repr() else { return Err(ErrorKind::Traced.into()) };
        tensors.push(uploaded.get(number).map_or(tensor, AsRef::as_ref));
    }
    more.iter().for_each(|tensor| tensors.push(tensor));
    isolated(|| work(&tensors)).map_err(|error| error.on(device))
}

/// As [`dispatch`], for an op with one result.
pub(crate) fn emit_sized(op: Op, operands: &[&Array], sizes: &[Dim]) -> Result<Array> {
    Ok(dispatch(op, operands, sizes)?.pop().ok_or(ErrorKind::Argument(NO_RESULT))?)
}

/// As [`emit_sized`], for an op without operands that belongs in the trace or on the device of `neighbour`.
pub(crate) fn emit_beside(neighbour: &Array, op: Op, sizes: &[Dim]) -> Result<Array> {
    let traces = neighbour.owner().into_iter().chain(sizes.iter().flat_map(Dim::traces));
    let mut results = match (Trace::common(traces)?, neighbour.device()) {
        (Some(trace), _) => Arrays::from_vec(trace.apply(op, &[], Vec::new())?),
        (None, device) => concrete(isolated(|| runtime_of(device).run_op(&op, &[]))?, device),
    };
    Ok(results.pop().ok_or(ErrorKind::Argument(NO_RESULT))?)
}

/// As [`dispatch`], for an op with one result and no sizes.
#[inline]
pub(crate) fn emit(op: Op, operands: &[&Array]) -> Result<Array> {
    match operands {
        [x] if let Some(x) = x.plain() => run_plain(&op, &[x]),
        [x, y] if let (Some(x), Some(y)) = (x.plain(), y.plain()) => run_plain(&op, &[x, y]),
        _ => emit_sized(op, operands, &[]),
    }
}

/// Runs an op with one result and no effects on the default device.
pub(crate) fn run_plain(op: &Op, operands: &[&Tensor]) -> Result<Array> {
    let mut results = isolated(|| default_device().runtime().run_op(op, operands))?;
    Ok(results.pop().ok_or(ErrorKind::Argument(NO_RESULT))?.into())
}

pub(crate) fn common_device<'a>(
    devices: impl IntoIterator<Item = &'a Device>,
) -> Result<Option<&'a Device>> {
    let mut devices = devices.into_iter();
    let Some(first) = devices.next() else { return Ok(None) };
    let Some(other) = devices.find(|&other| other != first) else { return Ok(Some(first)) };
    Err(ErrorKind::Devices { names: [first, other].map(Device::to_string) }.into())
}

pub(crate) fn runtime_of(device: Option<&Device>) -> &Runtime {
    device.unwrap_or_else(|| default_device()).runtime()
}

#[inline]
pub(crate) fn concrete(tensors: Tensors, device: Option<&Device>) -> Arrays {
    let mut arrays = Arrays::new();
    for tensor in tensors {
        arrays.push(Array::of(Repr::Concrete(tensor, device.cloned())));
    }
    arrays
}

impl Array {
    /// The tensor for an op that runs on `device`, which is the array's own if it has one.
    pub(crate) fn tensor_on(&self, device: Option<&Device>) -> Result<Cow<'_, Tensor>> {
        match (self.repr(), device) {
            (Repr::Concrete(tensor, None), Some(device)) => {
                Ok(Cow::Owned(isolated(|| device.runtime().upload(tensor))?))
            }
            (Repr::Concrete(tensor, _), _) => Ok(Cow::Borrowed(tensor)),
            (Repr::Traced(_), _) => Err(ErrorKind::Traced.into()),
        }
    }
}
