//! Making axes longer, and cutting them to a length that is a value.

use tenloom_ops::Op;

use crate::dim::exprs;
use crate::dispatch::{dispatch, emit_sized};
use crate::shape::Need;
use crate::thread_state::call;
use crate::tree::Structure;
use crate::{Array, Axis, Dim, Operand, Result};

/// How [`Array::pad`] extends one axis. A pair `(before, after)` converts to it.
#[derive(Clone, Debug)]
pub struct Padding {
    before: Dim,
    after: Dim,
    interior: usize,
}

impl Padding {
    /// So many fillers at each end. A negative number cuts elements off instead.
    pub fn new(before: impl Into<Dim>, after: impl Into<Dim>) -> Self {
        Self { before: before.into(), after: after.into(), interior: 0 }
    }

    /// Also puts so many fillers between each two elements.
    pub fn interior(self, interior: usize) -> Self {
        Self { interior, ..self }
    }
}

impl<A: Into<Dim>, B: Into<Dim>> From<(A, B)> for Padding {
    fn from((before, after): (A, B)) -> Self {
        Self::new(before, after)
    }
}

impl Array {
    /// Surrounds the elements with a filler, by one [`Padding`] for each axis.
    #[track_caller]
    pub fn pad(
        &self,
        paddings: impl IntoIterator<Item: Into<Padding>>,
        filler: impl Into<Operand>,
    ) -> Result<Array> {
        let paddings: Vec<Padding> = paddings.into_iter().map(Into::into).collect();
        let filler = filler.into();
        call("pad", || {
            Need("there must be one padding for each axis", &[&self.dims()])
                .holds(paddings.len() == self.rank())?;
            let before = Vec::from_iter(paddings.iter().map(|padding| padding.before.clone()));
            let after = Vec::from_iter(paddings.iter().map(|padding| padding.after.clone()));
            let interior = paddings.iter().map(|padding| padding.interior).collect();
            let op = Op::Pad { low: exprs(&before), high: exprs(&after), interior };
            emit_sized(op, &[self, &filler.to_array(self.dtype())?], &[before, after].concat())
        })
    }

    /// Appends zeros to an axis until it has this length, such as another array's [`dim`](Self::dim).
    #[track_caller]
    pub fn pad_to(&self, length: impl Into<Dim>, axis: impl Into<Axis>) -> Result<Array> {
        let (length, axis) = (length.into(), axis.into());
        call("pad_to", || {
            let op = Op::PadTo { axis: axis.resolve(self.rank())?, length: length.expr().clone() };
            emit_sized(op, &[self], &[length])
        })
    }
}

/// Cuts one axis of each array to `length`, an integer of rank 0, or to the shortest of those axes.
///
/// In a trace, the results share one extent that is known only at run time.
///
/// ```
/// use tenloom_array::{Array, jit, truncate};
///
/// let significant = jit(|(values, vectors): (Array, Array)| {
///     truncate([(&values, 0), (&vectors, 1)], &values.greater(1e-8)?.sum(..)?)
/// });
/// let values = Array::from_vec([3], vec![3.0, 2.0, 1e-12])?;
/// let [_, vectors] = significant.call((values, Array::eye(3)?))?;
/// assert_eq!(vectors.shape()?, [3, 2]);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn truncate<const N: usize>(
    cuts: [(&Array, impl Into<Axis>); N],
    length: &Array,
) -> Result<[Array; N]> {
    let cuts = cuts.map(|(array, axis)| (array, axis.into()));
    call("truncate", || {
        let axes =
            cuts.iter().map(|(array, axis)| axis.resolve(array.rank())).collect::<Result<_>>()?;
        let operands: Vec<_> = cuts.iter().map(|&(array, _)| array).chain([length]).collect();
        Structure::default().rebuild(dispatch(Op::Truncate { axes }, &operands, &[])?)
    })
}

impl Array {
    /// An integer of rank 0 as a size, clamped to the range from 0 to 2³¹ − 1. A trace knows it only at run time.
    #[track_caller]
    pub fn to_dim(&self) -> Result<Dim> {
        // Only a shape can define a size, and an empty array has one for nothing.
        call("to_dim", || truncate([(&Array::full([i32::MAX, 0], false)?, 0)], self)?[0].dim(0))
    }
}
