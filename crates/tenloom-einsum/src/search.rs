//! Finding an order.
//!
//! A few tensors get the best order there is. More get a greedy one, and then as many rounds as the effort allows.
//! A round draws orders from random greedy search and from elimination, anneals them while halving their number,
//! slices the survivors while they adapt, and reconfigures the subtrees of the winner, or of a better sweep.

mod anneal;
mod effort;
mod elimination;
mod exact;
mod goal;
mod graph;
mod greedy;
mod random;
mod reconfigure;
mod simplify;
mod slicing;
mod sweep;

pub(crate) use effort::Callback;
pub use effort::SearchProgress;
pub(crate) use goal::log_total;
pub(crate) use graph::{Contraction, Graph, merged, sorted_set};

use crate::Equation;
use anneal::{Cooling, anneal};
use effort::{Effort, Limit, Observer};
use elimination::Rule;
use goal::{Candidate, Goal};
use greedy::Heuristic;
use random::Random;
use reconfigure::reconfigure;
use simplify::Simplified;

/// Networks of up to this many tensors are ordered exactly, whatever their contraction costs.
const ALWAYS_EXACT: usize = 12;
const FIRST_ROUND_SECONDS: f64 = 0.3;
/// The most work of a search that is given no time.
const MOST_WORK: f64 = 4e8;
/// Such a search may take about a fifth of the time that the contraction will.
const WORK_PER_MULTIPLY_ADD: f64 = 0.02;

/// Orders an equation's graph within what its groups allow, and gives the labels to slice.
pub(crate) fn search(
    graph: &Graph,
    equation: &Equation,
    callback: Option<Callback<'_>>,
) -> (Contraction, Vec<usize>) {
    let options = equation.options();
    let limit =
        options.time.map_or(Limit::Work(MOST_WORK), |time| Limit::Seconds(time.as_secs_f64()));
    let (observer, goal) = (Observer::new(callback, limit), Goal::of(options));
    let effort = &mut Effort::new(&observer, limit, Random::new(options.seed, 0));
    if graph.tensors.len() > 2 && equation.groups().is_empty() && equation.sliced().is_empty() {
        let best = best_of(graph, goal, effort);
        return (Contraction::along(graph, &best.steps), best.sliced);
    }

    let is_joining = |label: &usize| {
        graph.bits[*label] > 0.0
            && graph.tensors.iter().any(|labels| labels.binary_search(label).is_ok())
    };
    let mut sliced = Vec::from_iter(equation.sliced().iter().copied().filter(is_joining));
    let (groups, bits) = (all_groups(equation), goal::bits_in_slice(graph, &sliced));
    let open: usize = groups.iter().map(Vec::len).filter(|&members| members > 2).sum();
    let (mut tree, mut tensors) = (Contraction::new(graph), Vec::from_iter(0..graph.tensors.len()));
    for group in groups {
        tensors.push(match Vec::from_iter(group.iter().map(|&member| tensors[member]))[..] {
            [only] => only,
            [left, right] => tree.contract(left, right),
            ref members => {
                let (part, share) = (tree.part(&bits, members), members.len() as f64 / open as f64);
                let best = effort.share(share, |effort| best_of(&part, goal.unsliced(), effort));
                tree.follow(members, &best.steps)
            }
        });
    }
    if goal.may_slice() && !tree.steps.is_empty() {
        sliced = slicing::slice(graph, goal, &tree, &sliced).sliced;
    }
    (tree, sliced)
}

/// The equation's groups, and a last one of all that they leave.
fn all_groups(equation: &Equation) -> Vec<Vec<usize>> {
    let mut groups = equation.groups().to_vec();
    let mut is_left = vec![true; equation.inputs().len() + groups.len()];
    groups.iter().flatten().for_each(|&member| is_left[member] = false);
    groups.push((0..is_left.len()).filter(|&member| is_left[member]).collect());
    groups
}

fn best_of(graph: &Graph, goal: Goal, effort: &mut Effort<'_>) -> Candidate {
    let count = graph.tensors.len();
    let sliced = |tree: &Contraction| slicing::slice(graph, goal, tree, &[]);
    // The best order if it needs no slices, or else the better of that one sliced and the best that needs none.
    let exactly = || {
        let along =
            |goal| Some(sliced(&Contraction::along(graph, &exact::best_order(graph, goal)?.0)));
        let free = along(goal.unsliced())?;
        let capped = if free.sliced.is_empty() { None } else { along(goal) };
        Some(capped.into_iter().fold(free, Candidate::or_better))
    };
    let exact = (count <= ALWAYS_EXACT).then(exactly).flatten();
    let mut is_exact = exact.is_some();
    let mut best = exact.unwrap_or_else(|| {
        let best = first_order(graph, goal, effort);
        if goal.may_slice() { sliced(&Contraction::along(graph, &best.steps)) } else { best }
    });

    // A round reads the labels of every tensor some dozens of times, and those of every intermediate too.
    let least = 2e3 * graph.extent() as f64 + 600.0 * count as f64 * best.size;
    // Rounds grow, since each may find that the contraction is cheaper than it seemed, and so worth less effort.
    let mut simplified = None;
    while !(is_exact && best.sliced.is_empty()) && effort.is_left() {
        effort.report(best.cost);
        let (deserved, work) = match effort.limit {
            // A long search may be stopped early, and should have a fair order by then.
            Limit::Seconds(seconds)
                if simplified.is_none() && seconds > 10.0 * FIRST_ROUND_SECONDS =>
            {
                (effort.allowance(), effort.allowance() * FIRST_ROUND_SECONDS / seconds)
            }
            Limit::Seconds(_) => (effort.allowance(), effort.allowance()),
            Limit::Work(most) => {
                let worthwhile = WORK_PER_MULTIPLY_ADD * best.weighted.exp2();
                let deserved = most.min(worthwhile) - effort.spent;
                if deserved < least {
                    break;
                }
                let is_beyond_doubt = worthwhile > 1e6 * most;
                let cautious = deserved.min(8.0 * (least + effort.spent));
                (deserved, if is_beyond_doubt { deserved } else { cautious })
            }
        };
        if !is_exact && count <= exact::MOST_TENSORS && exact::work(count) as f64 <= deserved {
            effort.spend(exact::work(count));
            if let Some(exact) = exactly() {
                (best, is_exact) = (exact.or_better(best), true);
                continue;
            }
        }
        let simplified = simplified.get_or_insert_with(|| Simplified::new(graph));
        let share = work / effort.allowance();
        best = effort.share(share, |effort| round(graph, simplified, goal, best, effort));
        // A round that had all the effort leaves too little for another.
        if work == deserved && effort.used() > 0.9 {
            break;
        }
    }
    best
}

/// The best of the plain greedy orders and a sweep.
fn first_order(graph: &Graph, goal: Goal, effort: &mut Effort<'_>) -> Candidate {
    let share = 200.0 * graph.extent() as f64 / effort.allowance();
    let orders = effort.spread(share, Heuristic::PLAIN.len() + 1, &|number, effort| {
        let tree = match Heuristic::PLAIN.get(number) {
            Some(&heuristic) => greedy::contract(graph, heuristic, 0.0, &mut effort.random),
            None => sweep::contract(graph, &mut effort.random),
        };
        weigh(graph, goal, tree, effort)
    });
    orders.into_iter().reduce(Candidate::or_better).expect("there are candidates")
}

fn round(
    graph: &Graph,
    simplified: &Simplified,
    goal: Goal,
    incumbent: Candidate,
    effort: &mut Effort<'_>,
) -> Candidate {
    let (core, free) = (&simplified.graph, goal.unsliced());
    let needs_slices = !incumbent.sliced.is_empty();
    // Many short runs, or for a large network few long ones.
    let sweeps = effort.allowance() / (40.0 * core.tensors.len() as f64);
    let width = ((sweeps / 9000.0) as usize).clamp(2, 256).next_power_of_two();
    // Orders of like cost differ widely in how well they slice, so that is tried before any is knocked out.
    let first_sliced = needs_slices.then_some(width);
    let later = (1..width.ilog2()).map(|stage| width >> stage);
    let widths = Vec::from_iter(first_sliced.into_iter().chain(later));
    let share = 0.82 / (1 + widths.len()) as f64;

    let drawn = effort.spread(0.05, width, &|number, effort| {
        best_drawn(core, free, effort, |attempt, effort| {
            let eliminated = (number % 2 == 1).then(|| by_elimination(core, attempt, effort));
            eliminated.flatten().unwrap_or_else(|| by_greed(core, effort))
        })
    });
    let annealed = |start: &Candidate, cooling, effort: &mut Effort<'_>| {
        let tree = anneal(core, free, (&start.steps, &[]), cooling, effort);
        tree.map_or_else(|| start.clone(), |tree| Candidate::of(core, free, &tree, Vec::new()))
    };
    let mut field = effort.spread(share, width, &|number, effort| {
        let cooling = if number % 4 == 1 { Cooling::WARM } else { Cooling::HOT };
        annealed(&drawn[number % drawn.len()], cooling, effort)
    });
    for width in widths {
        field.sort_by_key(Candidate::rank);
        let is_complete = !needs_slices || !field[0].sliced.is_empty();
        effort.report(if is_complete { incumbent.cost.min(field[0].cost) } else { incumbent.cost });
        let improved = effort.spread(share, width, &|number, effort| {
            let start = &field[number % width.min(field.len())];
            (!effort.is_stopped()).then(|| match needs_slices {
                true => slicing::adapt(core, goal, start, effort),
                false => annealed(start, Cooling::WARM, effort),
            })
        });
        if improved.iter().any(Option::is_some) {
            field = improved.into_iter().flatten().collect();
        }
    }
    // Sweeps anneal badly, so they come in only now: one in the wrong direction would knock out better orders.
    if !needs_slices {
        field.extend(effort.spread(0.03, 2, &|_, effort| {
            best_drawn(core, free, effort, |_, effort| sweep::contract(core, &mut effort.random))
        }));
    }
    let winner = field.into_iter().reduce(Candidate::or_better).expect("there are candidates");
    let (tree, sliced) = simplified.complete(&winner.steps, &winner.sliced);
    let field = [incumbent, slicing::slice(graph, goal, &tree, &sliced)];
    let polished = effort.spread(1.0, 2, &|number, effort| {
        let start = &field[if number == 0 && field[0].rank() < field[1].rank() { 0 } else { 1 }];
        let order = (&start.steps[..], &start.sliced[..]);
        let tree = effort.share(0.5, |effort| anneal(graph, goal, order, Cooling::COLD, effort));
        let cooled = tree.map(|tree| slicing::slice(graph, goal, &tree, &start.sliced));
        let better = cooled.into_iter().fold(start.clone(), Candidate::or_better);
        reconfigure(graph, goal, better, effort)
    });
    polished.into_iter().chain(field).reduce(Candidate::or_better).expect("there are candidates")
}

/// The best of the orders that are drawn until the effort is spent. At least one is drawn.
fn best_drawn(
    graph: &Graph,
    goal: Goal,
    effort: &mut Effort<'_>,
    draw: impl Fn(usize, &mut Effort<'_>) -> Contraction,
) -> Candidate {
    let (mut best, mut attempt) = (weigh(graph, goal, draw(0, effort), effort), 1);
    while effort.is_left() {
        best = best.or_better(weigh(graph, goal, draw(attempt, effort), effort));
        attempt += 1;
    }
    best
}

fn by_greed(graph: &Graph, effort: &mut Effort<'_>) -> Contraction {
    let heuristic = Heuristic::FreesMostMemory { bias: effort.random.between(-3.0, 4.0) };
    let noise = effort.random.between(-7.0, 1.0).exp2();
    greedy::contract(graph, heuristic, noise, &mut effort.random)
}

fn by_elimination(graph: &Graph, attempt: usize, effort: &mut Effort<'_>) -> Option<Contraction> {
    let rule = [Rule::LeastDegree, Rule::LeastFill][attempt % 2];
    elimination::contract(graph, rule, effort.random.between(-2.0, 2.0).exp2(), effort)
}

/// Measures a tree, and charges the effort for finding and measuring it.
fn weigh(graph: &Graph, goal: Goal, tree: Contraction, effort: &mut Effort<'_>) -> Candidate {
    effort.spend(greedy::work(graph, &tree));
    Candidate::of(graph, goal, &tree, Vec::new())
}
