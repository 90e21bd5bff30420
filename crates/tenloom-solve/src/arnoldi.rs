//! An orthonormal basis of a Krylov space, which grows by one vector at a time.

use tenloom_array::{Array, Result, impl_tree, s, select};
use tenloom_ops::linalg::epsilon;

use crate::vectors::{Map, counter, over, real_number, zero_rows};

/// The operator takes row `j` of the `basis` to `Σ projection[i, j] · basis[i]`, for each `j` below `count`.
///
/// The shapes are fixed, so that a loop needs one plan. What is not in use yet is zero.
#[derive(Clone)]
pub(crate) struct Arnoldi {
    /// One row more than there is room for.
    pub basis: Array,
    pub projection: Array,
    pub count: Array,
    /// The longest image so far, which is no more than the operator's norm.
    pub scale: Array,
    /// Whether row `count` is a vector. If not, the operator keeps the space of the others.
    pub can_grow: Array,
}
impl_tree!(Arnoldi { basis, projection, count, scale, can_grow });

impl Arnoldi {
    /// `first` has length 1, or is zero.
    pub(crate) fn new(first: &Array, room: usize) -> Result<Self> {
        Ok(Self {
            basis: zero_rows(room + 1, first)?
                .dynamic_update_slice([0, 0], &first.expand_dims(0)?)?,
            projection: Array::full([room + 1, room], false)?.astype(first.dtype())?,
            count: counter(0)?,
            scale: real_number(0.0, first)?,
            can_grow: first.not_equal(0)?.any(..)?,
        })
    }

    /// Whether it has room for another vector, and there is one.
    pub(crate) fn is_open(&self) -> Result<Array> {
        self.count.less(self.projection.dim(1)?)?.bitwise_and(&self.can_grow)
    }

    /// Applies the operator to the newest vector, and adds what is new in the image.
    pub(crate) fn extend(self, operator: Map<'_>) -> Result<Self> {
        let image = operator(row(&self.basis, &self.count)?)?;
        let Orthogonalised { overlaps, length, direction } = orthogonalise(&self.basis, &image)?;
        let (next, zero) = (self.count.add(1)?, counter(0)?);
        let column = select(&self.rows()?.equal(&next)?, &length, overlaps)?;
        Ok(Self {
            scale: self.scale.maximum(column.norm(..)?)?,
            projection: self
                .projection
                .dynamic_update_slice([&zero, &self.count], &column.expand_dims(1)?)?,
            basis: self.basis.dynamic_update_slice([&next, &zero], &direction.expand_dims(0)?)?,
            can_grow: length.greater(0)?,
            count: next,
        })
    }

    /// The number of each row.
    pub(crate) fn rows(&self) -> Result<Array> {
        Array::arange(self.projection.dim(0)?)
    }

    /// The sums of the basis vectors with the weights along the last axis. There may be fewer weights than rows.
    pub(crate) fn combine(&self, weights: &Array) -> Result<Array> {
        weights.matmul(&self.basis.slice(s![..weights.dim(-1)?])?)
    }
}

/// The row whose number is an array.
pub(crate) fn row(matrix: &Array, number: &Array) -> Result<Array> {
    matrix.dynamic_slice([number, &counter(0)?], (1, matrix.dim(1)?))?.squeeze(0)
}

/// A vector as `overlaps · basis + length · direction`.
pub(crate) struct Orthogonalised {
    pub overlaps: Array,
    /// Zero, like the direction, if the vector is in the span of the basis to rounding.
    pub length: Array,
    pub direction: Array,
}

/// Gram and Schmidt's method twice, which is enough for any vector that is not in the span.
pub(crate) fn orthogonalise(basis: &Array, x: &Array) -> Result<Orthogonalised> {
    let pass = |x: &Array| {
        let overlaps = basis.matmul(&x.conj()?)?.conj()?;
        x.subtract(overlaps.matmul(basis)?).map(|rest| (overlaps, rest))
    };
    let (first, rest) = pass(x)?;
    let (second, rest) = pass(&rest)?;
    let length = rest.norm(..)?;
    let noise = second.norm(..)?.maximum(first.norm(..)?.multiply(epsilon(x.dtype()))?)?;
    let is_in_span = length.less_equal(noise)?;
    Ok(Orthogonalised {
        overlaps: first.add(second)?,
        direction: select(&is_in_span, 0, over(&rest, &length)?)?,
        length: select(&is_in_span, 0, length)?,
    })
}
