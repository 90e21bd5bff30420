//! Arrays as stacks of matrices.

use tenloom_array::{Array, Dim, ErrorKind, Padding, Result, keepdims, s, select, stop_gradient};
use tenloom_tensor::{DType, Kind};

/// Shorthands that formulas are written in.
pub(crate) trait Matrices {
    fn t(&self) -> Result<Array>;

    /// The conjugate transpose.
    fn h(&self) -> Result<Array>;

    fn hermitian_part(&self) -> Result<Array>;

    /// Vectors as matrices of one row, which scale another matrix's columns.
    fn row(&self) -> Result<Array>;

    fn column(&self) -> Result<Array>;

    fn main_diagonal(&self) -> Result<Array>;

    fn first_rows(&self, count: &Dim) -> Result<Array>;

    fn first_columns(&self, count: &Dim) -> Result<Array>;

    /// The largest modulus along the last axis, which stays. That of no elements is 0.
    fn peak(&self) -> Result<Array>;

    /// Each element moves to the next position along the last axis, and `first` takes the first.
    fn shifted(&self, first: i64) -> Result<Array>;

    /// The reciprocal, and 0 where `is_left_out`.
    fn reciprocal_unless(&self, is_left_out: &Array) -> Result<Array>;

    /// Each part over a real divisor. A complex quotient could overflow on the way.
    fn over(&self, divisor: &Array) -> Result<Array>;

    /// Zero, as a function of the array whose derivative of this order is NaN.
    fn cusp(&self, order: u8) -> Result<Array>;

    fn is_complex(&self) -> bool;
}

impl Matrices for Array {
    fn t(&self) -> Result<Array> {
        self.swapaxes(-1, -2)
    }

    fn h(&self) -> Result<Array> {
        self.t()?.conj()
    }

    fn hermitian_part(&self) -> Result<Array> {
        self.multiply(0.5)?.add(self.h()?.multiply(0.5)?)
    }

    fn row(&self) -> Result<Array> {
        self.expand_dims(-2)
    }

    fn column(&self) -> Result<Array> {
        self.expand_dims(-1)
    }

    fn main_diagonal(&self) -> Result<Array> {
        self.diagonal(0, [-2, -1])
    }

    fn first_rows(&self, count: &Dim) -> Result<Array> {
        self.slice(s![..., ..count, ..])
    }

    fn first_columns(&self, count: &Dim) -> Result<Array> {
        self.slice(s![..., ..count])
    }

    fn peak(&self) -> Result<Array> {
        padded(&self.abs()?, Padding::new(0, 1), 0)?.max(keepdims(-1))
    }

    fn shifted(&self, first: i64) -> Result<Array> {
        padded(self, Padding::new(1, -1), first)
    }

    fn reciprocal_unless(&self, is_left_out: &Array) -> Result<Array> {
        select(is_left_out, 0, self.full_like(1)?.divide(select(is_left_out, 1, self)?)?)
    }

    fn over(&self, divisor: &Array) -> Result<Array> {
        match self.is_complex() {
            true => self.real()?.divide(divisor)?.complex(self.imag()?.divide(divisor)?),
            false => self.divide(divisor),
        }
    }

    fn cusp(&self, order: u8) -> Result<Array> {
        let zero = self.subtract(stop_gradient(self.clone())?)?;
        zero.pow(f64::from(order) - 0.5)?.subtract(zero.pow(f64::from(order) - 0.25)?)
    }

    fn is_complex(&self) -> bool {
        self.dtype().kind() == Kind::Complex
    }
}

/// Along the last axis.
pub(crate) fn padded(x: &Array, padding: Padding, filler: i64) -> Result<Array> {
    x.pad(std::iter::repeat_n(Padding::new(0, 0), x.rank() - 1).chain([padding]), filler)
}

/// The array in the dtype that it is computed with: integers count as `f64`, and 16-bit floats as `f32`.
pub(crate) fn inexact(x: &Array) -> Result<Array> {
    match x.dtype() {
        DType::F32 | DType::F64 | DType::Complex32 | DType::Complex64 => Ok(x.clone()),
        DType::F16 | DType::BF16 => x.astype(DType::F32),
        _ => x.astype(DType::F64),
    }
}

/// As [`inexact`], for an array that must have two axes at least.
pub(crate) fn matrices(a: &Array) -> Result<Array> {
    if a.rank() < 2 {
        let shapes = vec![a.shape().unwrap_or_default().into_iter().map(Into::into).collect()];
        return Err(
            ErrorKind::Shape { need: "a matrix must have two axes at least", shapes }.into()
        );
    }
    inexact(a)
}

/// The spacing of a dtype's numbers near 1.
pub(crate) fn precision(dtype: DType) -> f64 {
    if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The share of a norm that rounding alone may leave in a value that should be zero. Single-precision matrices are
/// factorised in double precision, so only their own rounding counts.
pub(crate) fn rounding(dtype: DType) -> f64 {
    precision(dtype) * if dtype.real() == DType::F32 { 8.0 } else { 64.0 }
}

/// Matrices and right-hand sides, in one dtype. As in NumPy, `b` is a vector only if it has one axis.
pub(crate) fn system(a: &Array, b: &Array) -> Result<[Array; 2]> {
    let (a, b) = (matrices(a)?, matrices(&if b.rank() == 1 { b.column()? } else { b.clone() })?);
    if a.dtype() == b.dtype() {
        return Ok([a, b]);
    }
    let zero = |of: &Array| Array::scalar(0)?.astype(of.dtype());
    let dtype = zero(&a)?.add(zero(&b)?)?.dtype();
    Ok([a.astype(dtype)?, b.astype(dtype)?])
}

/// A solution of a [`system`], as a vector if `b` is one.
pub(crate) fn solution_for(b: &Array, x: Array) -> Result<Array> {
    if b.rank() == 1 { x.squeeze(-1) } else { Ok(x) }
}

/// Broadcasts the batches of some arrays, each of which is given with the rank of its items.
pub(crate) fn in_one_batch<const N: usize>(arrays: [(&Array, usize); N]) -> Result<Vec<Array>> {
    let mut batch = Array::scalar(false)?;
    for (array, rank) in arrays.into_iter().filter(|(array, rank)| array.rank() > *rank) {
        batch = batch.bitwise_or(Array::full(&array.dims()[..array.rank() - rank], false)?)?;
    }
    let stretched = |(array, rank): (&Array, usize)| match batch.rank() {
        0 => Ok(array.clone()),
        _ => array.broadcast_to([&batch.dims(), &array.dims()[array.rank() - rank..]].concat()),
    };
    arrays.into_iter().map(stretched).collect()
}
