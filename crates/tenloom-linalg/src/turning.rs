//! Dividing by the gaps between values that are close, or equal.
//!
//! A change `E` of a matrix turns its vectors by `E / gap`. A function that does not care about the basis has a
//! cotangent for that turn which is only rounding error, and dividing it by a small gap would drown the gradient.
//! So the transpose leaves such a cotangent out, and fails if a real one meets a gap of zero.

use faer::Mat;
use tenloom_array::{Array, Result, select, stop_gradient};

use crate::Defect;
use crate::dense::Field;
use crate::matrix::{Matrices, precision};
use crate::op::Element::Same;
use crate::op::Extent::{K, P};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;

/// A cotangent is rounding error up to so many roundings of its two vectors' cotangents.
const ROUNDINGS: f64 = 16.0;

/// What is turned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    /// Orthonormal singular vectors or eigenvectors.
    Orthonormal,
    /// The eigenvectors of any matrix.
    Oblique,
    /// The columns of `q` that a rank-deficient matrix leaves open.
    Completion,
}

impl Basis {
    pub(crate) const ALL: [Self; 3] = [Self::Orthonormal, Self::Oblique, Self::Completion];

    /// The part of a matrix that can be a turn.
    fn turn_in(self, x: &Array) -> Result<Array> {
        if self == Self::Oblique { Ok(x.clone()) } else { x.subtract(x.hermitian_part()?) }
    }
}

/// Takes the gaps, the size of the values and a change. Gives the turn, and the change again so that the transpose
/// sees the whole gradient. There is no turn where a gap is zero or infinite.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn(pub Basis);

/// Takes the gaps, the size of the values, the gradient so far and the cotangent of a [`Turn`]. Gives what that adds to
/// the gradient.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TurnBack(pub Basis);

const SQUARE: Slot = Slot(Same, &[K, K]);

fn turns<T: Field>(gap: T) -> bool {
    gap.is_a_number() && gap.size() > 0.0
}

fn quotient<T: Field>(x: T, gap: T) -> T {
    x * gap.phase().conjugate() / gap.modulus()
}

/// What a change of the gaps adds to a quotient by them.
fn by_gaps(at: &Point) -> Result<Array> {
    let gaps = &at.operands[0];
    let rate = gaps.reciprocal_unless(&gaps.equal(0)?.bitwise_or(gaps.isinf()?)?)?;
    at.tangent(0)?.multiply(rate)?.multiply(&at.results[0])?.negative()
}

/// The pairs of a [`TurnBack`] whose second derivative would be rounding error. Its terms are as large as `1 / gap²`, and
/// cancel if the function hardly depends on the basis.
fn is_unresolved(at: &Point) -> Result<Array> {
    let moduli = |x: &Array| stop_gradient(x.clone())?.abs();
    let largest = |x: &Array| moduli(x)?.peak()?.t()?.peak();
    let (size, gradient, given) = (moduli(&at.operands[1])?, &at.operands[2], &at.operands[3]);
    let whole = largest(given)?.maximum(largest(gradient)?.multiply(&size)?)?;
    let is_invariant =
        largest(&at.results[0])?.multiply(&size)?.less_equal(whole.multiply(ROUNDINGS)?)?;
    // What a turn of each pair acts on: the cotangents of its vectors, and its block of the gradient.
    let diagonal = gradient.main_diagonal()?;
    let block = moduli(gradient)?.add(moduli(&diagonal.row()?.subtract(diagonal.column()?)?)?)?;
    let shares = moduli(given)?.t()?.peak()?.add(block.multiply(&size)?)?.divide(whole)?;
    let noise = shares.maximum(shares.t()?)?.multiply(precision(given.dtype()).powf(2.0 / 3.0))?;
    let gaps = moduli(&at.operands[0])?.divide(size)?;
    gaps.greater(0)?.bitwise_and(gaps.less(noise.sqrt()?)?)?.bitwise_and(is_invariant)
}

impl MatrixOp for Turn {
    fn identity(self) -> &'static str {
        match self.0 {
            Basis::Orthonormal => "tenloom.linalg.turn.v1",
            Basis::Oblique => "tenloom.linalg.eig.turn.v1",
            Basis::Completion => "tenloom.linalg.qr.turn.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature { operands: &[SQUARE, Slot(Same, &[P, P]), SQUARE], results: &[SQUARE; 2] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let (gaps, change) = (item.matrix::<T>(0)?, item.matrix::<T>(2)?);
        let (gaps, change, k) = (gaps.get(), change.get(), gaps.get().nrows());
        let turn = |i, j| {
            if turns(gaps[(i, j)]) { quotient(change[(i, j)], gaps[(i, j)]) } else { 0.0.into() }
        };
        Ok(vec![T::piece(Mat::from_fn(k, k, turn)), T::piece(change.to_owned())])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let [turn, change] = self.of([&at.operands[0], &at.operands[1], &at.tangent(2)?])?;
        Ok(vec![turn.add(by_gaps(&at)?)?, change])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        let (of_turn, gradient) = (&cotangents[0], &cotangents[1]);
        let more = TurnBack(self.0).one_of([&operands[0], &operands[1], gradient, of_turn])?;
        Ok(vec![gradient.add(more)?])
    }
}

impl MatrixOp for TurnBack {
    fn identity(self) -> &'static str {
        match self.0 {
            Basis::Orthonormal => "tenloom.linalg.turn_back.v1",
            Basis::Oblique => "tenloom.linalg.eig.turn_back.v1",
            Basis::Completion => "tenloom.linalg.qr.turn_back.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature { operands: &[SQUARE, Slot(Same, &[P, P]), SQUARE, SQUARE], results: &[SQUARE] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let [gaps, size, gradient, given] = [0, 1, 2, 3].map(|operand| item.matrix::<T>(operand));
        let (gaps, size, gradient, given) = (gaps?, size?, gradient?, given?);
        let (gaps, c, k) = (gaps.get(), given.get(), gaps.get().nrows());
        let noise =
            Vec::from_iter((0..k).map(|j| ROUNDINGS * item.precision * c.col(j).norm_max()));
        let whole = c.norm_max().max(gradient.get().norm_max() * size.get().norm_max());
        let (negligible, mut result) = (item.precision.cbrt() * whole, crate::dense::zeros(k, k)?);
        for (i, j) in (0..k).flat_map(|j| (0..k).map(move |i| (i, j))) {
            let (gap, x) = match self.0 {
                Basis::Oblique => (gaps[(i, j)], c[(i, j)]),
                _ => (gaps[(i, j)], c[(i, j)] * 0.5 - c[(j, i)].conjugate() * 0.5),
            };
            if gap.size() == 0.0 && x.size() > negligible {
                let is_qr = self.0 == Basis::Completion;
                return Err(if is_qr { Defect::RankDeficient } else { Defect::RepeatedValues });
            } else if turns(gap) && (x.size() > noise[i] + noise[j] || !x.is_a_number()) {
                result[(i, j)] = quotient(x, gap);
            }
        }
        Ok(vec![T::piece(result)])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let moved =
            self.one_of([&at.operands[0], &at.operands[1], &at.tangent(2)?, &at.tangent(3)?])?;
        let spoilt = at.tangent(3)?.multiply(f64::NAN)?;
        Ok(vec![select(&is_unresolved(&at)?, spoilt, moved.add(by_gaps(&at)?)?)?])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        let [turn, _] = Turn(self.0).of([&operands[0], &operands[1], &cotangents[0]])?;
        Ok(vec![turn.full_like(0)?, self.0.turn_in(&turn)?])
    }
}
