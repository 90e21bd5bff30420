//! The loops that run a tree's slices.

use crate::search::sorted_set;
use crate::{ContractionTree, EinsumOptions, Error, Part, Result, Steps};

/// Each label that leaves a remainder doubles the number of loops.
const MOST_REMAINDERS: usize = 2;

/// Evenly spaced ranges of a sliced label's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cut {
    /// The number of the label.
    pub label: usize,
    /// Where the first range starts.
    pub start: usize,
    /// The length of each range.
    pub width: usize,
    /// The number of ranges.
    pub count: usize,
}

/// A loop whose iterations are combinations of one range from each cut, numbered with the last cut fastest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SliceLoop {
    /// One for each sliced label.
    pub cuts: Vec<Cut>,
    /// The numbers of the combinations to run.
    pub iterations: std::ops::Range<usize>,
}

impl ContractionTree {
    /// The tensors that go into the work on a slice, ascending: the operands that have a sliced label, and the last
    /// results of the steps that are done once.
    pub fn slice_inputs(&self) -> Vec<usize> {
        let read = self.walk(Steps::PerSlice).flat_map(|(_, factors)| factors).chain([self.root()]);
        let is_input =
            |&tensor: &usize| tensor < self.operand_count() || !self.depends_on_slice(tensor);
        sorted_set(read.filter(is_input))
    }

    /// Loops that cover each slice of the options' part once. An iteration takes as many neighbouring slices as the cap
    /// has room for, so that a long label still gives matrix products.
    pub fn slice_loops(&self, options: &EinsumOptions) -> Result<Vec<SliceLoop>> {
        let mut loops = vec![Vec::new()];
        for (&label, width) in self.sliced().iter().zip(self.widths(options)) {
            let size = self.sizes()[label];
            let divides = |width: &usize| size.is_multiple_of(*width);
            let width = match (width / 2 + 1..=width).rev().take(1024).find(divides) {
                Some(even) => even,
                None if loops.len() < 1 << MOST_REMAINDERS => width,
                None => (1..width.min(1024)).rfind(divides).unwrap_or(1),
            };
            let whole = Cut { label, start: 0, width, count: size / width };
            let rest = Cut { label, start: size - size % width, width: size % width, count: 1 };
            let cuts = [whole, rest].into_iter().filter(|cut| cut.width > 0);
            loops = cuts
                .flat_map(|cut| loops.iter().map(move |others| [&others[..], &[cut]].concat()))
                .collect();
        }
        let count = |cuts: &Vec<Cut>| {
            let count = cuts.iter().try_fold(1_usize, |all, cut| all.checked_mul(cut.count));
            count.filter(|&count| count < usize::MAX >> 4)
        };
        let too_many = Error::TooManySlices { log2_slices: self.log2_slices() as u64 };
        let counts = loops.iter().map(count).collect::<Option<Vec<_>>>().ok_or(too_many)?;

        // The parts divide the iterations of all loops together.
        let total = counts.iter().sum::<usize>() as u128;
        let Part { index, count: parts } = options.part;
        let start_of = |part| (total * part as u128).div_ceil(parts.max(1) as u128) as usize;
        let (mut first, mut end) = (start_of(index), start_of(index + 1));
        let own = loops.into_iter().zip(counts).map(|(cuts, count)| {
            let iterations = first.min(count)..end.min(count);
            (first, end) = (first.saturating_sub(count), end.saturating_sub(count));
            SliceLoop { cuts, iterations }
        });
        Ok(own.filter(|own| !own.iterations.is_empty()).collect())
    }

    /// How many values of each sliced label one iteration takes. The widths are doubled one after another, as long
    /// as the cap holds and every part keeps an iteration.
    fn widths(&self, options: &EinsumOptions) -> Vec<usize> {
        let mut widths = vec![1; self.sliced().len()];
        // Without a cap, no tensor grows past the largest that the tree has.
        let cap = options.max_size.map_or(self.log2_size(), |size| (size as f64 + 0.5).log2());
        let results = self.operand_count()..self.operand_count() + self.steps().len();
        let mut sizes =
            Vec::from_iter(results.map(|result| (self.labels(result), self.log2_size_of(result))));
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (at, &label) in self.sliced().iter().enumerate() {
                let cuts = widths.iter().zip(self.sliced());
                let iterations = cuts.map(|(width, &label)| (self.sizes()[label] / width) as f64);
                let has_it = |labels: &[usize]| labels.binary_search(&label).is_ok();
                if 2 * widths[at] < self.sizes()[label]
                    && iterations.product::<f64>() >= 2.0 * options.part.count as f64
                    && sizes.iter().all(|&(labels, size)| size + 1.0 <= cap || !has_it(labels))
                {
                    let growing = sizes.iter_mut().filter(|(labels, _)| has_it(labels));
                    growing.for_each(|(_, size)| *size += 1.0);
                    (widths[at], has_grown) = (2 * widths[at], true);
                }
            }
        }
        widths
    }
}
