//! Norms of vectors and matrices.

use tenloom_array::{Array, ReducedAxes, Result, call_as, select, stop_gradient};

use crate::matrix::{Matrices, inexact, matrices};
use crate::svdvals;

/// A measure of a matrix's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The root of the sum of the squared moduli.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest singular value.
    Spectral,
    /// The largest sum of the moduli in a column.
    One,
    /// The largest sum of the moduli in a row.
    Infinity,
    /// The smallest singular value: NumPy's `ord=-2`.
    LeastSpectral,
    /// The smallest sum of the moduli in a column: NumPy's `ord=-1`.
    LeastOne,
    /// The smallest sum of the moduli in a row: NumPy's `ord=-inf`.
    LeastInfinity,
}

/// A norm of each matrix. That of an empty one is 0, or an error if it is the least of nothing.
#[track_caller]
pub fn matrix_norm(a: &Array, norm: Norm) -> Result<Array> {
    call_as("matrix_norm", || {
        let (a, largest) = (matrices(a)?, |x: Array| x.peak()?.squeeze(-1));
        match norm {
            Norm::Frobenius => a.norm([-2, -1]),
            Norm::Nuclear => svdvals(&a)?.sum(-1),
            Norm::Spectral => largest(svdvals(&a)?),
            Norm::One => largest(a.abs()?.sum(-2)?),
            Norm::Infinity => largest(a.abs()?.sum(-1)?),
            Norm::LeastSpectral => svdvals(&a)?.min(-1),
            Norm::LeastOne => a.abs()?.sum(-2)?.min(-1),
            Norm::LeastInfinity => a.abs()?.sum(-1)?.min(-1),
        }
    })
}

/// `(Σ |x|ᵖ)^(1/p)` along some axes, for any order `p`. Order 0 counts the elements that are not zero, and the two
/// infinities give the largest and the smallest modulus.
#[track_caller]
pub fn vector_norm(x: &Array, order: f64, axes: impl Into<ReducedAxes>) -> Result<Array> {
    let axes = axes.into();
    call_as("vector_norm", || {
        if order == 2.0 {
            return inexact(x)?.norm(axes);
        }
        let moduli = inexact(x)?.abs()?;
        let extreme = |axes| match order > 0.0 {
            // Of no elements, the largest modulus is 0.
            true if moduli.size().expr().as_constant() == Some(0) => moduli.sum(axes),
            true => moduli.max(axes),
            false => moduli.min(axes),
        };
        match order {
            0.0 => moduli.count_nonzero(axes)?.astype(moduli.dtype()),
            1.0 => moduli.sum(axes),
            _ if order.is_infinite() => extreme(axes),
            _ => {
                // Powers of the moduli over their extreme can neither overflow nor all underflow.
                let unit = stop_gradient(extreme(axes.kept())?)?;
                let unit = select(&unit.greater(0)?.bitwise_and(unit.isfinite()?)?, unit, 1)?;
                let root = moduli.divide(&unit)?.pow(order)?.sum(axes)?.pow(order.recip())?;
                root.multiply(unit.reshape(root.dims())?)
            }
        }
    })
}
