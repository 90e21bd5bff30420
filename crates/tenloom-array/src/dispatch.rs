//! Sending an op to a trace, or to a device.

use std::borrow::Cow;
use std::sync::LazyLock;

use smallvec::SmallVec;
use tenloom_cpu::CpuBackend;
use tenloom_ops::{Extension, ExtensionOp, Op};
use tenloom_runtime::{Device, Runtime};
use tenloom_tensor::Tensor;

use crate::array::{Repr, collect};
use crate::thread_state::{active_trace, call, isolated};
use crate::trace::Trace;
use crate::{Array, Dim, ErrorKind, Result};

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
    let (op, operands) = (Op::Extension(ExtensionOp::new(extension)), collect(operands));
    call("apply", || dispatch(op, &operands.iter().collect::<Vec<_>>(), &[]))
}

/// Records `op` if an operand or one of the `sizes` that it holds is traced, and else runs it.
pub(crate) fn dispatch(op: Op, operands: &[&Array], sizes: &[Dim]) -> Result<Vec<Array>> {
    let traces = operands.iter().filter_map(|operand| operand.trace());
    if let Some(trace) = Trace::common(traces.chain(sizes.iter().flat_map(Dim::traces)))? {
        return trace.apply(op, operands, Vec::new());
    }
    // An effect is due whenever the program gets there, not once while it is traced. A check that
    // passes now always will.
    if !op.effects().is_empty()
        && let Some(trace) = active_trace()
        && !(matches!(op, Op::Check { .. }) && run_now(&op, operands).is_ok())
    {
        return trace.apply(op, operands, Vec::new());
    }
    run_now(&op, operands)
}

fn run_now(op: &Op, operands: &[&Array]) -> Result<Vec<Array>> {
    let device = common_device(operands.iter().filter_map(|operand| operand.device()))?;
    let tensors = operands.iter().map(|operand| operand.tensor_on(device));
    let tensors = tensors.collect::<Result<SmallVec<[_; 3]>>>()?;
    let tensors: SmallVec<[&Tensor; 3]> = tensors.iter().map(AsRef::as_ref).collect();
    let results = isolated(|| runtime_of(device).run_op(op, &tensors))?;
    Ok(concrete(results, device))
}

/// As [`dispatch`], for an op with one result.
pub(crate) fn emit_sized(op: Op, operands: &[&Array], sizes: &[Dim]) -> Result<Array> {
    let result = dispatch(op, operands, sizes)?.pop();
    Ok(result.ok_or(ErrorKind::Argument("the backend gave no result"))?)
}

/// As [`dispatch`], for an op with one result and no sizes.
pub(crate) fn emit(op: Op, operands: &[&Array]) -> Result<Array> {
    emit_sized(op, operands, &[])
}

pub(crate) fn common_device<'a>(
    devices: impl IntoIterator<Item = &'a Device>,
) -> Result<Option<&'a Device>> {
    let mut devices = devices.into_iter();
    let Some(first) = devices.next() else { return Ok(None) };
    match devices.find(|&other| other != first) {
        Some(other) => {
            Err(ErrorKind::Devices { names: [first, other].map(Device::to_string) }.into())
        }
        None => Ok(Some(first)),
    }
}

pub(crate) fn runtime_of(device: Option<&Device>) -> &Runtime {
    device.unwrap_or_else(|| default_device()).runtime()
}

pub(crate) fn concrete(tensors: Vec<Tensor>, device: Option<&Device>) -> Vec<Array> {
    tensors.into_iter().map(|tensor| Array(Repr::Concrete(tensor, device.cloned()))).collect()
}

impl Array {
    /// The tensor for an op that runs on `device`, which is the array's own if it has one.
    pub(crate) fn tensor_on(&self, device: Option<&Device>) -> Result<Cow<'_, Tensor>> {
        match (&self.0, device) {
            (Repr::Concrete(tensor, None), Some(device)) => {
                Ok(Cow::Owned(isolated(|| device.runtime().upload(tensor))?))
            }
            (Repr::Concrete(tensor, _), _) => Ok(Cow::Borrowed(tensor)),
            (Repr::Traced(_), _) => Err(ErrorKind::Traced.into()),
        }
    }
}
