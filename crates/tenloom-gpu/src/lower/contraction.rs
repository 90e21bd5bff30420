//! Einsum as a tree of pairwise contractions, ordered for the sizes at hand.

use std::cmp::Reverse;

use tenloom_einsum::ContractionTree;
use tenloom_ops::{Op, ReduceOp};
use tenloom_tensor::DType;

use super::zeros;
use crate::builder::Builder;
use crate::kernels::{self, Product};
use crate::place::Place;
use crate::shader::widened;
use crate::{Outcome, unsupported};

/// A tensor with a label for each axis. Axes that share one stand for their diagonal.
struct Labelled {
    place: Place,
    labels: Vec<usize>,
}

impl Labelled {
    /// The view with these labels, which must include its own.
    fn over(&self, labels: &[usize], sizes: &[usize]) -> Outcome<Place> {
        let axes =
            self.labels.iter().filter_map(|own| labels.iter().position(|label| label == own));
        self.place.spread(&Vec::from_iter(axes), &extents(labels, sizes))
    }

    fn slowest_first(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..self.labels.len());
        axes.sort_by_key(|&axis| Reverse(self.place.strides()[axis].unsigned_abs()));
        axes.into_iter().map(|axis| self.labels[axis]).collect()
    }
}

impl Builder<'_> {
    /// In the result, the axes of `order` are fastest, as in [`Self::scratch_in_order`].
    pub(super) fn contraction(
        &mut self,
        op: &Op,
        operands: &[Place],
        order: &[usize],
    ) -> Outcome<Place> {
        let equation = match op {
            Op::Einsum { equation } => Some(equation.clone()),
            Op::DotGeneral { axes } => {
                axes.equation([0, 1].map(|side| operands[side].rank())).map(Into::into)
            }
            _ => None,
        };
        let equation = equation.ok_or_else(|| unsupported(op))?;
        let tree =
            ContractionTree::search(&equation, &Vec::from_iter(operands.iter().map(Place::shape)))?;
        let (dtype, sizes) = (operands[0].dtype, tree.sizes());
        let shape = extents(equation.output(), sizes);
        if sizes.contains(&0) {
            // There are no terms, so not even an operand's NaN may show.
            return zeros(dtype, &shape);
        }
        // Narrow dtypes are rounded or wrapped once, at the end.
        let working = if tree.steps().is_empty() { dtype } else { widened(dtype) };
        let mut tensors = Vec::with_capacity(2 * operands.len());
        for (number, (place, labels)) in operands.iter().zip(equation.inputs()).enumerate() {
            let operand = Labelled { place: place.clone(), labels: labels.clone() };
            tensors.push(self.sum_down_to(&operand, tree.labels(number), sizes, working)?);
        }
        let labels = distinct(equation.output().iter().copied());
        let has_diagonal = labels.len() < shape.len();
        let Some((last, earlier)) = tree.steps().split_last() else {
            return if has_diagonal {
                self.embed(&tensors[0], equation.output(), sizes)
            } else {
                tensors[0].over(&labels, sizes)
            };
        };
        for step in earlier {
            let (pair, kept) =
                ([&tensors[step.left], &tensors[step.right]], tree.labels(tensors.len()));
            let labels = distinct(
                pair.into_iter()
                    .flat_map(Labelled::slowest_first)
                    .filter(|label| kept.contains(label)),
            );
            let result = self.product(pair, labels, sizes, &[])?;
            tensors.push(result);
        }
        let result = self.product(
            [&tensors[last.left], &tensors[last.right]],
            labels,
            sizes,
            if has_diagonal { &[] } else { order },
        )?;
        let result = if has_diagonal {
            self.embed(&result, equation.output(), sizes)?
        } else {
            result.place
        };
        self.convert(&result, dtype)
    }

    /// Takes diagonals, sums over the labels that are not `needed`, and converts.
    fn sum_down_to(
        &mut self,
        x: &Labelled,
        needed: &[usize],
        sizes: &[usize],
        dtype: DType,
    ) -> Outcome<Labelled> {
        let mut labels = distinct(x.labels.iter().copied());
        let (place, summed) = (
            x.over(&labels, sizes)?,
            Vec::from_iter((0..labels.len()).filter(|&axis| !needed.contains(&labels[axis]))),
        );
        labels.retain(|label| needed.contains(label));
        let place = if summed.is_empty() {
            self.convert(&place, dtype)?
        } else {
            self.reduce(ReduceOp::Sum, &place, &summed, dtype)?
        };
        Ok(Labelled { place, labels })
    }

    fn product(
        &mut self,
        [a, b]: [&Labelled; 2],
        labels: Vec<usize>,
        sizes: &[usize],
        order: &[usize],
    ) -> Outcome<Labelled> {
        let all = distinct([&labels, &a.labels, &b.labels].into_iter().flatten().copied());
        let result = Labelled {
            place: self.scratch_in_order(a.place.dtype, &extents(&labels, sizes), order)?,
            labels,
        };
        let places = [a.over(&all, sizes)?, b.over(&all, sizes)?, result.over(&all, sizes)?];
        Product { places, kept: result.labels.len() }.finish(self).map(|()| result)
    }

    /// The tensor with these labels, some of which repeat, that has `x` on its diagonal and zeros elsewhere.
    fn embed(&mut self, x: &Labelled, labels: &[usize], sizes: &[usize]) -> Outcome<Place> {
        let whole = Labelled {
            place: self.dense_copy(&zeros(x.place.dtype, &extents(labels, sizes))?)?,
            labels: labels.into(),
        };
        kernels::copy(self, &x.place, &whole.over(&x.labels, sizes)?).map(|()| whole.place)
    }
}

fn extents(labels: &[usize], sizes: &[usize]) -> Vec<usize> {
    labels.iter().map(|&label| sizes[label]).collect()
}

/// Each label where it first comes.
fn distinct(labels: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut found = Vec::new();
    for label in labels {
        found.extend((!found.contains(&label)).then_some(label));
    }
    found
}
