//! Choosing the labels to slice, together with the order.

use super::anneal::{Cooling, anneal};
use super::effort::Effort;
use super::goal::{Candidate, Goal, Measure, measure};
use super::graph::{Contraction, Graph, merged, size_of};
use super::greedy::rank;

/// Adds to `given` what a tree that stays as it is needs to meet the goal.
pub(super) fn slice(graph: &Graph, goal: Goal, tree: &Contraction, given: &[usize]) -> Candidate {
    let mut sliced = given.to_vec();
    while add_best(graph, goal, tree, &mut sliced) {}
    drop_needless(graph, goal, tree, &mut sliced, given.len());
    Candidate::of(graph, goal, tree, sliced)
}

/// Slices a label at a time and lets the tree adapt after each. Then it tries other labels in their place.
pub(super) fn adapt(
    graph: &Graph,
    goal: Goal,
    start: &Candidate,
    effort: &mut Effort<'_>,
) -> Candidate {
    let missing =
        (start.size - goal.cap).max(goal.least_slices - size_of(&graph.bits, &start.sliced));
    let share = 0.5 / (missing.max(0.0) + 10.0);
    // Pressing the tree towards the cap at once suits lattices, and only keeping it from growing suits circuits.
    let is_gentle = effort.random.below(2) == 0;
    let refit = |steps: &[_], mut sliced: Vec<usize>, effort: &mut Effort<'_>| {
        let mut tree = Contraction::along(graph, steps);
        while effort.is_left() {
            let size = Candidate::of(graph, goal, &tree, sliced.clone()).size;
            let pressed =
                Goal { cap: if is_gentle { goal.cap.max(size + 0.01) } else { goal.cap }, ..goal };
            let annealed = effort.share(share, |effort| {
                anneal(graph, pressed, (&tree.steps, &sliced), Cooling::WARM, effort)
            });
            let Some(annealed) = annealed else { break };
            tree = annealed;
            if !add_best(graph, goal, &tree, &mut sliced) {
                break;
            }
        }
        while add_best(graph, goal, &tree, &mut sliced) {}
        drop_needless(graph, goal, &tree, &mut sliced, 0);
        effort.spend(200 * graph.extent());
        Candidate::of(graph, goal, &tree, sliced)
    };
    let mut best = refit(&start.steps, start.sliced.clone(), effort);
    while effort.is_left() && !best.sliced.is_empty() {
        let mut sliced = best.sliced.clone();
        for _ in 0..=effort.random.below(sliced.len().min(3)) {
            sliced.swap_remove(effort.random.below(sliced.len()));
        }
        let other = refit(&best.steps, sliced, effort);
        best = best.or_better(other);
    }
    best
}

/// Slices the label that brings the goal closer at the least cost, unless the goal is met or no label helps.
fn add_best(graph: &Graph, goal: Goal, tree: &Contraction, sliced: &mut Vec<usize>) -> bool {
    let (measures, slices) = (measure(graph, tree, sliced), size_of(&graph.bits, sliced));
    let excess = measures.iter().map(|step| step.size).fold(0.0, f64::max) - goal.cap;
    let mut benefits = vec![0.0; graph.bits.len()];
    if excess > 0.0 {
        let results = measures.iter().zip(&tree.labels[graph.tensors.len()..]);
        for (step, labels) in results.filter(|(step, _)| step.size > goal.cap) {
            let over = step.size - goal.cap;
            let urgency = (over - excess).exp2();
            for &label in labels {
                benefits[label] += urgency * graph.bits[label].min(over.ceil());
            }
        }
    } else if slices < goal.least_slices {
        let missing = (goal.least_slices - slices).ceil();
        for &label in graph.tensors.iter().flatten() {
            benefits[label] = graph.bits[label].min(missing);
        }
    } else {
        return false;
    }
    sliced.iter().for_each(|&label| benefits[label] = 0.0);

    let overheads = overheads(graph, tree, &measures, slices);
    let mut useful = Vec::from_iter((0..benefits.len()).filter(|&label| benefits[label] > 0.0));
    useful.sort_by_cached_key(|&label| rank(((overheads[label] + 0.01) / benefits[label]).log2()));
    // A network that is hundreds of bits too large takes many labels at once.
    let more = (excess / 48.0).powi(2).min(excess / 4.0).max((slices - 64.0) / 8.0);
    sliced.extend(useful.iter().take(1 + more as usize));
    !useful.is_empty()
}

/// For each label, by how many bits the cost grows if it is sliced too.
fn overheads(graph: &Graph, tree: &Contraction, measures: &[Measure], slices: f64) -> Vec<f64> {
    let operands = graph.tensors.len();
    let whole = |step: &Measure| step.cost + if step.repeats { slices } else { 0.0 };
    let largest = measures.iter().map(whole).fold(0.0, f64::max);
    // Each step's cost now, and if it were done in each of the present slices.
    let costs = measures.iter().map(|step| {
        [whole(step), step.cost + slices].map(|bits| (bits - largest).min(900.0).exp2())
    });
    let costs = Vec::from_iter(costs);
    let total: f64 = costs.iter().map(|cost| cost[0]).sum();
    let repeating = costs.iter().zip(measures).filter(|(_, step)| step.repeats);
    let repeated: f64 = repeating.map(|(cost, _)| cost[0]).sum();

    // Slicing a label makes the steps that have it repeat, and all above them.
    let add = |sum: [f64; 2], step: usize| {
        if measures[step].repeats { sum } else { [0, 1].map(|i| sum[i] + costs[step][i]) }
    };
    let mut above = vec![[0.0; 2]; tree.labels.len()];
    let mut involved = vec![[0.0; 2]; graph.bits.len()];
    let mut above_label = vec![None; graph.bits.len()];
    let mut already_repeated = vec![0.0; graph.bits.len()];
    for (number, step) in tree.steps.iter().enumerate().rev() {
        let own = above[operands + number];
        [above[step.left], above[step.right]] = [add(own, number); 2];
        for (label, _) in merged(&tree.labels[step.left], &tree.labels[step.right]) {
            above_label[label].get_or_insert(own);
            involved[label] = add(involved[label], number);
            already_repeated[label] +=
                if measures[number].repeats { costs[number][0] } else { 0.0 };
        }
    }
    let overhead = |label: usize| {
        let (above, size) = (above_label[label].unwrap_or_default(), graph.bits[label].exp2());
        let lacking = (repeated - already_repeated[label]).max(0.0);
        let added = lacking * (size - 1.0)
            + (above[1] * size - above[0])
            + (involved[label][1] - involved[label][0]);
        (1.0 + added / total).log2()
    };
    (0..graph.bits.len()).map(overhead).collect()
}

/// Frees the labels past the first `kept` that the goal can do without.
fn drop_needless(
    graph: &Graph,
    goal: Goal,
    tree: &Contraction,
    sliced: &mut Vec<usize>,
    kept: usize,
) {
    let mut sizes = Vec::from_iter(measure(graph, tree, sliced).iter().map(|step| step.size));
    let (results, mut slices) = (&tree.labels[graph.tensors.len()..], size_of(&graph.bits, sliced));
    for label in sliced.split_off(kept) {
        let bits = graph.bits[label];
        let has_it = |step: &usize| results[*step].binary_search(&label).is_ok();
        let overflows = (0..sizes.len()).any(|step| sizes[step] + bits > goal.cap && has_it(&step));
        if overflows || slices - bits < goal.least_slices {
            sliced.push(label);
        } else {
            (0..results.len()).filter(has_it).for_each(|step| sizes[step] += bits);
            slices -= bits;
        }
    }
}
