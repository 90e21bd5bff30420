//! Absorbing the tensors that cannot make a neighbour larger, so that the search has fewer to order.

use super::graph::{Contraction, Graph, merged, sorted_set};
use crate::Step;

/// How many tensors are tried as the one that absorbs another.
const MOST_HOSTS: usize = 64;

pub(super) struct Simplified {
    /// What is left to order.
    pub graph: Graph,
    absorbed: Contraction,
    /// The number in `absorbed` of each of the graph's tensors.
    members: Vec<usize>,
    /// The original number of each label of the simplified graph.
    labels: Vec<usize>,
}

impl Simplified {
    /// A tensor joins one that has all its labels, and a square matrix joins one that it is summed with.
    pub(super) fn new(graph: &Graph) -> Self {
        let (mut tree, mut holders) = (Contraction::new(graph), graph.holders());
        let (mut is_left, mut scalar, mut guest) = (vec![true; graph.tensors.len()], None, 0);
        while guest < is_left.len() {
            if is_left[guest] {
                let host = match tree.labels[guest][..] {
                    [] => scalar.take().or_else(|| scalar.replace(guest)),
                    _ => host_of(guest, graph, &tree, &holders, &is_left),
                };
                if let Some(host) = host {
                    let product = tree.contract(host, guest);
                    (is_left[host], is_left[guest]) = (false, false);
                    is_left.push(true);
                    tree.labels[product].iter().for_each(|&label| holders[label].push(product));
                }
            }
            guest += 1;
        }
        let members = Vec::from_iter((0..is_left.len()).filter(|&tensor| is_left[tensor]));
        let labels = sorted_set(members.iter().flat_map(|&member| &tree.labels[member]).copied());
        Self { graph: tree.part(&graph.bits, &members), absorbed: tree, members, labels }
    }

    /// The whole network's contraction and sliced labels, from those of what is left.
    pub(super) fn complete(&self, steps: &[Step], sliced: &[usize]) -> (Contraction, Vec<usize>) {
        let mut tree = self.absorbed.clone();
        tree.follow(&self.members, steps);
        (tree, sliced.iter().map(|&label| self.labels[label]).collect())
    }
}

fn host_of(
    guest: usize,
    graph: &Graph,
    tree: &Contraction,
    holders: &[Vec<usize>],
    is_left: &[bool],
) -> Option<usize> {
    let own = &tree.labels[guest];
    let others = |label: usize| {
        let latest = holders[label].iter().rev().take(MOST_HOSTS).copied();
        latest.filter(|&other| other != guest && is_left[other])
    };
    let rarest = own.iter().copied().min_by_key(|&label| tree.holder_count(label))?;
    let has_all =
        |&host: &usize| merged(own, &tree.labels[host]).count() == tree.labels[host].len();
    let is_square = matches!(own[..], [a, b] if graph.bits[a] == graph.bits[b]);
    let superset = others(rarest).filter(has_all).min_by_key(|&host| tree.labels[host].len());
    superset.or_else(|| others(rarest).find(|_| is_square && tree.holder_count(rarest) == 2))
}
