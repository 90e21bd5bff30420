//! Factorising a tensor as the matrix between two sets of its axes.

use tenloom_array::{Array, Axes, Dim, Result, call_as, impl_tree};

use crate::matrix::Matrices;
use crate::{Qr, TruncatedEigen, TruncatedSvd, Truncation, qr, truncated_eigh, truncated_svd};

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

/// As [`split_svd`], by [`truncated_eigh`]. The vectors have the `left` axes, and then the new one.
#[track_caller]
pub fn split_eigh(
    tensor: &Array,
    left: impl Into<Axes>,
    truncation: Truncation,
) -> Result<TruncatedEigen> {
    call_as("split_eigh", || {
        let (matrix, sides) = Sides::of(tensor, left.into())?;
        let parts = truncated_eigh(&matrix, truncation)?;
        Ok(TruncatedEigen { vectors: parts.vectors.split_axis(0, sides.left)?, ..parts })
    })
}

/// Which factor of a [`Split`] takes the singular values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Absorb {
    /// The left one, so that the right one is orthonormal.
    Left,
    /// The right one, so that the left one is orthonormal.
    Right,
    /// Each takes their square roots.
    Evenly,
}

impl Absorb {
    /// The factors of an SVD that take something of its values, by their numbers, and what they take.
    pub(crate) fn weights(self, values: &Array) -> Result<Vec<(usize, Array)>> {
        Ok(match self {
            Self::Left => vec![(0, values.clone())],
            Self::Right => vec![(2, values.clone())],
            Self::Evenly => vec![(0, values.sqrt()?), (2, values.sqrt()?)],
        })
    }

    /// Multiplies the values into the vectors of `[u, s, vh]`.
    pub(crate) fn apply(self, factors: &mut [Array]) -> Result<()> {
        for (factor, weights) in self.weights(&factors[1])? {
            let weights = if factor == 0 { weights.row()? } else { weights.column()? };
            factors[factor] = factors[factor].multiply(weights)?;
        }
        Ok(())
    }
}

/// Two tensors whose contraction along their new axis is the best that a truncation allows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// The chosen axes, and then the new one.
    pub left: Array,
    /// The new axis, and then the others.
    pub right: Array,
    /// The singular values that were kept, descending.
    pub values: Array,
    /// The discarded fraction of the sum of the squared values.
    pub discarded_weight: Array,
    /// The largest singular value that was discarded, or 0 if none was.
    pub first_discarded: Array,
}
impl_tree!(Split { left, right, values, discarded_weight, first_discarded });

/// As [`split_svd`], with the singular values multiplied into the factors.
///
/// The derivatives are exact where kept values coincide, also if the factors go on into other decompositions or loops.
///
/// ```
/// use tenloom_array::{Array, einsum};
/// use tenloom_linalg::{Absorb, Truncation, split};
///
/// let pair = Array::eye(4)?.reshape([2, 2, 2, 2])?;
/// let sites = split(&pair, [0, 1], Truncation::default(), Absorb::Right)?;
/// let again = einsum("asm,mtb->astb", [&sites.left, &sites.right])?;
/// assert!((again - pair).norm(..)?.item::<f64>()? < 1e-15);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn split(
    tensor: &Array,
    left: impl Into<Axes>,
    truncation: Truncation,
    absorb: Absorb,
) -> Result<Split> {
    call_as("split", || {
        let (matrix, sides) = Sides::of(tensor, left.into())?;
        let TruncatedSvd { u, s, vh, discarded_weight, first_discarded, .. } =
            truncated_svd(&matrix, truncation)?;
        let mut factors = [u, s, vh];
        absorb.apply(&mut factors)?;
        let [left, values, right] = factors;
        let [left, right] = sides.restore(&left, &right)?;
        Ok(Split { left, right, values, discarded_weight, first_discarded })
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
        let left = left.reshape([self.left, bond.clone()].concat())?;
        Ok([left, right.reshape([bond, self.right].concat())?])
    }
}
