//! Factorising a tensor as the block-diagonal matrix between two sets of its legs.
//!
//! The new leg of an orthonormal factor points in, and that factor is neutral. The other has the total charge.

use std::sync::Arc;

use tenloom_array::{Array, Axes, Result, check, impl_tree, stop_gradient};
use tenloom_linalg::{self as linalg, Absorb, Hermitian, Truncation, Weight};
use tenloom_tensor::DType;

use crate::error::call;
use crate::leg::Counts;
use crate::matrices::{FromMatrices, Matrices, Signs, ToMatrices, joined};
use crate::structure::Structure;
use crate::truncation::{Cut, Selection};
use crate::{Charge, Direction, Keep, Leg, Problem, SymmetricTensor};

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
        let ranks = sides.counts()?;
        let parts = sides.each(&ranks, |matrix, _| linalg::qr(matrix))?;
        let (q, r) =
            (sides.left(&ranks, &parts, |it| &it.q)?, sides.right(&ranks, &parts, |it| &it.r)?);
        Ok(Qr { q, r })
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
        let Cut { ranks, discarded_weight, first_discarded } =
            sides.cut_svd(&sides.resolve(keep.into())?)?;
        let parts = sides.each(&ranks, linalg::truncated_svd)?;
        let (u, vh) =
            (sides.left(&ranks, &parts, |it| &it.u)?, sides.right(&ranks, &parts, |it| &it.vh)?);
        Ok(Svd { u, s: sides.values(&parts, |it| &it.s)?, vh, discarded_weight, first_discarded })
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
            return split_sides(&Sides::new(tensor, left, Signs::Permuted)?, &keep, absorb);
        }
        let right = tensor.structure.others(&left);
        let sides = Sides::between(tensor, [right, left], Signs::Permuted)?;
        let mirrored = split_sides(&sides, &keep.mirrored(tensor.charge()), Absorb::Right)?;
        let rotated = |tensor: &SymmetricTensor, first: usize| {
            tensor.permuted(&Vec::from_iter((first..tensor.rank()).chain(0..first)))
        };
        let (left, right) =
            (rotated(&mirrored.right, 1)?, rotated(&mirrored.left, sides.axes[0].len())?);
        Ok(Split { left, right, ..mirrored })
    })
}

fn split_sides(sides: &Sides<'_>, keep: &Selection, absorb: Absorb) -> Result<Split> {
    let Cut { ranks, discarded_weight, first_discarded } = sides.cut_svd(keep)?;
    let parts =
        sides.each(&ranks, |matrix, truncation| linalg::split(matrix, 0, truncation, absorb))?;
    Ok(Split {
        left: sides.left(&ranks, &parts, |it| &it.left)?,
        right: sides.right(&ranks, &parts, |it| &it.right)?,
        values: sides.values(&parts, |it| &it.values)?,
        discarded_weight,
        first_discarded,
    })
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
        sides.check_hermitian(&tensor.norm()?)?;
        let moduli = |flow: &Charge| {
            linalg::eigvalsh_with(&sides.matrices[flow], Hermitian::Part)?.abs()?.sort(0)?.flip(0)
        };
        let Cut { ranks, discarded_weight, first_discarded } = sides.resolve(keep.into())?.cut(
            sides.counts()?,
            moduli,
            Weight::Modulus,
            &sides.empty.real()?,
        )?;
        let parts = sides.each(&ranks, |matrix, truncation| {
            linalg::truncated_eigh_with(matrix, truncation, Hermitian::Part)
        })?;
        let (values, vectors) =
            (sides.values(&parts, |it| &it.values)?, sides.left(&ranks, &parts, |it| &it.vectors)?);
        Ok(Eigen { values, vectors, discarded_weight, first_discarded })
    })
}

/// The exponential of an operator whose legs are as for [`split_eigh`]. The result has the same legs.
#[track_caller]
pub fn expm(tensor: &SymmetricTensor, left: impl Into<Axes>) -> Result<SymmetricTensor> {
    call("expm", || {
        let sides = Sides::of_operator(tensor, left.into())?;
        let parts = sides.each(&sides.counts()?, |matrix, _| linalg::expm(matrix))?;
        let form = FromMatrices::new(
            tensor.structure.clone(),
            [&sides.axes[0], &sides.axes[1]],
            Signs::Acting,
        )?;
        form.tensor(&parts.into_iter().collect(), &sides.empty)
    })
}

/// A result for each of some matrices, by their flows.
type Parts<T> = [(Charge, T)];

/// A tensor as matrices.
struct Sides<'a> {
    structure: &'a Structure,
    /// Those of the rows, and those of the columns.
    axes: [Vec<usize>; 2],
    matrices: Matrices,
    empty: Array,
}

impl<'a> Sides<'a> {
    fn new(tensor: &'a SymmetricTensor, left: Vec<usize>, signs: Signs) -> Result<Self> {
        let right = tensor.structure.others(&left);
        Self::between(tensor, [left, right], signs)
    }

    fn between(tensor: &'a SymmetricTensor, axes: [Vec<usize>; 2], signs: Signs) -> Result<Self> {
        let matrices =
            ToMatrices::new(&tensor.structure, [&axes[0], &axes[1]], signs)?.matrices(tensor)?;
        Ok(Self { structure: &tensor.structure, axes, matrices, empty: tensor.empty()? })
    }

    fn of_operator(tensor: &'a SymmetricTensor, left: Axes) -> Result<Self> {
        let sides = Self::new(tensor, left.resolve(tensor.rank())?, Signs::Acting)?;
        let ([rows, columns], Structure { legs, charge, .. }) = (&sides.axes, sides.structure);
        if rows.len() != columns.len() {
            return Err(Problem::NotSquare([rows.len(), columns.len()]).into());
        } else if !charge.is_neutral() {
            return Err(
                Problem::TotalCharge { found: charge.clone(), needed: charge.zero() }.into()
            );
        }
        for (&row, &column) in rows.iter().zip(columns) {
            legs[row]
                .check_dual(&legs[column], || [row, column].map(|axis| format!("leg {axis}")))?;
        }
        Ok(sides)
    }

    /// Each matrix must be Hermitian in half of its own digits, or in all but the last few of the whole tensor's `norm`.
    fn check_hermitian(&self, norm: &Array) -> Result<()> {
        let epsilon = if norm.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let noise = stop_gradient(norm.clone())?.multiply(64.0 * epsilon)?;
        self.matrices.iter().try_for_each(|(flow, matrix)| {
            let matrix = stop_gradient(matrix.clone())?;
            let allowed = matrix.norm(..)?.multiply(epsilon.sqrt())?.add(&noise)?;
            // A NaN passes here, and is reported by the factorisation.
            let holds = matrix.subtract(matrix.adjoint()?)?.norm(..)?.greater(allowed)?.invert()?;
            check(
                &holds,
                &format!(
                    "split_eigh: the operator is not Hermitian in the sector of charge {flow}"
                ),
                &[],
            )
        })
    }

    fn resolve(&self, keep: Keep) -> Result<Selection, Problem> {
        keep.resolve(self.structure, &self.axes[0])
    }

    /// The number of values of each matrix.
    fn counts(&self) -> Result<Counts> {
        let count = |matrix: &Array| matrix.dim(0)?.minimum(matrix.dim(1)?).value();
        self.matrices.iter().map(|(flow, matrix)| Ok((flow.clone(), count(matrix)?))).collect()
    }

    fn cut_svd(&self, keep: &Selection) -> Result<Cut> {
        let values = |flow: &Charge| linalg::svdvals(&self.matrices[flow]);
        keep.cut(self.counts()?, values, Weight::Square, &self.empty.real()?)
    }

    /// Factorises each matrix that has a rank, with the truncation to that.
    fn each<T>(
        &self,
        ranks: &Counts,
        factorise: impl Fn(&Array, Truncation) -> Result<T>,
    ) -> Result<Vec<(Charge, T)>> {
        let part = |(flow, &rank): (&Charge, &usize)| {
            Ok((
                flow.clone(),
                factorise(&self.matrices[flow], Truncation::default().max_rank(rank))?,
            ))
        };
        ranks.iter().map(part).collect()
    }

    fn values<T>(&self, parts: &Parts<T>, field: fn(&T) -> &Array) -> Result<Array> {
        joined(parts.iter().map(|(_, part)| Ok(field(part).clone())), &self.empty.real()?)
    }

    fn left<T>(
        &self,
        ranks: &Counts,
        parts: &Parts<T>,
        field: fn(&T) -> &Array,
    ) -> Result<SymmetricTensor> {
        let legs =
            [self.structure.legs_at(&self.axes[0]), vec![bond(Direction::In, ranks)?]].concat();
        self.factor(
            Structure::new(legs, &self.structure.charge.zero())?,
            self.axes[0].len(),
            parts,
            field,
        )
    }

    fn right<T>(
        &self,
        ranks: &Counts,
        parts: &Parts<T>,
        field: fn(&T) -> &Array,
    ) -> Result<SymmetricTensor> {
        let legs =
            [vec![bond(Direction::Out, ranks)?], self.structure.legs_at(&self.axes[1])].concat();
        self.factor(Structure::new(legs, &self.structure.charge)?, 1, parts, field)
    }

    /// The tensor whose first `rows` legs are the rows of its matrices.
    fn factor<T>(
        &self,
        structure: Structure,
        rows: usize,
        parts: &Parts<T>,
        field: fn(&T) -> &Array,
    ) -> Result<SymmetricTensor> {
        let axes = Vec::from_iter(0..structure.legs.len());
        let matrices =
            parts.iter().map(|(flow, part)| (flow.clone(), field(part).clone())).collect();
        FromMatrices::new(Arc::new(structure), axes.split_at(rows).into(), Signs::Permuted)?
            .tensor(&matrices, &self.empty)
    }
}

fn bond(direction: Direction, ranks: &Counts) -> Result<Leg, Problem> {
    Leg::of(direction, ranks.clone().into_iter().collect())
}
