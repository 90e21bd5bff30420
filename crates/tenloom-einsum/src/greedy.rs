//! Greedy order search: always contract the pair that looks best now.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};

use crate::tree::TreeBuilder;
use crate::{ContractionTree, Equation, Result, Step};

/// A tensor is compared with at most this many others per label, which keeps the search
/// near-linear when thousands of tensors share one.
const PARTNERS_PER_LABEL: usize = 16;

/// What makes a pair look good. Each is fooled by networks that another gets right.
#[derive(Clone, Copy)]
enum Heuristic {
    FreesMostMemory,
    ShrinksByLargestFactor,
    CostsLeast,
}

impl ContractionTree {
    /// The cheapest of a few greedy orders for operands of these shapes, within what the
    /// equation's [`groups`](Equation::groups) allow. The same input gives the same tree.
    pub fn greedy(equation: &Equation, shapes: &[&[usize]]) -> Result<Self> {
        let start = TreeBuilder::new(equation, shapes)?;
        let groups = all_groups(equation);
        let order = |heuristic| {
            let mut builder = start.clone();
            let mut tensors: Vec<usize> = (0..shapes.len()).collect();
            for group in &groups {
                let members: Vec<_> = group.iter().map(|&member| tensors[member]).collect();
                tensors.push(contract_all(&mut builder, &members, heuristic));
            }
            builder.tree
        };
        let first = order(Heuristic::FreesMostMemory);
        if groups.iter().all(|group| group.len() <= 2) {
            return Ok(first);
        }
        let others = [Heuristic::ShrinksByLargestFactor, Heuristic::CostsLeast].map(order);
        Ok(others.into_iter().fold(first, |best, t| if t.cost() < best.cost() { t } else { best }))
    }
}

/// The equation's groups, and a last one of all that they leave.
fn all_groups(equation: &Equation) -> Vec<Vec<usize>> {
    let mut groups = equation.groups().to_vec();
    let mut is_left = vec![true; equation.inputs().len() + groups.len()];
    groups.iter().flatten().for_each(|&member| is_left[member] = false);
    groups.push((0..is_left.len()).filter(|&member| is_left[member]).collect());
    groups
}

/// Contracts one or more tensors into one, and returns its number.
fn contract_all(builder: &mut TreeBuilder, members: &[usize], heuristic: Heuristic) -> usize {
    let parts = match *members {
        [only] => return only,
        [left, right] => return builder.contract(Step { left, right }),
        _ => Search::new(builder, heuristic).contract_connected(members),
    };
    // These share no label, so the outer products go smallest first.
    let entry = |builder: &TreeBuilder, tensor| Reverse((rank(builder.tree.size(tensor)), tensor));
    let mut smallest: BinaryHeap<_> = parts.into_iter().map(|part| entry(builder, part)).collect();
    loop {
        let Reverse((_, left)) = smallest.pop().expect("a group is never empty");
        let Some(Reverse((_, right))) = smallest.pop() else { return left };
        let product = builder.contract(Step { left, right });
        smallest.push(entry(builder, product));
    }
}

struct Search<'a> {
    builder: &'a mut TreeBuilder,
    heuristic: Heuristic,
    remaining: HashSet<usize>,
    /// Every `(label, tensor)` among the remaining tensors.
    holders: BTreeSet<(usize, usize)>,
    candidates: BinaryHeap<Reverse<Candidate>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    score: i64,
    cost: i64,
    left: usize,
    right: usize,
}

impl<'a> Search<'a> {
    fn new(builder: &'a mut TreeBuilder, heuristic: Heuristic) -> Self {
        let (remaining, holders, candidates) = Default::default();
        Self { builder, heuristic, remaining, holders, candidates }
    }

    /// Contracts tensors that share a label until none do, and returns what remains.
    fn contract_connected(mut self, members: &[usize]) -> HashSet<usize> {
        members.iter().for_each(|&tensor| self.add(tensor));
        while let Some(Reverse(Candidate { left, right, .. })) = self.candidates.pop() {
            if self.remaining.contains(&left) && self.remaining.contains(&right) {
                self.remove(left);
                self.remove(right);
                let product = self.builder.contract(Step { left, right });
                self.add(product);
            }
        }
        self.remaining
    }

    fn add(&mut self, tensor: usize) {
        let mut partners = Vec::new();
        for &label in self.builder.tree.labels(tensor) {
            let newest_first = self.holders.range((label, 0)..(label + 1, 0)).rev();
            partners.extend(newest_first.take(PARTNERS_PER_LABEL).map(|&(_, holder)| holder));
            self.holders.insert((label, tensor));
        }
        partners.sort_unstable();
        partners.dedup();
        for partner in partners {
            self.candidates.push(Reverse(self.candidate(partner, tensor)));
        }
        self.remaining.insert(tensor);
    }

    fn remove(&mut self, tensor: usize) {
        self.remaining.remove(&tensor);
        for &label in self.builder.tree.labels(tensor) {
            self.holders.remove(&(label, tensor));
        }
    }

    fn candidate(&self, left: usize, right: usize) -> Candidate {
        let (after, cost) = self.builder.preview(Step { left, right });
        let before = self.builder.tree.size(left) + self.builder.tree.size(right);
        let score = match self.heuristic {
            Heuristic::FreesMostMemory => after - before,
            Heuristic::ShrinksByLargestFactor => after / before,
            Heuristic::CostsLeast => cost,
        };
        Candidate { score: rank(score), cost: rank(cost), left, right }
    }
}

/// An integer that sorts as `x` does. NaN, which only overflowing or empty sizes give, goes last.
fn rank(x: f64) -> i64 {
    let magnitude = x.abs().to_bits() as i64;
    if x < 0.0 { -magnitude } else { magnitude }
}
