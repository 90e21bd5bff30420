//! Stable sorts. NaN counts as largest, and complex numbers order lexicographically.

use tenloom_ops::{Direction, Op};

use crate::array::collect;
use crate::dispatch::{dispatch, emit};
use crate::thread_state::call;
use crate::{Array, Axis, ErrorKind, Flattened, Result, Tree};

impl Array {
    /// Sorts along an axis, ascending. NaN comes last, and complex numbers order lexicographically.
    #[track_caller]
    pub fn sort(&self, axis: impl Into<Axis>) -> Result<Array> {
        call("sort", || self.sort_with(axis, Direction::Ascending))
    }

    /// [`sort`](Self::sort) in either direction.
    #[track_caller]
    pub fn sort_with(&self, axis: impl Into<Axis>, direction: Direction) -> Result<Array> {
        call("sort_with", || Ok(sort_by_keys(self.clone(), (), axis, direction)?.0))
    }

    /// The `i64` positions that sort an axis. Equal elements keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: impl Into<Axis>) -> Result<Array> {
        call("argsort", || self.argsort_with(axis, Direction::Ascending))
    }

    /// [`argsort`](Self::argsort) in either direction.
    #[track_caller]
    pub fn argsort_with(&self, axis: impl Into<Axis>, direction: Direction) -> Result<Array> {
        let axis = axis.into();
        call("argsort_with", || {
            emit(Op::Argsort { axis: axis.resolve(self.rank())?, direction }, &[self])
        })
    }
}

/// The positions that sort by several keys of one shape. As in NumPy, the last key counts most.
#[track_caller]
pub fn lexsort(
    keys: impl IntoIterator<Item: AsRef<Array>>,
    axis: impl Into<Axis>,
) -> Result<Array> {
    let (keys, axis) = (collect(keys), axis.into());
    call("lexsort", || {
        let op = Op::Argsort { axis: resolve(axis, &keys)?, direction: Direction::Ascending };
        emit(op, &keys.iter().rev().collect::<Vec<_>>())
    })
}

/// Sorts a tree of keys, of which the first counts most, and moves a tree of values with them. All
/// have one shape, and ties keep their order.
#[track_caller]
pub fn sort_by_keys<Keys: Tree, Values: Tree>(
    keys: Keys,
    values: Values,
    axis: impl Into<Axis>,
    direction: Direction,
) -> Result<(Keys, Values)> {
    let (keys, values, axis) = (Flattened::of(&keys), Flattened::of(&values), axis.into());
    call("sort_by_keys", || {
        let op =
            Op::Sort { axis: resolve(axis, &keys.arrays)?, keys: keys.arrays.len(), direction };
        let operands = Vec::from_iter(keys.arrays.iter().chain(&values.arrays));
        let mut sorted = dispatch(op, &operands, &[])?.into_vec();
        let moved = values.structure.rebuild(sorted.split_off(keys.arrays.len()))?;
        Ok((keys.structure.rebuild(sorted)?, moved))
    })
}

fn resolve(axis: Axis, keys: &[Array]) -> Result<usize> {
    axis.resolve(keys.first().ok_or(ErrorKind::Argument("there must be at least one key"))?.rank())
}
