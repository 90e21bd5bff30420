//! Running one op at once.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHasher;
use smallvec::smallvec;
use tenloom_kernels::schedule::{Function, Schedule};
use tenloom_ops::{Op, UnaryOp};
use tenloom_program::Provenance;
use tenloom_runtime::{Memory, Result, Tensors, result_types};
use tenloom_tensor::{DType, Tensor};

use crate::memory::Supply;
use crate::{Failure, host, lower};

const SLOTS: usize = 256;

type Entry = Rc<(Op, Schedule)>;

thread_local! {
    /// The latest schedule for each hash of an op and its operands' layouts.
    static PLANNED: RefCell<Vec<Option<Entry>>> = RefCell::new(vec![None; SLOTS]);
}

#[inline]
pub(crate) fn run(op: &Op, operands: &[&Tensor], memory: &Memory) -> Result<Tensors> {
    if !memory.counts_all()
        && let Some(result) =
            direct_function(op, operands).and_then(|function| function.apply_directly(operands))
    {
        return Ok(smallvec![result]);
    }
    if host::runs(op) {
        result_types(op, operands)?;
        return host::run(op, operands, &Provenance::default(), memory);
    }
    let schedule = &planned(op, operands)?.1;
    schedule
        .run(operands, &Supply::new(memory, schedule)?)
        .map_err(|error| Failure::from(error).into())
}

/// The function that is this op on these operands, which may then need no plan.
#[inline(always)]
pub(crate) fn direct_function(op: &Op, operands: &[&Tensor]) -> Option<Function> {
    let (function, dtype) = (lower::function_of(op)?, operands.last()?.dtype());
    // The kernels take more dtypes than ops do, but every op that has a kernel for floats takes them.
    let is_accepted = matches!(dtype, DType::F32 | DType::F64) || op.info().accepts.contains(dtype);
    let is_view = matches!(op, Op::Unary(UnaryOp::Real | UnaryOp::Imag));
    (is_accepted && !is_view).then_some(function)
}

fn planned(op: &Op, operands: &[&Tensor]) -> Result<Entry> {
    let mut hasher = FxHasher::default();
    op.hash(&mut hasher);
    for operand in operands {
        hasher.write_usize(operand.dtype().size());
        operand
            .shape()
            .iter()
            .zip(operand.layout().strides())
            .for_each(|axis| axis.hash(&mut hasher));
    }
    let slot = hasher.finish() as usize % SLOTS;
    // While the thread exits there is no table, and every op is planned afresh.
    let known = PLANNED.try_with(|table| table.borrow()[slot].clone()).ok().flatten();
    if let Some(known) = known.filter(|known| known.0 == *op && known.1.accepts(operands)) {
        return Ok(known);
    }
    let entry = Rc::new((op.clone(), lower::op(op, operands, &result_types(op, operands)?)?));
    _ = PLANNED.try_with(|table| table.borrow_mut()[slot] = Some(entry.clone()));
    Ok(entry)
}
