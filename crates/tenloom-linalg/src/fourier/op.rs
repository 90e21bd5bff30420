//! The transform along the last axis, as an extension op.

use tenloom_array::{Array, Dim, Padding, Result, select};
use tenloom_ops::{
    Batched, DimExpr, Dual, Extension, ExtensionError, Guard, Problem, Role, ShapeContext, Term,
    ValueType,
};
use tenloom_tensor::{DType, Tensor};

use super::rows;
use crate::matrix::padded;
use crate::rules::{self, Terms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transform {
    Forward,
    Inverse,
    FromReal,
    ToReal,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Scale {
    One,
    OverRoot,
    OverLength,
}

/// The first operand only has the number of points for its last extent. The second is transformed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FourierOp {
    pub(super) transform: Transform,
    pub(super) scale: Scale,
}

impl FourierOp {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let transforms =
            [Transform::Forward, Transform::Inverse, Transform::FromReal, Transform::ToReal];
        transforms.into_iter().flat_map(|transform| {
            [Scale::One, Scale::OverRoot, Scale::OverLength].map(|scale| Self { transform, scale })
        })
    }

    pub(super) fn along_last_axis(self, x: &Array, length: Option<&Dim>) -> Result<Array> {
        let (own, is_half) = (x.dim(-1)?, self.transform == Transform::ToReal);
        let (points, x) = match length {
            None if is_half => (((own - 1) * 2).maximum(0), x.clone()),
            None => (own, x.clone()),
            Some(length) => {
                let points = length.maximum(0);
                (
                    points.clone(),
                    resized(x, if is_half { points.floor_div(2) + 1 } else { points })?,
                )
            }
        };
        self.of(&Array::full([points], false)?, &x)
    }

    fn of(self, points: &Array, x: &Array) -> Result<Array> {
        rules::results(self, [points, x]).map(|[y]| y)
    }

    /// The matrix of a complex transform is symmetric.
    fn transposed(self, points: &Array, c: &Array) -> Result<Array> {
        let (n, with) = (points.dim(-1)?, |transform| Self { transform, ..self });
        match self.transform {
            Transform::Forward | Transform::Inverse => self.of(points, c),
            Transform::FromReal => with(Transform::Forward).of(points, &resized(c, n)?)?.real(),
            Transform::ToReal => {
                // Each frequency but the lowest and the highest stands for its negative too.
                let half = with(Transform::FromReal).of(points, c)?.conj()?;
                let doubled = Array::arange(half.dim(-1)?)?.multiply(2)?;
                select(&doubled.equal(0)?.bitwise_or(doubled.equal(n)?)?, &half, half.multiply(2)?)
            }
        }
    }
}

/// Cut, or padded with zeros, at the end of the last axis.
fn resized(x: &Array, length: Dim) -> Result<Array> {
    padded(x, Padding::new(0, length - x.dim(-1)?), 0)
}

impl Extension for FourierOp {
    fn identity(&self) -> &str {
        match self.transform {
            Transform::Forward => "tenloom.linalg.fft.v1",
            Transform::Inverse => "tenloom.linalg.ifft.v1",
            Transform::FromReal => "tenloom.linalg.rfft.v1",
            Transform::ToReal => "tenloom.linalg.irfft.v1",
        }
    }

    fn parameters(&self) -> String {
        match self.scale {
            Scale::One => "1".into(),
            Scale::OverRoot => "1/sqrt(n)".into(),
            Scale::OverLength => "1/n".into(),
        }
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        let [points, x] = operands else {
            return Err(Problem::OperandCount { needed: 2, found: operands.len() });
        };
        let (Some(n), Some((length, batch))) = (points.shape().last(), x.shape().split_last())
        else {
            return Err(Problem::Invalid("each operand must have an axis"));
        };
        let (real, complex) = match x.dtype().real() {
            DType::F32 => (DType::F32, DType::Complex32),
            _ => (DType::F64, DType::Complex64),
        };
        let half = n.floor_div(2) + 1;
        let [(needed, taken), (dtype, given)] = match self.transform {
            Transform::Forward | Transform::Inverse => [(complex, n), (complex, n)],
            Transform::FromReal => [(real, n), (complex, &half)],
            Transform::ToReal => [(complex, &half), (real, n)],
        };
        if x.dtype() != needed {
            return Err(Problem::DType { operand: 1, needed, found: x.dtype() });
        }
        context.require(Guard::at_least(n, 1), "a transform needs one point at least")?;
        context.unify(length, taken, "the axis must suit the number of points")?;
        Ok(vec![ValueType::new(dtype, batch.iter().chain([given]))])
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        let (n, x) = (operands[0].shape()[operands[0].rank() - 1], operands[1]);
        let factor = match self.scale {
            Scale::One => 1.0,
            Scale::OverRoot => (n as f64).sqrt().recip(),
            Scale::OverLength => (n as f64).recip(),
        };
        Ok(vec![match x.dtype().real() {
            DType::F32 => rows::transform(self.transform, x, n, factor as f32)?,
            _ => rows::transform(self.transform, x, n, factor)?,
        }])
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        rules::jvp(operands, results, |at| Ok(vec![self.of(&at.operands[0], &at.tangent(1)?)?]))
    }

    fn transpose<'a>(&self, operands: &[Role<'a>], cotangents: &[Term<'a>]) -> Terms<'a> {
        rules::transpose(operands, cotangents, |operands, c| {
            Ok(vec![self.transposed(&operands[0], &c[0])?])
        })
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        rules::batch(*self, operands, size)
    }
}
