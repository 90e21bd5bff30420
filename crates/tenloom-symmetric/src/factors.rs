//! Factorising a tensor as the block-diagonal matrix between two sets of its legs.
//!
//! The new leg of an orthonormal factor points in, and that factor is neutral. The other has the total charge.

use tenloom_array::{Array, Axes, Result, impl_tree};
use tenloom_linalg::{Absorb, BlockDiagonal, BlockSpectrum, KeptBlocks, Weight};

use crate::error::call;
use crate::matrices::Signs;
use crate::sides::Sides;
use crate::structure::other_axes;
use crate::truncation::{Loss, Selection};
use crate::{Keep, SymmetricTensor};

/// The factors of [`split_qr`].
#[derive(Clone, Debug)]
pub struct Qr {
    /// The chosen legs, and then the new one.
    pub q: SymmetricTensor,
    /// The new leg, and then the others.
    pub r: SymmetricTensor,
}
impl_tree!(Qr { q, r });

/// The factors of [`split_svd`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Svd {
    /// The chosen legs, and then the new one.
    pub u: SymmetricTensor,
    /// A singular value for each index of the new leg, descending within each sector.
    pub s: Array,
    /// The new leg, and then the others.
    pub vh: SymmetricTensor,
    /// The discarded fraction of the sum of the squared values.
    pub discarded_weight: Array,
    /// The largest value that was discarded, or 0 if none was.
    pub first_discarded: Array,
}
impl_tree!(Svd { u, s, vh, discarded_weight, first_discarded });

/// The factors of [`split`], whose fields are as those of [`Svd`].
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Split {
    pub left: SymmetricTensor,
    pub right: SymmetricTensor,
    pub values: Array,
    pub discarded_weight: Array,
    pub first_discarded: Array,
}
impl_tree!(Split { left, right, values, discarded_weight, first_discarded });

/// The eigenpairs of [`split_eigh`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigen {
    /// An eigenvalue for each index of the new leg, by descending modulus within each sector.
    pub values: Array,
    /// The chosen legs, and then the new one.
    pub vectors: SymmetricTensor,
    /// The discarded fraction of the sum of the moduli.
    pub discarded_weight: Array,
    /// The largest modulus that was discarded, or 0 if none was.
    pub first_discarded: Array,
}
impl_tree!(Eigen { values, vectors, discarded_weight, first_discarded });

/// The QR factors between the `left` legs and the others. Choosing the other legs gives an LQ factorisation.
#[track_caller]
pub fn split_qr(tensor: &SymmetricTensor, left: impl Into<Axes>) -> Result<Qr> {
    call("split_qr", || {
        let sides = Sides::new(tensor, left.into().resolve(tensor.rank())?, Signs::Permuted)?;
        let (factors, ranks) =
            (sides.factorise(BlockDiagonal::qr)?, Vec::from_iter(sides.counts().into_values()));
        Ok(Qr { q: sides.left(&ranks, &factors.q)?, r: sides.right(&ranks, &factors.r)? })
    })
}

/// The singular value decomposition between the `left` legs and the others.
#[track_caller]
pub fn split_svd(
    tensor: &SymmetricTensor,
    left: impl Into<Axes>,
    keep: impl Into<Keep>,
) -> Result<Svd> {
    call("split_svd", || {
        let sides = Sides::new(tensor, left.into().resolve(tensor.rank())?, Signs::Permuted)?;
        let Split { left, right, values, discarded_weight, first_discarded } =
            split_sides(&sides, &sides.resolve(keep.into())?, None)?;
        Ok(Svd { u: left, s: values, vh: right, discarded_weight, first_discarded })
    })
}

/// As [`split_svd`], with the values multiplied into the factors. The derivatives are exact where kept values coincide.
///
/// With [`Absorb::Left`] the right factor is the orthonormal one, so it is neutral and its new leg points in.
#[track_caller]
pub fn split(
    tensor: &SymmetricTensor,
    left: impl Into<Axes>,
    keep: impl Into<Keep>,
    absorb: Absorb,
) -> Result<Split> {
    call("split", || {
        let left = left.into().resolve(tensor.rank())?;
        let keep = keep.into().resolve(&tensor.structure, &left)?;
        if absorb != Absorb::Left {
            return split_sides(&Sides::new(tensor, left, Signs::Permuted)?, &keep, Some(absorb));
        }
        let right = other_axes(tensor.rank(), &left);
        let sides = Sides::between(tensor, [right, left], Signs::Permuted)?;
        let mirrored = split_sides(&sides, &keep.mirrored(tensor.charge()), Some(Absorb::Right))?;
        let rotated = |tensor: &SymmetricTensor, first: usize| {
            tensor.permuted(&Vec::from_iter((first..tensor.rank()).chain(0..first)))
        };
        let (left, right) =
            (rotated(&mirrored.right, 1)?, rotated(&mirrored.left, sides.axes[0].len())?);
        Ok(Split { left, right, ..mirrored })
    })
}

fn split_sides(sides: &Sides<'_>, keep: &Selection, absorb: Option<Absorb>) -> Result<Split> {
    let (ranks, factors, Loss { discarded_weight, first_discarded }) =
        truncate(sides, &sides.factorise(BlockDiagonal::svd)?, keep, Weight::Square, absorb)?;
    let (left, right) = (sides.left(&ranks, &factors[0])?, sides.right(&ranks, &factors[2])?);
    Ok(Split { left, right, values: factors[1].clone(), discarded_weight, first_discarded })
}

/// The rank of each sector, the factors that are kept, and what is lost.
fn truncate(
    sides: &Sides<'_>,
    spectrum: &BlockSpectrum,
    keep: &Selection,
    weight: Weight,
    absorb: Option<Absorb>,
) -> Result<(Vec<usize>, Vec<Array>, Loss)> {
    let moduli =
        |values: &Array| if weight == Weight::Square { Ok(values.clone()) } else { values.abs() };
    let counts = sides.counts();
    let ranks = keep.ranks(&counts, &moduli(spectrum.values())?, weight)?;
    let KeptBlocks { factors, all_values, .. } = spectrum.keep(&ranks, absorb)?;
    let loss = Loss::new(&counts, &ranks, &moduli(&all_values)?, weight)?;
    Ok((ranks, factors, loss))
}

/// The eigenpairs of a neutral, Hermitian operator. The other legs, which it acts on, are the duals of the `left` ones.
#[track_caller]
pub fn split_eigh(
    tensor: &SymmetricTensor,
    left: impl Into<Axes>,
    keep: impl Into<Keep>,
) -> Result<Eigen> {
    call("split_eigh", || {
        let sides = Sides::of_operator(tensor, left.into())?;
        let keep = sides.resolve(keep.into())?;
        sides.check_hermitian()?;
        let (ranks, factors, Loss { discarded_weight, first_discarded }) =
            truncate(&sides, &sides.factorise(BlockDiagonal::eigh)?, &keep, Weight::Modulus, None)?;
        let (values, vectors) = (factors[1].clone(), sides.left(&ranks, &factors[0])?);
        Ok(Eigen { values, vectors, discarded_weight, first_discarded })
    })
}

/// The exponential of an operator whose legs are as for [`split_eigh`]. The result has the same legs.
#[track_caller]
pub fn expm(tensor: &SymmetricTensor, left: impl Into<Axes>) -> Result<SymmetricTensor> {
    call("expm", || {
        let sides = Sides::of_operator(tensor, left.into())?;
        Ok(tensor
            .around(sides.form.copies.reversed().apply(&sides.factorise(BlockDiagonal::expm)?)?))
    })
}
