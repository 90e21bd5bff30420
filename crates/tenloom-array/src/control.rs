//! Branches, loops and checks that work on traced values.
//!
//! On concrete arrays outside a trace they are plain Rust control flow.

mod carry;
mod scan;

use tenloom_ops::Op;
use tenloom_program::Body;
use tenloom_tensor::DType;

use crate::dispatch::dispatch;
use crate::error::{dtype_error, ensure};
use crate::shape::Need;
use crate::staging::enclosing_trace;
use crate::thread_state::{active_trace, call, call_back};
use crate::trace::Trace;
use crate::{Array, Flattened, Result, Tree};
use carry::{Carries, looks_equal};
pub use scan::{ScanOptions, scan, scan_with};

/// Runs one of two functions, as a `bool` array of rank 0 says.
///
/// When traced, both are recorded and must give the same structure, dtypes and ranks. An extent in
/// which they differ is known only at run time.
#[track_caller]
pub fn cond<T: Tree>(
    condition: &Array,
    if_true: impl FnOnce() -> Result<T>,
    if_false: impl FnOnce() -> Result<T>,
) -> Result<T> {
    call("cond", || {
        check_condition(condition)?;
        let trace = match (condition.item(), condition.owner()) {
            (Err(_), Some(trace)) => trace,
            (holds, _) => {
                let holds = holds?;
                let branch = || if holds { if_true() } else { if_false() };
                return call_back(active_trace().as_ref(), branch);
            }
        };
        let (first, result) = record_branch(trace, if_true)?;
        let (second, _) = record_branch(trace, || {
            let other = Flattened::of(&if_false()?);
            result.check_alike(&other, "the branches' results")?;
            let pairs = other.arrays.iter().zip(&result.arrays);
            pairs.map(|(own, first)| respelled_like(own, first)).collect::<Result<Vec<_>>>()
        })?;
        result.structure.rebuild(trace.apply(Op::Cond, &[condition], vec![first, second])?)
    })
}

/// Two spellings of one size would make it a size that is known only at run time.
fn respelled_like(array: &Array, other: &Array) -> Result<Array> {
    const NEED: &str = "the branches must agree in the extents that they agreed in when traced";
    let (mut shape, others) = (array.dims(), other.dims());
    for axis in 0..shape.len() {
        if looks_equal(&others[axis], &shape[axis]) {
            Need(NEED, &[&others, &shape]).equal(&others[axis], &shape[axis])?;
            shape[axis] = others[axis].clone();
        }
    }
    array.reshaped(&shape)
}

pub(crate) fn record_branch<T: Tree>(
    trace: &Trace,
    branch: impl FnOnce() -> Result<T>,
) -> Result<(Body, Flattened)> {
    let mut result = Flattened::of(&());
    let traced = |_| {
        result = Flattened::of(&call_back(Some(trace), branch)?);
        Ok(result.arrays.to_vec())
    };
    Ok((trace.record_body(&[], Box::new(traced))?, result))
}

/// Replaces `state` by `step(state)` for as long as `condition` gives a true `bool` of rank 0.
///
/// A step keeps the state's structure, dtypes and ranks. It may change extents; in a trace those are
/// then known only at run time.
///
/// ```
/// use tenloom_array::{Array, jit, while_loop};
///
/// let root = jit(|a: Array| {
///     let is_far = |x: &Array| (x * x - &a).abs()?.greater(1e-12);
///     while_loop(is_far, |x| Ok((&a / &x + x) / 2), a.clone())
/// });
/// assert!((root.call(Array::scalar(2.0)?)?.item::<f64>()? - 2_f64.sqrt()).abs() < 1e-12);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn while_loop<T: Tree>(
    mut condition: impl FnMut(&T) -> Result<Array>,
    mut step: impl FnMut(T) -> Result<T>,
    mut state: T,
) -> Result<T> {
    call("while_loop", || {
        let mut carries = Carries::new(&state);
        let trace = enclosing_trace(carries.first())?;
        let mut goes_on = |state: &T| {
            let answer = call_back(trace.as_ref(), || condition(state))?;
            check_condition(&answer).map(|()| answer)
        };
        let Some(trace) = &trace else {
            while goes_on(&state)?.item()? {
                state = call_back(None, || step(state))?;
                carries.check(&Flattened::of(&state))?;
            }
            return Ok(state);
        };
        let step = carries.record(trace, &[], |state, _| Ok((step(state)?, Vec::new())))?;
        let test = Box::new(|arrays| Ok(vec![goes_on(&carries.rebuild(arrays)?)?]));
        let test = trace.record_body(&carries.parameters(), test)?;
        let first: Vec<_> = carries.first().iter().collect();
        carries.rebuild(trace.apply(Op::While, &first, vec![step, test])?)
    })
}

/// Fails unless every element of a `bool` array is true; in a trace, when the program runs.
///
/// Each `{}` in the message stands for the next of the `shown` arrays, which have rank 0.
#[track_caller]
pub fn check(holds: &Array, message: &str, shown: &[&Array]) -> Result<()> {
    let op = Op::Check { message: message.into() };
    call("check", || dispatch(op, &[&[holds], shown].concat(), &[]).map(drop))
}

/// As [`check`], with a tree that the error carries; see [`Error::attached`](crate::Error::attached).
#[track_caller]
pub fn check_with(
    holds: &Array,
    message: &str,
    shown: &[&Array],
    attached: &impl Tree,
) -> Result<()> {
    let (op, attached) = (Op::Check { message: message.into() }, Flattened::of(attached));
    call("check", || {
        let why = "the message must have one `{}` for each array that it shows";
        ensure(op.checked_operands(usize::MAX) == 1 + shown.len(), why)?;
        let structure = attached.structure.to_array()?;
        let operands = [&[holds], shown, &[&structure], &Vec::from_iter(&attached.arrays)].concat();
        dispatch(op, &operands, &[]).map(drop)
    })
}

fn check_condition(condition: &Array) -> Result<()> {
    Need("the condition must have rank 0", &[&condition.dims()]).holds(condition.rank() == 0)?;
    require_bool(condition, "the condition")
}

pub(crate) fn require_bool(x: &Array, what: &'static str) -> Result<()> {
    match x.dtype() {
        DType::Bool => Ok(()),
        found => Err(dtype_error(what, "bool", found)),
    }
}
