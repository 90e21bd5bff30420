//! Norms of matrices.

use tenloom_array::{Array, Result, call_as};

use crate::matrix::{Matrices, matrices};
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
}

/// A norm of each matrix. That of an empty one is 0.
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
        }
    })
}
