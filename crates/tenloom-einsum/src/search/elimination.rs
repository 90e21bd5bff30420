//! Orders from heuristics for treewidth: sum over one label at a time, contracting all tensors that have it.
//!
//! They suit graphical models and circuits of diagonal gates, in which many tensors share each label.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::effort::Effort;
use super::graph::{Contraction, Graph, ones};
use super::greedy::{self, Heuristic, rank};

/// Labels' neighbours are kept as a square matrix of bits.
const MOST_LABELS: usize = 4096;

/// Which label goes next.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The one that joins the fewest pairs of labels for the first time.
    LeastFill,
    /// The one that leaves the smallest tensor.
    LeastDegree,
}

/// Each label's score is off by a random amount of up to `noise`. There is no order if the effort runs out.
pub(super) fn contract(
    graph: &Graph,
    rule: Rule,
    noise: f64,
    effort: &mut Effort<'_>,
) -> Option<Contraction> {
    let order =
        (graph.bits.len() <= MOST_LABELS).then(|| label_order(graph, rule, noise, effort))??;
    let mut positions = vec![order.len(); graph.bits.len()];
    order.iter().enumerate().for_each(|(position, &label)| positions[label] = position);
    let first_bucket = |labels: &[usize]| {
        labels.iter().map(|&label| positions[label]).fold(order.len(), usize::min)
    };

    // A tensor waits for the first of its labels to go. The last bucket has those with none.
    let (mut tree, mut buckets) = (Contraction::new(graph), vec![Vec::new(); order.len() + 1]);
    for (tensor, labels) in graph.tensors.iter().enumerate() {
        buckets[first_bucket(labels)].push(tensor);
    }
    for bucket in 0..buckets.len() {
        let members = std::mem::take(&mut buckets[bucket]);
        let product = if members.len() > 2 {
            let part = tree.part(&graph.bits, &members);
            let steps =
                greedy::contract(&part, Heuristic::CostsLeast, 0.0, &mut effort.random).steps;
            effort.spend(200 * part.extent());
            Some(tree.follow(&members, &steps))
        } else {
            greedy::smallest_first(&mut tree, &graph.bits, members.into_iter())
        };
        if let Some(product) = product {
            buckets[first_bucket(&tree.labels[product])].push(product);
        }
    }
    Some(tree)
}

fn label_order(
    graph: &Graph,
    rule: Rule,
    noise: f64,
    effort: &mut Effort<'_>,
) -> Option<Vec<usize>> {
    let mut neighbours = Neighbours::new(graph);
    let offsets = Vec::from_iter(graph.bits.iter().map(|_| effort.random.between(0.0, noise)));
    let score = |neighbours: &Neighbours, label: usize, effort: &mut Effort<'_>| {
        let (mut score, mut work) = (offsets[label], 20);
        for other in neighbours.of(label) {
            let (added, steps) = match rule {
                Rule::LeastFill => (neighbours.fill_in(other, label) as f64, 2 * neighbours.words),
                Rule::LeastDegree => (graph.bits[other], 2),
            };
            (score, work) = (score + added, work + steps);
        }
        effort.spend(work);
        rank(score)
    };
    // Output labels have no score, and nor have those that are gone.
    let mut scores = vec![None; graph.bits.len()];
    let (mut lowest, mut order) = (BinaryHeap::new(), Vec::new());
    for label in (0..scores.len()).filter(|label| graph.output.binary_search(label).is_err()) {
        lowest.push(Reverse((*scores[label].insert(score(&neighbours, label, effort)), label)));
    }
    while let Some(Reverse((known, label))) = lowest.pop() {
        if scores[label].take_if(|current| *current == known).is_none() {
            continue;
        }
        order.push(label);
        for other in neighbours.eliminate(label) {
            if let Some(current) = &mut scores[other] {
                *current = score(&neighbours, other, effort);
                lowest.push(Reverse((*current, other)));
            }
        }
        if !effort.is_left() {
            return None;
        }
    }
    Some(order)
}

/// For each label, the set of those that share a tensor with it, itself included.
struct Neighbours {
    words: usize,
    rows: Vec<u64>,
}

impl Neighbours {
    fn new(graph: &Graph) -> Self {
        let words = graph.bits.len().div_ceil(64);
        let mut rows = vec![0; graph.bits.len() * words];
        for labels in graph.tensors.iter().chain([&graph.output]) {
            for &label in labels {
                let row = &mut rows[label * words..][..words];
                labels.iter().for_each(|&other| row[other / 64] |= 1 << (other % 64));
            }
        }
        Self { words, rows }
    }

    fn row(&self, label: usize) -> &[u64] {
        &self.rows[label * self.words..][..self.words]
    }

    fn of(&self, label: usize) -> impl Iterator<Item = usize> {
        let words = self.row(label).iter().enumerate();
        words.flat_map(|(at, &word)| ones(word).map(move |bit| 64 * at + bit))
    }

    /// The number of neighbours of `label` that are not neighbours of `other`.
    fn fill_in(&self, other: usize, label: usize) -> u32 {
        let words = self.row(label).iter().zip(self.row(other));
        words.map(|(own, known)| (own & !known).count_ones()).sum()
    }

    /// Removes a label and joins its neighbours, which it returns.
    fn eliminate(&mut self, label: usize) -> Vec<usize> {
        let (neighbours, row) = (Vec::from_iter(self.of(label)), self.row(label).to_vec());
        for &other in &neighbours {
            let own = &mut self.rows[other * self.words..][..self.words];
            own.iter_mut().zip(&row).for_each(|(own, new)| *own |= new);
            own[label / 64] &= !(1 << (label % 64));
        }
        neighbours
    }
}
