//! What a caller may ask of the order of an einsum.

use std::time::Duration;

/// What an order search makes small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Objective {
    /// An estimate of the time to run: the multiply-adds, and 16 more for each element of each intermediate.
    #[default]
    Time,
    /// The multiply-adds alone.
    Cost,
    /// The largest intermediate, and then the multiply-adds.
    Size,
}

/// One of several sums that add up to an einsum, so that separate processes can share its slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    /// Which one, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Default for Part {
    /// The whole einsum.
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

/// How an einsum is ordered and sliced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct EinsumOptions {
    pub max_size: Option<u64>,
    pub time: Option<Duration>,
    pub seed: u64,
    pub objective: Objective,
    pub part: Part,
}

impl EinsumOptions {
    /// Slices labels until no intermediate has more than so many elements. The operands and the whole result
    /// may have more.
    pub fn max_size(self, elements: u64) -> Self {
        Self { max_size: Some(elements), ..self }
    }

    /// Searches for this long, on every thread of the pool, unless the best order is found before.
    ///
    /// By default the effort is in proportion to the contraction's cost, up to about half a second. It is then
    /// counted in steps, so the order is the same on every run and at any thread count.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Starts the search's random choices elsewhere.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Chooses what the search makes small.
    pub fn objective(self, objective: Objective) -> Self {
        Self { objective, ..self }
    }

    /// Computes only this part of the sum. Labels are sliced until each part has a slice, as far as there are
    /// any. All parts must have the same order, so this cannot go with [`time`](Self::time()).
    pub fn part(self, part: Part) -> Self {
        Self { part, ..self }
    }
}
