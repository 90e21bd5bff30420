//! The matrix product for terms of second order.
//!
//! A rule multiplies by matrices that are zero and have only a derivative, such as the coupling. A first derivative should
//! not pay for those products.

use tenloom_array::{Array, Result};
use tenloom_ops::{
    Batched, DimExpr, Dual, Extension, ExtensionError, Problem, Role, RuleError, ShapeContext,
    Term, ValueType,
};
use tenloom_tensor::{Tensor, dispatch};

use crate::matrix::Matrices;
use crate::op::Element::Same;
use crate::op::Extent::{K, M, N};
use crate::op::{Signature, Slot};
use crate::rules::{self, Terms};

/// The product of two batches of matrices. It is zero, without any work, if either is all zeros.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AbsorbingProduct;

pub(crate) fn absorbing_product(a: &Array, b: &Array) -> Result<Array> {
    rules::results(AbsorbingProduct, [a, b]).map(|[product]| product)
}

fn is_zero(x: &Tensor) -> tenloom_tensor::Result<bool> {
    // Zeros are mostly one element that repeats.
    let count = if x.layout().strides().iter().all(|&stride| stride == 0) { 1 } else { usize::MAX };
    let view = x.view()?;
    Ok(
        dispatch!(x.dtype(), T => view.typed::<T>()?.iter().take(count).all(|x| x == T::default()), _ => false),
    )
}

impl Extension for AbsorbingProduct {
    fn identity(&self) -> &str {
        "tenloom.linalg.absorbing_product.v1"
    }

    fn parameters(&self) -> String {
        String::new()
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        Signature {
            operands: &[Slot(Same, &[M, K]), Slot(Same, &[K, N])],
            results: &[Slot(Same, &[M, N])],
        }
        .infer(operands, context)
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        let [a, b] = [operands[0], operands[1]];
        if is_zero(b)? || is_zero(a)? {
            let shape = [&a.shape()[..a.rank() - 1], &b.shape()[b.rank() - 1..]].concat();
            return Ok(vec![Tensor::zeros(a.dtype(), &[])?.broadcast(&shape)?]);
        }
        Ok(vec![Array::from(a.clone()).matmul(&b.clone().into())?.to_tensor()?])
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        rules::jvp(operands, results, |at| {
            let (a, b) = (&at.operands[0], &at.operands[1]);
            Ok(vec![match (&at.tangents[0], &at.tangents[1]) {
                (Some(da), Some(db)) => absorbing_product(da, b)?.add(absorbing_product(a, db)?)?,
                (Some(da), None) => absorbing_product(da, b)?,
                (None, _) => absorbing_product(a, &at.tangent(1)?)?,
            }])
        })
    }

    fn transpose<'a>(&self, operands: &[Role<'a>], cotangents: &[Term<'a>]) -> Terms<'a> {
        if operands.iter().all(|role| matches!(role, Role::Linear(_))) {
            return Err(RuleError::Missing);
        }
        rules::transpose(operands, cotangents, |x, c| {
            Ok(vec![absorbing_product(&c[0], &x[1].t()?)?, absorbing_product(&x[0].t()?, &c[0])?])
        })
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        rules::batch(*self, operands, size)
    }
}
