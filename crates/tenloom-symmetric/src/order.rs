//! The order of a contraction, by what its blocks cost.

use std::collections::HashMap;
use std::rc::Rc;

use crate::leg::{Counts, sizes_by_flow};
use crate::{Charge, Direction, Leg};

/// Every order of this many tensors is tried. Of more, pairs are first chosen greedily until so many are left.
const EXHAUSTIVE: usize = 6;

/// A tensor without its data.
#[derive(Clone)]
pub(crate) struct Outline {
    /// With their labels.
    legs: Vec<(usize, Leg)>,
    charge: Charge,
}

impl Outline {
    pub(crate) fn new(labels: &[usize], legs: &[Leg], charge: &Charge) -> Self {
        Self {
            legs: labels.iter().copied().zip(legs.iter().cloned()).collect(),
            charge: charge.clone(),
        }
    }

    fn has(&self, label: usize) -> bool {
        self.legs.iter().any(|&(own, _)| own == label)
    }

    fn shared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a (usize, Leg)> {
        self.legs.iter().filter(|&&(label, _)| other.has(label))
    }

    fn free<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a (usize, Leg)> {
        self.legs.iter().filter(|&&(label, _)| !other.has(label))
    }

    fn times(&self, other: &Self) -> Self {
        let legs = self.free(other).chain(other.free(self)).cloned().collect();
        Self { legs, charge: self.charge.plus(&other.charge) }
    }
}

/// Pairs to contract. With `n` tensors, `n + i` stands for the result of pair `i`.
pub(crate) fn cheapest_order(tensors: Vec<Outline>) -> Vec<[usize; 2]> {
    let zero = tensors.iter().fold(Charge::neutral(), |sum, it| sum.plus(&it.charge)).zero();
    let mut search =
        Search { zero, count: tensors.len(), pairs: Vec::new(), sizes: HashMap::new() };
    let mut left = Vec::from_iter(tensors.into_iter().enumerate());
    while left.len() > EXHAUSTIVE {
        let [i, j] = search.most_shrinking(&left);
        let [(second, b), (first, a)] = [left.swap_remove(j), left.swap_remove(i)];
        left.push((search.record([first, second]), a.times(&b)));
    }
    let splits = search.best_splits(&left);
    search.record_subset(splits.len() - 1, &splits, &left);
    search.pairs
}

struct Search {
    zero: Charge,
    count: usize,
    pairs: Vec<[usize; 2]>,
    /// The sizes by flow of the sets of legs that have been met, or `None` if they have too many charges.
    sizes: HashMap<Vec<(usize, Direction)>, Option<Rc<Counts>>>,
}

/// What a pairwise contraction touches.
struct Work {
    multiply_adds: f64,
    read: f64,
    written: f64,
}

impl Search {
    fn record(&mut self, pair: [usize; 2]) -> usize {
        self.pairs.push(pair);
        self.count + self.pairs.len() - 1
    }

    fn sizes<'a>(&mut self, legs: impl Iterator<Item = &'a (usize, Leg)>) -> Option<Rc<Counts>> {
        let mut legs = Vec::from_iter(legs);
        legs.sort_by_key(|(label, _)| label);
        let key = legs.iter().map(|(label, leg)| (*label, leg.direction())).collect();
        let count = || sizes_by_flow(&self.zero, legs.iter().map(|(_, leg)| leg)).ok().map(Rc::new);
        self.sizes.entry(key).or_insert_with(count).clone()
    }

    /// There is one matrix product for each charge that can pass between the two.
    fn work(&mut self, a: &Outline, b: &Outline) -> Option<Work> {
        let (rows, columns) = (self.sizes(a.free(b))?, self.sizes(b.free(a))?);
        let (inner, mut work) =
            (self.sizes(a.shared(b))?, Work { multiply_adds: 0.0, read: 0.0, written: 0.0 });
        let size = |sizes: &Counts, flow| sizes.get(&flow).map_or(0.0, |&size| size as f64);
        for (flow, &m) in rows.iter() {
            let passed = a.charge.minus(flow);
            let (m, n) = (m as f64, size(&columns, b.charge.plus(&passed)));
            let k = size(&inner, passed);
            work.multiply_adds += m * k * n;
            work.read += m * k + k * n;
            work.written += m * n;
        }
        Some(work)
    }

    /// The positions of the neighbours whose result is the smallest beside their own sizes, ascending.
    fn most_shrinking(&mut self, tensors: &[(usize, Outline)]) -> [usize; 2] {
        let (mut holders, mut best) = (HashMap::new(), (f64::INFINITY, [0, 1]));
        for (j, (_, b)) in tensors.iter().enumerate() {
            for i in b.legs.iter().filter_map(|&(label, _)| holders.insert(label, j)) {
                let growth = self.work(&tensors[i].1, b).map(|work| work.written - work.read);
                if let Some(growth) = growth.filter(|&growth| growth < best.0) {
                    best = (growth, [i, j]);
                }
            }
        }
        best.1
    }

    /// For each subset of the tensors, as a mask, the part of it to contract apart from the rest.
    fn best_splits(&mut self, tensors: &[(usize, Outline)]) -> Vec<usize> {
        let mut outlines = vec![Outline::new(&[], &[], &self.zero)];
        for (_, tensor) in tensors {
            outlines.extend(Vec::from_iter(outlines.iter().map(|others| others.times(tensor))));
        }
        let (mut costs, mut splits) = (vec![0.0; outlines.len()], vec![0; outlines.len()]);
        for set in (1..outlines.len()).filter(|set| !set.is_power_of_two()) {
            let parts = (1..set).filter(|&part| part & set == part && part < set ^ part);
            let with_cost = |part: usize| {
                let work = self.work(&outlines[part], &outlines[set ^ part]);
                let own = work.map_or(f64::INFINITY, |it| it.multiply_adds + it.read + it.written);
                (costs[part] + costs[set ^ part] + own, part)
            };
            let best = parts.map(with_cost).min_by(|x, y| x.0.total_cmp(&y.0));
            (costs[set], splits[set]) = best.unwrap_or_default();
        }
        splits
    }

    fn record_subset(
        &mut self,
        set: usize,
        splits: &[usize],
        tensors: &[(usize, Outline)],
    ) -> usize {
        if set.is_power_of_two() {
            return tensors[set.ilog2() as usize].0;
        }
        let pair =
            [splits[set], set ^ splits[set]].map(|it| self.record_subset(it, splits, tensors));
        self.record(pair)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::U1;

    #[test]
    fn a_long_leg_of_small_sectors_is_cheap() {
        let leg = |sizes: &[usize]| {
            Leg::new(Direction::Out, (0..).map(U1).zip(sizes.iter().copied())).unwrap()
        };
        // Dense, the first index is the longer, so the last two matrices would go first. But little of it has a partner.
        let (sparse, middle, full) = (leg(&[2; 100]), leg(&[50]), leg(&[100]));
        let matrix = |label: usize, rows: &Leg, columns: &Leg| {
            Outline::new(&[label, label + 1], &[rows.clone(), columns.dual()], &Charge::neutral())
        };
        let chain = |first: &Leg| {
            cheapest_order(vec![
                matrix(0, first, &middle),
                matrix(1, &middle, &middle),
                matrix(2, &middle, &full),
            ])
        };
        assert_eq!(chain(&sparse), [[0, 1], [3, 2]]);
        assert_eq!(chain(&leg(&[200])), [[1, 2], [0, 3]]);
    }
}
