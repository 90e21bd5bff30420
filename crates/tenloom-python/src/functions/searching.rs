//! Sorting, searching, and taking elements.

use tenloom::{Direction, Side};

use super::functions;
use super::manipulation::along;
use crate::arguments::{Input, Term, choice};
use crate::tree::record;

functions! {
    register []

    /// Sorts along an axis. NaN counts as largest, and every sort is stable.
    sort(x, /, axis=-1, *, descending=false, stable=true) |x: Input, axis: i64, descending: bool, stable: bool|
        { _ = stable; x.sort_with(axis, direction(descending)) };
    /// The positions that `sort` would take the elements from.
    argsort(x, /, axis=-1, *, descending=false, stable=true) |x: Input, axis: i64, descending: bool, stable: bool|
        { _ = stable; x.argsort_with(axis, direction(descending)) };
    /// For each of `x2`, the position at which it would keep the vector `x1`, or `x1[sorter]`, ascending.
    searchsorted(x1, x2, /, side="left", sorter=None) |x1: Input, x2: Term, side: &str, sorter: Option<Input>| {
        let sorted = sorter.map_or(Ok(x1.0.clone()), |sorter| x1.take(&sorter, 0))?;
        let side = choice("side", side, &[("left", Side::Left), ("right", Side::Right)])?;
        sorted.searchsorted(&x2.beside(&Term::Strong(x1.0))?, side)
    };
    /// For each axis, the indices of the elements that are true or not zero.
    nonzero(x, /) |x: Input| x.nonzero();
    /// The elements at some indices along an axis, or else in row-major order.
    take(x, indices, /, axis=None) |x: Input, indices: Input, axis: Option<i64>|
        along(&x, axis).and_then(|(x, axis)| x.take(&indices, axis));
    /// For each index, one element of the matching row along an axis.
    take_along_axis(x, indices, /, axis=-1) |x: Input, indices: Input, axis: i64| x.take_along_axis(&indices, axis);

    /// Where an element of `x1` equals one of `x2`, or with `invert` none.
    isin(x1, x2, /, *, invert=false) |x1: Term, x2: Term, invert: bool|
        x1.clone().beside(&x2)?.isin(&x2.beside(&x1)?)?.not_equal(invert);
    /// The distinct elements, ascending. Each NaN counts as distinct.
    unique_values(x, /) |x: Input| x.unique();
    /// The distinct elements, and how often each occurs.
    unique_counts(x, /) |x: Input| x.unique_all().and_then(|it| record!(UniqueCountsResult(it.values, it.counts)));
    /// The distinct elements, and the position among them of each element of `x`.
    unique_inverse(x, /) |x: Input| x.unique_all().and_then(|it| record!(UniqueInverseResult(it.values, it.inverse_indices)));
    /// The distinct elements, their first positions, and what `unique_inverse` and `unique_counts` add.
    unique_all(x, /) |x: Input|
        x.unique_all().and_then(|it| record!(UniqueAllResult(it.values, it.indices, it.inverse_indices, it.counts)));
}

pub(crate) fn direction(is_descending: bool) -> Direction {
    if is_descending { Direction::Descending } else { Direction::Ascending }
}
