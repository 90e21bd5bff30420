//! A network as the search sees it: sets of labels, with sizes in bits.

use crate::Step;

/// Tensors and the labels that join them. Every label of a tensor is also in another, or in the output.
#[derive(Clone)]
pub(crate) struct Graph {
    /// The logarithm of each label's size. They are rounded so that their sums are exact.
    pub bits: Vec<f64>,
    /// The labels of each tensor, ascending.
    pub tensors: Vec<Vec<usize>>,
    /// The labels of the result, ascending.
    pub output: Vec<usize>,
}

impl Graph {
    pub(crate) fn new(sizes: &[usize], mut tensors: Vec<Vec<usize>>, output: Vec<usize>) -> Self {
        const UNIT: f64 = (1_u64 << 36) as f64;
        let bits = sizes.iter().map(|&size| ((size.max(1) as f64).log2() * UNIT).round() / UNIT);
        let holders = holder_counts(sizes.len(), &tensors, &output);
        tensors.iter_mut().for_each(|labels| labels.retain(|&label| holders[label] > 1));
        Self { bits: bits.collect(), tensors, output }
    }

    /// The network of some tensors that are contracted with each other, into one with the labels `output`.
    /// Its labels are numbered again from 0.
    pub(super) fn of_part(bits: &[f64], tensors: &[&[usize]], output: &[usize]) -> Self {
        let known = sorted_set(tensors.iter().copied().flatten().copied());
        let renumbered = |labels: &[usize]| {
            labels.iter().filter_map(|label| known.binary_search(label).ok()).collect()
        };
        Self {
            bits: known.iter().map(|&label| bits[label]).collect(),
            tensors: tensors.iter().map(|labels| renumbered(labels)).collect(),
            output: renumbered(output),
        }
    }

    /// The number of labels on all tensors, which is what one pass over them costs.
    pub(super) fn extent(&self) -> usize {
        self.tensors.iter().map(|labels| 1 + labels.len()).sum()
    }

    /// The tensors that have each label, ascending.
    pub(super) fn holders(&self) -> Vec<Vec<usize>> {
        let mut holders = vec![Vec::new(); self.bits.len()];
        for (tensor, labels) in self.tensors.iter().enumerate() {
            labels.iter().for_each(|&label| holders[label].push(tensor));
        }
        holders
    }
}

fn holder_counts(labels: usize, tensors: &[Vec<usize>], output: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; labels];
    tensors.iter().flatten().chain(output).for_each(|&label| counts[label] += 1);
    counts
}

/// A graph as it is being contracted. Tensors are numbered as in a [`ContractionTree`](crate::ContractionTree).
#[derive(Clone)]
pub(crate) struct Contraction {
    /// The labels of each tensor so far, ascending.
    pub labels: Vec<Vec<usize>>,
    pub steps: Vec<Step>,
    /// For each label, how many uncontracted tensors have it. The output counts as one.
    holders: Vec<usize>,
}

impl Contraction {
    pub(super) fn new(graph: &Graph) -> Self {
        let holders = holder_counts(graph.bits.len(), &graph.tensors, &graph.output);
        Self { labels: graph.tensors.clone(), steps: Vec::new(), holders }
    }

    pub(super) fn along(graph: &Graph, steps: &[Step]) -> Self {
        let mut contraction = Self::new(graph);
        steps.iter().for_each(|step| _ = contraction.contract(step.left, step.right));
        contraction
    }

    pub(super) fn holder_count(&self, label: usize) -> usize {
        self.holders[label]
    }

    /// Adds a step and returns the number of its result.
    pub(super) fn contract(&mut self, left: usize, right: usize) -> usize {
        let (a, b) = (&self.labels[left], &self.labels[right]);
        let mut labels = Vec::with_capacity(a.len() + b.len());
        for (label, is_shared) in merged(a, b) {
            self.holders[label] -= usize::from(is_shared);
            labels.extend((self.holders[label] > 1).then_some(label));
        }
        self.steps.push(Step { left, right });
        self.labels.push(labels);
        self.labels.len() - 1
    }

    /// Takes steps that are numbered as if `members` were the only tensors, and returns the last tensor.
    pub(super) fn follow(&mut self, members: &[usize], steps: &[Step]) -> usize {
        let mut tensors = members.to_vec();
        for step in steps {
            tensors.push(self.contract(tensors[step.left], tensors[step.right]));
        }
        tensors[tensors.len() - 1]
    }

    /// The network of some uncontracted tensors, whose output is what the rest needs of them.
    pub(super) fn part(&self, bits: &[f64], members: &[usize]) -> Graph {
        let tensors = Vec::from_iter(members.iter().map(|&member| &self.labels[member][..]));
        let mut all = tensors.concat();
        all.sort_unstable();
        let needed = all.chunk_by(usize::eq).filter(|run| run.len() < self.holders[run[0]]);
        Graph::of_part(bits, &tensors, &Vec::from_iter(needed.map(|run| run[0])))
    }
}

/// Each label of two ascending lists, and whether both have it.
pub(crate) fn merged(mut a: &[usize], mut b: &[usize]) -> impl Iterator<Item = (usize, bool)> {
    std::iter::from_fn(move || {
        let [x, y] = [a, b].map(|labels| labels.first().copied().unwrap_or(usize::MAX));
        let label = Some(x.min(y)).filter(|&label| label != usize::MAX)?;
        (a, b) = (&a[usize::from(x == label)..], &b[usize::from(y == label)..]);
        Some((label, x == y))
    })
}

pub(crate) fn sorted_set(labels: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut labels = Vec::from_iter(labels);
    labels.sort_unstable();
    labels.dedup();
    labels
}

/// The logarithm of the number of elements of a tensor with these labels.
pub(super) fn size_of(bits: &[f64], labels: &[usize]) -> f64 {
    labels.iter().map(|&label| bits[label]).sum()
}

/// The logarithm of the sum of two numbers that are given by their logarithms.
pub(crate) fn log_sum(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    let is_negligible = low < high - 60.0 || low.is_infinite();
    if is_negligible { high } else { high + (1.0 + (low - high).exp2()).log2() }
}

/// The steps of a tree, from the children of each tensor past the operands. Parents need not come after them.
pub(super) fn steps_of(children: &[Step], root: usize) -> Vec<Step> {
    let operands = children.len() + 1;
    let (mut steps, mut done, mut pending) = (Vec::new(), Vec::new(), vec![(root, false)]);
    while let Some((tensor, has_children_done)) = pending.pop() {
        if tensor < operands {
            done.push(tensor);
        } else if has_children_done {
            let (right, left) = (done[done.len() - 1], done[done.len() - 2]);
            done.truncate(done.len() - 2);
            done.push(operands + steps.len());
            steps.push(Step { left, right });
        } else {
            let Step { left, right } = children[tensor - operands];
            pending.extend([(tensor, true), (right, false), (left, false)]);
        }
    }
    steps
}

/// The positions of the bits that are set.
pub(super) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        position
    })
}
