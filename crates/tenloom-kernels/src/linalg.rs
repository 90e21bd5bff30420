//! Factorisations, solvers and Fourier transforms, behind the feature `linalg`.

#![deny(unsafe_code)]

#[cfg(feature = "linalg")]
mod batch;
#[cfg(feature = "linalg")]
mod dense;
#[cfg(feature = "linalg")]
mod fourier;
#[cfg(feature = "linalg")]
mod matrix_ops;

use std::borrow::Cow;

use smallvec::SmallVec;
use tenloom_ops::linalg::{FourierOp, MatrixOp};
use tenloom_ops::{Op, ShapeContext, ValueType};
use tenloom_tensor::{Tensor, View, ViewMut};

use crate::copy;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Computes an op for which [`Op::is_linalg`] holds, and writes every element of its results.
///
/// Operands and results may have any strides. A result that is not row-major costs one more copy. A bad matrix gives a
/// [`MatrixError`](tenloom_ops::linalg::MatrixError), which the error downcasts to.
pub fn evaluate_linalg(
    op: &Op,
    operands: &[View<'_>],
    results: &mut [ViewMut<'_>],
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    check(op, operands, results)?;
    match *op {
        Op::Track { of, .. } => pass_on(&operands[1..=of.factor_count()], results),
        Op::Matrix(MatrixOp::ExtraVectors) => pass_on(&operands[..1], results),
        _ if results.iter().all(|y| y.layout().is_row_major()) => compute(op, operands, results),
        _ => {
            let rows = results.iter().map(|y| Tensor::zeros(y.dtype(), y.shape()));
            let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
            let views = rows.iter_mut().map(Tensor::view_mut);
            compute(op, operands, &mut views.collect::<Result<Vec<_>, _>>()?)?;
            rows.iter().zip(results).try_for_each(|(from, to)| Ok(copy(from.view()?, to)?))
        }
    }
}

/// Holds the arguments to the op's shape rule.
fn check(op: &Op, operands: &[View<'_>], results: &[ViewMut<'_>]) -> Outcome {
    if !op.is_linalg() {
        return Err("it is not an op of linear algebra".into());
    }
    let mut op = Cow::Borrowed(op);
    // The arguments tell a length that is still a symbol.
    if let (Op::Fourier { op: transform, length, scale }, [x], [y]) = (&*op, operands, results)
        && length.as_constant().is_none()
        && let Some(&n) = if *transform == FourierOp::ToReal { y.shape() } else { x.shape() }.last()
    {
        op = Cow::Owned(Op::Fourier { op: *transform, length: n.into(), scale: *scale });
    }
    let types: SmallVec<[_; 4]> = operands.iter().map(ValueType::of).collect();
    let types: SmallVec<[_; 4]> = types.iter().collect();
    let needed = op.infer(&types, &mut ShapeContext::default())?;
    let found: SmallVec<[_; 4]> = results.iter().map(ValueType::of).collect();
    if found[..] != needed[..] {
        return Err(format!("the results must be {needed:?}, not {found:?}").into());
    }
    Ok(())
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
