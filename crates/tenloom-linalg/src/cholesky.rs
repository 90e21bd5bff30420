//! The square root of a positive definite matrix that is triangular.

use tenloom_array::{Array, Result, call_as};

use crate::dense::{Field, elimination};
use crate::matrix::Matrices;
use crate::op::Element::Same;
use crate::op::Extent::N;
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;
use crate::{Defect, Hermitian, Triangular};

/// The lower triangular `l` with a positive diagonal for which `l · lᴴ` is a Hermitian, positive definite matrix.
#[track_caller]
pub fn cholesky(a: &Array) -> Result<Array> {
    call_as("cholesky", || cholesky_with(a, Hermitian::Checked))
}

/// As [`cholesky`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn cholesky_with(a: &Array, reading: Hermitian) -> Result<Array> {
    call_as("cholesky_with", || CholeskyOp.one_of([reading.read(a)?]))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CholeskyOp;

impl MatrixOp for CholeskyOp {
    fn identity(self) -> &'static str {
        "tenloom.linalg.cholesky.v1"
    }

    fn signature(self) -> Signature {
        Signature { operands: &[Slot(Same, &[N, N])], results: &[Slot(Same, &[N, N])] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        Ok(vec![T::piece(item.with_first(elimination::cholesky)?)])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let l = &at.results[0];
        let half_way = Triangular::Lower.divide_left(l, &at.tangent(0)?.hermitian_part()?)?;
        let c = Triangular::Upper.divide_right(&half_way, &l.h()?)?;
        Ok(vec![l.matmul(&c.tril(0)?.add(c.tril(-1)?)?.multiply(0.5)?)?])
    }
}
