//! Refusing a derivative that does not exist, but only when it turns out to be needed.

use tenloom_array::{Array, Result, select};

use crate::Defect;
use crate::dense::{self, Field};
use crate::op::Element::Same;
use crate::op::Extent::{M, N};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;

/// A linear map that takes only zero. Its identity names the function, for the error's sake.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Refusal {
    Qr,
    Lu,
    Eig,
}

impl Refusal {
    /// The same tangent, which fails the call if the result depends on it `where_wrong`.
    pub(crate) fn guard(self, tangent: &Array, where_wrong: &Array) -> Result<Array> {
        let wrong_part = |x: &Array| select(where_wrong, x, 0);
        // The NaN makes a cotangent count even if its value happens to be zero.
        let zero = self.one_of([wrong_part(tangent)?])?.multiply(f64::NAN)?;
        tangent.add(wrong_part(&zero)?)
    }
}

impl MatrixOp for Refusal {
    fn identity(self) -> &'static str {
        match self {
            Self::Qr => "tenloom.linalg.qr.derivative.v1",
            Self::Lu => "tenloom.linalg.lu.derivative.v1",
            Self::Eig => "tenloom.linalg.eig.derivative.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature { operands: &[Slot(Same, &[M, N])], results: &[Slot(Same, &[M, N])] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        match item.matrix::<T>(0)?.finite().filter(|x| x.norm_max() == 0.0) {
            Some(zero) => Ok(vec![T::piece(dense::zeros(zero.nrows(), zero.ncols())?)]),
            None => Err(match self {
                Self::Qr | Self::Lu => Defect::RankDeficient,
                Self::Eig => Defect::Defective,
            }),
        }
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        Ok(vec![self.one_of([at.tangent(0)?])?])
    }

    fn cotangents(self, _: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![self.one_of(cotangents)?])
    }
}
