//! The tangents of each decomposition's factors.

use tenloom_array::{Array, Dim, Result, keepdims, select, stop_gradient};

use super::{Spectral, Stage, Tracking};
use crate::matrix::{Matrices, precision};
use crate::product::absorbing_product;
use crate::refusal::Refusal;
use crate::rules::Point;
use crate::spectrum::{Spectrum, phase_drift, quotient_unless};
use crate::turning::Basis;
use crate::{solve, svdvals};

impl Tracking {
    pub(super) fn tangents(self, at: &Point) -> Result<Vec<Array>> {
        let (da, count, vectors) = (at.tangent(0)?, self.spectral.factor_count(), &at.results[0]);
        let (groups, coupling) = (self.groups(&at.operands)?, &at.results[count]);
        let values = &match self.spectral {
            Spectral::Singular => groups.raised(&at.results[1])?,
            _ => at.results[1].clone(),
        };
        let spectrum = Spectrum { values, coupling, groups };
        let mut tangents = match self.spectral {
            Spectral::Singular => {
                let factors = [vectors, &at.results[2]];
                singular(
                    factors,
                    &spectrum,
                    &with_null_block(&at.operands[0], factors, &spectrum, &da)?,
                )?
            }
            Spectral::Hermitian => hermitian(vectors, &spectrum, &da)?,
            Spectral::General => general(vectors, &spectrum, &da)?,
        };
        // How fast each vector's length and phase leave its gauge.
        let mut drifts = Vec::new();
        if self.spectral == Spectral::General {
            drifts.push(vectors.conj()?.multiply(&tangents[0])?.real()?.sum(keepdims(-2))?);
        }
        if vectors.is_complex() && self.stage != Stage::Invariant {
            drifts.push(phase_drift(vectors, &tangents[0])?);
        }
        for drift in drifts {
            tangents[0] = tangents[0].subtract(vectors.multiply(&drift)?)?;
            tangents[count] =
                tangents[count].add(coupling.multiply(drift.t()?.subtract(&drift)?)?)?;
            if self.spectral == Spectral::Singular {
                tangents[2] = tangents[2].add(at.results[2].multiply(drift.t()?)?)?;
            }
        }
        tangents.truncate(at.results.len());
        Ok(tangents)
    }
}

fn hermitian(v: &Array, spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    let change = v.h()?.matmul(&da.hermitian_part()?)?.matmul(v)?;
    let [x, values, coupling] = spectrum.split(&change, Basis::Orthonormal)?;
    Ok(vec![v.matmul(&x)?, values, coupling])
}

fn general(v: &Array, spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    // The vectors have length 1, so their least singular value says how many digits solving with them costs.
    let values = svdvals(&stop_gradient(v.clone())?)?;
    let is_defective =
        values.less(0.1 * precision(v.dtype()).sqrt())?.any(keepdims(-1))?.column()?;
    let basis = select(&is_defective, values.full_like(1)?.embed_diagonal()?, v)?;
    let change = Refusal::Eig.guard(&solve(&basis, &da.matmul(v)?)?, &is_defective)?;
    let [x, values, coupling] = spectrum.split(&change, Basis::Oblique)?;
    Ok(vec![v.matmul(&x)?, values, coupling])
}

/// The factors cannot follow all that `a` gains among its vanishing values. Like the coupling, the rest is zero
/// but has a derivative. It acts on the other vectors as this change of `da` does.
fn with_null_block(
    a: &Array,
    [u, vh]: [&Array; 2],
    spectrum: &Spectrum<'_>,
    da: &Array,
) -> Result<Array> {
    // In units of the largest value, so that nothing on the way is larger than the derivative.
    let unit = select(&spectrum.groups.peak.equal(0)?, 1, &spectrum.groups.peak)?;
    let rest = a.subtract(u.matmul(&spectrum.matrix()?)?.matmul(vh)?)?;
    let rest = rest.subtract(stop_gradient(rest.clone())?)?.over(&unit.column()?)?;
    let r = spectrum.values.divide(unit)?.reciprocal_unless(&spectrum.groups.vanish)?;
    let (times, dah) = (absorbing_product, da.h()?);
    let from_left = times(&u.multiply(r.row()?)?, &times(&times(vh, &dah)?, &rest)?)?;
    let from_right = times(&times(&rest, &times(&dah, u)?)?, &vh.multiply(r.column()?)?)?;
    da.add(from_left)?.add(from_right)
}

/// U turns by `X + Y` and V by `X − Y`. The longer of the two also leaves its span.
fn singular([u, vh]: [&Array; 2], spectrum: &Spectrum<'_>, da: &Array) -> Result<Vec<Array>> {
    let (da_v, uh_da) = (da.matmul(&vh.h()?)?, u.h()?.matmul(da)?);
    let change = u.h()?.matmul(&da_v)?;
    let hermitian = change.hermitian_part()?;
    let skew = change.subtract(&hermitian)?;
    let ([x, values, coupling], y) =
        (spectrum.split(&hermitian, Basis::Orthonormal)?, spectrum.over_sums(&skew)?);

    // For a square factor this would be rounding error, and then be divided by a singular value.
    let (inverse, k) = (spectrum.inverse()?, u.dim(-1)?);
    let if_longer = |x: Array, length: Dim| x.multiply((length - &k).minimum(1));
    let beyond_u = if_longer(da_v.subtract(u.matmul(&change)?)?, u.dim(-2)?)?;
    let beyond_v = if_longer(uh_da.subtract(change.matmul(vh)?)?, vh.dim(-1)?)?;

    // The same terms for the values that vanish.
    let (raised, is_ordinary) =
        (stop_gradient(spectrum.values.clone())?, spectrum.groups.vanish.invert()?);
    let loose = |x: &Array, of: fn(&Array) -> Result<Array>| {
        quotient_unless(x, &of(&raised)?, &of(&is_ordinary)?)
    };
    let sums = raised.row()?.add(raised.column()?)?;
    let loose_y =
        quotient_unless(&skew, &sums, &is_ordinary.row()?.bitwise_or(is_ordinary.column()?)?)?;
    Ok(vec![
        u.matmul(&x.add(&y)?)?.add(beyond_u.matmul(&inverse)?)?,
        values,
        y.subtract(x)?.matmul(vh)?.add(inverse.matmul(&beyond_v)?)?,
        coupling,
        absorbing_product(u, &loose_y)?.add(loose(&beyond_u, Array::row)?)?,
        absorbing_product(&loose_y, vh)?.add(loose(&beyond_v, Array::column)?)?,
    ])
}
