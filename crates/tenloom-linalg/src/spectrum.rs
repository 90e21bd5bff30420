//! The equations that say how the vectors of a spectral decomposition turn.
//!
//! Within a group of equal values no single vector has a derivative, but the group's span has. So the
//! vectors of a group do not turn into each other, and the diagonal of values gains a *coupling* between
//! them instead. The coupling is zero, but its derivative is not. Carrying it through each equation, to
//! first order, is what makes second derivatives right.

use tenloom_array::{Array, Result, keepdims, select};
use tenloom_tensor::Complex64;

use crate::dense::PIVOT_SHARE;
use crate::matrix::{Matrices, precision};

/// The matrix `Λ = diag(values) + coupling`.
pub(crate) struct Spectrum<'a> {
    values: &'a Array,
    coupling: &'a Array,
    /// Of each pair of values.
    are_grouped: Array,
    /// The singular values that count as zero.
    vanish: Array,
}

/// Values that differ by no more than this are equal to rounding. It is a row of one element.
pub(crate) fn resolution(values: &Array) -> Result<Array> {
    values.peak()?.multiply(precision(values.dtype()).powf(0.75))
}

/// Element `(i, j)` is value `j` less value `i`.
pub(crate) fn gaps(values: &Array) -> Result<Array> {
    values.row()?.subtract(values.column()?)
}

impl<'a> Spectrum<'a> {
    /// The `masks` may say which pairs are grouped and then which values vanish. Else rounding decides.
    pub(crate) fn new(values: &'a Array, coupling: &'a Array, masks: &[Array]) -> Result<Self> {
        let (gaps, resolution) = (gaps(values)?.abs()?, resolution(values)?);
        let are_grouped = match masks.first() {
            Some(chosen) => chosen.bitwise_or(gaps.equal(0)?)?,
            None => gaps.less_equal(resolution.column()?)?,
        };
        let vanish =
            masks.get(1).cloned().map_or_else(|| values.abs()?.less_equal(resolution), Ok)?;
        Ok(Self { values, coupling, are_grouped, vanish })
    }

    pub(crate) fn matrix(&self) -> Result<Array> {
        self.values.embed_diagonal()?.add(self.coupling)
    }

    /// Of the values that do not vanish.
    pub(crate) fn reciprocals(&self) -> Result<Array> {
        self.values.reciprocal_unless(&self.vanish)
    }

    /// Splits `change = XΛ − ΛX + dΛ`. Gives `X`, and the changes of the values and of the coupling.
    pub(crate) fn split(&self, change: &Array) -> Result<[Array; 3]> {
        let weights = gaps(self.values)?.reciprocal_unless(&self.are_grouped)?;
        let x = change.multiply(&weights)?;
        let excess = x.matmul(self.coupling)?.subtract(self.coupling.matmul(&x)?)?;
        let (within, diagonal) = (select(&self.are_grouped, change, 0)?, change.main_diagonal()?);
        Ok([
            x.subtract(excess.multiply(weights)?)?,
            if self.values.is_complex() { diagonal } else { diagonal.real()? },
            within.tril(-1)?.add(within.triu(1)?)?,
        ])
    }

    /// The `Y` of `change = YΛ + ΛY`, for singular values. It is zero between those that vanish.
    pub(crate) fn over_sums(&self, change: &Array) -> Result<Array> {
        let sums = self.values.row()?.add(self.values.column()?)?;
        let weights =
            sums.reciprocal_unless(&self.vanish.row()?.bitwise_and(self.vanish.column()?)?)?;
        let y = change.multiply(&weights)?;
        let excess = y.matmul(self.coupling)?.add(self.coupling.matmul(&y)?)?;
        y.subtract(excess.multiply(weights)?)
    }

    /// The inverse of `Λ`, for singular values, without those that vanish.
    pub(crate) fn inverse(&self) -> Result<Array> {
        let r = self.reciprocals()?;
        r.embed_diagonal()?.subtract(self.coupling.multiply(r.row()?)?.multiply(r.column()?)?)
    }
}

/// How fast each column's phase turns away from its gauge, times `i`.
pub(crate) fn phase_drift(vectors: &Array, change: &Array) -> Result<Array> {
    let is_large =
        vectors.abs()?.greater_equal(vectors.t()?.peak()?.t()?.multiply(PIVOT_SHARE)?)?;
    let is_pivot = is_large.cumsum(-2)?.equal(1)?.bitwise_and(is_large)?;
    let at_pivot = |x: Array| select(&is_pivot, x, 0)?.sum(keepdims(-2));
    at_pivot(change.imag()?)?.divide(at_pivot(vectors.real()?)?)?.multiply(Complex64::I)
}
