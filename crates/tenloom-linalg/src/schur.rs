//! The Schur form.

use tenloom_array::{Array, Padding, Result, call_as, impl_tree, s};
use tenloom_ops::linalg::MatrixOp;

use crate::matrix::{Matrices, matrices, padded, results};

/// `a = z · t · zᴴ`. The form is not unique, and has no derivative.
#[derive(Clone, Debug)]
pub struct Schur {
    /// Upper triangular. If it is real, each conjugate pair of eigenvalues is a 2×2 block with equal elements
    /// on its diagonal.
    pub t: Array,
    /// Unitary.
    pub z: Array,
}
impl_tree!(Schur { t, z });

/// The Schur form of a square matrix, in that matrix's dtype.
#[track_caller]
pub fn schur(a: &Array) -> Result<Schur> {
    call_as("schur", || results(MatrixOp::Schur, [matrices(a)?]).map(|[t, z]| Schur { t, z }))
}

impl Schur {
    /// The complex eigenvalue of each row of `t`. A conjugate pair has its positive imaginary part first.
    #[track_caller]
    pub fn values(&self) -> Result<Array> {
        call_as("values", || {
            let diagonal = self.t.diagonal(0, [-2, -1])?;
            if diagonal.is_complex() {
                return Ok(diagonal);
            }
            let root = |offset| self.t.diagonal(offset, [-2, -1])?.abs()?.sqrt();
            let of_pairs = padded(&root(1)?.multiply(root(-1)?)?, Padding::new(1, 1))?;
            let (n, after) = (diagonal.dim(-1)?, of_pairs.slice(s![..., 1..])?);
            diagonal.complex(after.first_columns(&n)?.subtract(of_pairs.first_columns(&n)?)?)
        })
    }

    /// The form of the same matrix in which these real keys, one for each row, ascend. Any leading columns of its
    /// `z` then span the invariant subspace of the values with the smallest keys.
    ///
    /// A conjugate pair stays together, with the smaller of its keys. Values that agree to rounding may keep their order.
    #[track_caller]
    pub fn sorted_by(&self, keys: &Array) -> Result<Schur> {
        call_as("sorted_by", || {
            let keys =
                if keys.is_complex() { keys.clone() } else { keys.astype(self.t.dtype().real())? };
            results(MatrixOp::SortSchur, [&self.t, &self.z, &keys]).map(|[t, z]| Schur { t, z })
        })
    }
}
