//! Determinants.

use tenloom_array::{Array, Result, call_as, impl_tree, keepdims, select};
use tenloom_tensor::Complex64;

use crate::dense::Field;
use crate::dense::elimination::{Pivoted, adjugate};
use crate::matrix::{Matrices, matrices};
use crate::op::Element::{Real, Same};
use crate::op::Extent::N;
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;
use crate::{Defect, Svd, inv, svd};

/// A determinant as `sign · exp(log_abs)`.
#[derive(Clone, Debug)]
pub struct LogDet {
    /// Of modulus 1, or 0 for a singular matrix.
    pub sign: Array,
    /// Real.
    pub log_abs: Array,
}
impl_tree!(LogDet { sign, log_abs });

/// The determinant. Its first and second derivatives hold for singular matrices too.
#[track_caller]
pub fn det(a: &Array) -> Result<Array> {
    call_as("det", || Determinant::Value.one_of([matrices(a)?]))
}

/// The determinant in a form that cannot overflow.
#[track_caller]
pub fn slogdet(a: &Array) -> Result<LogDet> {
    call_as("slogdet", || {
        Determinant::Logarithm.of([matrices(a)?]).map(|[sign, log_abs]| LogDet { sign, log_abs })
    })
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Determinant {
    Value,
    Logarithm,
    /// The transpose of the value's gradient.
    Adjugate,
}

impl MatrixOp for Determinant {
    fn identity(self) -> &'static str {
        match self {
            Self::Value => "tenloom.linalg.det.v1",
            Self::Logarithm => "tenloom.linalg.slogdet.v1",
            Self::Adjugate => "tenloom.linalg.adjugate.v1",
        }
    }

    fn signature(self) -> Signature {
        let results: &[Slot] = match self {
            Self::Value => &[Slot(Same, &[])],
            Self::Logarithm => &[Slot(Same, &[]), Slot(Real, &[])],
            Self::Adjugate => &[Slot(Same, &[N, N])],
        };
        Signature { operands: &[Slot(Same, &[N, N])], results }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        Ok(match self {
            Self::Value => {
                vec![Piece::vector(&[item.with_first(Pivoted::<T>::new)?.determinant()])]
            }
            Self::Logarithm => {
                let (sign, logarithm) = item.with_first(Pivoted::<T>::new)?.log_determinant();
                vec![Piece::vector(&[sign]), Piece::vector(&[logarithm])]
            }
            Self::Adjugate => vec![T::piece(item.with_first(adjugate)?)],
        })
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let (a, da) = (&at.operands[0], at.tangent(0)?);
        let trace_with = |x: Array| x.t()?.multiply(&da)?.sum([-2, -1]);
        Ok(match self {
            Self::Value => vec![trace_with(Self::Adjugate.one_of([a])?)?],
            Self::Logarithm if a.is_complex() => {
                let change = trace_with(inv(a)?)?;
                vec![
                    change.imag()?.multiply(at.results[0].multiply(Complex64::I)?)?,
                    change.real()?,
                ]
            }
            Self::Logarithm => vec![at.results[0].full_like(0)?, trace_with(inv(a)?)?],
            Self::Adjugate => vec![change_of_adjugate(a, &da)?],
        })
    }
}

/// In the bases of the singular vectors, where `a` is diagonal, it needs no division.
fn change_of_adjugate(a: &Array, da: &Array) -> Result<Array> {
    let Svd { u, s, vh } = svd(a)?;
    let (uh, v, is_diagonal) =
        (u.h()?, vh.h()?, Array::full([s.dim(-1)?], true)?.embed_diagonal()?);
    let change = uh.matmul(da)?.matmul(&v)?;

    let before = |x: &Array| x.cumprod(-1)?.shifted(1);
    let but_one = select(&is_diagonal, 1, s.row()?)?;
    let but_two = select(
        &is_diagonal,
        0,
        before(&but_one)?.multiply(before(&but_one.flip(-1)?)?.flip(-1)?)?,
    )?;

    let diagonal = but_two.multiply(change.main_diagonal()?.row()?)?.sum(keepdims(-1))?;
    let inner = select(&is_diagonal, diagonal, 0)?.subtract(but_two.multiply(change)?)?;
    v.matmul(&inner)?.matmul(&uh)?.multiply(det(&u.matmul(&vh)?)?.expand_dims([-2, -1])?)
}
