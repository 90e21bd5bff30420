//! Which Hermitian matrix an array stands for.

use tenloom_array::{Array, Result, stop_gradient};
use tenloom_ops::Effect;

use crate::Defect;
use crate::dense::{self, Field};
use crate::matrix::{Matrices, matrices};
use crate::op::Element::Same;
use crate::op::Extent::N;
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};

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
        let a = matrices(a)?;
        let mirrored = |beside: Array, with_diagonal: Array| with_diagonal.add(beside.h()?);
        match self {
            Self::Checked => HermitianCheck.of([stop_gradient(a.clone())?]).map(|[]| a),
            Self::Part => Ok(a),
            Self::Lower => mirrored(a.tril(-1)?, a.tril(0)?),
            Self::Upper => mirrored(a.triu(1)?, a.triu(0)?),
        }
    }
}

/// Fails unless its matrices are Hermitian.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HermitianCheck;

impl MatrixOp for HermitianCheck {
    fn identity(self) -> &'static str {
        "tenloom.linalg.check_hermitian.v1"
    }

    fn signature(self) -> Signature {
        Signature { operands: &[Slot(Same, &[N, N])], results: &[] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let is_hermitian =
            dense::hermitian::is_hermitian(item.matrix::<T>(0)?.get(), item.precision);
        if is_hermitian { Ok(Vec::new()) } else { Err(Defect::NotHermitian) }
    }

    fn effects(self) -> &'static [Effect] {
        &[Effect::Check]
    }
}
