//! The distinct elements of arrays. Each NaN counts as distinct, and the two zeros as one.

use tenloom_ops::{Direction, ScatterOp};

use crate::thread_state::call;
use crate::{Array, Result, Side, impl_tree, sort_by_keys};

/// The distinct elements of an array, and where they stand. A trace knows their number only at run time.
#[derive(Clone, Debug)]
pub struct Unique {
    /// Ascending.
    pub values: Array,
    /// The first position of each value in row-major order.
    pub indices: Array,
    /// For each element of the array, its position among the values.
    pub inverse_indices: Array,
    /// How often each value occurs.
    pub counts: Array,
}
impl_tree!(Unique { values, indices, inverse_indices, counts });

impl Array {
    /// The distinct elements, ascending. Each NaN counts as distinct.
    #[track_caller]
    pub fn unique(&self) -> Result<Array> {
        call("unique", || {
            let sorted = self.ravel()?.sort(0)?;
            sorted.extract(&starts_of_runs(&sorted)?)
        })
    }

    /// As [`unique`](Self::unique), with the positions and the counts.
    #[track_caller]
    pub fn unique_all(&self) -> Result<Unique> {
        call("unique_all", || {
            let positions = Array::arange(self.size())?;
            let (sorted, order) = sort_by_keys(self.ravel()?, positions, 0, Direction::Ascending)?;
            let is_first = starts_of_runs(&sorted)?;
            let (starts, ranks) = (is_first.flatnonzero()?, is_first.cumsum(0)?.subtract(1)?);
            Ok(Unique {
                values: sorted.rows_at(&starts, 0)?,
                indices: order.rows_at(&starts, 0)?,
                inverse_indices: ranks
                    .put(ScatterOp::Set, &order, &ranks, 0)?
                    .reshaped(&self.dims())?,
                counts: starts.pad([(0, 1)], self.size())?.diff(0)?.reshaped(&starts.dims())?,
            })
        })
    }

    /// Where an element equals some element of `others`.
    #[track_caller]
    pub fn isin(&self, others: &Array) -> Result<Array> {
        call("isin", || {
            let sorted = others.ravel()?.sort(0)?;
            let place = |side| sorted.searchsorted(self, side);
            place(Side::Left)?.less(place(Side::Right)?)?.bitwise_and(self.equal(self)?)
        })
    }
}

/// Where an element of a vector differs from the one before it, or is the first.
fn starts_of_runs(sorted: &Array) -> Result<Array> {
    sorted.not_equal(sorted.roll(1, 0)?)?.bitwise_or(Array::arange(sorted.size())?.equal(0)?)
}
