//! Einsum as a tree of pairwise contractions, ordered for the sizes at hand.

use std::cmp::Reverse;

use tenloom_einsum::{ContractionTree, Equation, Subscripts};
use tenloom_kernels::{Contraction, Fold, widened};
use tenloom_ops::DotAxes;
use tenloom_runtime::{Error, Result};
use tenloom_tensor::DType;

use super::Builder;
use crate::place::Place;

/// A tensor with a distinct label for each axis.
struct Labelled {
    place: Place,
    labels: Vec<usize>,
}

impl Labelled {
    /// Takes the diagonal of the axes that share a label.
    fn new(place: &Place, labels: &[usize]) -> Result<Self> {
        let (mut distinct, mut shape) = (Vec::new(), Vec::new());
        let mut axis_of = |(&label, &extent)| {
            distinct.iter().position(|&seen| seen == label).unwrap_or_else(|| {
                distinct.push(label);
                shape.push(extent);
                shape.len() - 1
            })
        };
        let axes: Vec<_> = labels.iter().zip(place.shape()).map(&mut axis_of).collect();
        Ok(Self { place: place.spread(&axes, &shape)?, labels: distinct })
    }

    /// The view with these labels, which must be the same ones in any order.
    fn arranged(&self, labels: &[usize]) -> Result<Place> {
        let axes: Vec<_> = labels
            .iter()
            .filter_map(|label| self.labels.iter().position(|own| own == label))
            .collect();
        Ok(self.place.with_layout(self.place.layout.permute(&axes)?))
    }

    fn slowest_first(&self) -> Vec<usize> {
        let mut axes: Vec<_> = (0..self.labels.len()).collect();
        axes.sort_by_key(|&axis| Reverse(self.place.layout.strides()[axis].unsigned_abs()));
        axes.into_iter().map(|axis| self.labels[axis]).collect()
    }
}

impl Builder {
    pub(super) fn dot_general(&mut self, axes: &DotAxes, operands: &[Place]) -> Result<Place> {
        let (left_rank, right_rank) = (operands[0].rank() as i64, operands[1].rank() as i64);
        let (left, mut right): (Vec<_>, Vec<_>) =
            ((0..left_rank).collect(), (left_rank..left_rank + right_rank).collect());
        axes.batch.iter().chain(&axes.contracted).for_each(|&[l, r]| right[r] = left[l]);
        let batch = axes.batch.iter().map(|pair| left[pair[0]]);
        let free = left
            .iter()
            .chain(&right)
            .copied()
            .filter(|label| left.contains(label) != right.contains(label));
        let output: Vec<_> = batch.chain(free).collect();
        let ranks = [left.len(), right.len()];
        self.einsum(
            &Subscripts::from_labels([left, right], output).resolve(&ranks).map_err(order_error)?,
            operands,
        )
    }

    pub(super) fn einsum(&mut self, equation: &Equation, operands: &[Place]) -> Result<Place> {
        let shapes: Vec<_> = operands.iter().map(Place::shape).collect();
        let tree = ContractionTree::greedy(equation, &shapes).map_err(order_error)?;
        let extents =
            |labels: &[usize]| labels.iter().map(|&label| tree.sizes()[label]).collect::<Vec<_>>();
        let (dtype, shape) = (operands[0].dtype, extents(equation.output()));
        if tree.sizes().contains(&0) {
            // There are no terms, so not even an operand's NaN may show.
            let zero = self.zero(dtype)?;
            return self.filled(dtype, &shape, &zero);
        }
        // Narrow dtypes are widened once, and rounded or wrapped at the end.
        let working = if tree.steps().is_empty() { dtype } else { widened(dtype) };
        let mut tensors = Vec::with_capacity(2 * operands.len());
        for (number, (operand, labels)) in operands.iter().zip(equation.inputs()).enumerate() {
            tensors.push(self.sum_down_to(
                Labelled::new(operand, labels)?,
                tree.labels(number),
                working,
            )?);
        }
        let has_diagonal = tree.labels(operands.len() + tree.steps().len() - 1).len() < shape.len();
        if tree.steps().is_empty() && !has_diagonal {
            return tensors[0].arranged(equation.output());
        }

        let output = self.scratch(working, &shape)?;
        if has_diagonal {
            let zero = self.zero(working)?;
            self.assign(&output, &zero)?;
        }
        let destination = Labelled::new(&output, equation.output())?;
        let Some((last, earlier)) = tree.steps().split_last() else {
            self.assign(&destination.place, &tensors[0].arranged(&destination.labels)?)?;
            return Ok(output);
        };
        for step in earlier {
            let pair = [&tensors[step.left], &tensors[step.right]];
            let labels = intermediate_order(pair, tree.labels(tensors.len()));
            let mut result = Labelled { place: self.scratch(working, &extents(&labels))?, labels };
            self.contract(pair, &result)?;
            if dtype == DType::Bool {
                // Counts of true terms would multiply up, and could wrap to zero.
                let truth = self.convert(&result.place, dtype)?;
                result.place = self.convert(&truth, working)?;
            }
            tensors.push(result);
        }
        self.contract([&tensors[last.left], &tensors[last.right]], &destination)?;
        self.convert(&output, dtype)
    }

    /// Sums over the labels that are not `needed`, and converts.
    fn sum_down_to(
        &mut self,
        Labelled { place, mut labels }: Labelled,
        needed: &[usize],
        dtype: DType,
    ) -> Result<Labelled> {
        let summed: Vec<_> =
            (0..labels.len()).filter(|&axis| !needed.contains(&labels[axis])).collect();
        labels.retain(|label| needed.contains(label));
        let place = match place.dtype {
            _ if summed.is_empty() => place,
            DType::Bool => self.fold(Fold::Max, None, &place, &summed, dtype)?,
            _ => self.fold(Fold::Sum, None, &place, &summed, dtype)?,
        };
        Ok(Labelled { place: self.convert(&place, dtype)?, labels })
    }

    fn contract(&mut self, [a, b]: [&Labelled; 2], d: &Labelled) -> Result<()> {
        self.step(&[&a.place, &b.place], &d.place, |inputs, output| {
            let inputs =
                [inputs[0].clone().with_modes(&a.labels), inputs[1].clone().with_modes(&b.labels)];
            Contraction::new(inputs, output.clone().with_modes(&d.labels))
        })
    }
}

/// Batch labels, then each tensor's own in its memory order: a stack of plain matrices.
fn intermediate_order([a, b]: [&Labelled; 2], kept: &[usize]) -> Vec<usize> {
    let (mut order, own): (Vec<_>, Vec<_>) =
        a.slowest_first().into_iter().partition(|label| b.labels.contains(label));
    order.extend(
        own.into_iter()
            .chain(b.slowest_first().into_iter().filter(|label| !a.labels.contains(label))),
    );
    order.retain(|label| kept.contains(label));
    order
}

fn order_error(error: tenloom_einsum::Error) -> Error {
    Error::Backend(error.into())
}
