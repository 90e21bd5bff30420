//! Functions of a matrix that are put together from its decomposition.
//!
//! Each is a function of `diag(values) + coupling`, to second order in the [coupling](crate::spectrum).
//! Values that are merely close are grouped too, since dividing by their gap would lose digits.

use tenloom_array::{Array, Result, call_as, impl_tree, jvp, select, stop_gradient};

use crate::Truncation;
use crate::eigen::EigenOp;
use crate::lu::RightSide;
use crate::matrix::{Matrices, matrices, precision, solution_for, system};
use crate::op::MatrixOp;
use crate::spectrum::{gaps, resolution};
use crate::svd::constant_factors;
use crate::tracking::Tracking;
use crate::truncation::Weight;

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
        let Kept { u, s, vh, coupling, .. } = Kept::of(&matrices(a)?, |s| s.greater_equal(0))?;
        Ok(Polar {
            unitary: u.matmul(&vh)?,
            positive: scaled(&vh.h()?, &s, coupling)?.matmul(&vh)?,
        })
    })
}

/// The nearest matrix that has only the singular values which a truncation keeps.
///
/// Unlike the product of [`truncated_svd`](crate::truncated_svd)'s factors, it has its whole derivative
/// where kept values coincide.
#[track_caller]
pub fn low_rank(a: &Array, truncation: Truncation) -> Result<Array> {
    call_as("low_rank", || {
        let a = matrices(a)?;
        let Kept { u, s, vh, coupling, keeps } =
            Kept::of(&a, |s| truncation.keeps(s, Weight::Square))?;
        let product = scaled(&u, &select(&keeps, s, 0)?, coupling)?.matmul(&vh)?;
        // The factors alone would lack a part of the derivative where kept values vanish.
        select(&keeps.all(-1)?.expand_dims([-2, -1])?, a, product)
    })
}

/// The Moore-Penrose inverse. Singular values up to `max(m, n) · ε` of the largest count as zero.
#[track_caller]
pub fn pinv(a: &Array) -> Result<Array> {
    call_as("pinv", || Kept::for_inverse(&matrices(a)?, None)?.inverse())
}

/// As [`pinv`], of the singular values that a truncation keeps.
#[track_caller]
pub fn pinv_with(a: &Array, truncation: Truncation) -> Result<Array> {
    call_as("pinv_with", || Kept::for_inverse(&matrices(a)?, Some(truncation))?.inverse())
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
    let kept = Kept::for_inverse(&a, truncation)?;
    let solution = solution_for(
        b,
        kept.inverted_v()?.matmul(&kept.u.h()?.matmul(&RightSide.one_of([columns])?)?)?,
    )?;
    Ok(LeastSquares { solution, rank: kept.keeps.sum(-1)?, singular_values: kept.s })
}

/// A singular value decomposition, some of whose values count.
struct Kept {
    u: Array,
    s: Array,
    vh: Array,
    /// Between the values that count.
    coupling: Option<Array>,
    keeps: Array,
}

impl Kept {
    fn of(a: &Array, choose: impl FnOnce(&Array) -> Result<Array>) -> Result<Self> {
        let factors = constant_factors(a)?;
        let keeps = choose(&factors[1])?;
        let ([u, s, vh], coupling) = Tracking::Singular.track(a, factors, |s| {
            let reach = s.row()?.maximum(s.column()?)?.multiply(precision(s.dtype()).cbrt())?;
            let (are_alike, resolution) = (keeps.row()?.equal(keeps.column()?)?, resolution(s)?);
            let are_close = gaps(s)?.abs()?.less_equal(reach.maximum(resolution.column()?)?)?;
            let vanish = s.less_equal(select(&keeps, 0, resolution)?)?;
            Ok(vec![are_close.bitwise_and(are_alike)?, vanish])
        })?;
        let between_kept = |all| select(&keeps.row()?.bitwise_and(keeps.column()?)?, all, 0);
        Ok(Self { u, s, vh, coupling: coupling.map(between_kept).transpose()?, keeps })
    }

    fn for_inverse(a: &Array, truncation: Option<Truncation>) -> Result<Self> {
        Self::of(a, |s| match truncation {
            Some(truncation) => truncation.keeps(s, Weight::Square)?.bitwise_and(s.greater(0)?),
            None => s.greater(
                s.peak()?
                    .multiply(precision(s.dtype()))?
                    .multiply(a.dim(-1)?.maximum(a.dim(-2)?))?,
            ),
        })
    }

    /// V times the inverse of the values.
    fn inverted_v(&self) -> Result<Array> {
        let r = self.s.reciprocal_unless(&self.keeps.invert()?)?;
        let series = |coupling: &Array| {
            let x = coupling.multiply(r.column()?)?;
            x.matmul(&x)?.subtract(x)?.multiply(r.row()?)
        };
        scaled(&self.vh.h()?, &r, self.coupling.as_ref().map(series).transpose()?)
    }

    fn inverse(&self) -> Result<Array> {
        self.inverted_v()?.matmul(&self.u.h()?)
    }
}

/// `vectors · (diag(values) + rest)`.
fn scaled(vectors: &Array, values: &Array, rest: Option<Array>) -> Result<Array> {
    match rest {
        Some(rest) => vectors.matmul(&values.embed_diagonal()?.add(rest)?),
        None => vectors.multiply(values.row()?),
    }
}

/// `V · diag(function(λ)) · Vᴴ` for the [`eigh`](crate::eigh) of a matrix.
///
/// The function must act on each eigenvalue by itself, and may give complex numbers. Under `jit` and other
/// transforms it is differentiated twice, so that the result has its derivatives where eigenvalues coincide.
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
    call_as("hermitian_function", || of_eigenvalues(&matrices(a)?, &function))
}

fn inexact_beside(y: Array, x: &Array) -> Result<Array> {
    if y.dtype().is_inexact() { Ok(y) } else { y.astype(x.dtype()) }
}

fn of_eigenvalues(a: &Array, function: &dyn Fn(Array) -> Result<Array>) -> Result<Array> {
    let f = |x: Array| inexact_beside(function(x.clone())?, &x)?.broadcast_to(x.dims());
    let slope = |x: Array| jvp(f)((x.clone(), x.full_like(1)?)).map(|(_, slope)| slope);
    let curvature =
        |x: Array| jvp(slope)((x.clone(), x.full_like(1)?)).map(|(_, curvature)| curvature);
    // An infinite slope must not spoil the value, to which the coupling adds nothing.
    let mean_of_pairs = |x: Array| {
        let half = select(&x.isfinite()?, x.multiply(0.5)?, 0)?;
        half.row()?.add(half.column()?)
    };
    // Two values are close if the mean of their slopes is the slope between them, to rounding.
    let are_close = |x: &Array| {
        let (y, gap, precision) = (f(x.clone())?, gaps(x)?, precision(x.dtype()));
        let error = gaps(&y)?.subtract(gap.multiply(mean_of_pairs(slope(x.clone())?)?)?)?.abs()?;
        let is_straight = error.less_equal(y.peak()?.column()?.multiply(16.0 * precision)?)?;
        let is_near = gap.abs()?.less_equal(x.peak()?.column()?.multiply(precision.cbrt())?)?;
        let repeats =
            gap.abs()?.less_equal(mean_of_pairs(x.abs()?)?.multiply(precision.powf(0.75))?)?;
        Ok(vec![is_straight.bitwise_and(is_near)?.bitwise_or(repeats)?])
    };
    let factors = EigenOp::Hermitian.of([stop_gradient(a.clone())?])?;
    let ([v, x], coupling) = Tracking::Hermitian.track(a, factors, are_close)?;
    let series = |coupling: Array| {
        let first = coupling.multiply(mean_of_pairs(slope(x.clone())?)?)?;
        first.add(
            coupling
                .matmul(&coupling)?
                .multiply(mean_of_pairs(curvature(x.clone())?)?.multiply(0.5)?)?,
        )
    };
    scaled(&v, &f(x.clone())?, coupling.map(series).transpose()?)?.matmul(&v.h()?)
}
