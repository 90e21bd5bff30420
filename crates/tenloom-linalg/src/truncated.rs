//! The part of a decomposition that a truncation keeps.

use tenloom_array::{
    Array, Axis, Padding, Result, call_as, impl_tree, select, stop_gradient, truncate,
};
use tenloom_ops::Op;
use tenloom_ops::linalg::{Decomposition, LeadingOp};

use crate::matrix::{Matrices, matrices, padded, results, tracked, tracked_leading};
use crate::truncation::Weight;
use crate::{Hermitian, Truncation};

/// The largest singular values, with their vectors as in [`Svd`](crate::Svd).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TruncatedSvd {
    pub u: Array,
    pub s: Array,
    pub vh: Array,
    /// How many values each matrix has kept, as `i64`. A batch is padded with zeros to the largest rank.
    pub rank: Array,
    /// The discarded fraction of the sum of the squared values.
    pub discarded_weight: Array,
    /// The largest value that was discarded, or 0 if none was.
    pub first_discarded: Array,
}
impl_tree!(TruncatedSvd { u, s, vh, rank, discarded_weight, first_discarded });

/// The eigenvalues of the largest moduli, in descending order of those, with their vectors as in [`Eigen`](crate::Eigen).
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct TruncatedEigen {
    pub values: Array,
    pub vectors: Array,
    /// How many values each matrix has kept, as `i64`. A batch is padded with zeros to the largest rank.
    pub rank: Array,
    /// The discarded fraction of the sum of the moduli.
    pub discarded_weight: Array,
    /// The discarded value of the largest modulus, or 0 if there is none.
    pub first_discarded: Array,
}
impl_tree!(TruncatedEigen { values, vectors, rank, discarded_weight, first_discarded });

/// The part of [`svd`](crate::svd) that a truncation keeps. Derivatives include what the discarded part contributes.
///
/// Unless only [`Truncation::max_rank`] is set, a trace knows the rank only at run time.
#[track_caller]
pub fn truncated_svd(a: &Array, truncation: Truncation) -> Result<TruncatedSvd> {
    call_as("truncated_svd", || {
        let ([u, s, vh], [rank, discarded_weight, first_discarded]) =
            truncated(LeadingOp::Svd, &matrices(a)?, truncation)?;
        Ok(TruncatedSvd { u, s, vh, rank, discarded_weight, first_discarded })
    })
}

/// As [`truncated_svd`], for [`eigh`](crate::eigh).
#[track_caller]
pub fn truncated_eigh(a: &Array, truncation: Truncation) -> Result<TruncatedEigen> {
    call_as("truncated_eigh", || truncated_eigh_with(a, truncation, Hermitian::Checked))
}

/// As [`truncated_eigh`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn truncated_eigh_with(
    a: &Array,
    truncation: Truncation,
    reading: Hermitian,
) -> Result<TruncatedEigen> {
    call_as("truncated_eigh_with", || {
        let ([vectors, values], [rank, discarded_weight, first_discarded]) =
            truncated(LeadingOp::Eigh, &reading.read(a)?, truncation)?;
        Ok(TruncatedEigen { values, vectors, rank, discarded_weight, first_discarded })
    })
}

/// The axis of each factor that counts the values.
const BONDS: [i32; 3] = [-1, -1, -2];

/// The kept factors; and the rank, the discarded weight and the first discarded value.
fn truncated<const N: usize>(
    op: LeadingOp,
    a: &Array,
    truncation: Truncation,
) -> Result<([Array; N], [Array; 3])> {
    let all = a.dim(-2)?.minimum(a.dim(-1)?);
    // A derivative needs all vectors. A program that takes none computes only those that it reads.
    let count = if a.is_traced() { all } else { truncation.limit(all) }.expr().clone();
    let whole = results(Op::Leading { op, count }, [stop_gradient(a.clone())?])?;
    let Kept { factors, all_values, keeps, rank } = track_kept(op, a, whole, truncation)?;
    let discarded_weight =
        select(&keeps, 0, weight_of(op).shares(&moduli(op, &all_values)?)?)?.sum(-1)?;
    let first_discarded = padded(&all_values, Padding::new(0, 1))?
        .take_along_axis(&rank.column()?, -1)?
        .squeeze(-1)?;
    Ok((factors, [rank, discarded_weight, first_discarded]))
}

fn weight_of(op: LeadingOp) -> Weight {
    if op == LeadingOp::Svd { Weight::Square } else { Weight::Modulus }
}

fn moduli(op: LeadingOp, values: &Array) -> Result<Array> {
    if op == LeadingOp::Svd { Ok(values.clone()) } else { values.abs() }
}

/// The part of a decomposition that is kept, as a function of the matrix.
pub(crate) struct Kept<const N: usize> {
    pub factors: [Array; N],
    pub all_values: Array,
    /// Which of those are kept.
    keeps: Array,
    rank: Array,
}

/// Truncates the `whole` factors of `a`, which are constants, and gives them their derivatives.
pub(crate) fn track_kept<const N: usize>(
    op: LeadingOp,
    a: &Array,
    whole: [Array; N],
    truncation: Truncation,
) -> Result<Kept<N>> {
    let of = if op == LeadingOp::Svd { Decomposition::Svd } else { Decomposition::Eigh };
    let all = a.dim(-2)?.minimum(a.dim(-1)?);
    let limit = truncation.limit(all.clone());
    let keeps = truncation.keeps(&moduli(op, &whole[1])?, weight_of(op))?;
    let mut factors = tracked(of, a, whole.clone(), Some(&keeps))?;
    let (all_values, rank, leading) =
        (factors[1].clone(), keeps.sum(-1)?, keeps.first_columns(&limit)?);
    if limit.expr() != all.expr() {
        for ((factor, whole), bond) in factors.iter_mut().zip(&whole).zip(BONDS) {
            *factor =
                if bond == -1 { whole.first_columns(&limit)? } else { whole.first_rows(&limit)? };
        }
        factors = tracked_leading(
            of,
            a,
            [&factors, &whole],
            truncation.reads_values().then_some(&leading),
        )?;
    }
    if truncation.reads_values() {
        factors = cut(factors, &leading, &rank)?;
    }
    Ok(Kept { factors, all_values, keeps, rank })
}

/// Cuts factors to the largest rank in their batch, with zeros for what a matrix does not keep.
fn cut<const N: usize>(mut factors: [Array; N], keeps: &Array, rank: &Array) -> Result<[Array; N]> {
    let mut length = rank.clone();
    if rank.rank() > 0 {
        for (factor, mask) in factors.iter_mut().zip([keeps.row()?, keeps.clone(), keeps.column()?])
        {
            *factor = select(&mask, &*factor, 0)?;
        }
        length = rank.ravel()?.peak()?.squeeze(0)?;
    }
    let cuts: [(&Array, Axis); N] = std::array::from_fn(|i| (&factors[i], BONDS[i].into()));
    truncate(cuts, &length)
}
