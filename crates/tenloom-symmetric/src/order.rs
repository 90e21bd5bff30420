//! The order of a contraction, by what its blocks cost.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::flows::{Flow, Flows, Sizes};
use crate::{Charge, Leg};

/// Every order of this many tensors is tried. Of more, pairs are first chosen greedily until so many are left.
const EXHAUSTIVE: usize = 6;
/// Reading or writing an element, with its copy, takes as long as so many multiply-adds.
const COST_OF_MOVE: f64 = 8.0;

/// A tensor without its data.
pub(crate) struct Outline<'a> {
    pub labels: &'a [usize],
    pub legs: &'a [Leg],
    pub charge: &'a Charge,
}

/// Pairs to contract. With `n` tensors, `n + i` stands for the result of pair `i`. `zero` gives the group.
pub(crate) fn cheapest_order(tensors: &[Outline<'_>], zero: &Charge) -> Vec<[usize; 2]> {
    if tensors.len() == 2 {
        return vec![[0, 1]];
    }
    let (legs, pairs, sizes) = Default::default();
    let mut search = Search { flows: Flows::new(zero), legs, count: tensors.len(), pairs, sizes };
    let mut left = Vec::from_iter(tensors.iter().map(|tensor| search.node(tensor)).enumerate());
    while left.len() > EXHAUSTIVE {
        let [i, j] = search.most_shrinking(&left);
        let [(second, b), (first, a)] = [left.swap_remove(j), left.swap_remove(i)];
        left.push((search.record([first, second]), search.product(&a, &b)));
    }
    let splits = search.best_splits(&left);
    search.record_subset(splits.len() - 1, &splits, &left);
    search.pairs
}

struct Search<'a> {
    flows: Flows,
    /// Those of all tensors.
    legs: Vec<&'a Leg>,
    count: usize,
    pairs: Vec<[usize; 2]>,
    /// Keyed by the numbers of some legs, and `None` if those have too many charges.
    sizes: FxHashMap<LegSet, Option<Rc<Sizes>>>,
}

type LegSet = SmallVec<[usize; 8]>;

/// A tensor, or the contraction of some.
#[derive(Default)]
struct Node {
    /// The label of each leg, and its number in the search.
    legs: SmallVec<[[usize; 2]; 8]>,
    charge: Flow,
}

impl Node {
    /// The legs that the other node contracts, or those that it leaves free.
    fn legs_beside(&self, other: &Self, are_shared: bool) -> impl Iterator<Item = [usize; 2]> {
        self.legs
            .iter()
            .copied()
            .filter(move |[label, _]| other.legs.iter().any(|leg| leg[0] == *label) == are_shared)
    }
}

/// What a pairwise contraction touches.
#[derive(Default)]
struct Work {
    multiply_adds: f64,
    read: f64,
    written: f64,
}

impl<'a> Search<'a> {
    fn node(&mut self, tensor: &Outline<'a>) -> Node {
        let legs =
            tensor.labels.iter().zip(self.legs.len()..).map(|(&label, leg)| [label, leg]).collect();
        self.legs.extend(tensor.legs);
        Node { legs, charge: self.flows.of(tensor.charge) }
    }

    fn product(&self, a: &Node, b: &Node) -> Node {
        let legs = a.legs_beside(b, false).chain(b.legs_beside(a, false)).collect();
        Node { legs, charge: self.flows.sum(a.charge, b.charge) }
    }

    fn record(&mut self, pair: [usize; 2]) -> usize {
        self.pairs.push(pair);
        self.count + self.pairs.len() - 1
    }

    /// The legs of many sectors come first. They cost the most, and sets that start alike share that work.
    fn sizes(&mut self, legs: impl Iterator<Item = [usize; 2]>) -> Option<Rc<Sizes>> {
        let mut legs = LegSet::from_iter(legs.map(|[_, leg]| leg));
        legs.sort_unstable_by_key(|&leg| (Reverse(self.legs[leg].sectors().len()), leg));
        self.sizes_in_order(&legs)
    }

    fn sizes_in_order(&mut self, legs: &[usize]) -> Option<Rc<Sizes>> {
        if let Some(known) = self.sizes.get(legs) {
            return known.clone();
        }
        let sizes = match legs.split_last() {
            None => Some(Sizes::from_iter([(Flow::default(), 1.0)])),
            Some((&last, others)) => {
                self.sizes_in_order(others).and_then(|it| self.flows.extended(&it, self.legs[last]))
            }
        };
        self.sizes.entry(legs.into()).or_insert(sizes.map(Rc::new)).clone()
    }

    /// There is one matrix product for each charge that can pass between the two.
    fn work(&mut self, a: &Node, b: &Node) -> Option<Work> {
        let (rows, columns) =
            (self.sizes(a.legs_beside(b, false))?, self.sizes(b.legs_beside(a, false))?);
        let (inner, mut work) = (self.sizes(a.legs_beside(b, true))?, Work::default());
        let size = |sizes: &Sizes, flow| sizes.get(&flow).copied().unwrap_or(0.0);
        for (&passed, k) in inner.iter() {
            let m = size(&rows, self.flows.difference(a.charge, passed));
            let n = size(&columns, self.flows.sum(b.charge, passed));
            work.multiply_adds += m * k * n;
            work.read += m * k + k * n;
            work.written += m * n;
        }
        Some(work)
    }

    /// The positions of the neighbours whose result is the smallest beside their own sizes, ascending.
    fn most_shrinking(&mut self, tensors: &[(usize, Node)]) -> [usize; 2] {
        let (mut holders, mut best) = (FxHashMap::default(), (f64::INFINITY, [0, 1]));
        for (j, (_, b)) in tensors.iter().enumerate() {
            for i in b.legs.iter().filter_map(|&[label, _]| holders.insert(label, j)) {
                let growth = self.work(&tensors[i].1, b).map(|work| work.written - work.read);
                if let Some(growth) = growth.filter(|&growth| growth < best.0) {
                    best = (growth, [i, j]);
                }
            }
        }
        best.1
    }

    /// For each subset of the tensors, as a mask, the part of it to contract apart from the rest.
    fn best_splits(&mut self, tensors: &[(usize, Node)]) -> Vec<usize> {
        let mut nodes = vec![Node::default()];
        for (_, tensor) in tensors {
            nodes.extend(Vec::from_iter(nodes.iter().map(|others| self.product(others, tensor))));
        }
        // No subset that costs more than some whole order can be part of the best.
        let (bound, mut costs, mut splits) =
            (self.greedy_cost(&nodes), vec![0.0; nodes.len()], vec![0; nodes.len()]);
        for set in (1..nodes.len()).filter(|set| !set.is_power_of_two()) {
            let parts = (1..set).filter(|&part| part & set == part && part < set ^ part);
            let with_cost = |part: usize| match costs[part] + costs[set ^ part] {
                before if before > bound => (f64::INFINITY, part),
                before => (before + self.cost(&nodes[part], &nodes[set ^ part]), part),
            };
            let best = parts.map(with_cost).min_by(|x, y| x.0.total_cmp(&y.0));
            (costs[set], splits[set]) = best.unwrap_or_default();
        }
        splits
    }

    /// The cost of always taking the cheapest step. `nodes` has each subset.
    fn greedy_cost(&mut self, nodes: &[Node]) -> f64 {
        let (mut sets, mut total) =
            (Vec::from_iter((0..nodes.len().ilog2()).map(|i| 1_usize << i)), 0.0);
        while let Some((cost, [i, j])) = (1..sets.len())
            .flat_map(|j| (0..j).map(move |i| [i, j]))
            .map(|pair| (self.cost(&nodes[sets[pair[0]]], &nodes[sets[pair[1]]]), pair))
            .min_by(|x, y| x.0.total_cmp(&y.0))
        {
            sets[i] |= sets.swap_remove(j);
            total += cost;
        }
        total
    }

    fn cost(&mut self, a: &Node, b: &Node) -> f64 {
        self.work(a, b)
            .map_or(f64::INFINITY, |it| it.multiply_adds + COST_OF_MOVE * (it.read + it.written))
    }

    fn record_subset(&mut self, set: usize, splits: &[usize], tensors: &[(usize, Node)]) -> usize {
        if set.is_power_of_two() {
            return tensors[set.ilog2() as usize].0;
        }
        let pair =
            [splits[set], set ^ splits[set]].map(|it| self.record_subset(it, splits, tensors));
        self.record(pair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Direction, ToCharge, U1};

    #[test]
    fn a_long_leg_of_small_sectors_is_cheap() {
        let leg = |sizes: &[usize]| {
            Leg::new(Direction::Out, (0..).map(U1).zip(sizes.iter().copied())).unwrap()
        };
        // Dense, the first index is the longer, so the last two matrices would go first. But little of it has a partner.
        let (sparse, middle, full) = (leg(&[2; 100]), leg(&[50]), leg(&[100]));
        let zero = U1(0).to_charge();
        let chain = |first: &Leg| {
            let legs = [
                first.clone(),
                middle.dual(),
                middle.clone(),
                middle.dual(),
                middle.clone(),
                full.dual(),
            ];
            let matrices = [0, 1, 1, 2, 2, 3].chunks(2).zip(legs.chunks(2));
            let matrices = matrices.map(|(labels, legs)| Outline { labels, legs, charge: &zero });
            cheapest_order(&Vec::from_iter(matrices), &zero)
        };
        assert_eq!(chain(&sparse), [[0, 1], [3, 2]]);
        assert_eq!(chain(&leg(&[200])), [[1, 2], [0, 3]]);
    }
}
