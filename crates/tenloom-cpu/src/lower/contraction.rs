//! Einsum as a tree of pairwise contractions, ordered for the sizes at hand.

use std::cmp::Reverse;

use tenloom_einsum::{ContractionTree, Equation};
use tenloom_kernels::Transform;
use tenloom_kernels::schedule::{Factor, Place, widened};
use tenloom_ops::{BinaryOp, Op, ReduceOp, UnaryOp};
use tenloom_runtime::Error;
use tenloom_tensor::DType;

use super::Builder;
use super::intermediates::Wishes;
use crate::{Failure, Outcome, unsupported};

/// The layout of a contraction's result.
#[derive(Clone, Copy)]
pub(super) enum Arrangement<'a> {
    /// These axes vary fastest, in this order, and the others as in row-major order.
    Order(&'a [usize]),
    /// Whichever costs least to write.
    Cheapest,
}

pub(super) fn plain(place: Place) -> Factor {
    Factor { place, transform: Transform::Identity, scale: None }
}

/// A tensor with a distinct label for each axis.
struct Labelled {
    factor: Factor,
    labels: Vec<usize>,
}

impl Labelled {
    /// Takes the diagonal of the axes that share a label.
    fn new(factor: Factor, labels: &[usize]) -> Outcome<Self> {
        let (mut distinct, mut shape) = (Vec::new(), Vec::new());
        let mut axis_of = |(&label, &extent)| {
            distinct.iter().position(|&seen| seen == label).unwrap_or_else(|| {
                distinct.push(label);
                shape.push(extent);
                shape.len() - 1
            })
        };
        let axes: Vec<_> = labels.iter().zip(factor.place.shape()).map(&mut axis_of).collect();
        Ok(Self {
            factor: Factor { place: factor.place.spread(&axes, &shape)?, ..factor },
            labels: distinct,
        })
    }

    fn place(&self) -> &Place {
        &self.factor.place
    }

    /// The view with these labels, which must include its own, of these extents.
    fn over(&self, labels: &[usize], shape: &[usize]) -> Outcome<Factor> {
        let axes: Vec<_> = self
            .labels
            .iter()
            .filter_map(|own| labels.iter().position(|label| label == own))
            .collect();
        Ok(Factor { place: self.place().spread(&axes, shape)?, ..self.factor })
    }

    fn slowest_first(&self) -> Vec<usize> {
        let mut axes: Vec<_> = (0..self.labels.len()).collect();
        axes.sort_by_key(|&axis| Reverse(self.place().layout().strides()[axis].unsigned_abs()));
        axes.into_iter().map(|axis| self.labels[axis]).collect()
    }
}

impl Builder {
    pub(super) fn contraction(
        &mut self,
        op: &Op,
        operands: Vec<Factor>,
        arrangement: Arrangement<'_>,
    ) -> Outcome<Place> {
        match op {
            Op::Einsum { equation } => self.einsum(equation, operands, arrangement),
            Op::DotGeneral { axes } => {
                let ranks = [0, 1].map(|side| operands[side].place.rank());
                let equation = axes.equation(ranks).ok_or_else(|| unsupported(op))?;
                self.einsum(&equation, operands, arrangement)
            }
            _ => Err(unsupported(op).into()),
        }
    }

    fn einsum(
        &mut self,
        equation: &Equation,
        operands: Vec<Factor>,
        arrangement: Arrangement<'_>,
    ) -> Outcome<Place> {
        let shapes: Vec<_> = operands.iter().map(|operand| operand.place.shape()).collect();
        let tree = ContractionTree::search(equation, &shapes).map_err(order_error)?;
        let extents =
            |labels: &[usize]| labels.iter().map(|&label| tree.sizes()[label]).collect::<Vec<_>>();
        let (dtype, shape) = (operands[0].place.dtype(), extents(equation.output()));
        if tree.sizes().contains(&0) {
            // There are no terms, so not even an operand's NaN may show.
            let zero = self.zero(dtype)?;
            return self.filled(dtype, &shape, &zero);
        }
        // Narrow dtypes are widened once, and rounded or wrapped at the end.
        let working = if tree.steps().is_empty() { dtype } else { widened(dtype) };
        let has_diagonal = tree.labels(operands.len() + tree.steps().len() - 1).len() < shape.len();
        let mut tensors = Vec::with_capacity(2 * operands.len());
        for (number, (operand, labels)) in operands.into_iter().zip(equation.inputs()).enumerate() {
            tensors.push(self.sum_down_to(
                Labelled::new(operand, labels)?,
                tree.labels(number),
                working,
            )?);
        }
        let (order, steps) = match arrangement {
            Arrangement::Order(order) => {
                (order, tree.steps().split_last().map_or(&[][..], |(_, earlier)| earlier))
            }
            Arrangement::Cheapest => (&[][..], tree.steps()),
        };
        let wishes = Wishes::of(&tree);
        for (number, step) in steps.iter().enumerate() {
            if let Some(label) = wishes.interleaving(number) {
                self.interleave(&mut tensors, [step.left, step.right], label)?;
            }
            let pair = [&tensors[step.left], &tensors[step.right]];
            let labels = wishes.order(number, [&pair[0].slowest_first(), &pair[1].slowest_first()]);
            let mut result =
                Labelled { factor: plain(self.scratch(working, &extents(&labels))?), labels };
            self.product(pair, &result, tree.sizes())?;
            if dtype == DType::Bool {
                // Counts of true terms would multiply up, and could wrap to zero.
                let truth = self.convert(result.place(), dtype)?;
                result.factor.place = self.convert(&truth, working)?;
            }
            tensors.push(result);
        }
        let (last, latest) = (tree.steps().get(steps.len()), &tensors[tensors.len() - 1]);
        if last.is_none() && !has_diagonal {
            return self.convert(&latest.over(equation.output(), &shape)?.place, dtype);
        }

        let output = self.scratch_in_order(working, &shape, order)?;
        if has_diagonal {
            let zero = self.zero(working)?;
            self.assign(&output, &zero)?;
        }
        let destination = Labelled::new(plain(output.clone()), equation.output())?;
        match last {
            Some(last) => self.product(
                [&tensors[last.left], &tensors[last.right]],
                &destination,
                tree.sizes(),
            )?,
            None => self.assign(
                destination.place(),
                &latest.over(&destination.labels, destination.place().shape())?.place,
            )?,
        }
        self.convert(&output, dtype)
    }

    /// Where `label` is fastest in the larger of a pair, makes it so in the smaller.
    fn interleave(
        &mut self,
        tensors: &mut [Labelled],
        mut pair: [usize; 2],
        label: usize,
    ) -> Outcome<()> {
        pair.sort_by_key(|&tensor| tensors[tensor].place().layout().len());
        let is_ready = |tensor: usize| tensors[tensor].slowest_first().last() == Some(&label);
        if is_ready(pair[1]) && !is_ready(pair[0]) {
            let smaller = &mut tensors[pair[0]];
            let axis = Vec::from_iter(smaller.labels.iter().position(|&own| own == label));
            let place = &mut smaller.factor.place;
            let copy = self.scratch_in_order(place.dtype(), place.shape(), &axis)?;
            self.assign(&copy, place)?;
            *place = copy;
        }
        Ok(())
    }

    /// Sums over the labels that are not `needed`, and converts.
    fn sum_down_to(
        &mut self,
        Labelled { mut factor, mut labels }: Labelled,
        needed: &[usize],
        dtype: DType,
    ) -> Outcome<Labelled> {
        let summed: Vec<_> =
            (0..labels.len()).filter(|&axis| !needed.contains(&labels[axis])).collect();
        labels.retain(|label| needed.contains(label));
        if !summed.is_empty() {
            let terms = self.as_read(&factor)?;
            factor = plain(self.reduce(ReduceOp::Sum, &terms, &summed, dtype)?);
        }
        Ok(Labelled {
            factor: Factor { place: self.convert(&factor.place, dtype)?, ..factor },
            labels,
        })
    }

    /// A factor's elements, conjugated or scaled if they are to be.
    fn as_read(&mut self, Factor { place, transform, scale }: &Factor) -> Outcome<Place> {
        match (transform, scale) {
            (Transform::Conjugate, _) => {
                self.map(&Op::Unary(UnaryOp::Conj), &[place], place.dtype())
            }
            (_, &Some(scale)) => {
                let scale = self.scalar(place.dtype(), scale)?.repeat_to(place.shape())?;
                self.map(&Op::Binary(BinaryOp::Mul), &[place, &scale], place.dtype())
            }
            _ => Ok(place.clone()),
        }
    }

    fn product(&mut self, [a, b]: [&Labelled; 2], d: &Labelled, sizes: &[usize]) -> Outcome<()> {
        let mut labels = d.labels.clone();
        for label in a.labels.iter().chain(&b.labels) {
            labels.extend((!labels.contains(label)).then_some(label));
        }
        let shape: Vec<_> = labels.iter().map(|&label| sizes[label]).collect();
        Ok(self.contract([a.over(&labels, &shape)?, b.over(&labels, &shape)?], d.place())?)
    }
}

fn order_error(error: tenloom_einsum::Error) -> Failure {
    Error::Backend(error.into()).into()
}
