//! One or two operands to one, without factors.

use tenloom_tensor::{DType, Layout};

use crate::contraction::Update;
use crate::copy::Fill;
use crate::operand::index_space;
use crate::pass::Pass;
use crate::plan::{Bound, Signature};
use crate::{
    Contraction, Descriptor, Fold, InstructionSet, Mode, Operand, Result, StridedCopy, Transform,
};

/// What all steps of a plan have in common.
#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    pub name: &'static str,
    /// Of a single input's modes that the output lacks.
    pub fold: Fold,
    pub compute: DType,
    /// The dtype of the plan's output.
    pub stored: DType,
    pub instruction_set: InstructionSet,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Product(Box<Contraction>),
    /// Folds, converts or transforms.
    Pass(Box<Pass>),
    /// There is nothing to fold.
    Fill(Box<Fill>),
    Copy(Box<StridedCopy>),
}

impl Step {
    /// The output's modes are distinct.
    pub(super) fn new(
        arithmetic: Arithmetic,
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<Self> {
        let Arithmetic { name, fold, compute, stored, instruction_set } = arithmetic;
        if let [a, b] = inputs {
            let product = Contraction::new(
                instruction_set,
                [a.clone(), b.clone()],
                output.clone(),
                Some(compute),
            );
            return Ok(Self::Product(product?.into()));
        }
        let space = index_space(inputs, output)?;
        let input = inputs[0].over(&space.modes)?.tensor;
        let signature = Signature {
            compute: Some(compute),
            ..Signature::new(name, std::slice::from_ref(&input), &output.tensor)
        };
        let is_unchanged = input.transform == Transform::Identity
            && input.dtype().real().size() <= compute.real().size();
        Ok(if input.layout().is_empty() {
            Self::Fill(Fill::scalar(fold.identity(stored).cast(stored), &output.tensor)?.into())
        } else if space.kept == space.modes.len()
            && is_unchanged
            && input.dtype() == output.tensor.dtype()
        {
            Self::Copy(StridedCopy::new(&input, &output.tensor)?.into())
        } else {
            let folded = Vec::from_iter(space.kept..space.modes.len());
            Self::Pass(Pass::of_product(&signature, fold, &folded)?.into())
        })
    }

    /// Runs the step on tensors that are bound to the operands that it was made from.
    pub(super) fn run_bound(&self, bound: &Bound) -> Result<()> {
        match self {
            Self::Product(plan) => plan.run_bound(bound, Update::OVERWRITE),
            Self::Pass(plan) => plan.run_bound(bound),
            Self::Fill(plan) => plan.run_bound(bound.output),
            Self::Copy(plan) => plan.run_bound(bound),
        }
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        // No tiled loop takes more, partial sums included.
        const TILES: usize = 1 << 20;
        if let Self::Product(plan) = self { plan.scratch_bytes().max(TILES) } else { TILES }
    }
}

/// A row-major tensor with these axes.
pub(super) fn dense(dtype: DType, axes: &[(Mode, usize)]) -> Result<Operand> {
    let (modes, shape): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
    Ok(Descriptor::new(dtype, Layout::row_major(&shape)?)?.with_modes(modes))
}

/// The multiplications and additions of real numbers in a step.
pub(super) fn flops(compute: DType, inputs: &[Operand], output: &Operand) -> Result<f64> {
    let (space, is_complex) = (index_space(inputs, output)?, compute.real() != compute);
    let terms: f64 = space.modes.iter().map(|&(_, extent)| extent as f64).product();
    let each = match inputs.len() {
        2 => [2.0, 8.0],
        _ if space.kept < space.modes.len() => [1.0, 2.0],
        _ => [0.0, 0.0],
    };
    Ok(terms * each[usize::from(is_complex)])
}
