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
        let unary = match self {
            Self::Conjugate if is_complex => Some(UnaryOp::Conj),
            Self::Identity | Self::Conjugate => return Ok(None),
            Self::Negate => Some(UnaryOp::Neg),
            Self::Abs => Some(UnaryOp::Abs),
            Self::Sqrt => Some(UnaryOp::Sqrt),
            Self::Exp => Some(UnaryOp::Exp),
            Self::Log => Some(UnaryOp::Log),
            Self::Sin => Some(UnaryOp::Sin),
            Self::Cos => Some(UnaryOp::Cos),
            Self::Tanh => Some(UnaryOp::Tanh),
            Self::Relu if is_complex => {
                return Err(Error::Unsupported { plan: "relu", dtype: compute });
            }
            Self::Reciprocal if !compute.is_inexact() => {
                return Err(Error::Unsupported { plan: "reciprocal", dtype: compute });
            }
            Self::Relu | Self::Reciprocal => None,
        };
        let x = formula.input(stored).and_then(|element| formula.convert(element, compute))?;
        let result = match unary {
            Some(op) => formula.apply(&Op::Unary(op), &[x]),
            None => {
                let number =
                    formula.constant(compute, Scalar::Int((self == Self::Reciprocal).into()))?;
                match self {
                    Self::Relu => formula.apply(&Op::Binary(BinaryOp::Maximum), &[x, number]),
                    _ => formula.apply(&Op::Binary(BinaryOp::Div), &[number, x]),
                }
            }
        }?;
        formula.convert(result, compute).and_then(|result| formula.store(result))?;
        Ok(Some(formula.into()))
    }
}
