//! Triangular systems.

use tenloom_array::{Array, Result, call_as};

use crate::Defect;
use crate::dense::{self, Field};
use crate::matrix::{Matrices, in_one_batch, solution_for, system};
use crate::op::Element::Same;
use crate::op::Extent::{N, P};
use crate::op::{Item, MatrixOp, Piece, Signature, Slot};
use crate::rules::Point;

/// Which elements of a matrix count. The others are not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangular {
    /// The diagonal and those below it.
    Lower,
    /// The diagonal and those above it.
    Upper,
    /// Those below a diagonal that is taken to hold ones.
    UnitLower,
    /// Those above a diagonal that is taken to hold ones.
    UnitUpper,
}

/// The `x` of `a · x = b` for a triangular `a`. Shapes are as for [`solve`](crate::solve).
#[track_caller]
pub fn solve_triangular(a: &Array, b: &Array, form: Triangular) -> Result<Array> {
    call_as("solve_triangular", || {
        let [a, columns] = system(a, b)?;
        solution_for(b, form.one_of(in_one_batch([(&a, 2), (&columns, 2)])?)?)
    })
}

impl Triangular {
    /// `a⁻¹ · b`, in one batch.
    pub(crate) fn divide_left(self, a: &Array, b: &Array) -> Result<Array> {
        self.one_of([a, b])
    }

    /// `b · a⁻¹`, in one batch.
    pub(crate) fn divide_right(self, b: &Array, a: &Array) -> Result<Array> {
        self.transposed().divide_left(&a.t()?, &b.t()?)?.t()
    }

    fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            Self::UnitLower => Self::UnitUpper,
            Self::UnitUpper => Self::UnitLower,
        }
    }

    fn part_of(self, a: &Array) -> Result<Array> {
        match self {
            Self::Lower => a.tril(0),
            Self::Upper => a.triu(0),
            Self::UnitLower => a.tril(-1),
            Self::UnitUpper => a.triu(1),
        }
    }

    fn columns_in(self, row: usize, n: usize) -> std::ops::Range<usize> {
        match self {
            Self::Lower => 0..row + 1,
            Self::Upper => row..n,
            Self::UnitLower => 0..row,
            Self::UnitUpper => row + 1..n,
        }
    }
}

impl MatrixOp for Triangular {
    fn identity(self) -> &'static str {
        match self {
            Self::Lower => "tenloom.linalg.solve_lower.v1",
            Self::Upper => "tenloom.linalg.solve_upper.v1",
            Self::UnitLower => "tenloom.linalg.solve_unit_lower.v1",
            Self::UnitUpper => "tenloom.linalg.solve_unit_upper.v1",
        }
    }

    fn signature(self) -> Signature {
        Signature {
            operands: &[Slot(Same, &[N, N]), Slot(Same, &[N, P])],
            results: &[Slot(Same, &[N, P])],
        }
    }

    fn compute<T: Field>(self, item: &Item<'_>) -> Result<Vec<Piece>, Defect> {
        let (a, b) = (item.matrix::<T>(0)?, item.matrix::<T>(1)?);
        let (a, n) = (a.get(), a.get().nrows());
        if !(0..n).all(|i| self.columns_in(i, n).all(|j| a[(i, j)].is_a_number())) {
            return Err(Defect::NotFinite);
        } else if (0..n).any(|i| self.columns_in(i, n).contains(&i) && a[(i, i)].size() == 0.0) {
            return Err(Defect::Singular);
        }
        let mut x = dense::copy(b.finite().ok_or(Defect::RightSideNotFinite)?)?;
        dense::elimination::substitute(a, self, x.as_mut(), item.threads);
        Ok(vec![T::piece(x)])
    }

    fn tangents(self, at: Point) -> Result<Vec<Array>> {
        let residual = at.residual(|da| self.part_of(da)?.matmul(&at.results[0]))?;
        Ok(vec![self.divide_left(&at.operands[0], &residual)?])
    }

    fn cotangents(self, operands: &[Array], cotangents: &[Array]) -> Result<Vec<Array>> {
        Ok(vec![self.transposed().divide_left(&operands[0].t()?, &cotangents[0])?])
    }
}
