//! An einsum as the steps of its tree.

mod scaled;
mod slices;

use tenloom_einsum::{ContractionTree, Equation};
use tenloom_ops::{EinsumDerivative, Term};
use tenloom_program::Sizes;

pub use scaled::scaled_einsum;
use slices::Slices;

use crate::Result;
use crate::builder::{Builder, Terms};

/// An extent that `sizes` does not know counts as the largest that it does.
pub(crate) fn shapes_of(
    equation: &Equation,
    operands: &[Term<'_>],
    sizes: &Sizes,
) -> Vec<Vec<usize>> {
    // One label may be spelled with a number in one operand, and with a symbol in another.
    let mut of_label = vec![None; equation.names().len()];
    for (labels, operand) in equation.inputs().iter().zip(operands) {
        for (&label, extent) in labels.iter().zip(operand.value_type().shape()) {
            of_label[label] = of_label[label].or_else(|| sizes.extent(extent).ok());
        }
    }
    let guess = of_label.iter().flatten().copied().fold(2, usize::max);
    let shape = |labels: &Vec<usize>| {
        labels.iter().map(|&label| of_label[label].unwrap_or(guess)).collect()
    };
    equation.inputs().iter().map(shape).collect()
}

pub(crate) fn tree_for(
    equation: &Equation,
    operands: &[Term<'_>],
    sizes: &Sizes,
) -> tenloom_einsum::Result<ContractionTree> {
    let shapes = shapes_of(equation, operands, sizes);
    ContractionTree::search(equation, &Vec::from_iter(shapes.iter().map(Vec::as_slice)))
}

/// The results by einsums of one or two operands, in loops over the tree's slices if it has any.
pub(crate) fn contract<'b>(
    builder: &'b Builder,
    op: &EinsumDerivative,
    tree: &ContractionTree,
    operands: &[Term<'b>],
) -> Result<Terms<'b>> {
    // Intermediates of 16-bit floats are kept in `f32`, as within one einsum.
    let dtype = operands[0].dtype();
    let operands = Vec::from_iter(operands.iter().map(|x| x.widened()));
    let results = if tree.sliced().is_empty() && op.equation.options().part.count == 1 {
        op.expand(tree, &operands)
    } else {
        let slices = Slices::new(builder, tree, op.equation.options())?;
        op.expand_in_slices(tree, &operands, |whole, share| slices.sum(whole, share))?
    };
    Ok(results.into_iter().map(|result| result.convert(dtype)).collect())
}
