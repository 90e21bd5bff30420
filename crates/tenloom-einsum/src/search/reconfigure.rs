//! Subtree reconfiguration: replacing a few connected steps at a time by their best order.

use std::cmp::Reverse;

use super::effort::Effort;
use super::exact;
use super::goal::{Candidate, Goal, bits_in_slice, log_total};
use super::graph::{Contraction, Graph, merged, size_of, steps_of};
use super::greedy::rank;
use crate::{Objective, Step};

/// A step that costs so many bits less than the whole is left alone.
const NEGLIGIBLE: f64 = 16.0;
const MOST_LEAVES: usize = 11;

/// Takes subtrees of more and more leaves, the costliest first, until the effort is spent.
pub(super) fn reconfigure(
    graph: &Graph,
    goal: Goal,
    start: Candidate,
    effort: &mut Effort<'_>,
) -> Candidate {
    let goal_within = match goal.objective {
        Objective::Size => {
            Goal { cap: goal.cap.min(start.size + 1e-9), objective: Objective::Cost, ..goal }
        }
        _ => goal,
    };
    let Contraction { labels, steps: children, .. } = Contraction::along(graph, &start.steps);
    let mut tree =
        Tree { bits: bits_in_slice(graph, &start.sliced), labels, children, goal: goal_within };
    let inner = graph.tensors.len()..tree.labels.len();
    let mut leaves = 6;
    while leaves <= MOST_LEAVES && effort.is_left() {
        let mut tops = Vec::from_iter(inner.clone().map(|top| (tree.cost(top), top)));
        let total = log_total(tops.iter().map(|top| top.0));
        tops.retain(|top| top.0 > total - NEGLIGIBLE);
        tops.sort_by_key(|top| Reverse(rank(top.0)));
        effort.spend(20 * graph.extent());
        let mut is_improved = false;
        for (_, top) in tops {
            is_improved |= effort.is_left() && tree.improve(top, leaves, effort);
        }
        leaves += usize::from(!is_improved);
    }
    let steps = steps_of(&tree.children, tree.labels.len() - 1);
    let sliced = start.sliced.clone();
    start.or_better(Candidate::of(graph, goal, &Contraction::along(graph, &steps), sliced))
}

struct Tree {
    bits: Vec<f64>,
    labels: Vec<Vec<usize>>,
    /// The two factors of each intermediate.
    children: Vec<Step>,
    goal: Goal,
}

impl Tree {
    fn step(&self, tensor: usize) -> Option<Step> {
        tensor.checked_sub(self.children.len() + 1).map(|step| self.children[step])
    }

    /// The cost of the step that makes a tensor.
    fn cost(&self, tensor: usize) -> f64 {
        self.step(tensor).map_or(f64::NEG_INFINITY, |Step { left, right }| {
            merged(&self.labels[left], &self.labels[right]).map(|(label, _)| self.bits[label]).sum()
        })
    }

    fn improve(&mut self, top: usize, most_leaves: usize, effort: &mut Effort<'_>) -> bool {
        // The subtree grows towards costly steps, and somewhat at random.
        let (mut leaves, mut inner) = (vec![top], Vec::new());
        while leaves.len() < most_leaves {
            let mut appeal = |leaf| rank(self.cost(leaf) + effort.random.between(0.0, 8.0));
            let Some(at) = (0..leaves.len()).max_by_key(|&at| appeal(leaves[at])) else { break };
            let Some(Step { left, right }) = self.step(leaves[at]) else { break };
            inner.push(std::mem::replace(&mut leaves[at], left));
            leaves.push(right);
        }
        let tensors = Vec::from_iter(leaves.iter().map(|&leaf| &self.labels[leaf][..]));
        let part = Graph::of_part(&self.bits, &tensors, &self.labels[top]);
        effort.spend(exact::work(leaves.len()) + 100 * part.extent());
        let terms = |&tensor: &usize| {
            let size = size_of(&self.bits, &self.labels[tensor]);
            [self.cost(tensor), size + self.goal.element_bits()]
        };
        let before = log_total(inner.iter().flat_map(terms));
        let better = exact::best_order(&part, self.goal).filter(|best| best.1 < before - 1e-9);
        let Some((steps, _)) = better else { return false };

        let names = super::graph::sorted_set(tensors.concat().into_iter());
        let better = Contraction::along(&part, &steps);
        // The last step makes `top`.
        let numbers = Vec::from_iter(leaves.iter().chain(inner.iter().rev()).copied());
        for (at, step) in (leaves.len()..).zip(steps) {
            self.labels[numbers[at]] =
                better.labels[at].iter().map(|&label| names[label]).collect();
            let number = numbers[at] - self.children.len() - 1;
            self.children[number] = Step { left: numbers[step.left], right: numbers[step.right] };
        }
        true
    }
}
