//! The matrix exponential.

use tenloom_array::{Array, Result, call_as, concatenate, s};

use crate::Defect;
use crate::dense::Field;
use crate::dense::exponential::exponential;
use crate::matrix::{Matrices, matrices};
use crate::op::Element::Same;
use crate::op::Extent::N;
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;

/// The exponential of any square matrix.
#[track_caller]
pub fn expm(a: &Array) -> Result<Array> {
    call_as("expm", || Exponential::Value.one_of([matrices(a)?]))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Exponential {
    Value,
    /// The derivative at the first operand along the second.
    Change,
}

impl MatrixOp for Exponential {
    fn identity(self) -> &'static str {
        match self {
            Self::Value => "tenloom.linalg.expm.v1",
            Self::Change => "tenloom.linalg.expm.change.v1",
        }
    }

    fn signature(self) -> Signature {
        const SQUARE: Slot = Slot(Same, &[N, N]);
        let operands: &[Slot] = match self {
            Self::Value => &[SQUARE],
            Self::Change => &[SQUARE; 2],
        };
        Signature { operands, results: &[SQUARE] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let direction = matches!(self, Self::Change).then(|| item.matrix::<T>(1)).transpose()?;
        let direction = direction.as_ref().map(|direction| direction.get());
        let result = item.with_first(|a, threads| exponential(a, direction, threads))?;
        Ok(vec![T::piece(result.change.unwrap_or(result.value))])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let (a, da) = (&at.operands[0], at.tangent(0)?);
        Ok(vec![match (self, &at.tangents[0]) {
            (Self::Value, _) => Self::Change.one_of([a, &da])?,
            (Self::Change, None) => Self::Change.one_of([a, &at.tangent(1)?])?,
            // The change is the upper right block of the exponential of `[[a, e], [0, a]]`.
            (Self::Change, Some(_)) => {
                let (n, blocks) =
                    (a.dim(-1)?, [blocks(a, &at.operands[1])?, blocks(&da, &at.tangent(1)?)?]);
                Self::Change.one_of(blocks)?.slice(s![..., ..&n, &n..])?
            }
        }])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![Self::Change.one_of([&operands[0].t()?, &cotangents[0]])?])
    }
}

fn blocks(diagonal: &Array, corner: &Array) -> Result<Array> {
    let rows =
        [[diagonal, corner], [&diagonal.full_like(0)?, diagonal]].map(|row| concatenate(row, -1));
    let [upper, lower] = rows;
    concatenate([upper?, lower?], -2)
}
