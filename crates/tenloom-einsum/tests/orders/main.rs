//! Contraction trees, with costs recomputed from their paths.

mod files;
mod replay;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use replay::Plain;
use tenloom_einsum::{ContractionTree, EinsumOptions, Error, Network, Objective, Part, Subscripts};

fn by_cost() -> EinsumOptions {
    EinsumOptions::default().objective(Objective::Cost)
}

fn tree(text: &str, shapes: &[&[usize]]) -> ContractionTree {
    Network::new(text.parse().unwrap(), shapes).unwrap().search(by_cost()).unwrap()
}

fn network(terms: &[Vec<i64>], output: &[i64], size: impl Fn(i64) -> usize) -> (Network, Plain) {
    let shapes = terms.iter().map(|term| Vec::from_iter(term.iter().map(|&label| size(label))));
    let texts = |labels: &[i64]| labels.iter().map(i64::to_string).collect();
    let plain = Plain {
        inputs: terms.iter().map(|term| texts(term)).collect(),
        output: texts(output),
        sizes: terms.iter().flatten().map(|&label| (label.to_string(), size(label))).collect(),
    };
    (Network::new(Subscripts::from_labels(terms, output), shapes).unwrap(), plain)
}

/// A square lattice whose edges all have one size.
fn lattice(side: i64, size: usize) -> (Network, Plain) {
    let edges = |site: i64| {
        let (row, column) = (site / side, site % side);
        let edges = [
            (column > 0, 2 * site - 2),
            (column < side - 1, 2 * site),
            (row > 0, 2 * (site - side) + 1),
            (row < side - 1, 2 * site + 1),
        ];
        edges.into_iter().filter_map(|(exists, edge)| exists.then_some(edge)).collect()
    };
    network(&Vec::from_iter((0..side * side).map(edges)), &[], |_| size)
}

/// Searches, and holds the tree's figures to those of its path.
#[track_caller]
fn checked((network, plain): &(Network, Plain), options: EinsumOptions) -> ContractionTree {
    let tree = network.search(options).unwrap();
    let (cost, size) = plain.replay(tree.path().steps(), tree.path().sliced());
    assert!(
        (tree.log2_cost() - cost.max(1.0).log2()).abs() < 1e-9,
        "{} for {cost}",
        tree.log2_cost()
    );
    assert!(tree.steps().is_empty() || (tree.log2_size() - size.log2()).abs() < 1e-9);
    assert!(size <= options.max_size.map_or(f64::MAX, |cap| cap as f64));
    tree
}

#[test]
fn a_tetrahedron_costs_two_fifth_powers() {
    let cost = tree("abc,ade,bdf,cef->", &[&[30; 3][..]; 4]).log2_cost().exp2();
    assert_eq!(cost.round(), 2.0 * 30_f64.powi(5) + 30_f64.powi(3));
}

#[test]
fn the_order_follows_the_sizes_unless_it_is_fixed() {
    let (left_thin, right_thin): ([&[usize]; 3], [&[usize]; 3]) =
        ([&[2, 90], &[90, 90], &[90, 90]], [&[90, 90], &[90, 90], &[90, 2]]);
    assert_eq!(tree("ij,jk,kl", &left_thin).path().steps()[0], [0, 1]);
    assert_eq!(tree("ij,jk,kl", &right_thin).path().steps()[0], [1, 2]);
    assert_eq!(tree("(ij,jk),kl", &right_thin).path().steps()[0], [0, 1]);
}

#[test]
fn thousands_of_tensors_may_share_a_label() {
    let terms = Vec::from_iter((0..3000).map(|i| vec![-1, i, i + 1]));
    let tree = checked(&network(&terms, &[-1], |label| if label < 0 { 5 } else { 2 }), by_cost());
    assert!(tree.log2_size() <= 20.5_f64.log2());
}

#[test]
fn a_lattice_is_ordered_as_well_as_by_a_sweep_even_at_costs_beyond_128_bits() {
    let (side, bits) = (24, 20.0);
    let tree = checked(&lattice(side, 1 << 20), by_cost());
    // A sweep has a step for each site, of the edges below a row and the site's other three.
    assert!(
        (128.0..(side + 3) as f64 * bits + 2.0 * (side as f64).log2()).contains(&tree.log2_cost()),
        "{}",
        tree.log2_cost()
    );
}

#[test]
fn the_default_search_gives_one_order_at_any_thread_count_and_another_for_another_seed() {
    let lattice = lattice(12, 2);
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| checked(&lattice, by_cost().max_size(1 << 5).seed(seed)).path())
    };
    assert_eq!(on(1, 0), on(3, 0));
    assert_ne!(on(2, 0), on(2, 1));
}

#[test]
fn a_callback_can_end_a_search_of_any_length() {
    let ((network, plain), mut reports) = (lattice(14, 2), Vec::new());
    let tree = network.search_watched(by_cost().time(Duration::MAX), |progress| {
        reports.push(progress);
        if reports.len() < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let cost = plain.replay(tree.unwrap().path().steps(), &[]).0.log2();
    assert_eq!(reports.len(), 3);
    assert!(reports.iter().all(|report| cost <= report.log2_cost + 1e-9), "{cost} {reports:?}");
}

#[test]
fn options_that_make_no_sense_are_refused() {
    let refusal = |options| lattice(2, 2).0.search(options).unwrap_err();
    assert_eq!(refusal(by_cost().max_size(0)), Error::ZeroMaxSize);
    assert_eq!(
        refusal(by_cost().part(Part { index: 2, count: 2 })),
        Error::NoSuchPart { index: 2, count: 2 }
    );
    assert_eq!(
        refusal(by_cost().part(Part { index: 0, count: 2 }).time(Duration::ZERO)),
        Error::TimedPart
    );
}

/// Every path for so many tensors.
fn all_paths(count: usize) -> Vec<Vec<Vec<usize>>> {
    if count == 1 {
        return vec![Vec::new()];
    }
    let pairs =
        Vec::from_iter((0..count).flat_map(|right| (0..right).map(move |left| vec![left, right])));
    let rests = all_paths(count - 1);
    pairs
        .iter()
        .flat_map(|pair| rests.iter().map(|rest| [std::slice::from_ref(pair), rest].concat()))
        .collect()
}

/// With hyperedges, diagonals, scalars and disconnected parts.
fn networks(most_tensors: usize, labels: i64) -> impl Strategy<Value = (Vec<Vec<i64>>, Vec<i64>)> {
    let terms = prop::collection::vec(prop::collection::vec(0..labels, 0..5), 1..=most_tensors);
    (terms, 0..4_usize).prop_map(|(terms, kept)| {
        let output = terms.iter().flatten().copied().take(kept).collect();
        (terms, output)
    })
}

fn size(label: i64) -> usize {
    [2, 3, 7, 4, 1, 11][label as usize % 6]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_small_network_gets_the_best_of_all_paths((mut terms, output) in networks(5, 8)) {
        // The backend sums over a label that one operand alone has before any step, so the search leaves those out.
        let is_joining = Vec::from_iter((0..8).map(|l| output.contains(&l) || terms.iter().filter(|t| t.contains(&l)).count() > 1));
        terms.iter_mut().for_each(|term| term.retain(|&label| is_joining[label as usize]));
        let both = network(&terms, &output, size);
        let measures = Vec::from_iter(all_paths(terms.len()).iter().map(|path| both.1.replay(path, &[])));
        let found = |objective| both.1.replay(checked(&both, by_cost().objective(objective)).path().steps(), &[]);
        prop_assert_eq!(found(Objective::Cost).0, measures.iter().map(|m| m.0).fold(f64::MAX, f64::min));
        prop_assert_eq!(found(Objective::Size).1, measures.iter().map(|m| m.1).fold(f64::MAX, f64::min));
    }

    #[test]
    fn a_saved_path_gives_the_same_tree((terms, output) in networks(30, 30), cap in prop::option::of(1..300_u64)) {
        let both = network(&terms, &output, size);
        let tree = checked(&both, cap.into_iter().fold(by_cost(), EinsumOptions::max_size));
        let saved = tenloom_einsum::Path::from_json(&tree.path().to_json()).unwrap();
        let again = both.0.along(&saved).unwrap().search(by_cost()).unwrap();
        prop_assert_eq!(again.path(), tree.path());
    }

    #[test]
    fn the_parts_loops_cover_each_slice_once((terms, output) in networks(6, 7), cap in 1..200_u64, count in 1..5_usize) {
        let (network, _) = network(&terms, &output, size);
        let (mut covered, mut slices) = (Vec::new(), 0.0);
        for index in 0..count {
            let options = by_cost().max_size(cap).part(Part { index, count });
            let tree = network.search(options).unwrap();
            slices = tree.log2_slices().exp2().round();
            for own in tree.slice_loops(&options).unwrap() {
                for mut iteration in own.iterations {
                    let mut values = vec![Vec::new()];
                    for cut in own.cuts.iter().rev() {
                        let start = cut.start + iteration % cut.count * cut.width;
                        prop_assert!(start + cut.width <= tree.sizes()[cut.label]);
                        values = values.iter().flat_map(|rest| (start..start + cut.width).map(move |v| [rest, &[v][..]].concat())).collect();
                        iteration /= cut.count;
                    }
                    covered.append(&mut values);
                }
            }
        }
        prop_assert_eq!([covered.len(), BTreeSet::from_iter(&covered).len()], [slices as usize; 2]);
    }
}
