//! An einsum broken into pairwise contractions.

use std::sync::Arc;

use crate::search::{self, Callback, Graph, log_total, merged, sorted_set};
use crate::{Equation, Error, Label, Path, Result};

/// One pairwise contraction, by the numbers of its two tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Step {
    pub left: usize,
    pub right: usize,
}

/// Which steps of a tree to [walk](ContractionTree::walk).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steps {
    /// Every step.
    All,
    /// The steps that depend on no sliced label, and so are done once.
    Once,
    /// The steps that are done again for each slice.
    PerSlice,
}

/// An order of pairwise contractions for an [`Equation`] at given sizes, with the labels that it slices.
///
/// With `n` operands, tensor `i < n` is operand `i` and tensor `n + s` is the result of step `s`. A *slice* fixes
/// each sliced label at one value. The steps that depend on it are done for every slice, and the others once.
#[derive(Clone, Debug)]
pub struct ContractionTree {
    sizes: Vec<usize>,
    names: Arc<[Label]>,
    labels: Vec<Vec<usize>>,
    /// For each operand, the labels that it alone has.
    own_labels: Vec<Vec<usize>>,
    steps: Vec<Step>,
    sliced: Vec<usize>,
    /// Whether each tensor has a sliced label, or is made from one that has.
    depends_on_slice: Vec<bool>,
}

impl ContractionTree {
    /// Searches for an order for operands of these shapes, as the equation's [options](Equation::options) say and
    /// within what its [groups](Equation::groups) allow.
    pub fn search(equation: &Equation, shapes: &[&[usize]]) -> Result<Self> {
        Self::new(equation, shapes, None)
    }

    pub(crate) fn new(
        equation: &Equation,
        shapes: &[&[usize]],
        callback: Option<Callback<'_>>,
    ) -> Result<Self> {
        let (sizes, options) = (equation.sizes(shapes)?, equation.options());
        let pairs = equation.groups().iter().filter(|group| group.len() == 2).count();
        let is_fixed = pairs + 1 == shapes.len() || shapes.len() < 3;
        if options.time.is_some() && options.part.count > 1 && !is_fixed {
            return Err(Error::TimedPart);
        }
        let unbroadcast = |(term, shape): (&Vec<usize>, &&[usize])| {
            let kept = term.iter().zip(*shape).filter(|&(&label, &size)| sizes[label] == size);
            sorted_set(kept.map(|(&label, _)| label))
        };
        let mut own_labels = Vec::from_iter(equation.inputs().iter().zip(shapes).map(unbroadcast));
        let graph =
            Graph::new(&sizes, own_labels.clone(), sorted_set(equation.output().iter().copied()));
        for (own, joining) in own_labels.iter_mut().zip(&graph.tensors) {
            own.retain(|label| joining.binary_search(label).is_err());
        }
        let (search::Contraction { labels, steps, .. }, mut sliced) =
            search::search(&graph, equation, callback);
        sliced.sort_unstable();
        let is_cut =
            |labels: &Vec<usize>| labels.iter().any(|label| sliced.binary_search(label).is_ok());
        let mut depends_on_slice = Vec::from_iter(graph.tensors.iter().map(is_cut));
        for step in &steps {
            depends_on_slice.push(depends_on_slice[step.left] || depends_on_slice[step.right]);
        }
        let names = equation.names.clone();
        Ok(Self { sizes, names, labels, own_labels, steps, sliced, depends_on_slice })
    }

    /// The size of each label.
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    /// What the user called each label.
    pub fn names(&self) -> &[Label] {
        &self.names
    }

    /// The contractions, each after those that make its tensors.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The result and the two factors of each chosen step, as numbers of tensors.
    ///
    /// A step comes after those that make its factors. Reversed, the walk goes down from the [root](Self::root).
    pub fn walk(&self, which: Steps) -> impl DoubleEndedIterator<Item = (usize, [usize; 2])> {
        let steps = (self.operand_count()..self.root() + 1).zip(&self.steps);
        let is_chosen = move |result: usize| {
            which == Steps::All || self.depends_on_slice(result) == (which == Steps::PerSlice)
        };
        steps.filter_map(move |(result, step)| {
            is_chosen(result).then_some((result, [step.left, step.right]))
        })
    }

    /// The number of the last tensor, which is the only operand if there are no steps.
    pub fn root(&self) -> usize {
        self.labels.len() - 1
    }

    /// The sliced labels, ascending.
    pub fn sliced(&self) -> &[usize] {
        &self.sliced
    }

    /// The number of operands.
    pub fn operand_count(&self) -> usize {
        self.own_labels.len()
    }

    /// The labels that a tensor has in common with later ones or the output, ascending, sliced ones included.
    ///
    /// So an operand is taken to lose its repeated and broadcast axes, and to be summed over the
    /// labels that it alone has, before it meets another.
    ///
    /// # Panics
    ///
    /// If the tree has no such tensor. So do the other methods that take a tensor or a step.
    pub fn labels(&self, tensor: usize) -> &[usize] {
        &self.labels[tensor]
    }

    /// Whether a tensor has a sliced label, or is made from one that has.
    pub fn depends_on_slice(&self, tensor: usize) -> bool {
        self.depends_on_slice[tensor]
    }

    /// The logarithm of the number of multiply-adds: of the sum over steps of the product of all their labels'
    /// sizes. It is finite where that number is beyond `f64`, and 0 if there are no steps.
    pub fn log2_cost(&self) -> f64 {
        let costs = Vec::from_iter((0..self.steps.len()).map(|step| self.log2_cost_of(step)));
        log_total(costs.into_iter())
    }

    /// The logarithm of the cost of one step, in all the slices that it is done for.
    pub fn log2_cost_of(&self, step: usize) -> f64 {
        let Step { left, right } = self.steps[step];
        let own =
            [left, right].into_iter().filter_map(|tensor| self.own_labels.get(tensor)).flatten();
        let labels =
            merged(self.labels(left), self.labels(right)).map(|label| label.0).chain(own.copied());
        let repeats = self.depends_on_slice(self.operand_count() + step);
        self.log2_volume_in_slice(labels) + if repeats { self.log2_slices() } else { 0.0 }
    }

    /// The logarithm of the number of elements in the largest result of a step, in one slice.
    pub fn log2_size(&self) -> f64 {
        let first = self.operand_count().min(self.root());
        (first..self.labels.len()).map(|tensor| self.log2_size_of(tensor)).fold(0.0, f64::max)
    }

    /// The logarithm of the number of elements of one tensor, in one slice.
    pub fn log2_size_of(&self, tensor: usize) -> f64 {
        self.log2_volume_in_slice(self.labels(tensor).iter().copied())
    }

    /// The logarithm of the number of slices.
    pub fn log2_slices(&self) -> f64 {
        self.sliced.iter().fold(0.0, |bits, &label| bits + (self.sizes[label] as f64).log2())
    }

    /// Fails if the result or the tensors of some step, at `element_bytes` an element, take more than `available` bytes.
    pub fn check_fit(&self, element_bytes: usize, available: usize) -> Result<()> {
        let bits = |&label: &usize| (self.sizes[label] as f64).log2();
        let result: f64 = self.labels(self.root()).iter().map(bits).sum();
        if result.exp2() * element_bytes as f64 > available as f64 && !self.sizes.contains(&0) {
            return Err(Error::ResultTooLarge { log2_size: result.ceil() as u64, available });
        }
        let needs = self.walk(Steps::All).map(|(result, [left, right])| {
            let made =
                [left, right, result].into_iter().filter(|&tensor| tensor >= self.operand_count());
            log_total(made.map(|tensor| self.log2_size_of(tensor)))
        });
        let needed = (needs.fold(0.0, f64::max).exp2() * element_bytes as f64).round();
        if needed <= available as f64 || self.sizes.contains(&0) {
            return Ok(());
        }
        let log2_fitting = (available / element_bytes.max(1) / 16).max(1).ilog2();
        Err(Error::TooLarge { log2_size: self.log2_size().ceil() as u64, available, log2_fitting })
    }

    /// The order in opt_einsum's notation, with the sliced labels.
    pub fn path(&self) -> Path {
        let mut remaining: Vec<usize> = (0..self.operand_count()).collect();
        let path = Path::new(self.walk(Steps::All).map(|(result, factors)| {
            // Results join in ascending order, so the list stays sorted.
            let mut pair = factors.map(|t| remaining.partition_point(|&r| r < t));
            pair.sort_unstable();
            remaining.remove(pair[1]);
            remaining.remove(pair[0]);
            remaining.push(result);
            pair
        }));
        path.with_sliced(self.sliced.iter().map(|&label| self.names[label].text()))
    }

    fn log2_volume_in_slice(&self, labels: impl Iterator<Item = usize>) -> f64 {
        let free = labels.filter(|label| self.sliced.binary_search(label).is_err());
        free.fold(0.0, |bits, label| bits + (self.sizes[label] as f64).log2())
    }
}
