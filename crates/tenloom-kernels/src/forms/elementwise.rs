//! Combining two or three scaled tensors.

use smallvec::SmallVec;
use tenloom_tensor::{Scalar, View, ViewMut};

use super::{Addend, Combination, Form, PlanOptions, signature};
use crate::blend::{Blend, Part, Scale};
use crate::operand::index_space;
use crate::plan::Signature;
use crate::{Fold, Operand, Result};

/// Computes `D = α·op(A) ∘ γ·op(C)` or `D = (α·op(A) ∘ β·op(B)) ∘ γ·op(C)` at each index.
///
/// `C` is the [`Addend`] of a run, so it may be `D` itself. A tensor whose factor is 0 is not read,
/// and counts as zeros.
#[derive(Clone, Debug)]
pub struct ElementwisePlan {
    signature: Signature,
    form: Form,
    blend: Blend,
}

impl ElementwisePlan {
    /// The binary form. [`PlanOptions::addend`] describes `C`.
    pub fn binary(a: Operand, with_c: Fold, output: Operand, options: PlanOptions) -> Result<Self> {
        Self::new(&[a], &[with_c], &output, &options)
    }

    /// The trinary form, whose `folds` join `A` with `B`, and that with `C`.
    pub fn trinary(
        inputs: [Operand; 2],
        folds: [Fold; 2],
        output: Operand,
        options: PlanOptions,
    ) -> Result<Self> {
        Self::new(&inputs, &folds, &output, &options)
    }

    fn new(
        inputs: &[Operand],
        folds: &[Fold],
        output: &Operand,
        options: &PlanOptions,
    ) -> Result<Self> {
        const NAME: &str = "elementwise";
        let (space, compute) = (
            index_space(inputs.iter().chain(&options.addend), output)?,
            options.compute_type(inputs, output)?,
        );
        let mut sources = inputs
            .iter()
            .map(|input| Ok(input.over(space.of_output())?.tensor))
            .collect::<Result<Vec<_>>>()?;
        sources.extend(options.addends(output, space.of_output())?);
        Ok(Self {
            signature: signature(NAME, inputs, output),
            form: Form::new(
                inputs,
                Combination::Elementwise(folds.into()),
                output,
                options,
                compute,
            ),
            blend: Blend::new(
                NAME,
                &sources,
                folds,
                &output.over(space.of_output())?.tensor,
                compute,
            )?,
        })
    }

    /// Computes the output from `A`, or `A` and `B`, each with its factor, and from `C`.
    pub fn run<S: Into<Scalar> + Copy>(
        &self,
        inputs: &[(S, View<'_>)],
        c: Addend<View<'_>>,
        output: &mut ViewMut<'_>,
    ) -> Result<()> {
        let views: SmallVec<[_; 2]> = inputs.iter().map(|(_, view)| view.clone()).collect();
        let (bound, mut parts) = (self.signature.bind(&views, output)?, SmallVec::<[_; 3]>::new());
        for (source, (&(factor, _), &first)) in inputs.iter().zip(&bound.inputs).enumerate() {
            parts.push(Part {
                source,
                first,
                scale: Scale::new(factor.into(), self.form.compute)?,
            });
        }
        parts.push(c.bind(
            &self.signature,
            self.form.addend.as_ref().map(Operand::descriptor),
            bound.output,
            self.form.compute,
            inputs.len(),
        )?);
        self.blend.run_bound(&parts, bound.output)
    }

    /// The multiplications by factors and the combinations, at most, counted as real operations.
    pub fn flops(&self) -> f64 {
        let each = (2 * self.signature.inputs.len() + 1)
            * if self.form.compute.real() == self.form.compute { 1 } else { 6 };
        self.signature.output.layout().len() as f64 * each as f64
    }

    /// The most memory that a run on this many threads uses besides its tensors.
    pub fn workspace_bytes(&self, threads: usize) -> usize {
        Blend::SCRATCH_BYTES.saturating_mul(threads)
    }
}

impl AsRef<Form> for ElementwisePlan {
    fn as_ref(&self) -> &Form {
        &self.form
    }
}
