//! Factorising a tensor as the matrix between two sets of its axes.

use tenloom_array::{Array, Axes, Dim, Result, call_as};

use crate::{Qr, TruncatedSvd, Truncation, qr, truncated_svd};

/// The [`truncated_svd`] between some axes and the others.
///
/// `u` has the `left` axes, in the order given, and then the new one. `vh` has the new one and then the others.
#[track_caller]
pub fn split_svd(
    tensor: &Array,
    left: impl Into<Axes>,
    truncation: Truncation,
) -> Result<TruncatedSvd> {
    call_as("split_svd", || {
        let (matrix, sides) = Sides::of(tensor, left.into())?;
        let parts = truncated_svd(&matrix, truncation)?;
        let [u, vh] = sides.restore(&parts.u, &parts.vh)?;
        Ok(TruncatedSvd { u, vh, ..parts })
    })
}

/// As [`split_svd`], by [`qr`].
#[track_caller]
pub fn split_qr(tensor: &Array, left: impl Into<Axes>) -> Result<Qr> {
    call_as("split_qr", || {
        let (matrix, sides) = Sides::of(tensor, left.into())?;
        let parts = qr(&matrix)?;
        sides.restore(&parts.q, &parts.r).map(|[q, r]| Qr { q, r })
    })
}

/// The extents that make up a matrix's rows and its columns.
struct Sides {
    left: Vec<Dim>,
    right: Vec<Dim>,
}

impl Sides {
    fn of(tensor: &Array, left: Axes) -> Result<(Array, Self)> {
        let left = left.resolve(tensor.rank())?;
        let right = (0..tensor.rank()).filter(|axis| !left.contains(axis));
        let ordered = tensor.transpose(Axes::from_iter(left.iter().copied().chain(right)))?;
        let mut dims = ordered.dims();
        let sides = Self { right: dims.split_off(left.len()), left: dims };
        let matrix = ordered
            .reshape([&sides.left, &sides.right].map(|side| side.iter().product::<Dim>()))?;
        Ok((matrix, sides))
    }

    fn restore(self, left: &Array, right: &Array) -> Result<[Array; 2]> {
        let bond = vec![left.dim(1)?];
        Ok([
            left.reshape([self.left, bond.clone()].concat())?,
            right.reshape([bond, self.right].concat())?,
        ])
    }
}
