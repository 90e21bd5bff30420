//! Simulated annealing of a tree by rotations (after Kalachev, Panteleev and Yung).
//!
//! A rotation turns `(a b) c` into `(a c) b`. Its energy is the logarithm of the cost of those two steps alone,
//! so that every part of the tree cools alike, however little it costs.

use std::sync::LazyLock;

use super::effort::Effort;
use super::goal::{Goal, bits_in_slice};
use super::graph::{Contraction, Graph, ones, steps_of};
use crate::{Objective, Step};

/// Logarithms are integers here, with so many units to a bit.
const BIT: i32 = 1024;
/// The label sets of a larger tree would take more than 64 MiB.
const MOST_WORDS: usize = 1 << 23;
/// The clock is read, and the tree is weighed, after about so many moves at most.
const MOVES_PER_BATCH: usize = 4096;
const WORK_PER_MOVE: usize = 25;

/// The inverse temperatures, per bit, at which a run starts and ends.
#[derive(Clone, Copy)]
pub(super) struct Cooling(f64, f64);

impl Cooling {
    /// Lets the whole tree change.
    pub(super) const HOT: Self = Self(1.0, 15.0);
    /// Keeps the tree's large-scale structure.
    pub(super) const WARM: Self = Self(4.0, 20.0);
    /// Makes only local improvements.
    pub(super) const COLD: Self = Self(10.0, 100.0);
}

/// The best tree that the run finds, which may still be above the goal's cap. `None` if the graph is too large.
pub(super) fn anneal(
    graph: &Graph,
    goal: Goal,
    (steps, sliced): (&[Step], &[usize]),
    Cooling(first, last): Cooling,
    effort: &mut Effort<'_>,
) -> Option<Contraction> {
    let mut tree = Tree::new(graph, goal, steps, sliced)?;
    effort.spend(100 * graph.extent() + tree.sets.len());
    let sweeps = (MOVES_PER_BATCH / steps.len()).clamp(1, 8);
    // Label sets that outgrow the cache make every move slower.
    let slowness = (tree.sets.len() >> 17).clamp(1, 10);
    let (mut lowest, mut best) = (tree.weigh(), steps.to_vec());
    while effort.is_left() {
        let used = effort.used();
        let temperature = (256.0 / (first * (last / first).powf(used))) as i32;
        let mut work = 0;
        for _ in 0..sweeps {
            for parent in graph.tensors.len()..tree.nodes.len() {
                work += tree.try_rotation(parent, effort.random.next(), temperature);
            }
        }
        effort.spend(work * slowness);
        let weight = tree.weigh();
        if weight < lowest {
            lowest = weight;
            best.clear();
            best.extend(tree.nodes[graph.tensors.len()..].iter().map(Node::step));
        }
    }
    Some(Contraction::along(graph, &steps_of(&best, tree.nodes.len() - 1)))
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// A bit for each block of words in its label set, which is set if the block has a label.
    occupied: u64,
    children: [u32; 2],
    size: i32,
    cost: i32,
}

impl Node {
    fn step(&self) -> Step {
        Step { left: self.children[0] as usize, right: self.children[1] as usize }
    }
}

struct Tree {
    nodes: Vec<Node>,
    operands: usize,
    /// For each node, a bit for each of its labels.
    sets: Vec<u64>,
    words: usize,
    /// The number of words in a block.
    block: usize,
    /// For each word, the sizes of its labels.
    sizes: Vec<[i32; 64]>,
    /// The logarithm of the cost of one element of an intermediate, or `None` if elements are free.
    element: Option<i32>,
    cap: i32,
    seeks_size: bool,
    tables: &'static Tables,
}

impl Tree {
    fn new(graph: &Graph, goal: Goal, steps: &[Step], sliced: &[usize]) -> Option<Self> {
        let block = graph.bits.len().div_ceil(64 * 64).max(1);
        let operands = graph.tensors.len();
        let words = graph.bits.len().div_ceil(64).next_multiple_of(block);
        if operands < 3 || 2 * operands * words > MOST_WORDS {
            return None;
        }
        let (bits, start) = (bits_in_slice(graph, sliced), Contraction::along(graph, steps));
        // Labels that meet early get neighbouring numbers, so that most nodes occupy few words.
        let (mut numbers, mut sizes, mut count) = (vec![None; bits.len()], vec![[0; 64]; words], 0);
        let factors = steps.iter().flat_map(|step| [step.left, step.right]);
        let labels = factors.filter_map(|tensor| graph.tensors.get(tensor)).flatten();
        for &label in labels.filter(|&&label| bits[label] > 0.0) {
            numbers[label].get_or_insert_with(|| {
                sizes[count / 64][count % 64] = (bits[label] * f64::from(BIT)).ceil() as i32;
                count += 1;
                count - 1
            });
        }
        let mut nodes = vec![Node::default(); start.labels.len()];
        let mut sets = vec![0; start.labels.len() * words];
        for (at, (node, labels)) in nodes.iter_mut().zip(&start.labels).enumerate() {
            for number in labels.iter().filter_map(|&label| numbers[label]) {
                sets[at * words + number / 64] |= 1 << (number % 64);
                node.occupied |= 1 << (number / 64 / block);
                node.size += sizes[number / 64][number % 64];
            }
        }
        let in_units = |bits: f64| (bits * f64::from(BIT)) as i32;
        let seeks_size = goal.objective == Objective::Size;
        let element = Some(if seeks_size { 24.0 } else { goal.element_bits() })
            .filter(|bits| bits.is_finite());
        let (element, cap, tables) = (element.map(in_units), in_units(goal.cap), &*TABLES);
        let mut tree =
            Self { nodes, operands, sets, words, block, sizes, element, cap, seeks_size, tables };
        for (at, &Step { left, right }) in (operands..).zip(steps) {
            let (shared, ..) = tree.overlap([left, right], [at, at]);
            let cost = tree.nodes[left].size + tree.nodes[right].size - shared;
            tree.nodes[at] = Node { children: [left as u32, right as u32], cost, ..tree.nodes[at] };
        }
        Some(tree)
    }

    /// The size of the labels that a pair shares, that of those among them which neither of the `others` has, and
    /// the work of finding them.
    #[inline(always)]
    fn overlap(&self, [a, b]: [usize; 2], others: [usize; 2]) -> (i32, i32, usize) {
        let (mut shared, mut summed, mut work) = (0, 0, 0);
        for block in ones(self.nodes[a].occupied & self.nodes[b].occupied) {
            for word in block * self.block..(block + 1) * self.block {
                let of = |node: usize| self.sets[node * self.words + word];
                let (needed, sizes) = (of(others[0]) | of(others[1]), &self.sizes[word]);
                for bit in ones(of(a) & of(b)) {
                    shared += sizes[bit];
                    summed += if needed >> bit & 1 == 0 { sizes[bit] } else { 0 };
                    work += 2;
                }
                work += 2;
            }
        }
        (shared, summed, work)
    }

    /// Rotates at `parent` if the random threshold allows, and returns the work done. `temperature` is in 256ths of a bit.
    #[inline(always)]
    fn try_rotation(&mut self, parent: usize, random: u64, temperature: i32) -> usize {
        let above = self.nodes[parent];
        let mut side = (random & 1) as usize;
        side ^= usize::from((above.children[side] as usize) < self.operands);
        let [child, c] = [side, side ^ 1].map(|side| above.children[side] as usize);
        if child < self.operands {
            return 2;
        }
        let (below, pick) = (self.nodes[child], (random >> 1 & 1) as usize);
        let [a, b] = [pick, pick ^ 1].map(|side| below.children[side] as usize);

        let (shared, summed, work) = self.overlap([a, c], [b, parent]);
        let child_cost = self.nodes[a].size + self.nodes[c].size - shared;
        let size = child_cost - summed;
        let parent_cost = above.cost + below.cost - below.size - summed;
        let change = self.energy(child_cost, parent_cost, size)
            - self.energy(below.cost, above.cost, below.size);
        let tolerated = i32::from(self.tables.exponential[(random >> 52) as usize]) * temperature;
        if change > tolerated >> 8 {
            return WORK_PER_MOVE + work;
        }
        let mut occupied = 0;
        let touched = self.nodes[a].occupied | self.nodes[c].occupied | below.occupied;
        for block in ones(touched) {
            for word in block * self.block..(block + 1) * self.block {
                let of = |node: usize| self.sets[node * self.words + word];
                let labels = (of(a) | of(c)) & (of(b) | of(parent));
                self.sets[child * self.words + word] = labels;
                occupied |= u64::from(labels != 0) << block;
            }
        }
        self.nodes[child] =
            Node { occupied, children: [a as u32, c as u32], size, cost: child_cost };
        self.nodes[parent] =
            Node { children: [child as u32, b as u32], cost: parent_cost, ..above };
        2 * WORK_PER_MOVE + 2 * work
    }

    /// The energy of two steps with these costs, and of the tensor between them with this size.
    #[inline(always)]
    fn energy(&self, first: i32, second: i32, size: i32) -> i32 {
        let steps = self.tables.sum(first, second);
        let weighted = self.element.map_or(steps, |element| self.tables.sum(steps, size + element));
        weighted + size.saturating_sub(self.cap).max(0)
    }

    /// The logarithm of the whole tree's cost, with a charge for what is above the cap.
    fn weigh(&self) -> f64 {
        let inner = &self.nodes[self.operands..];
        let element = self.element.filter(|_| !self.seeks_size);
        let weighted = |node: &Node| {
            element.map_or(node.cost, |element| self.tables.sum(node.cost, node.size + element))
        };
        let include = |(most, size), node: &Node| (weighted(node).max(most), node.size.max(size));
        let (most, largest) = inner.iter().fold((0, 0), include);
        let total: f64 = inner.iter().map(|node| self.tables.power(weighted(node) - most)).sum();
        let excess = largest.saturating_sub(self.cap).max(0);
        let charge = if self.seeks_size { 100.0 * f64::from(largest) } else { f64::from(excess) };
        (f64::from(most) + charge) / f64::from(BIT) + total.log2()
    }
}

/// The tables have an entry for every eighth unit, up to 32 bits.
const ENTRIES: usize = 4096;

struct Tables {
    /// `log2(1 + 2^-x)`.
    carry: [u16; ENTRIES],
    /// `2^-x`.
    power: [f32; ENTRIES],
    /// Quantiles of the exponential distribution.
    exponential: [u16; ENTRIES],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let power = |entry: usize| (-8.0 * entry as f64 / f64::from(BIT)).exp2();
    let quantile = |entry: usize| (entry as f64 + 0.5) / ENTRIES as f64;
    let in_units = |bits: f64| (bits * f64::from(BIT)).round() as u16;
    Tables {
        carry: std::array::from_fn(|entry| in_units((1.0 + power(entry)).log2())),
        power: std::array::from_fn(|entry| power(entry) as f32),
        exponential: std::array::from_fn(|entry| in_units(-quantile(entry).ln())),
    }
});

impl Tables {
    /// The logarithm of the sum, from those of the terms.
    #[inline(always)]
    fn sum(&self, a: i32, b: i32) -> i32 {
        a.max(b) + i32::from(self.carry[(a.abs_diff(b) as usize / 8).min(ENTRIES - 1)])
    }

    fn power(&self, negative: i32) -> f64 {
        self.power[(negative.unsigned_abs() as usize / 8).min(ENTRIES - 1)].into()
    }
}
