//! Combining two or three scaled tensors.

use std::sync::Arc;

use smallvec::SmallVec;
use tenloom_tensor::{Scalar, View, ViewMut};

use super::form::{Combination, Form};
use super::linked::LinkedForm;
use super::{Addend, Fold, Operand, PlanOptions};
use crate::Result;

/// Computes `D = α·op(A) ∘ γ·op(C)` or `D = (α·op(A) ∘ β·op(B)) ∘ γ·op(C)` at each index, where each `∘` is a sum,
/// a product, a max or a min.
///
/// `C` is the [`Addend`] of a run, so it may be `D` itself. A tensor whose factor is 0 is not read,
/// and counts as zeros.
#[derive(Clone, Debug)]
pub struct ElementwisePlan(Arc<LinkedForm>);

impl ElementwisePlan {
    /// The binary form. [`PlanOptions::addend`] describes `C`.
    pub fn binary(a: Operand, with_c: Fold, output: Operand, options: PlanOptions) -> Result<Self> {
        Self::new(vec![a], vec![with_c], output, &options)
    }

    /// The trinary form, whose `ops` join `A` with `B`, and that with `C`.
    pub fn trinary(
        inputs: [Operand; 2],
        ops: [Fold; 2],
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new(inputs.into(), ops.into(), output, &options)
    }

    fn new(
        inputs: Vec<Operand>,
        ops: Vec<Fold>,
        output: Operand,
        options: &PlanOptions,
    ) -> Result<Self> {
        let form =
            Form::new("elementwise", inputs, Combination::Elementwise(ops), output, options)?;
        Ok(Self(LinkedForm::new(form, options)?.into()))
    }

    /// Computes the output from `A`, or `A` and `B`, each with its factor, and from `C`.
    pub fn run<S: Into<Scalar> + Copy>(
        &self,
        inputs: &[(S, View<'_>)],
        c: Addend<View<'_>>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        let factors: SmallVec<[Scalar; 2]> = inputs.iter().map(|input| input.0.into()).collect();
        self.0.run(&factors, inputs.iter().map(|input| &input.1), &c, output)
    }

    /// The multiplications by factors and the combinations, at most, counted as real operations.
    pub fn flops(&self) -> f64 {
        let Form { inputs, output, compute, .. } = &self.0.form;
        let each = (2 * inputs.len() + 1) * if compute.real() == *compute { 1 } else { 6 };
        output.descriptor().layout().len() as f64 * each as f64
    }

    /// The most memory that a run on this many threads uses besides its tensors.
    pub fn workspace_bytes(&self, threads: usize) -> usize {
        self.0.workspace_bytes(threads)
    }
}

impl AsRef<Form> for ElementwisePlan {
    fn as_ref(&self) -> &Form {
        &self.0.form
    }
}
