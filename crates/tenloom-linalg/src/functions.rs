//! Functions of a matrix that are put together from its decomposition.
//!
//! Each is a plain product of the factors. Its derivatives hold where values coincide because a
//! [coupling](tenloom_ops::Op::Track) joins the values in such products.

use tenloom_array::{
    Array, Error, ErrorKind, Operand, Result, call_as, impl_tree, select, stop_gradient, truncate,
};
use tenloom_ops::linalg::{Decomposition, MatrixOp, epsilon};

use crate::matrix::{Matrices, matrices, one_result, solution_for, system, tracked};
use crate::svd::constant_factors;
use crate::truncation::Weight;
use crate::{Eigen, Hermitian, Svd, Truncation, eigh_with, qr, svd, svdvals};

/// `a = unitary · positive`.
#[derive(Clone, Debug)]
pub struct Polar {
    /// The nearest matrix of `a`'s shape that has orthonormal columns or rows.
    pub unitary: Array,
    /// The square root of `aᴴ · a`.
    pub positive: Array,
}
impl_tree!(Polar { unitary, positive });

/// The shortest `x` for which `a · x` is nearest to `b`.
#[derive(Clone, Debug)]
pub struct LeastSquares {
    /// `x`.
    pub solution: Array,
    /// How many singular values were kept, as `i64`.
    pub rank: Array,
    /// All those of `a`.
    pub singular_values: Array,
}
impl_tree!(LeastSquares { solution, rank, singular_values });

/// The polar decomposition of a matrix of any shape.
#[track_caller]
pub fn polar(a: &Array) -> Result<Polar> {
    call_as("polar", || {
        let Svd { u, s, vh } = svd(a)?;
        Ok(Polar {
            unitary: u.matmul(&vh)?,
            positive: vh.adjoint()?.multiply(s.row()?)?.matmul(&vh)?,
        })
    })
}

/// The nearest matrix that has only the singular values which a truncation keeps.
#[track_caller]
pub fn low_rank(a: &Array, truncation: Truncation) -> Result<Array> {
    call_as("low_rank", || {
        let a = matrices(a)?;
        let Kept { u, s, vh, keeps } = Kept::of(&a, |s| truncation.keeps(s, Weight::Square))?;
        let product = u.multiply(select(&keeps, s, 0)?.row()?)?.matmul(&vh)?;
        // The matrix itself has all its derivatives where kept values vanish.
        select(&keeps.all(-1)?.expand_dims([-2, -1])?, a, product)
    })
}

/// The Moore-Penrose inverse. Singular values up to `max(m, n) · ε` of the largest count as zero.
#[track_caller]
pub fn pinv(a: &Array) -> Result<Array> {
    call_as("pinv", || Inverse::of(&matrices(a)?, None)?.matrix())
}

/// As [`pinv`], of the singular values that a truncation keeps.
#[track_caller]
pub fn pinv_with(a: &Array, truncation: Truncation) -> Result<Array> {
    call_as("pinv_with", || Inverse::of(&matrices(a)?, Some(truncation))?.matrix())
}

/// [`pinv`] times `b`, for a matrix of any shape and rank. `b` is as for [`solve`](crate::solve).
#[track_caller]
pub fn lstsq(a: &Array, b: &Array) -> Result<LeastSquares> {
    call_as("lstsq", || least_squares(a, b, None))
}

/// As [`lstsq`], with the singular values that a truncation keeps.
#[track_caller]
pub fn lstsq_with(a: &Array, b: &Array, truncation: Truncation) -> Result<LeastSquares> {
    call_as("lstsq_with", || least_squares(a, b, Some(truncation)))
}

fn least_squares(a: &Array, b: &Array, truncation: Option<Truncation>) -> Result<LeastSquares> {
    let [a, columns] = system(a, b)?;
    let inverse = Inverse::of(&a, truncation)?;
    let columns = one_result(MatrixOp::CheckRightSide, [columns])?;
    let (Kept { u, s, keeps, .. }, unit) = (&inverse.kept, &inverse.unit);
    let solution = inverse.scaled_v()?.matmul(&u.adjoint()?.matmul(&columns.over(unit)?)?)?;
    Ok(LeastSquares {
        solution: solution_for(b, solution)?,
        rank: keeps.sum(-1)?,
        singular_values: s.multiply(unit.squeeze(-1)?)?,
    })
}

/// The number of singular values of each matrix that do not count as zero in [`pinv`], as `i64`.
#[track_caller]
pub fn matrix_rank(a: &Array) -> Result<Array> {
    call_as("matrix_rank", || matrix_rank_with(a, rounding_level(&matrices(a)?)?))
}

/// The number of singular values of each matrix above a fraction of the largest. The fractions broadcast with the batch.
#[track_caller]
pub fn matrix_rank_with(a: &Array, fraction: impl Into<Operand>) -> Result<Array> {
    call_as("matrix_rank_with", || {
        let values = svdvals(&stop_gradient(a.clone())?)?;
        values.greater(values.peak()?.squeeze(-1)?.multiply(fraction)?.column()?)?.sum(-1)
    })
}

/// As [`pinv`], where singular values up to a fraction of the largest count as zero. The fractions broadcast to the batch.
#[track_caller]
pub fn pinv_above(a: &Array, fraction: impl Into<Operand>) -> Result<Array> {
    call_as("pinv_above", || {
        let choose =
            |s: &Array, _: &Array| s.greater(s.peak()?.squeeze(-1)?.multiply(fraction)?.column()?);
        Inverse::keeping(&matrices(a)?, choose)?.matrix()
    })
}

/// The fraction of the largest singular value that rounding errors can reach.
fn rounding_level(a: &Array) -> Result<Array> {
    let size = a.dim(-1)?.maximum(a.dim(-2)?).to_array()?;
    size.multiply(epsilon(a.dtype()))?.astype(a.dtype().real())
}

/// Orthonormal columns that span the null space of one matrix. Singular values count as zero as in [`pinv`].
///
/// The basis is a smooth function of the matrix while the rank stays the same. A trace knows its width only at run time.
#[track_caller]
pub fn null_space(a: &Array) -> Result<Array> {
    call_as("null_space", || null_basis(a, None))
}

/// As [`null_space`], where the singular values that a truncation discards count as zero.
#[track_caller]
pub fn null_space_with(a: &Array, truncation: Truncation) -> Result<Array> {
    call_as("null_space_with", || null_basis(a, Some(truncation)))
}

fn null_basis(a: &Array, truncation: Option<Truncation>) -> Result<Array> {
    if a.rank() > 2 {
        return Err(ErrorKind::Argument("there must be one matrix; use `vmap` for a batch").into());
    }
    let (Kept { s, vh, keeps, .. }, n) = (Inverse::of(&matrices(a)?, truncation)?.kept, a.dim(-1)?);
    // The mask is spelled as a function of the values, so that derivatives hold where they repeat.
    let v = vh.adjoint()?.multiply(select(&keeps, s.multiply(0)?.add(1)?, 0)?.row()?)?;
    let onto_rows = v.matmul(&vh)?;
    // Projecting fixed vectors gives a basis that does not jump. The second round restores what the first one's division loses.
    let [fixed] = truncate(
        [(&Array::normal([&n, &n], vh.dtype(), 0)?, 1)],
        &keeps.sum(-1)?.negative()?.add(&n)?,
    )?;
    let projected = |x: Array| Ok::<_, Error>(qr(&x.subtract(onto_rows.matmul(&x)?)?)?.q);
    projected(projected(fixed)?)
}

/// A singular value decomposition, some of whose values count.
struct Kept {
    u: Array,
    s: Array,
    vh: Array,
    keeps: Array,
}

impl Kept {
    fn of(a: &Array, choose: impl FnOnce(&Array) -> Result<Array>) -> Result<Self> {
        let factors = constant_factors(a)?;
        let keeps = choose(&factors[1])?;
        let [u, s, vh] = tracked(Decomposition::Svd, a, factors, Some(&keeps))?;
        Ok(Self { u, s, vh, keeps })
    }
}

/// The decomposition of a matrix over a `unit` near its size, which keeps the powers of reciprocals in range.
struct Inverse {
    kept: Kept,
    unit: Array,
}

impl Inverse {
    fn of(a: &Array, truncation: Option<Truncation>) -> Result<Self> {
        Self::keeping(a, |s, unit| {
            let Some(truncation) = truncation else {
                return s.greater(s.peak()?.multiply(rounding_level(a)?)?);
            };
            let keeps = truncation.keeps(&s.multiply(unit.squeeze(-1)?)?, Weight::Square)?;
            keeps.bitwise_and(s.greater(0)?)
        })
    }

    /// `choose` takes the singular values over the unit, and the unit.
    fn keeping(a: &Array, choose: impl FnOnce(&Array, &Array) -> Result<Array>) -> Result<Self> {
        let unit =
            one_result(MatrixOp::Scale, [stop_gradient(a.clone())?])?.expand_dims([-2, -1])?;
        Ok(Self { kept: Kept::of(&a.over(&unit)?, |s| choose(s, &unit))?, unit })
    }

    /// V times the inverse of the values.
    fn scaled_v(&self) -> Result<Array> {
        let Kept { s, vh, keeps, .. } = &self.kept;
        let reciprocals = select(keeps, s.full_like(1)?.divide(select(keeps, s, 1)?)?, 0)?;
        vh.adjoint()?.multiply(reciprocals.row()?)
    }

    fn matrix(&self) -> Result<Array> {
        self.scaled_v()?.matmul(&self.kept.u.adjoint()?)?.over(&self.unit)
    }
}

/// `V · diag(function(λ)) · Vᴴ` for the [`eigh`](crate::eigh) of a matrix.
///
/// The function must act on each eigenvalue by itself, and may give complex numbers.
///
/// ```
/// use tenloom_array::Array;
/// use tenloom_linalg::hermitian_function;
///
/// let a = Array::from_vec([2, 2], vec![5.0, 4.0, 4.0, 5.0])?;
/// let root = hermitian_function(&a, |values| values.sqrt())?;
/// assert!((root.matmul(&root)? - a).norm(..)?.item::<f64>()? < 1e-14);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn hermitian_function(a: &Array, function: impl Fn(Array) -> Result<Array>) -> Result<Array> {
    call_as("hermitian_function", || hermitian_function_with(a, function, Hermitian::Checked))
}

/// As [`hermitian_function`], of the Hermitian part or of one triangle.
#[track_caller]
pub fn hermitian_function_with(
    a: &Array,
    function: impl Fn(Array) -> Result<Array>,
    reading: Hermitian,
) -> Result<Array> {
    call_as("hermitian_function_with", || {
        let Eigen { values, vectors } = eigh_with(a, reading)?;
        let images = function(values.clone())?.broadcast_to(values.dims())?;
        let is_nan = values.isnan()?;
        let images =
            if images.dtype().is_inexact() { images } else { images.astype(values.dtype())? };
        // An image that is a constant still has to count as a function of the values.
        let images = select(&is_nan, &values, images)?;
        vectors.multiply(images.row()?)?.matmul(&vectors.adjoint()?)
    })
}
