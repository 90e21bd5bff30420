//! Axes as arguments.

use std::ops::RangeFull;

use crate::{ErrorKind, Result};

/// One axis, given as an integer. A negative one counts from the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis(i128);

impl Axis {
    pub(crate) fn resolve(self, rank: usize) -> Result<usize> {
        let from_first = if self.0 < 0 { self.0 + rank as i128 } else { self.0 };
        let within = usize::try_from(from_first).ok().filter(|&axis| axis < rank);
        Ok(within.ok_or(ErrorKind::Axis { axis: self.0, rank })?)
    }
}

/// Some axes: `..` for all, one integer, or an array, slice or `Vec` of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` for all.
    listed: Option<Vec<Axis>>,
}

/// The axes of a reduction: any [`Axes`], or those that [`keepdims`] has marked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReducedAxes {
    axes: Axes,
    pub(crate) are_kept: bool,
}

/// Makes a reduction leave these axes in its result, with extent 1: `x.sum(keepdims(-1))`.
pub fn keepdims(axes: impl Into<Axes>) -> ReducedAxes {
    ReducedAxes { axes: axes.into(), are_kept: true }
}

impl ReducedAxes {
    pub(crate) fn resolve(&self, rank: usize) -> Result<Vec<usize>> {
        self.axes.resolve(rank)
    }

    /// The same axes, as [`keepdims`] marks them.
    pub fn kept(&self) -> Self {
        keepdims(self.axes.clone())
    }
}

impl<T: Into<Axes>> From<T> for ReducedAxes {
    fn from(axes: T) -> Self {
        Self { axes: axes.into(), are_kept: false }
    }
}

impl Axes {
    /// The axes of an array of this rank, counted from the first and in the order given. They must be distinct.
    pub fn resolve(&self, rank: usize) -> Result<Vec<usize>> {
        let Some(listed) = &self.listed else { return Ok((0..rank).collect()) };
        let mut is_taken = vec![false; rank];
        let take = |axis: &Axis| match axis.resolve(rank)? {
            axis if std::mem::replace(&mut is_taken[axis], true) => {
                Err(ErrorKind::RepeatedAxis { axis }.into())
            }
            axis => Ok(axis),
        };
        listed.iter().map(take).collect()
    }

    /// How many are listed, unless all are meant.
    pub(crate) fn count(&self) -> Option<usize> {
        self.listed.as_ref().map(Vec::len)
    }
}

macro_rules! from_integer {
    ($($Integer:ty),+) => {$(
        impl From<$Integer> for Axis {
            fn from(axis: $Integer) -> Self {
                Self(axis as i128)
            }
        }
    )+};
}
from_integer!(i32, i64, isize, usize);

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { listed: None }
    }
}

impl<T: Into<Axis>> FromIterator<T> for Axes {
    fn from_iter<I: IntoIterator<Item = T>>(axes: I) -> Self {
        Self { listed: Some(axes.into_iter().map(Into::into).collect()) }
    }
}

impl<T: Into<Axis>> From<T> for Axes {
    fn from(axis: T) -> Self {
        Self::from_iter([axis])
    }
}

impl<T: Into<Axis>, const N: usize> From<[T; N]> for Axes {
    fn from(axes: [T; N]) -> Self {
        Self::from_iter(axes)
    }
}

impl<T: Into<Axis>> From<Vec<T>> for Axes {
    fn from(axes: Vec<T>) -> Self {
        Self::from_iter(axes)
    }
}

impl<T: Into<Axis> + Copy> From<&[T]> for Axes {
    fn from(axes: &[T]) -> Self {
        axes.iter().copied().collect()
    }
}

impl<T: Into<Axis> + Copy> From<&Vec<T>> for Axes {
    fn from(axes: &Vec<T>) -> Self {
        axes.as_slice().into()
    }
}
