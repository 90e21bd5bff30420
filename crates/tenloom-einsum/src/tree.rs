//! An einsum broken into pairwise contractions.

use crate::{Equation, Path, Result};

/// One pairwise contraction, by the numbers of its two tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Step {
    pub left: usize,
    pub right: usize,
}

/// An order of pairwise contractions for an [`Equation`] at given sizes.
///
/// With `n` operands, tensor `i < n` is operand `i` and tensor `n + s` is the result of step `s`.
#[derive(Clone, Debug)]
pub struct ContractionTree {
    sizes: Vec<usize>,
    labels: Vec<Vec<usize>>,
    steps: Vec<Step>,
}

impl ContractionTree {
    /// The size of each label.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// The contractions, each after those that make its tensors.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The labels that a tensor has in common with later ones or the output, ascending.
    ///
    /// So an operand is taken to lose its repeated and broadcast axes, and to be summed over the
    /// labels that it alone has, before it meets another.
    ///
    /// # Panics
    ///
    /// If the tree has no such tensor.
    pub fn labels(&self, tensor: usize) -> &[usize] {
        &self.labels[tensor]
    }

    /// The number of multiply-adds: the sum over steps of the product of all their labels' sizes.
    pub fn cost(&self) -> f64 {
        let cost =
            |step: &Step| self.volume(union(self.labels(step.left), self.labels(step.right)));
        self.steps.iter().map(cost).fold(0.0, |total, cost| total + cost)
    }

    /// The number of elements in the largest result of a step.
    pub fn largest_intermediate(&self) -> f64 {
        (self.operand_count()..self.labels.len()).map(|t| self.size(t)).fold(0.0, f64::max)
    }

    /// The order in opt_einsum's notation.
    pub fn path(&self) -> Path {
        let mut remaining: Vec<usize> = (0..self.operand_count()).collect();
        Path::new(self.steps.iter().zip(self.operand_count()..).map(|(step, result)| {
            // Results join in ascending order, so the list stays sorted.
            let mut pair = [step.left, step.right].map(|t| remaining.partition_point(|&r| r < t));
            pair.sort_unstable();
            remaining.remove(pair[1]);
            remaining.remove(pair[0]);
            remaining.push(result);
            pair
        }))
    }

    fn operand_count(&self) -> usize {
        self.labels.len() - self.steps.len()
    }

    pub(crate) fn size(&self, tensor: usize) -> f64 {
        self.volume(self.labels[tensor].iter().copied())
    }

    fn volume(&self, labels: impl Iterator<Item = usize>) -> f64 {
        labels.map(|label| self.sizes[label] as f64).product()
    }
}

/// A tree under construction, which knows what each label is still needed for.
#[derive(Clone)]
pub(crate) struct TreeBuilder {
    pub tree: ContractionTree,
    /// For each label, how many uncontracted tensors have it. The output counts as one.
    holders: Vec<usize>,
}

impl TreeBuilder {
    pub(crate) fn new(equation: &Equation, shapes: &[&[usize]]) -> Result<Self> {
        let sizes = equation.sizes(shapes)?;
        let mut labels = Vec::with_capacity(2 * shapes.len());
        for (term, &shape) in equation.inputs().iter().zip(shapes) {
            let unbroadcast =
                term.iter().zip(shape).filter(|&(&label, &size)| sizes[label] == size);
            labels.push(sorted_set(unbroadcast.map(|(&label, _)| label)));
        }
        let mut holders = vec![0; sizes.len()];
        for &label in labels.iter().flatten().chain(&sorted_set(equation.output().iter().copied()))
        {
            holders[label] += 1;
        }
        for operand in &mut labels {
            operand.retain(|&label| holders[label] > 1);
        }
        Ok(Self { tree: ContractionTree { sizes, labels, steps: Vec::new() }, holders })
    }

    /// The size of the result of contracting two tensors, and the cost of doing so.
    pub(crate) fn preview(&self, step: Step) -> (f64, f64) {
        let all = union(self.tree.labels(step.left), self.tree.labels(step.right));
        (self.tree.volume(self.surviving(step)), self.tree.volume(all))
    }

    /// Adds a step and returns the number of its result.
    pub(crate) fn contract(&mut self, step: Step) -> usize {
        let labels = sorted_set(self.surviving(step));
        for &label in self.tree.labels[step.left].iter().chain(&self.tree.labels[step.right]) {
            self.holders[label] -= 1;
        }
        for &label in &labels {
            self.holders[label] += 1;
        }
        self.tree.steps.push(step);
        self.tree.labels.push(labels);
        self.tree.labels.len() - 1
    }

    fn surviving(&self, step: Step) -> impl Iterator<Item = usize> {
        let (left, right) = (self.tree.labels(step.left), self.tree.labels(step.right));
        let in_both = |label: usize| contains(left, label) && contains(right, label);
        union(left, right).filter(move |&label| self.holders[label] > 2 || !in_both(label))
    }
}

fn sorted_set(labels: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut labels: Vec<_> = labels.collect();
    labels.sort_unstable();
    labels.dedup();
    labels
}

fn contains(sorted: &[usize], label: usize) -> bool {
    sorted.binary_search(&label).is_ok()
}

fn union<'a>(left: &'a [usize], right: &'a [usize]) -> impl Iterator<Item = usize> {
    left.iter().chain(right.iter().filter(|&&label| !contains(left, label))).copied()
}
