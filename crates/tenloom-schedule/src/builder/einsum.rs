//! Adding products, and an einsum as a tree of them in an order for the sizes at hand.

use std::cmp::Reverse;

use tenloom_einsum::{ContractionTree, Equation};
use tenloom_ops::ReduceOp;
use tenloom_tensor::DType;

use super::Builder;
use super::layouts::PreferredLayouts;
use crate::error::ensure;
use crate::{BufferView, Error, Factor, Product, Result, Step, Store, Work};

/// The layout of an einsum's result.
#[derive(Clone, Copy, Debug)]
pub enum ResultLayout<'a> {
    /// These axes vary fastest, in this order, and the others as in row-major order.
    Order(&'a [usize]),
    /// Whichever costs least to write.
    Cheapest,
}

/// A tensor with a distinct label for each axis.
struct Labelled {
    factor: Factor,
    labels: Vec<usize>,
}

impl Labelled {
    /// Takes the diagonal of the axes that share a label.
    fn new(mut factor: Factor, labels: &[usize]) -> Result<Self> {
        let (mut distinct, mut shape) = (Vec::new(), Vec::new());
        let mut axis_of = |(&label, &extent)| {
            distinct.iter().position(|&seen| seen == label).unwrap_or_else(|| {
                distinct.push(label);
                shape.push(extent);
                shape.len() - 1
            })
        };
        let axes = Vec::from_iter(labels.iter().zip(factor.view.shape()).map(&mut axis_of));
        factor.view = factor.view.spread(&axes, &shape)?;
        Ok(Self { factor, labels: distinct })
    }

    /// The factor with an axis for each of these labels, which must include its own.
    fn over(&self, labels: &[usize], tree: &ContractionTree) -> Result<Factor> {
        let axes = self.labels.iter().filter_map(|own| labels.iter().position(|it| it == own));
        let view = self.factor.view.spread(&Vec::from_iter(axes), &extents(labels, tree))?;
        Ok(Factor { view, prologue: self.factor.prologue.clone() })
    }

    fn slowest_first(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..self.labels.len());
        axes.sort_by_key(|&axis| Reverse(self.factor.view.strides()[axis].unsigned_abs()));
        axes.into_iter().map(|axis| self.labels[axis]).collect()
    }
}

fn extents(labels: &[usize], tree: &ContractionTree) -> Vec<usize> {
    labels.iter().map(|&label| tree.sizes()[label]).collect()
}

/// A pair as factors over the `kept` labels, followed by the pair's others.
fn factors_of(pair: [&Labelled; 2], kept: &[usize], tree: &ContractionTree) -> Result<[Factor; 2]> {
    let mut labels = kept.to_vec();
    for label in pair.iter().flat_map(|tensor| &tensor.labels) {
        labels.extend((!labels.contains(label)).then_some(label));
    }
    Ok([pair[0].over(&labels, tree)?, pair[1].over(&labels, tree)?])
}

fn search(equation: &Equation, operands: &[Factor]) -> Result<ContractionTree> {
    let shapes = Vec::from_iter(operands.iter().map(|operand| operand.view.shape()));
    Ok(ContractionTree::search(equation, &shapes)?)
}

impl Builder<'_> {
    /// Sums the products of two factors of one shape along their last axes. The output has the others.
    pub fn product(&mut self, factors: [Factor; 2], output: &BufferView) -> Result<()> {
        if factors[0].view.layout.is_empty() {
            let zero = self.zero(output.dtype)?;
            return self.assign(output, &zero);
        }
        self.add(product_step(factors, None, Store::Overwrite, output)?)
    }

    /// The step of a [product](Self::product) whose result is multiplied by a `scale` of rank 0, and may be added
    /// to the output. Gives `None` if the target has no code for that. The step is still to be [added](Self::add).
    pub fn updating_product(
        &self,
        factors: [Factor; 2],
        scale: Option<&BufferView>,
        store: Store,
        output: &BufferView,
    ) -> Result<Option<Step>> {
        let step = product_step(factors, scale, store, output)?;
        self.schedule.verify_step(&step)?;
        Ok(self.target.updates_in_product(&step).then_some(step))
    }

    /// An einsum of operands that all have one dtype.
    pub fn einsum(
        &mut self,
        equation: &Equation,
        operands: Vec<Factor>,
        layout: ResultLayout<'_>,
    ) -> Result<BufferView> {
        let tree = &search(equation, &operands)?;
        let has_stray_prologue = operands.len() == 1 && operands[0].prologue.is_some();
        ensure(!has_stray_prologue, "only a product applies a prologue")?;
        let (dtype, shape) = (operands[0].view.dtype, extents(equation.output(), tree));
        if tree.sizes().contains(&0) {
            // There are no terms, so not even an operand's NaN may show.
            let zero = self.zero(dtype)?;
            return self.filled(dtype, &shape, &zero);
        }
        // Narrow dtypes are widened once, and rounded or wrapped at the end.
        let working = if tree.steps().is_empty() { dtype } else { self.target.widened(dtype) };
        let has_diagonal = tree.labels(operands.len() + tree.steps().len() - 1).len() < shape.len();
        let mut tensors = Vec::with_capacity(2 * operands.len());
        for (number, (operand, labels)) in operands.into_iter().zip(equation.inputs()).enumerate() {
            let tensor = Labelled::new(operand, labels)?;
            let mut tensor = self.sum_own_labels(tensor, tree.labels(number), [dtype, working])?;
            if working != dtype && !self.target.multiplies_narrow_factors() {
                tensor.factor.view = self.widen(&tensor.factor.view)?;
            }
            tensors.push(tensor);
        }
        let (order, count) = match layout {
            ResultLayout::Order(order) => (order, tree.steps().len().saturating_sub(1)),
            ResultLayout::Cheapest => (&[][..], tree.steps().len()),
        };
        self.contract(tree, count, &mut tensors, [dtype, working])?;

        let (last, latest) = (tree.steps().get(count), &tensors[tensors.len() - 1]);
        if last.is_none() && !has_diagonal {
            return self.convert(&latest.over(equation.output(), tree)?.view, dtype);
        }
        let output = self.scratch_in_order(working, &shape, order)?;
        if has_diagonal {
            let zero = self.zero(working)?;
            self.assign(&output, &zero)?;
        }
        let diagonal = Labelled::new(output.clone().into(), equation.output())?;
        if let Some(last) = last {
            let pair = [&tensors[last.left], &tensors[last.right]];
            self.product(factors_of(pair, &diagonal.labels, tree)?, &diagonal.factor.view)?;
        } else {
            self.assign(&diagonal.factor.view, &latest.over(&diagonal.labels, tree)?.view)?;
        }
        self.convert(&output, dtype)
    }

    /// All of an einsum in `dtype` but its last product. The equation has at least two operands, none of them empty,
    /// and its output repeats no label.
    ///
    /// Gives the factors of that product, over the output's axes and then those that remain to be summed. With only
    /// two operands, no buffer of more than `most_elements` is made.
    pub fn einsum_but_last(
        &mut self,
        equation: &Equation,
        operands: Vec<Factor>,
        dtype: DType,
        most_elements: usize,
    ) -> Result<[Factor; 2]> {
        let tree = &search(equation, &operands)?;
        let (last, earlier) =
            tree.steps().split_last().ok_or(Error::Invalid("a product needs two factors"))?;
        let mut tensors = Vec::new();
        for (number, (operand, labels)) in operands.into_iter().zip(equation.inputs()).enumerate() {
            let (mut tensor, needed) = (Labelled::new(operand, labels)?, tree.labels(number));
            let elements = extents(needed, tree).into_iter().fold(1, usize::saturating_mul);
            if !earlier.is_empty() || elements <= most_elements {
                tensor = self.sum_own_labels(tensor, needed, [dtype; 2])?;
            }
            tensors.push(tensor);
        }
        self.contract(tree, earlier.len(), &mut tensors, [dtype; 2])?;
        factors_of([&tensors[last.left], &tensors[last.right]], equation.output(), tree)
    }

    /// Adds the first `count` steps of a tree, and their results to `tensors`. They compute in the `working` dtype.
    fn contract(
        &mut self,
        tree: &ContractionTree,
        count: usize,
        tensors: &mut Vec<Labelled>,
        [dtype, working]: [DType; 2],
    ) -> Result<()> {
        let preferred = PreferredLayouts::of(tree);
        for (number, step) in tree.steps()[..count].iter().enumerate() {
            if let Some(label) = preferred.interleaving(number) {
                self.interleave(tensors, [step.left, step.right], label)?;
            }
            let pair = [&tensors[step.left], &tensors[step.right]];
            let labels =
                preferred.order(number, [&pair[0].slowest_first(), &pair[1].slowest_first()]);
            let factor = self.scratch(working, &extents(&labels, tree))?.into();
            let mut result = Labelled { factor, labels };
            self.product(factors_of(pair, &result.labels, tree)?, &result.factor.view)?;
            if dtype == DType::Bool {
                // Counts of true terms would multiply up, and could wrap to zero.
                let truth = self.convert(&result.factor.view, dtype)?;
                result.factor.view = self.convert(&truth, working)?;
            }
            tensors.push(result);
        }
        Ok(())
    }

    /// Where `label` is fastest in the larger of a pair, makes it so in the smaller.
    fn interleave(
        &mut self,
        tensors: &mut [Labelled],
        mut pair: [usize; 2],
        label: usize,
    ) -> Result<()> {
        pair.sort_by_key(|&tensor| tensors[tensor].factor.view.layout.len());
        let is_ready = |tensor: usize| tensors[tensor].slowest_first().last() == Some(&label);
        if is_ready(pair[1]) && !is_ready(pair[0]) {
            let Labelled { factor: Factor { view, .. }, labels } = &mut tensors[pair[0]];
            let axis = Vec::from_iter(labels.iter().position(|&own| own == label));
            let copy = self.scratch_in_order(view.dtype, view.shape(), &axis)?;
            self.copy(view, &copy)?;
            *view = copy;
        }
        Ok(())
    }

    /// Sums over the labels that are not `needed`. The `dtypes` are those of the terms and of the sums.
    fn sum_own_labels(
        &mut self,
        mut tensor: Labelled,
        needed: &[usize],
        dtypes: [DType; 2],
    ) -> Result<Labelled> {
        let is_summed = |&axis: &usize| !needed.contains(&tensor.labels[axis]);
        let summed = Vec::from_iter((0..tensor.labels.len()).filter(is_summed));
        if !summed.is_empty() {
            tensor.factor =
                self.reduce_factor(ReduceOp::Sum, &tensor.factor, &summed, dtypes)?.into();
            tensor.labels.retain(|label| needed.contains(label));
        }
        Ok(tensor)
    }
}

fn product_step(
    [a, b]: [Factor; 2],
    scale: Option<&BufferView>,
    store: Store,
    output: &BufferView,
) -> Result<Step> {
    let output = output.spread(&Vec::from_iter(0..output.rank()), a.view.shape())?;
    let scale = scale.map(|scale| scale.repeat_to(output.shape())).transpose()?;
    Ok(Step {
        work: Work::Product(Product { prologues: [a.prologue, b.prologue], store }),
        inputs: [a.view, b.view].into_iter().chain(scale).collect(),
        outputs: vec![output],
    })
}
