//! Contraction trees, with costs recomputed from their paths.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenloom_einsum::{ContractionTree, Subscripts};

fn greedy(subscripts: &Subscripts, shapes: &[&[usize]]) -> ContractionTree {
    let ranks: Vec<_> = shapes.iter().map(|shape| shape.len()).collect();
    ContractionTree::greedy(&subscripts.resolve(&ranks).unwrap(), shapes).unwrap()
}

fn tree(text: &str, shapes: &[&[usize]]) -> ContractionTree {
    greedy(&text.parse().unwrap(), shapes)
}

#[test]
fn a_tetrahedron_costs_two_fifth_powers() {
    let tree = tree("abc,ade,bdf,cef->", &[&[30; 3][..]; 4]);
    assert_eq!(tree.cost(), 2.0 * 30_f64.powi(5) + 30_f64.powi(3));
}

#[test]
fn a_shared_vector_joins_the_smaller_matrix() {
    assert_eq!(
        tree("ik,kj,k->ij", &[&[2, 1000], &[1000, 1000], &[1000]]).largest_intermediate(),
        2000.0
    );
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
    let chain = Subscripts::from_labels((0..3000).map(|i| [-1, i, i + 1]), [-1]);
    assert!(greedy(&chain, &[&[5, 2, 2][..]; 3000]).largest_intermediate() <= 20.0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_path_replays_to_the_reported_cost(
        terms in prop::collection::vec(prop::collection::vec(0..10_i64, 0..4), 1..9),
        kept in 0..4_usize,
    ) {
        let size = |label: &i64| 2 + *label as usize % 3;
        let output: Vec<_> = terms.iter().flatten().copied().take(kept).collect();
        let shapes: Vec<Vec<_>> = terms.iter().map(|term| term.iter().map(size).collect()).collect();
        let shapes: Vec<_> = shapes.iter().map(Vec::as_slice).collect();
        let subscripts = Subscripts::from_labels(&terms, &output);
        let tree = greedy(&subscripts, &shapes);

        let mut remaining: Vec<BTreeSet<_>> = terms.iter().map(|t| t.iter().copied().collect()).collect();
        let mut cost = 0;
        for step in tree.path().steps() {
            let (right, left) = (remaining.remove(step[1]), remaining.remove(step[0]));
            let needed = |label: &i64| output.contains(label) || remaining.iter().any(|t| t.contains(label));
            let involved = left.union(&right).filter(|l| needed(l) || left.contains(l) == right.contains(l));
            cost += involved.map(size).product::<usize>();
            remaining.push(left.union(&right).copied().filter(needed).collect());
        }
        prop_assert_eq!(remaining.len(), 1);
        prop_assert_eq!(tree.cost(), cost as f64);

        let replayed = greedy(&subscripts.with_path(&tree.path()).unwrap(), &shapes);
        prop_assert_eq!(replayed.path(), tree.path());
    }
}
