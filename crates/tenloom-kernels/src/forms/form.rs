//! What a plan computes, apart from how.

use tenloom_tensor::{DType, Scalar};

use super::Options;
use crate::blend::Scale;
use crate::{Fold, Operand, Result};

/// The operands and the arithmetic of a plan, once they are known to agree. Other devices compute from this.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Form {
    /// `A`, `B` and so on.
    pub inputs: Vec<Operand>,
    /// `C`, if the options describe one.
    pub addend: Option<Operand>,
    /// `D`.
    pub output: Operand,
    /// The dtype of all arithmetic.
    pub compute: DType,
    /// Of a [`TensorPlan`](crate::TensorPlan), the one that folds the modes which the output lacks. Of an
    /// [`ElementwisePlan`](crate::ElementwisePlan), those that join each term with the next.
    pub folds: Vec<Fold>,
}

impl Form {
    pub(super) fn new(
        inputs: &[Operand],
        folds: &[Fold],
        output: &Operand,
        options: &Options,
        compute: DType,
    ) -> Self {
        Self {
            inputs: inputs.into(),
            addend: options.addend.clone(),
            output: output.clone(),
            compute,
            folds: folds.into(),
        }
    }

    /// A factor as a value of the compute type, or the error that a run gives for it.
    pub fn factor(&self, value: Scalar) -> Result<Scalar> {
        Scale::new(value, self.compute).map(|_| match value {
            // A whole number wraps, like the arithmetic that it is part of.
            Scalar::Real(whole) if !self.compute.is_inexact() => {
                Scalar::Int(whole as i128).cast(self.compute)
            }
            _ => value.cast(self.compute),
        })
    }
}
