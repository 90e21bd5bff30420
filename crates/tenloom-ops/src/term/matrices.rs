//! A term as a batch of matrices, which are its last two axes, or of vectors, which are its last.

use std::sync::Arc;

use super::Term;
use crate::linalg::MatrixOp;
use crate::{DimExpr, DotAxes, Op, Triangle};

impl<'a> Term<'a> {
    /// The axis that counts a matrix's rows.
    pub fn row_axis(self) -> usize {
        self.rank().saturating_sub(2)
    }

    /// The axis that counts a matrix's columns, or a vector's elements.
    pub fn last_axis(self) -> usize {
        self.rank().saturating_sub(1)
    }

    /// The numbers of rows and of columns.
    pub fn matrix_shape(self) -> [DimExpr; 2] {
        self.shape().last_chunk().cloned().unwrap_or([0.into(), 0.into()])
    }

    /// The transposed matrices.
    pub fn t(self) -> Self {
        self.with_axis_moved(self.last_axis(), self.row_axis())
    }

    /// The conjugate transposes.
    pub fn h(self) -> Self {
        self.t().conj()
    }

    /// `(a + aᴴ) / 2`.
    pub fn hermitian_part(self) -> Self {
        self * 0.5 + self.h() * 0.5
    }

    /// The matrix product.
    pub fn matmul(self, other: Self) -> Self {
        let batch = (0..self.row_axis()).map(|axis| [axis; 2]).collect();
        let axes = DotAxes { batch, contracted: vec![[self.last_axis(), self.row_axis()]] };
        self.apply(Op::DotGeneral { axes: Arc::new(axes) }, &[other])
    }

    /// The matrix product, for a factor that is usually all zeros.
    pub fn absorbing_matmul(self, other: Self) -> Self {
        self.apply(Op::Matrix(MatrixOp::AbsorbingMatmul), &[other])
    }

    /// The lower triangles, up to `shift` diagonals above the main one.
    pub fn tril(self, shift: i64) -> Self {
        self.apply(Op::Triangle { keep: Triangle::Lower, shift }, &[])
    }

    /// The upper triangles, from `shift` diagonals above the main one.
    pub fn triu(self, shift: i64) -> Self {
        self.apply(Op::Triangle { keep: Triangle::Upper, shift }, &[])
    }

    /// The main diagonals, as vectors.
    pub fn diagonal(self) -> Self {
        self.apply(Op::Diagonal { axes: [self.row_axis(), self.last_axis()] }, &[])
    }

    /// Vectors as diagonal matrices.
    pub fn embed_diagonal(self) -> Self {
        self.apply(Op::EmbedDiagonal, &[])
    }

    /// Whether each element is on the main diagonal.
    pub fn is_diagonal(self) -> Self {
        self.positions(self.row_axis()).equal(self.positions(self.last_axis()))
    }

    /// Identity matrices of this shape and dtype.
    pub fn identity_like(self) -> Self {
        self.is_diagonal().convert(self.dtype())
    }

    /// The leading rows of each matrix.
    pub fn first_rows(self, count: &DimExpr) -> Self {
        self.first(self.row_axis(), count)
    }

    /// The leading columns of each matrix, or the leading elements of each vector.
    pub fn first_columns(self, count: &DimExpr) -> Self {
        self.first(self.last_axis(), count)
    }

    fn first(self, axis: usize, count: &DimExpr) -> Self {
        if self.shape().get(axis) == Some(count) { self } else { self.slice(axis, 0, count, 1) }
    }

    /// Repeats along the trailing axes of `like`. So it gives each row of a matrix one element of a vector, or each
    /// vector or matrix one scalar.
    pub fn repeated(self, like: Self) -> Self {
        self.broadcast(&like.shape(), &Vec::from_iter(0..self.rank()))
    }

    /// Gives each column of `like` one element of a vector.
    pub fn per_column(self, like: Self) -> Self {
        self.unreduce(&like.shape(), &[like.row_axis()])
    }

    /// Of a vector `v`, the square matrices whose elements `(i, j)` are `v[i]` and `v[j]`.
    pub fn pairs(self) -> [Self; 2] {
        let mut shape = self.shape();
        shape.extend(shape.last().cloned());
        [self.rank(), self.last_axis()].map(|axis| self.unreduce(&shape, &[axis]))
    }

    /// `diag(factors) · self`.
    pub fn scale_rows(self, factors: Self) -> Self {
        self * factors.convert(self.dtype()).repeated(self)
    }

    /// `self · diag(factors)`.
    pub fn scale_columns(self, factors: Self) -> Self {
        self * factors.convert(self.dtype()).per_column(self)
    }
}
