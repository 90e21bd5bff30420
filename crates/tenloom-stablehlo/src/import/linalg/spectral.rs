//! Singular values and eigenvalues. LAPACK does not specify a vector's sign or the order of `geev`'s values, and they are the
//! core ops' here.

use tenloom_ops::linalg::MatrixOp;
use tenloom_ops::{Extreme, Op, ReduceOp, Term};

use super::elimination::inverse;
use super::{mirrored, spoiled, tamed};
use crate::Problem;
use crate::error::Outcome;
use crate::import::{Terms, Use};

/// The `N` results of an op, which are NaN for a matrix that is not finite.
fn decomposed<'r, const N: usize>(
    it: &Use<'_, 'r>,
    a: Term<'r>,
    op: MatrixOp,
) -> Outcome<[Term<'r>; N]> {
    let [a, is_wild] = tamed(it.scope.recorder, a)?;
    Ok(a.results(op.into(), &[]).map(|result| spoiled(result, is_wild)))
}

pub(super) fn gesdd<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let [u, s, vh] = match it.letter("mode")? {
        b'A' => decomposed(it, a, MatrixOp::FullSvd)?.map(Some),
        b'S' => decomposed(it, a, MatrixOp::Svd)?.map(Some),
        b'N' => [None, Some(decomposed::<1>(it, a, MatrixOp::Svdvals)?[0]), None],
        _ => {
            return Err(Problem::Attribute { name: "mode", needed: "the code of A, S or N" }.into());
        }
    };
    it.results([None, s, u, vh])
}

pub(super) fn syevd<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let a = mirrored(a, it.triangle()?);
    match it.letter("mode")? {
        b'N' => it.results([None, Some(decomposed::<1>(it, a, MatrixOp::Eigvalsh)?[0])]),
        _ => it.results(decomposed::<2>(it, a, MatrixOp::Eigh)?.map(Some)),
    }
}

/// A real matrix gives the two parts of its values apart.
pub(super) fn geev<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    let [vectors, values] = decomposed(it, a, MatrixOp::Eig)?;
    let left = match it.letter("compute_left")? {
        b'V' => Some(normalised(inverse(it.scope.recorder, vectors)?.h())),
        _ => None,
    };
    let right = (it.letter("compute_right")? == b'V').then(|| normalised(vectors));
    match a.is_complex() {
        true => it.results([Some(values), left, right]),
        false => it.results([Some(values.real()), Some(values.imag()), left, right]),
    }
}

/// A real matrix gives the two parts of its values apart.
pub(super) fn gees<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let [a] = it.matrices()?;
    if it.letter("sort")? != b'N' {
        return Err(Problem::Attribute { name: "sort", needed: "the code of N" }.into());
    }
    let [t, z] = decomposed(it, a, MatrixOp::Schur)?;
    let (vectors, diagonal) = ((it.letter("mode")? == b'V').then_some(z), t.diagonal());
    if a.is_complex() {
        return it.results([Some(t), vectors, Some(diagonal)]);
    }
    // Only the block of a conjugate pair has elements on both sides of the diagonal.
    let of_pairs = t.abs().sqrt() * t.t().abs().sqrt();
    let imaginary = (of_pairs.triu(1) - of_pairs.tril(-1)).sum(&[a.last_axis()]);
    it.results([Some(t), vectors, Some(diagonal), Some(imaginary)])
}

/// Columns of unit length whose largest element is real.
fn normalised(vectors: Term<'_>) -> Term<'_> {
    let rows = vectors.row_axis();
    if vectors.shape().contains(&0.into()) {
        return vectors;
    }
    let place = vectors.abs().apply(Op::ArgReduce { extreme: Extreme::Max, axis: rows }, &[]);
    let largest =
        vectors.masked(vectors.positions(rows).equal(place.per_column(vectors))).sum(&[rows]);
    let scale = largest.abs() * vectors.reduce(ReduceOp::Norm, &[rows]);
    vectors.scale_columns(largest.conj() / scale.convert(vectors.dtype()))
}
