//! What a plan computes, apart from how.

use tenloom_tensor::{DType, Scalar};

use super::PlanOptions;
use crate::blend::Scale;
use crate::{Fold, Operand, Result};

/// The operands and the arithmetic of a plan, once they are known to agree. A plan's `as_ref` gives it,
/// and other devices compute from it.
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
    /// How the inputs and the addend come together.
    pub combination: Combination,
}

/// The arithmetic of a [`Form`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combination {
    /// The product of the inputs is folded over the modes that the output lacks, and the addend is added.
    FoldedProduct(Fold),
    /// Each of these joins the result so far with the next term, of which the addend is the last.
    Elementwise(Vec<Fold>),
}

impl Form {
    pub(super) fn new(
        inputs: &[Operand],
        combination: Combination,
        output: &Operand,
        options: &PlanOptions,
        compute: DType,
    ) -> Self {
        Self {
            inputs: inputs.into(),
            addend: options.addend.clone(),
            output: output.clone(),
            compute,
            combination,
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
