//! The functions that a plan can apply to an input.

use std::sync::Arc;

use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_schedule::Formula;
use tenloom_tensor::{DType, Scalar};

use crate::{Error, Result};

/// What is done to each element of an input as it is read, once it has the compute type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Transform {
    #[default]
    Identity,
    Negate,
    Abs,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
    /// `max(x, 0)`, of real numbers.
    Relu,
    Reciprocal,
    Conjugate,
}

impl Transform {
    /// The formula that converts a `stored` element to `compute` and transforms it, unless that changes nothing more.
    pub(super) fn prologue(self, stored: DType, compute: DType) -> Result<Option<Arc<Formula>>> {
        let (mut formula, is_complex) = (Formula::default(), compute.real() != compute);
        let unsupported = |plan| Err(Error::Unsupported { plan, dtype: compute });
        let op = match self {
            Self::Conjugate if is_complex => Op::Unary(UnaryOp::Conj),
            Self::Identity | Self::Conjugate => return Ok(None),
            Self::Negate => Op::Unary(UnaryOp::Neg),
            Self::Abs => Op::Unary(UnaryOp::Abs),
            Self::Sqrt => Op::Unary(UnaryOp::Sqrt),
            Self::Exp => Op::Unary(UnaryOp::Exp),
            Self::Log => Op::Unary(UnaryOp::Log),
            Self::Sin => Op::Unary(UnaryOp::Sin),
            Self::Cos => Op::Unary(UnaryOp::Cos),
            Self::Tanh => Op::Unary(UnaryOp::Tanh),
            Self::Relu if is_complex => return unsupported("relu"),
            Self::Relu => Op::Binary(BinaryOp::Maximum),
            Self::Reciprocal if !compute.is_inexact() => return unsupported("reciprocal"),
            Self::Reciprocal => Op::Binary(BinaryOp::Div),
        };
        let x = formula.input(stored).and_then(|element| formula.convert(element, compute))?;
        let operands: &[_] = match self {
            Self::Relu => &[x, formula.constant(compute, Scalar::Int(0))?],
            Self::Reciprocal => &[formula.constant(compute, Scalar::Int(1))?, x],
            _ => &[x],
        };
        let result = formula.apply(&op, operands)?;
        formula.convert(result, compute).and_then(|result| formula.store(result))?;
        Ok(Some(formula.into()))
    }
}
