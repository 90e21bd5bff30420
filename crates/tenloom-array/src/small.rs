//! Eager arithmetic on a few floats, where allocating the result would take most of the time.

use std::cell::RefCell;

use tenloom_cpu::CpuBackend;
use tenloom_ops::{BinaryOp, Op};
use tenloom_tensor::DType;

use crate::dispatch::run_plain;
use crate::{Array, Operand};

const MOST_ELEMENTS: usize = 64;

thread_local! {
    /// Recent results. Most are temporaries, and one that has been dropped serves for the next.
    static RECENT: RefCell<[Option<Array>; 4]> = const { RefCell::new([const { None }; 4]) };
}

/// `None` leaves the op to the general path, which also reports what is wrong with it.
#[inline]
pub(crate) fn arithmetic(op: BinaryOp, x: &Array, y: &Operand) -> Option<Array> {
    let operands @ [x, y] = [x.plain()?, y.plain()?];
    if !matches!(x.dtype(), DType::F32 | DType::F64) || x.layout().len() > MOST_ELEMENTS {
        return None;
    }
    let compute = |recent: &RefCell<[Option<Array>; 4]>| {
        let (op, mut recent) = (Op::Binary(op), recent.try_borrow_mut().ok()?);
        for array in recent.iter_mut().flatten() {
            if array.plain_mut().is_some_and(|to| CpuBackend::run_small_into(&op, &operands, to)) {
                return Some(array.clone());
            }
        }
        let are_alike = x.dtype() == y.dtype() && x.layout().is_like(y.layout());
        let result = are_alike.then(|| run_plain(&op, &operands).ok()).flatten()?;
        recent.rotate_right(1);
        Some(recent[0].insert(result).clone())
    };
    RECENT.try_with(compute).ok().flatten()
}
