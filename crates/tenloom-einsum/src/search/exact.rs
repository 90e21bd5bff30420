//! The best order of a few tensors, by dynamic programming over their subsets. Outer products are tried too.

use super::goal::Goal;
use super::graph::Graph;
use crate::{Objective, Step};

pub(super) const MOST_TENSORS: usize = 18;

/// The work that so many tensors take.
pub(super) fn work(tensors: usize) -> usize {
    3_usize.pow(tensors as u32) + (40 << tensors)
}

/// The best order in which no intermediate is above the goal's cap, and the logarithm of its weighted cost.
/// There is none if the cap cannot be met, or if the costs are beyond `f64`.
pub(super) fn best_order(graph: &Graph, goal: Goal) -> Option<(Vec<Step>, f64)> {
    let subsets = Subsets::new(graph)?;
    let all = subsets.size.len() - 1;
    let seeks_size = goal.objective == Objective::Size;
    let cap = if seeks_size { subsets.least_size().min(goal.cap) } else { goal.cap };
    let per_element = goal.element_bits().exp2();
    // For each subset, its lowest cost, and one side of the split that has that.
    let (mut costs, mut splits) = (vec![0.0; all + 1], vec![0; all + 1]);
    let shrinkage = Vec::from_iter(subsets.inner.iter().map(|bits| (-bits).exp2()));
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let mut best = f64::INFINITY;
        if subsets.size[set] <= cap || set == all {
            let volume = (subsets.size[set] + subsets.inner[set]).exp2();
            for (a, b) in halves(set) {
                let cost = costs[a] + costs[b] + volume * shrinkage[a] * shrinkage[b];
                if cost < best {
                    (best, splits[set]) = (cost, a);
                }
            }
        }
        costs[set] = best + per_element * subsets.size[set].exp2();
    }
    costs[all].is_finite().then(|| {
        let mut steps = Vec::new();
        add_steps(all, &splits, &mut steps);
        (steps, costs[all].log2())
    })
}

/// Logarithms of sizes, indexed by the bit mask of a subset of the tensors.
struct Subsets {
    /// The size of the subset's contraction.
    size: Vec<f64>,
    /// The joint size of the labels that the contraction sums over.
    inner: Vec<f64>,
}

impl Subsets {
    fn new(graph: &Graph) -> Option<Self> {
        let (count, total) = (graph.tensors.len(), graph.bits.iter().sum::<f64>());
        if total > 1000.0 {
            return None;
        }
        // The output is one more tensor.
        let mut holders = vec![0; graph.bits.len()];
        for (tensor, labels) in graph.tensors.iter().chain([&graph.output]).enumerate() {
            labels.iter().for_each(|&label| holders[label] |= 1 << tensor);
        }
        let mut inner = vec![0.0; 2 << count];
        for (&set, bits) in holders.iter().zip(&graph.bits).filter(|&(&set, _)| set != 0) {
            inner[set] += bits;
        }
        for tensor in 0..=count {
            for pair in inner.chunks_exact_mut(2 << tensor) {
                let (without, with) = pair.split_at_mut(1 << tensor);
                with.iter_mut().zip(without).for_each(|(with, without)| *with += *without);
            }
        }
        let everything = inner.len() - 1;
        let size =
            (0..1 << count).map(|set| inner[everything] - inner[set] - inner[everything ^ set]);
        Some(Self { size: size.collect(), inner })
    }

    /// The least that the largest result of a step can be.
    fn least_size(&self) -> f64 {
        let mut least = vec![0.0_f64; self.size.len()];
        for set in (1..least.len()).filter(|set| !set.is_power_of_two()) {
            let below =
                halves(set).map(|(a, b)| least[a].max(least[b])).fold(f64::INFINITY, f64::min);
            least[set] = below.max(self.size[set]);
        }
        least[least.len() - 1] + 1e-9
    }
}

/// Each way to split a set in two, once.
fn halves(set: usize) -> impl Iterator<Item = (usize, usize)> {
    let rest = set & (set - 1);
    let next = move |other: &usize| Some((other - 1) & rest).filter(|&next| next != 0);
    std::iter::successors(Some(rest), next).map(move |other| (set ^ other, other))
}

/// Adds the steps that contract a set, and returns the number of its result.
fn add_steps(set: usize, splits: &[usize], steps: &mut Vec<Step>) -> usize {
    if set.is_power_of_two() {
        return set.ilog2() as usize;
    }
    let [left, right] = [splits[set], set ^ splits[set]].map(|half| add_steps(half, splits, steps));
    steps.push(Step { left, right });
    splits.len().ilog2() as usize + steps.len() - 1
}
