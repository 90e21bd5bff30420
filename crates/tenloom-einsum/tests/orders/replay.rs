//! The cost of a path, from its definition and with no code of the search's.

use std::collections::{BTreeMap, BTreeSet};

/// A network with each label as its text.
pub(crate) struct Plain {
    pub inputs: Vec<Vec<String>>,
    pub output: Vec<String>,
    pub sizes: BTreeMap<String, usize>,
}

impl Plain {
    /// The multiply-adds in all slices, and the largest result in one.
    pub(crate) fn replay(&self, path: &[Vec<usize>], sliced: &[String]) -> (f64, f64) {
        let volume = |labels: &mut dyn Iterator<Item = &String>| {
            labels.map(|label| self.sizes[label] as f64).product::<f64>()
        };
        let free = |labels: &BTreeSet<&String>| {
            volume(&mut labels.iter().copied().filter(|label| !sliced.contains(label)))
        };
        // Each with whether it differs between slices.
        let mut remaining = Vec::from_iter(self.inputs.iter().map(|term| {
            (BTreeSet::from_iter(term), term.iter().any(|label| sliced.contains(label)))
        }));
        let (mut cost, mut size) = (0.0, 1_f64);
        for step in path {
            let (right, left) = (remaining.remove(step[1]), remaining.remove(step[0]));
            let (mut labels, repeats) = (&left.0 | &right.0, left.1 || right.1);
            cost += free(&labels) * if repeats { volume(&mut sliced.iter()) } else { 1.0 };
            labels.retain(|label| {
                self.output.contains(label) || remaining.iter().any(|other| other.0.contains(label))
            });
            size = size.max(free(&labels));
            remaining.push((labels, repeats));
        }
        assert_eq!(remaining.len(), 1);
        (cost, size)
    }
}
