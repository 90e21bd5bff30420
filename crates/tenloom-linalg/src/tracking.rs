//! Giving the factors of a spectral decomposition their derivatives.
//!
//! The factors are computed from a constant matrix. This op passes them on, with a
//! [coupling](crate::spectrum), as functions of the matrix itself. In between, a function can read the
//! values and choose which to group.

use tenloom_array::{Array, Dim, Result, keepdims, stop_gradient};
use tenloom_ops::{
    Alias, Batched, DimExpr, Dual, Extension, ExtensionError, Problem, ShapeContext, Term,
    ValueType,
};
use tenloom_tensor::Tensor;

use crate::matrix::Matrices;
use crate::op::Element::{Complex, Mask, Real, Same};
use crate::op::Extent::{K, M, N};
use crate::op::{Signature, Slot};
use crate::rules::{self, Point, Terms};
use crate::solve;
use crate::spectrum::{Spectrum, phase_drift};

/// The operands are the matrix, its factors, and perhaps the masks of [`Spectrum::new`]. With masks,
/// the caller's result must not depend on the phases of the vectors.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Tracking {
    /// Of `u`, `s` and `vh`.
    Singular,
    /// Of the vectors and the values.
    Hermitian,
    General,
}

impl Tracking {
    /// The factors again, and the coupling unless the matrix is concrete.
    pub(crate) fn track<const COUNT: usize>(
        self,
        a: &Array,
        factors: [Array; COUNT],
        masks: impl FnOnce(&Array) -> Result<Vec<Array>>,
    ) -> Result<([Array; COUNT], Option<Array>)> {
        if !a.is_traced() {
            return Ok((factors, None));
        }
        let masks = masks(&factors[1])?;
        let mut results =
            tenloom_array::apply(self, [a].into_iter().chain(&factors).chain(&masks))?;
        let coupling = results.pop();
        Ok((std::array::from_fn(|i| results[i].clone()), coupling))
    }

    fn signature(self) -> Signature {
        match self {
            Self::Singular => Signature {
                operands: &[
                    Slot(Same, &[M, N]),
                    Slot(Same, &[M, K]),
                    Slot(Real, &[K]),
                    Slot(Same, &[K, N]),
                    Slot(Mask, &[K, K]),
                    Slot(Mask, &[K]),
                ],
                results: &[
                    Slot(Same, &[M, K]),
                    Slot(Real, &[K]),
                    Slot(Same, &[K, N]),
                    Slot(Same, &[K, K]),
                ],
            },
            Self::Hermitian => Signature {
                operands: &[
                    Slot(Same, &[N, N]),
                    Slot(Same, &[N, N]),
                    Slot(Real, &[N]),
                    Slot(Mask, &[N, N]),
                ],
                results: &[Slot(Same, &[N, N]), Slot(Real, &[N]), Slot(Same, &[N, N])],
            },
            Self::General => Signature {
                operands: &[
                    Slot(Same, &[N, N]),
                    Slot(Complex, &[N, N]),
                    Slot(Complex, &[N]),
                    Slot(Mask, &[N, N]),
                ],
                results: &[Slot(Complex, &[N, N]), Slot(Complex, &[N]), Slot(Complex, &[N, N])],
            },
        }
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let (da, count) = (at.tangent(0)?, at.results.len());
        let (vectors, masks) = (&at.results[0], &at.operands[count..]);
        let spectrum = Spectrum::new(&at.results[1], &at.results[count - 1], masks)?;
        let mut tangents = match self {
            Self::Singular => {
                let factors = [vectors, &at.results[2]];
                singular(
                    factors,
                    &spectrum,
                    &with_null_block(&at.operands[0], factors, &spectrum, &da)?,
                )?
            }
            Self::Hermitian => hermitian(vectors, &spectrum, &da)?,
            Self::General => general(vectors, &spectrum, &da)?,
        };
        if vectors.is_complex() && masks.is_empty() {
            let drift = phase_drift(vectors, &tangents[0])?;
            tangents[0] = tangents[0].subtract(vectors.multiply(&drift)?)?;
            if let Self::Singular = self {
                tangents[2] = tangents[2].add(at.results[2].multiply(drift.t()?)?)?;
            }
        }
        Ok(tangents)
    }
}

fn hermitian(v: &Array, spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    let [x, values, coupling] =
        spectrum.split(&v.h()?.matmul(&da.hermitian_part()?)?.matmul(v)?)?;
    Ok(vec![v.matmul(&x)?, values, coupling])
}

fn general(v: &Array, spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    let [x, values, coupling] = spectrum.split(&solve(v, &da.matmul(v)?)?)?;
    let dv = v.matmul(&x)?;
    let stretch = v.conj()?.multiply(&dv)?.real()?.sum(keepdims(-2))?;
    Ok(vec![dv.subtract(v.multiply(stretch)?)?, values, coupling])
}

/// The factors cannot follow all that `a` gains among its vanishing values. Like the coupling, the rest is zero
/// but has a derivative. It acts on the other vectors as this change of `da` does.
fn with_null_block(
    a: &Array,
    [u, vh]: [&Array; 2],
    spectrum: &Spectrum<'_>,
    da: &Array,
) -> Result<Array> {
    let rest = a.subtract(u.matmul(&spectrum.matrix()?)?.matmul(vh)?)?;
    let (rest, r) = (rest.subtract(stop_gradient(rest.clone())?)?, spectrum.reciprocals()?);
    let from_left = u.multiply(r.row()?)?.matmul(&vh.matmul(&da.h()?)?.matmul(&rest)?)?;
    let from_right = rest.matmul(&da.h()?.matmul(u)?)?.matmul(&vh.multiply(r.column()?)?)?;
    da.add(from_left)?.add(from_right)
}

/// U turns by `X + Y` and V by `X − Y`. The longer of the two also leaves its span.
fn singular([u, vh]: [&Array; 2], spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    let (da_v, uh_da) = (da.matmul(&vh.h()?)?, u.h()?.matmul(da)?);
    let change = u.h()?.matmul(&da_v)?;
    let hermitian = change.hermitian_part()?;
    let ([x, values, coupling], y) =
        (spectrum.split(&hermitian)?, spectrum.over_sums(&change.subtract(&hermitian)?)?);

    // For a square factor this would be rounding error over a singular value.
    let (inverse, k) = (spectrum.inverse()?, u.dim(-1)?);
    let outwards = |length: Dim| inverse.multiply((length - &k).minimum(1));
    let beyond_u = da_v.subtract(u.matmul(&change)?)?.matmul(&outwards(u.dim(-2)?)?)?;
    let beyond_v = outwards(vh.dim(-1)?)?.matmul(&uh_da.subtract(change.matmul(vh)?)?)?;
    Ok(vec![
        u.matmul(&x.add(&y)?)?.add(beyond_u)?,
        values,
        y.subtract(x)?.matmul(vh)?.add(beyond_v)?,
        coupling,
    ])
}

impl Extension for Tracking {
    fn identity(&self) -> &str {
        match self {
            Self::Singular => "tenloom.linalg.track_svd.v1",
            Self::Hermitian => "tenloom.linalg.track_eigh.v1",
            Self::General => "tenloom.linalg.track_eig.v1",
        }
    }

    fn parameters(&self) -> String {
        String::new()
    }

    fn infer(
        &self,
        operands: &[&ValueType],
        context: &mut ShapeContext,
    ) -> Result<Vec<ValueType>, Problem> {
        let Signature { operands: slots, results } = self.signature();
        let slots = &slots[..operands.len().clamp(results.len(), slots.len())];
        Signature { operands: slots, results }.infer(operands, context)
    }

    fn evaluate(&self, operands: &[&Tensor]) -> Result<Vec<Tensor>, ExtensionError> {
        let (factors, values) = (&operands[1..=self.aliases().len()], operands[2].shape());
        let square = [values, &values[values.len() - 1..]].concat();
        let coupling = Tensor::zeros(operands[1].dtype(), &[])?.broadcast(&square)?;
        Ok(factors.iter().copied().cloned().chain([coupling]).collect())
    }

    fn aliases(&self) -> &[Alias] {
        const FACTORS: [Alias; 3] = [
            Alias { result: 0, operand: 1 },
            Alias { result: 1, operand: 2 },
            Alias { result: 2, operand: 3 },
        ];
        &FACTORS[..self.signature().results.len() - 1]
    }

    fn jvp<'a>(&self, operands: &[Dual<'a>], results: &[Term<'a>]) -> Terms<'a> {
        rules::jvp(operands, results, |at| self.tangents(at))
    }

    fn batch<'a>(&self, operands: &[Batched<'a>], size: &DimExpr) -> Terms<'a> {
        rules::batch(*self, operands, size)
    }
}
