//! Orders in which one tensor absorbs the others, one by one.
//!
//! On a lattice that sweeps row by row. Greedy search grows many patches there, whose borders are far longer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Contraction, Graph, size_of};
use super::greedy::{rank, smallest_first};
use super::random::Random;

/// Starts at a smallest tensor. The next is the one that adds least, and among equals the one that was reached last.
pub(super) fn contract(graph: &Graph, random: &mut Random) -> Contraction {
    let (mut tree, holders) = (Contraction::new(graph), graph.holders());
    let mut growth =
        Vec::from_iter(graph.tensors.iter().map(|labels| Some(size_of(&graph.bits, labels))));
    let lots = Vec::from_iter(growth.iter().map(|_| random.next()));
    let mut starts = Vec::from_iter(0..growth.len());
    starts.sort_by_key(|&tensor| (growth[tensor].map(rank), lots[tensor]));

    let (mut is_reached, mut parts) = (vec![false; graph.bits.len()], Vec::new());
    for start in starts {
        let (mut border, mut whole) = (BinaryHeap::from([(Reverse(0), 0, 0, start)]), None);
        while let Some((.., next)) = border.pop() {
            if growth[next].take().is_none() {
                continue;
            }
            whole = Some(whole.map_or(next, |whole| tree.contract(whole, next)));
            for &label in &graph.tensors[next] {
                // A label stops counting once it is reached, and counts against the last tensor that has it.
                let is_new = !std::mem::replace(&mut is_reached[label], true);
                let times = u8::from(is_new) + u8::from(tree.holder_count(label) == 2);
                for &other in holders[label].iter().take_while(|_| times > 0) {
                    if let Some(growth) = &mut growth[other] {
                        *growth -= f64::from(times) * graph.bits[label];
                        border.push((Reverse(rank(*growth)), tree.steps.len(), lots[other], other));
                    }
                }
            }
        }
        parts.extend(whole);
    }
    smallest_first(&mut tree, &graph.bits, parts.into_iter());
    tree
}
