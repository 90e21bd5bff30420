//! Which Hermitian matrix an array stands for.

use tenloom_array::{Array, Result, stop_gradient};
use tenloom_ops::linalg::{MatrixOp, epsilon};
use tenloom_tensor::DType;

use crate::matrix::{matrices, results};

/// How a function that needs a Hermitian matrix reads its argument.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Hermitian {
    /// The matrix must equal its conjugate transpose in half the digits of its dtype. It is then read as [`Self::Part`].
    #[default]
    Checked,
    /// The Hermitian part `(a + aᴴ) / 2`, as JAX takes.
    Part,
    /// The lower triangle and the real part of the diagonal, as NumPy reads.
    Lower,
    /// The upper triangle and the real part of the diagonal.
    Upper,
}

impl Hermitian {
    /// A matrix whose Hermitian part is the one that is meant.
    pub(crate) fn read(self, a: &Array) -> Result<Array> {
        let (given, a) = (a.dtype(), matrices(a)?);
        let mirrored = |beside: Array, with_diagonal: Array| with_diagonal.add(beside.adjoint()?);
        match self {
            Self::Checked => results(MatrixOp::CheckHermitian, [to_check(&a, given)?]).map(|[]| a),
            Self::Part => Ok(a),
            Self::Lower => mirrored(a.tril(-1)?, a.tril(0)?),
            Self::Upper => mirrored(a.triu(1)?, a.triu(0)?),
        }
    }
}

/// A matrix that was given in 16 bits has fewer digits than the check assumes, so its asymmetry is scaled down.
fn to_check(a: &Array, given: DType) -> Result<Array> {
    let a = stop_gradient(a.clone())?;
    let spacing = match given {
        DType::F16 => 2_f64.powi(-10),
        DType::BF16 => 2_f64.powi(-7),
        _ => return Ok(a),
    };
    let part = a.multiply(0.5)?.add(a.adjoint()?.multiply(0.5)?)?;
    a.subtract(&part)?.multiply((epsilon(a.dtype()) / spacing).sqrt())?.add(part)
}
