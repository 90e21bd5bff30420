//! Gaussian elimination, and square systems.

use faer::Mat;
use tenloom_array::{Array, Result, call_as, impl_tree, keepdims, stop_gradient};

use crate::dense::elimination::{self, Order, Pivoted};
use crate::dense::{Field, copy};
use crate::matrix::{Matrices, in_one_batch, matrices, rounding, solution_for, system};
use crate::op::Element::{Index, Same};
use crate::op::Extent::{K, M, N, P};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::refusal::Refusal;
use crate::rules::Point;
use crate::{Defect, Triangular};

/// `a[rows] = l · u`.
#[derive(Clone, Debug)]
pub struct Lu {
    /// Lower triangular, with ones on its diagonal.
    pub l: Array,
    /// Upper triangular.
    pub u: Array,
    /// The order in which the rows were taken, as `i64`.
    pub rows: Array,
}
impl_tree!(Lu { l, u, rows });

/// The LU factorisation with partial pivoting: for an m×n matrix, `l` has `min(m, n)` columns.
///
/// A singular matrix has one too, but no derivative.
#[track_caller]
pub fn lu(a: &Array) -> Result<Lu> {
    call_as("lu", || LuOp.of([matrices(a)?]).map(|[l, u, rows]| Lu { l, u, rows }))
}

/// The `x` of `a · x = b` for a square `a` that is not singular.
///
/// `b` is a vector if it has one axis, and else a stack of matrices. The two batches broadcast.
#[track_caller]
pub fn solve(a: &Array, b: &Array) -> Result<Array> {
    call_as("solve", || {
        let [a, columns] = system(a, b)?;
        let [packed, rows] = Elimination.of([stop_gradient(a.clone())?])?;
        let operands = in_one_batch([(&a, 2), (&packed, 2), (&rows, 1), (&columns, 2)])?;
        solution_for(b, Solution::Direct.one_of(operands)?)
    })
}

/// The inverse of a square matrix that is not singular.
#[track_caller]
pub fn inv(a: &Array) -> Result<Array> {
    call_as("inv", || {
        let a = matrices(a)?;
        solve(&a, &Array::full([a.dim(-1)?], true)?.astype(a.dtype())?.embed_diagonal()?)
    })
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LuOp;

impl MatrixOp for LuOp {
    fn identity(self) -> &'static str {
        "tenloom.linalg.lu.v1"
    }

    fn signature(self) -> Signature {
        Signature {
            operands: &[Slot(Same, &[M, N])],
            results: &[Slot(Same, &[M, K]), Slot(Same, &[K, N]), Slot(Index, &[M])],
        }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let Pivoted::<T> { packed, order } = item.with_first(Pivoted::partial)?;
        let ((m, n), k) = (packed.shape(), packed.nrows().min(packed.ncols()));
        let l = Mat::from_fn(
            m,
            k,
            |i, j| if i > j { packed[(i, j)] } else { f64::from(i == j).into() },
        );
        let u = Mat::from_fn(k, n, |i, j| if i <= j { packed[(i, j)] } else { 0.0.into() });
        Ok(vec![T::piece(l), T::piece(u), Piece::Indices(order.rows)])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let (l, u, rows) = (&at.results[0], &at.results[1], &at.results[2]);
        let (da, k) = (at.tangent(0)?.take_along_axis(&rows.column()?, -2)?, l.dim(-1)?);
        // A pivot is what is left of a sum, and dividing by its rounding error would give any number.
        let (left, top) = (l.first_rows(&k)?.abs()?, u.first_columns(&k)?.abs()?);
        let noise = left.multiply(top.t()?)?.sum(-1)?.multiply(rounding(l.dtype()))?;
        let is_deficient = top.main_diagonal()?.less_equal(noise)?.any(keepdims(-1))?.column()?;
        let da = Refusal::Lu.guard(&da, &is_deficient)?;
        let over_l =
            |x: &Array| Triangular::UnitLower.divide_left(&l.first_rows(&k)?, &x.first_rows(&k)?);
        let over_u =
            Triangular::Upper.divide_right(&da.first_columns(&k)?, &u.first_columns(&k)?)?;
        let over_both = over_l(&over_u)?;
        let dl = over_u.subtract(l.matmul(&over_both.triu(0)?)?)?.tril(-1)?;
        let du = over_l(&da)?.subtract(over_both.tril(-1)?.matmul(u)?)?.triu(0)?;
        Ok(vec![dl, du, rows.clone()])
    }
}

/// The packed factors of a square matrix that is not singular.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Elimination;

impl MatrixOp for Elimination {
    fn identity(self) -> &'static str {
        "tenloom.linalg.solve.factors.v1"
    }

    fn signature(self) -> Signature {
        Signature {
            operands: &[Slot(Same, &[N, N])],
            results: &[Slot(Same, &[N, N]), Slot(Index, &[N])],
        }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        item.with_first(|a, threads| match Pivoted::<T>::new(a, threads)? {
            factors if factors.is_singular(a, item.precision)? => Err(Defect::Singular),
            Pivoted { packed, order } => {
                Ok(vec![T::piece(packed), Piece::Indices(order.encoded())])
            }
        })
    }
}

/// Takes a matrix, its [`Elimination`] and right-hand sides. The matrix only stands for its factors in
/// derivatives, which so need no elimination of their own.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Solution {
    Direct,
    Transposed,
}

impl Solution {
    fn with_factors_of(self, operands: &[Array], b: &Array) -> Result<Array> {
        self.one_of(operands[..3].iter().chain([b]))
    }
}

impl MatrixOp for Solution {
    fn identity(self) -> &'static str {
        match self {
            Self::Direct => "tenloom.linalg.solve.v1",
            Self::Transposed => "tenloom.linalg.solve.transposed.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature {
            operands: &[
                Slot(Same, &[N, N]),
                Slot(Same, &[N, N]),
                Slot(Index, &[N]),
                Slot(Same, &[N, P]),
            ],
            results: &[Slot(Same, &[N, P])],
        }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let (packed, b) = (item.matrix::<T>(1)?, item.matrix::<T>(3)?);
        let order = Order::decoded(&item.indices(2)?);
        let b = b.finite().ok_or(Defect::RightSideNotFinite)?;
        Ok(vec![T::piece(match self {
            Self::Direct => elimination::solve(packed.get(), &order, b, item.threads),
            Self::Transposed => {
                elimination::solve_transposed(packed.get(), &order, b, item.threads)?
            }
        })])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let residual = at.residual(|da| match self {
            Self::Direct => da.matmul(&at.results[0]),
            Self::Transposed => da.t()?.matmul(&at.results[0]),
        })?;
        Ok(vec![self.with_factors_of(&at.operands, &residual)?])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        let transposed = match self {
            Self::Direct => Self::Transposed,
            Self::Transposed => Self::Direct,
        };
        Ok(vec![transposed.with_factors_of(operands, &cotangents[0])?])
    }
}

/// Passes on right-hand sides that are finite, for a solver that has no op of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RightSide;

impl MatrixOp for RightSide {
    fn identity(self) -> &'static str {
        "tenloom.linalg.right_side.v1"
    }

    fn signature(self) -> Signature {
        Signature { operands: &[Slot(Same, &[N, P])], results: &[Slot(Same, &[N, P])] }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        Ok(vec![T::piece(copy(item.matrix::<T>(0)?.finite().ok_or(Defect::RightSideNotFinite)?)?)])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        Ok(vec![at.tangent(0)?])
    }
}
