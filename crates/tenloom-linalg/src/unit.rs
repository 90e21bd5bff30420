//! The size of a matrix, for working in units of it.

use tenloom_array::{Array, Result, stop_gradient};

use crate::Defect;
use crate::dense::{Field, unit_for};
use crate::op::Element::{Real, Same};
use crate::op::Extent::{M, N};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};

/// A power of two near each matrix's largest element, as a constant matrix of one element. Dividing by it is exact.
pub(crate) fn unit(a: &Array) -> Result<Array> {
    Unit.one_of([stop_gradient(a.clone())?])?.expand_dims([-2, -1])
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Unit;

impl MatrixOp for Unit {
    fn identity(self) -> &'static str {
        "tenloom.linalg.unit.v1"
    }

    fn signature(self) -> Signature {
        Signature { operands: &[Slot(Same, &[M, N])], results: &[Slot(Real, &[])] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        item.with_first::<T, _>(|a, _| Ok(vec![Piece::vector(&[unit_for(a.norm_max())])]))
    }
}
