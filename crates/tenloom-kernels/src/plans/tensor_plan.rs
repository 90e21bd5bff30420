//! Contraction, reduction and permutation with factors.

use std::sync::Arc;

use tenloom_tensor::{Scalar, View, ViewMut};

use super::form::{Case, Combination, Form};
use super::linked::LinkedForm;
use super::operand::index_space;
use super::{Addend, Fold, Operand, PlanOptions};
use crate::{Error, Result};

/// Computes `D = α·F + β·op(C)`, where `F` is a contraction, a reduction or a permutation of inputs.
///
/// A plan is built once, holds no data, and may be run from several threads at a time.
#[derive(Clone, Debug)]
pub struct TensorPlan(Arc<LinkedForm>);

impl TensorPlan {
    /// `F` is the product of one or more inputs, summed over the modes that the output lacks. More
    /// than two are contracted in pairs, in a greedy order.
    pub fn contraction(
        inputs: impl IntoIterator<Item = Operand>,
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new("contraction", Fold::Sum, Vec::from_iter(inputs), output, &options)
    }

    /// `F` is the input, reduced by sum, product, max or min over the modes that the output lacks.
    pub fn reduction(
        op: Fold,
        input: Operand,
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new("reduction", op, vec![input], output, &options)
    }

    /// `F` is the input, with its axes where the output has their modes.
    pub fn permutation(input: Operand, output: Operand, options: PlanOptions) -> Result<Self> {
        input.over(index_space([&input], &output)?.of_output())?;
        Self::new("permutation", Fold::Sum, vec![input], output, &options)
    }

    fn new(
        name: &'static str,
        op: Fold,
        inputs: Vec<Operand>,
        output: Operand,
        options: &PlanOptions,
    ) -> Result<Self> {
        if inputs.is_empty() {
            return Err(Error::InputCount { plan: name, needed: 1, found: 0 });
        }
        let form = Form::new(name, inputs, Combination::ReducedProduct(op), output, options)?;
        Ok(Self(LinkedForm::new(form, options)?.into()))
    }

    /// Computes the output. Every tensor must match its descriptor. With an `alpha` of 0, the inputs
    /// are not read.
    pub fn run(
        &self,
        alpha: impl Into<Scalar>,
        inputs: &[View<'_>],
        addend: Addend<View<'_>>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        self.0.run(&[alpha.into()], inputs.iter(), &addend, output)
    }

    /// The floating-point operations that `F` takes.
    pub fn flops(&self) -> f64 {
        let kernels = self.0.schedule(Case::PLAIN).map(|plain| plain.schedule().report(&[]));
        kernels.iter().flatten().fold(0.0, |sum, kernel| sum + kernel.flops)
    }

    /// The most memory that a run on this many threads uses besides its tensors. Each thread keeps
    /// its share for the next run.
    pub fn workspace_bytes(&self, threads: usize) -> usize {
        self.0.workspace_bytes(threads)
    }
}

impl AsRef<Form> for TensorPlan {
    fn as_ref(&self) -> &Form {
        &self.0.form
    }
}
