//! Greedy orders: always contract the pair that looks best now.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Contraction, Graph, log_sum, size_of};
use super::random::Random;

/// A tensor is compared with at most this many others per label, which keeps the search near-linear when
/// thousands of tensors share one.
const PARTNERS_PER_LABEL: usize = 16;
/// Partners are sought among this many of a label's tensors, since a long run of them may be contracted already.
const HOLDERS_SEARCHED: usize = 64 * PARTNERS_PER_LABEL;

/// What makes a pair look good. Each is fooled by networks that another gets right.
#[derive(Clone, Copy)]
pub(super) enum Heuristic {
    /// The memory that it frees counts `2^bias` times the memory that it takes.
    FreesMostMemory {
        bias: f64,
    },
    ShrinksByLargestFactor,
    CostsLeast,
}

impl Heuristic {
    pub(super) const PLAIN: [Self; 3] =
        [Self::FreesMostMemory { bias: 0.0 }, Self::ShrinksByLargestFactor, Self::CostsLeast];

    /// Lower is better. The measures are in bits.
    fn score(self, before: [f64; 2], after: f64, cost: f64) -> f64 {
        match self {
            Self::FreesMostMemory { bias } => {
                // The signed logarithm of the difference.
                let freed = log_sum(before[0], before[1]) + bias;
                let magnitude = after.max(freed) + (1.0 - (-(after - freed).abs()).exp2()).log2();
                (magnitude + 1.0).max(0.0).copysign(after - freed)
            }
            Self::ShrinksByLargestFactor => after - log_sum(before[0], before[1]),
            Self::CostsLeast => cost,
        }
    }
}

/// Each score is off by a random amount of up to `noise`.
pub(super) fn contract(
    graph: &Graph,
    heuristic: Heuristic,
    noise: f64,
    random: &mut Random,
) -> Contraction {
    let count = graph.tensors.len();
    let mut search = Search {
        bits: &graph.bits,
        tree: Contraction::new(graph),
        heuristic,
        noise,
        random,
        sizes: graph.tensors.iter().map(|labels| size_of(&graph.bits, labels)).collect(),
        is_left: vec![true; count],
        holders: graph.holders(),
        overlaps: vec![None; 2 * count],
        pairs: BinaryHeap::new(),
    };
    (0..count).for_each(|tensor| search.find_partner(tensor));
    while let Some(Reverse(Pair { older, newer, .. })) = search.pairs.pop() {
        match (search.is_left[older], search.is_left[newer]) {
            (true, true) => search.join(older, newer),
            (false, true) => search.find_partner(newer),
            _ => {}
        }
    }
    let (mut tree, is_left) = (search.tree, search.is_left);
    smallest_first(&mut tree, &graph.bits, (0..is_left.len()).filter(|&tensor| is_left[tensor]));
    tree
}

/// About what it takes to find and weigh a tree.
pub(super) fn work(graph: &Graph, tree: &Contraction) -> usize {
    let partners = (graph.extent() / graph.bits.len().max(1)).min(PARTNERS_PER_LABEL);
    tree.labels.iter().map(|labels| 400 + (40 + 20 * partners) * labels.len()).sum()
}

/// Contracts tensors into one, always the two smallest, and returns that.
pub(super) fn smallest_first(
    tree: &mut Contraction,
    bits: &[f64],
    tensors: impl Iterator<Item = usize>,
) -> Option<usize> {
    let entry = |tree: &Contraction, tensor: usize| {
        Reverse((rank(size_of(bits, &tree.labels[tensor])), tensor))
    };
    let mut smallest = BinaryHeap::from_iter(tensors.map(|tensor| entry(tree, tensor)));
    loop {
        let Reverse((_, left)) = smallest.pop()?;
        let Some(Reverse((_, right))) = smallest.pop() else { return Some(left) };
        let product = tree.contract(left, right);
        smallest.push(entry(tree, product));
    }
}

struct Search<'a> {
    bits: &'a [f64],
    tree: Contraction,
    heuristic: Heuristic,
    noise: f64,
    random: &'a mut Random,
    sizes: Vec<f64>,
    is_left: Vec<bool>,
    /// The tensors that have each label, ascending. Up to half may have been contracted already.
    holders: Vec<Vec<usize>>,
    /// Each tensor's overlap with the one that is looking for a partner.
    overlaps: Vec<Option<Overlap>>,
    /// Each tensor with its best partner among the older ones, which may be gone by now.
    pairs: BinaryHeap<Reverse<Pair>>,
}

/// The logarithm of the joint size of the labels that two tensors share, and of those among them that nothing else needs.
#[derive(Clone, Copy, Default)]
struct Overlap {
    shared: f64,
    summed: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    score: i64,
    cost: i64,
    older: usize,
    newer: usize,
}

impl Search<'_> {
    fn join(&mut self, older: usize, newer: usize) {
        let product = self.tree.contract(older, newer);
        (self.is_left[older], self.is_left[newer]) = (false, false);
        self.is_left.push(true);
        self.sizes.push(size_of(self.bits, &self.tree.labels[product]));
        for &label in &self.tree.labels[product] {
            let holders = &mut self.holders[label];
            if holders.len() >= 2 * self.tree.holder_count(label) {
                holders.retain(|&holder| self.is_left[holder]);
            }
            holders.push(product);
        }
        self.find_partner(product);
    }

    fn find_partner(&mut self, newer: usize) {
        let (mut partners, mut crowded) = (Vec::new(), Vec::new());
        for &label in &self.tree.labels[newer] {
            let (holders, count) = (&self.holders[label], self.tree.holder_count(label));
            let is_crowded = count > PARTNERS_PER_LABEL;
            crowded.extend(is_crowded.then_some(label));
            let older = holders[..holders.partition_point(|&holder| holder < newer)].iter().rev();
            let left = older.take(HOLDERS_SEARCHED).filter(|&&holder| self.is_left[holder]);
            for &partner in left.take(PARTNERS_PER_LABEL) {
                let overlap = self.overlaps[partner].get_or_insert_with(|| {
                    partners.push(partner);
                    Overlap::default()
                });
                overlap.shared += if is_crowded { 0.0 } else { self.bits[label] };
                overlap.summed += if count == 2 { self.bits[label] } else { 0.0 };
            }
        }
        let pair = |older: usize| {
            let Overlap { shared, summed } = self.overlaps[older].take().unwrap_or_default();
            let also_shared =
                crowded.iter().filter(|label| self.tree.labels[older].binary_search(label).is_ok());
            let before = [self.sizes[older], self.sizes[newer]];
            let also_shared: f64 = also_shared.map(|&label| self.bits[label]).sum();
            let cost = before[0] + before[1] - shared - also_shared;
            let noise = self.random.between(0.0, self.noise);
            let score = self.heuristic.score(before, cost - summed, cost) + noise;
            Pair { score: rank(score), cost: rank(cost), older, newer }
        };
        let best = partners.into_iter().map(pair).min();
        self.pairs.extend(best.map(Reverse));
    }
}

/// An integer that sorts as a number of bits does.
pub(super) fn rank(bits: f64) -> i64 {
    (bits * 1e9) as i64
}
