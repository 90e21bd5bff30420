//! An einsum as diagonals, sums and `dot_general`s.

use std::sync::Arc;

use tenloom_einsum::{ContractionTree, Equation, Steps};
use tenloom_ops::{DimExpr, DotAxes, EinsumDerivative, Op, Term};
use tenloom_program::Sizes;

/// A term with a distinct label for each axis.
type Labelled<'p> = (Term<'p>, Vec<usize>);

fn position(labels: &[usize], label: usize) -> Option<usize> {
    labels.iter().position(|&own| own == label)
}

fn tree(equation: &Equation, operands: &[Term<'_>]) -> Option<ContractionTree> {
    let shapes = operands.iter().map(|x| Sizes::default().shape(&x.value_type()).ok());
    let shapes: Vec<_> = shapes.collect::<Option<_>>()?;
    // An export has no slices, and so cannot be a part of them.
    if equation.options().part.count > 1 {
        return None;
    }
    ContractionTree::search(equation, &Vec::from_iter(shapes.iter().map(Vec::as_slice))).ok()
}

pub(super) fn derivative<'p>(
    op: &EinsumDerivative,
    operands: &[Term<'p>],
) -> Option<Vec<Term<'p>>> {
    Some(op.expand(&tree(&op.equation, &operands[..op.output_slot()])?, operands))
}

pub(super) fn pairwise<'p>(equation: &Equation, operands: &[Term<'p>]) -> Option<Term<'p>> {
    let tree = tree(equation, operands)?;
    let mut tensors: Vec<Labelled<'p>> = Vec::new();
    for (&operand, labels) in operands.iter().zip(equation.inputs()) {
        let needed = tree.labels(tensors.len());
        tensors.push(sum_down_to(without_repeats(operand, labels.clone()), needed));
    }
    for (result, [left, right]) in tree.walk(Steps::All) {
        tensors.push(contract(&tensors[left], &tensors[right], tree.labels(result)));
    }

    let ((result, labels), output) = (tensors.pop()?, equation.output());
    let shape: Vec<DimExpr> = output.iter().map(|&label| tree.sizes()[label].into()).collect();
    let axes: Vec<_> =
        labels.iter().map(|&label| position(output, label)).collect::<Option<_>>()?;
    let mut spread = result.broadcast(&shape, &axes);
    for (axis, &label) in output.iter().enumerate() {
        if let Some(first) = position(&output[..axis], label) {
            spread = spread.unless(spread.positions(axis).not_equal(spread.positions(first)), 0.0);
        }
    }
    Some(spread)
}

fn without_repeats(mut x: Term<'_>, mut labels: Vec<usize>) -> Labelled<'_> {
    while let Some(axes) =
        (0..labels.len()).find_map(|axis| Some([position(&labels[..axis], labels[axis])?, axis]))
    {
        x = x.apply(Op::Diagonal { axes }, &[]);
        labels.remove(axes[1]);
        let label = labels.remove(axes[0]);
        labels.push(label);
    }
    (x, labels)
}

fn sum_down_to<'p>((x, mut labels): Labelled<'p>, needed: &[usize]) -> Labelled<'p> {
    let axes: Vec<_> = (0..labels.len()).filter(|&axis| !needed.contains(&labels[axis])).collect();
    labels.retain(|label| needed.contains(label));
    (x.sum(&axes), labels)
}

fn contract<'p>(
    (a, left): &Labelled<'p>,
    (b, right): &Labelled<'p>,
    needed: &[usize],
) -> Labelled<'p> {
    let shared =
        left.iter().enumerate().filter_map(|(axis, &label)| Some([axis, position(right, label)?]));
    let (batch, contracted): (Vec<_>, Vec<_>) =
        shared.partition(|pair| needed.contains(&left[pair[0]]));
    let own =
        left.iter().chain(right).filter(|label| left.contains(label) != right.contains(label));
    let labels = batch.iter().map(|pair| &left[pair[0]]).chain(own).copied().collect();
    let dot = Op::DotGeneral { axes: Arc::new(DotAxes { batch, contracted }) };
    sum_down_to((a.apply(dot, &[*b]), labels), needed)
}
