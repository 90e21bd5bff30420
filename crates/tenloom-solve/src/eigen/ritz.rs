//! The approximations to eigenvalues that a Krylov basis holds.

use tenloom_array::{Array, Result, check, s, select};
use tenloom_linalg::{Eigen, Hermitian, Schur, eigh_with, schur};
use tenloom_ops::linalg::epsilon;
use tenloom_tensor::DType;

use super::{Problem, Symmetry};
use crate::arnoldi::{Arnoldi, row};
use crate::vectors::peak;

/// The Schur form of the operator's projection, with the wanted values first and the unused part of the basis last.
pub(super) struct Ritz {
    pub form: Schur,
    /// They ascend, and are infinite for the unused part.
    pub keys: Array,
    /// How much of the next basis vector the image of each Schur vector has. These are the residuals.
    pub couplings: Array,
}

impl Ritz {
    pub(super) fn new(problem: &Problem, arnoldi: &Arnoldi) -> Result<Self> {
        let (square, is_used) = used_square(arnoldi)?;
        let keys_of =
            |values: &Array| select(&is_used, problem.wanted.keys(values)?, f64::INFINITY);
        let (form, keys) = match problem.symmetry {
            Symmetry::Hermitian => {
                // The unused part gets values above all others.
                let ceiling = square.norm(..)?.multiply(2)?;
                let ceiling = select(&is_used, 0, select(&ceiling.equal(0)?, 1, &ceiling)?)?;
                let Eigen { values, vectors } =
                    eigh_with(&square.add(ceiling.embed_diagonal()?)?, Hermitian::Upper)?;
                let keys = keys_of(&values)?;
                let order = keys.argsort(0)?;
                let t = values.take(&order, 0)?.astype(square.dtype())?.embed_diagonal()?;
                (Schur { t, z: vectors.take(&order, 1)? }, keys.take(&order, 0)?)
            }
            Symmetry::None => {
                // The unused part is zero, so it stays where it is.
                let form = schur(&square)?;
                let form = form.sorted_by(&keys_of(&form.values()?)?)?;
                let keys = keys_of(&form.values()?)?;
                (form, keys)
            }
        };
        let couplings = row(&arnoldi.projection, &arnoldi.count)?.matmul(&form.z)?;
        Ok(Self { form, keys, couplings })
    }

    /// So many vectors, or one more if that would part a conjugate pair.
    pub(super) fn whole(&self, count: &Array) -> Result<Array> {
        let is_paired = self.form.t.diagonal(-1, [0, 1])?.not_equal(0)?.pad([(1, 1)], false)?;
        count.add(is_paired.dynamic_slice([count], [1])?.squeeze(0)?)
    }

    /// The largest residual from one position up to another.
    pub(super) fn error(&self, from: &Array, to: &Array) -> Result<Array> {
        let positions = Array::arange(self.keys.size())?;
        let is_within = positions.greater_equal(from)?.bitwise_and(positions.less(to)?)?;
        peak(&select(&is_within, &self.couplings, 0)?)
    }
}

/// The projection without its last row in use, and which of its columns are in use.
fn used_square(arnoldi: &Arnoldi) -> Result<(Array, Array)> {
    let is_used = Array::arange(arnoldi.projection.dim(1)?)?.less(&arnoldi.count)?;
    Ok((select(&is_used.expand_dims(1)?, arnoldi.projection.slice(s![..-1])?, 0)?, is_used))
}

/// How far from Hermitian the errors of a search to this tolerance may leave a projection, over the operator's norm.
pub(super) fn allowed_asymmetry(dtype: DType, tolerance: f64) -> f64 {
    epsilon(dtype).sqrt() + 4.0 * tolerance
}

/// Fails if the projection is further from Hermitian than is allowed.
pub(super) fn check_hermitian(name: &str, arnoldi: &Arnoldi, tolerance: f64) -> Result<()> {
    let (square, _) = used_square(arnoldi)?;
    let allowed = arnoldi.scale.multiply(allowed_asymmetry(square.dtype(), tolerance))?;
    let is_skew = peak(&square.subtract(square.adjoint()?)?)?.greater(allowed)?;
    check(
        &is_skew.invert()?,
        &format!("{name}: the operator is not linear and Hermitian; `eigs` takes any linear one"),
        &[],
    )
}
