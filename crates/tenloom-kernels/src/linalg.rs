//! Factorisations, solvers and Fourier transforms as steps. Their code comes with the feature `linalg`.

use std::ptr::NonNull;
use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_ops::Op;
use tenloom_ops::linalg::{MatrixError, MatrixOp};
use tenloom_schedule::{BufferView, Step};
use tenloom_tensor::{DType, Tensor, View, ViewMut};

use crate::executor::{Addresses, OpKernel};
use crate::{Error, Result, copy};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The kernel of a verified step whose op [is linear algebra](Op::is_linalg).
#[derive(Debug)]
pub(crate) struct LinearAlgebra {
    op: Arc<Op>,
    inputs: Vec<BufferView>,
    outputs: Vec<BufferView>,
}

impl LinearAlgebra {
    pub(crate) fn new(op: &Arc<Op>, step: &Step) -> Result<Self> {
        let is_fit =
            |output: &BufferView| output.dtype != DType::Bool && output.layout.is_row_major();
        if !step.outputs.iter().all(is_fit) {
            return Err(Error::Invalid("linear algebra writes numbers, in row-major order"));
        }
        // No kernel reads a mask, whose bytes need not be valid bools.
        let mut inputs = step.inputs.clone();
        inputs.iter_mut().filter(|it| it.dtype == DType::Bool).for_each(|it| it.dtype = DType::U8);
        Ok(Self { op: op.clone(), inputs, outputs: step.outputs.clone() })
    }
}

impl OpKernel for LinearAlgebra {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        let mut firsts = addresses.all().iter();
        // A view without elements need have no memory.
        let mut base = |view: &BufferView| {
            let base =
                firsts.next().and_then(|it| NonNull::new(it.wrapping_sub(view.byte_offset())));
            base.unwrap_or(NonNull::<u128>::dangling().cast())
        };
        let mut operands = SmallVec::<[View<'_>; 4]>::new();
        let mut results = SmallVec::<[_; 3]>::new();
        for view in &self.inputs {
            // SAFETY: the addresses are bound, and any bytes are valid numbers.
            operands.push(unsafe { View::from_raw(base(view), view.dtype, view.layout.clone()) });
        }
        for view in &self.outputs {
            // SAFETY: as above, and a verified output shares its buffer with no other view.
            let result = unsafe { ViewMut::from_raw(base(view), view.dtype, view.layout.clone()) };
            results.push(result?);
        }
        let outcome = match *self.op {
            Op::Track { of, .. } => pass_on(&operands[1..=of.factor_count()], &mut results),
            Op::Matrix(MatrixOp::ExtraVectors) => pass_on(&operands[..1], &mut results),
            _ => compute(&self.op, &operands, &mut results),
        };
        let op = self.op.info().name;
        outcome.map_err(|error| match error.downcast::<MatrixError>() {
            Ok(source) => Error::Matrix { op, source: source.in_step(&self.op).into() },
            Err(other) => Error::Linalg { op, message: other.to_string() },
        })
    }
}

/// Copies the operands to the leading results, and fills the others with zeros.
fn pass_on(operands: &[View<'_>], results: &mut [ViewMut<'_>]) -> Outcome {
    for (number, y) in results.iter_mut().enumerate() {
        let zeros = Tensor::zeros(y.dtype(), &[])?.broadcast(y.shape())?;
        copy(operands.get(number).cloned().unwrap_or(zeros.view()?), y)?;
    }
    Ok(())
}

#[cfg(feature = "linalg")]
fn compute(op: &Op, operands: &[View<'_>], results: &mut [ViewMut<'_>]) -> Outcome {
    tenloom_linalg_kernels::compute(op, operands, results, |from, to| Ok(copy(from, to)?))
}

#[cfg(not(feature = "linalg"))]
fn compute(_: &Op, _: &[View<'_>], _: &mut [ViewMut<'_>]) -> Outcome {
    Err("this build has no linear algebra; switch on tenloom's feature `linalg`".into())
}
