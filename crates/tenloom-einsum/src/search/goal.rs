//! What the search is after, and how well an order meets that.

use super::graph::{Contraction, Graph, merged, size_of};
use crate::{EinsumOptions, Objective, Step};

#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub objective: Objective,
    /// The logarithm of the largest size that an intermediate may have.
    pub cap: f64,
    /// The logarithm of the smallest number of slices that is acceptable.
    pub least_slices: f64,
}

impl Goal {
    pub(super) fn of(options: &EinsumOptions) -> Self {
        // Half a unit of slack keeps rounding errors from deciding a comparison.
        let cap = options.max_size.map_or(f64::INFINITY, |size| (size as f64 + 0.5).log2());
        let least_slices = (options.part.count as f64 - 0.5).log2();
        Self { objective: options.objective, cap, least_slices }
    }

    pub(super) fn unsliced(self) -> Self {
        Self { cap: f64::INFINITY, least_slices: -1.0, ..self }
    }

    pub(super) fn may_slice(self) -> bool {
        self.cap.is_finite() || self.least_slices > 0.0
    }

    /// The logarithm of the multiply-adds that an element of an intermediate counts as.
    pub(super) fn element_bits(self) -> f64 {
        if self.objective == Objective::Time { 4.0 } else { f64::NEG_INFINITY }
    }
}

/// An order and its sliced labels, with logarithms of its measures.
#[derive(Clone)]
pub(super) struct Candidate {
    pub steps: Vec<Step>,
    pub sliced: Vec<usize>,
    pub cost: f64,
    pub size: f64,
    /// The cost with the objective's charge for elements.
    pub weighted: f64,
    objective: Objective,
}

impl Candidate {
    pub(super) fn of(graph: &Graph, goal: Goal, tree: &Contraction, sliced: Vec<usize>) -> Self {
        let (measures, slices) = (measure(graph, tree, &sliced), size_of(&graph.bits, &sliced));
        let repetitions = |step: &Measure| if step.repeats { slices } else { 0.0 };
        let costs = measures.iter().map(|step| step.cost + repetitions(step));
        let elements =
            measures.iter().map(|step| step.size + repetitions(step) + goal.element_bits());
        Self {
            steps: tree.steps.clone(),
            sliced,
            cost: log_total(costs.clone()),
            size: measures.iter().map(|step| step.size).fold(0.0, f64::max),
            weighted: log_total(costs.chain(elements)),
            objective: goal.objective,
        }
    }

    /// Lower is better.
    pub(super) fn rank(&self) -> [i64; 2] {
        let [size, weighted] = [self.size, self.weighted].map(|bits| (bits * 1e9).round() as i64);
        if self.objective == Objective::Size { [size, weighted] } else { [weighted, size] }
    }

    pub(super) fn or_better(self, other: Self) -> Self {
        if other.rank() < self.rank() { other } else { self }
    }
}

/// The logarithms of a step's cost and of its result's size, in one slice.
pub(super) struct Measure {
    pub cost: f64,
    pub size: f64,
    /// Whether it depends on the slice.
    pub repeats: bool,
}

pub(super) fn measure(graph: &Graph, tree: &Contraction, sliced: &[usize]) -> Vec<Measure> {
    let bits = bits_in_slice(graph, sliced);
    let is_cut = |labels: &Vec<usize>| labels.iter().any(|&label| bits[label] != graph.bits[label]);
    let mut repeats = Vec::from_iter(graph.tensors.iter().map(is_cut));
    let measure = |&Step { left, right }: &Step| {
        let involved = merged(&tree.labels[left], &tree.labels[right]);
        let measure = Measure {
            cost: involved.map(|(label, _)| bits[label]).sum(),
            size: size_of(&bits, &tree.labels[repeats.len()]),
            repeats: repeats[left] || repeats[right],
        };
        repeats.push(measure.repeats);
        measure
    };
    tree.steps.iter().map(measure).collect()
}

pub(super) fn bits_in_slice(graph: &Graph, sliced: &[usize]) -> Vec<f64> {
    let mut bits = graph.bits.clone();
    sliced.iter().for_each(|&label| bits[label] = 0.0);
    bits
}

/// The logarithm of the sum of numbers that are given by their logarithms. It is never below 0.
pub(crate) fn log_total(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = terms.clone().fold(0.0, f64::max);
    let notable = terms.map(|term| term - largest).filter(|&term| term > -60.0);
    largest + notable.map(f64::exp2).sum::<f64>().max(1.0).log2()
}
