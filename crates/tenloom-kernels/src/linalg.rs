//! Factorisations, solvers and Fourier transforms, behind the feature `linalg`.

#[cfg(feature = "linalg")]
mod batch;
#[cfg(feature = "linalg")]
mod dense;
#[cfg(feature = "linalg")]
mod fourier;
#[cfg(feature = "linalg")]
mod matrix_ops;

use std::ptr::NonNull;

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
    op: Op,
    inputs: Vec<BufferView>,
    outputs: Vec<BufferView>,
}

impl LinearAlgebra {
    pub(crate) fn new(op: &Op, step: &Step) -> Result<Self> {
        // A view of bools would have to be checked for other bytes.
        let has_numbers = step.views().all(|view| view.dtype != DType::Bool);
        if !has_numbers || !step.outputs.iter().all(|output| output.layout.is_row_major()) {
            return Err(Error::Invalid(
                "linear algebra takes numbers, and writes row-major outputs",
            ));
        }
        Ok(Self { op: op.clone(), inputs: step.inputs.clone(), outputs: step.outputs.clone() })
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
        let (mut operands, mut results) =
            (SmallVec::<[View<'_>; 4]>::new(), SmallVec::<[_; 3]>::new());
        for view in &self.inputs {
            // SAFETY: the addresses are bound, and any bytes are valid numbers.
            operands.push(unsafe { View::from_raw(base(view), view.dtype, view.layout.clone()) });
        }
        for view in &self.outputs {
            // SAFETY: as above, and a verified output shares its buffer with no other view.
            results
                .push(unsafe { ViewMut::from_raw(base(view), view.dtype, view.layout.clone()) }?);
        }
        let outcome = match self.op {
            Op::Track { of, .. } => pass_on(&operands[1..=of.factor_count()], &mut results),
            Op::Matrix(MatrixOp::ExtraVectors) => pass_on(&operands[..1], &mut results),
            _ => compute(&self.op, &operands, &mut results),
        };
        let op = self.op.info().name;
        outcome.map_err(|error| match error.downcast::<MatrixError>() {
            Ok(source) => Error::Matrix { op, source },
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

/// The results are row-major.
#[cfg(feature = "linalg")]
fn compute(op: &Op, operands: &[View<'_>], results: &mut [ViewMut<'_>]) -> Outcome {
    match *op {
        Op::Fourier { op, scale, .. } => {
            fourier::transform(op, scale, &operands[0], &mut results[0])
        }
        _ => batch::evaluate(op, operands, results),
    }
}

#[cfg(not(feature = "linalg"))]
fn compute(_: &Op, _: &[View<'_>], _: &mut [ViewMut<'_>]) -> Outcome {
    Err("this build has no linear algebra; switch on tenloom's feature `linalg`".into())
}
