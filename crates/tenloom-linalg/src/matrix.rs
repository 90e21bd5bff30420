//! Arrays as stacks of matrices.

use tenloom_array::{Array, Dim, ErrorKind, Padding, Result, apply_op, keepdims, s};
use tenloom_ops::Op;
use tenloom_ops::linalg::{Decomposition, TrackMasks, VectorUse};
use tenloom_tensor::{DType, Kind};

/// Shorthands that formulas are written in.
pub(crate) trait Matrices {
    fn t(&self) -> Result<Array>;

    /// Vectors as matrices of one row, which scale another matrix's columns.
    fn row(&self) -> Result<Array>;

    fn column(&self) -> Result<Array>;

    fn first_rows(&self, count: &Dim) -> Result<Array>;

    fn first_columns(&self, count: &Dim) -> Result<Array>;

    /// The largest modulus along the last axis, which stays. That of no elements is 0.
    fn peak(&self) -> Result<Array>;

    /// Each part over a real divisor. A complex quotient could overflow on the way.
    fn over(&self, divisor: &Array) -> Result<Array>;

    fn is_complex(&self) -> bool;
}

impl Matrices for Array {
    fn t(&self) -> Result<Array> {
        self.swapaxes(-1, -2)
    }

    fn row(&self) -> Result<Array> {
        self.expand_dims(-2)
    }

    fn column(&self) -> Result<Array> {
        self.expand_dims(-1)
    }

    fn first_rows(&self, count: &Dim) -> Result<Array> {
        self.slice(s![..., ..count, ..])
    }

    fn first_columns(&self, count: &Dim) -> Result<Array> {
        self.slice(s![..., ..count])
    }

    fn peak(&self) -> Result<Array> {
        padded(&self.abs()?, Padding::new(0, 1))?.max(keepdims(-1))
    }

    fn over(&self, divisor: &Array) -> Result<Array> {
        match self.is_complex() {
            true => self.real()?.divide(divisor)?.complex(self.imag()?.divide(divisor)?),
            false => self.divide(divisor),
        }
    }

    fn is_complex(&self) -> bool {
        self.dtype().kind() == Kind::Complex
    }
}

/// Pads the last axis with zeros.
pub(crate) fn padded(x: &Array, padding: Padding) -> Result<Array> {
    x.pad(std::iter::repeat_n(Padding::new(0, 0), x.rank() - 1).chain([padding]), 0)
}

/// One identity matrix with the columns and the dtype of `a`.
pub(crate) fn identity_like(a: &Array) -> Result<Array> {
    Array::full([a.dim(-1)?], true)?.astype(a.dtype())?.embed_diagonal()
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
        let need = "a matrix must have two axes at least";
        return Err(ErrorKind::Shape { need, shapes }.into());
    }
    inexact(a)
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

/// Applies an op that has `N` results.
pub(crate) fn results<const N: usize>(
    op: impl Into<Op>,
    operands: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<[Array; N]> {
    let wrong_count = |_| ErrorKind::Argument("an op gave another number of results").into();
    apply_op(op.into(), operands)?.try_into().map_err(wrong_count)
}

pub(crate) fn one_result(
    op: impl Into<Op>,
    operands: impl IntoIterator<Item: AsRef<Array>>,
) -> Result<Array> {
    results(op, operands).map(|[result]| result)
}

/// Constant factors of `a` as functions of it. The caller may use only the values that it `keeps`, with their vectors.
pub(crate) fn tracked<const N: usize>(
    of: Decomposition,
    a: &Array,
    factors: [Array; N],
    keeps: Option<&Array>,
) -> Result<[Array; N]> {
    if !a.is_traced() {
        return Ok(factors);
    }
    let masks = if keeps.is_some() { TrackMasks::Kept } else { TrackMasks::None };
    let op = Op::Track { of, usage: VectorUse::Unknown, masks };
    let results = apply_op(op, [a].into_iter().chain(&factors).chain(keeps))?;
    Ok(std::array::from_fn(|i| results[i].clone()))
}

/// As [`tracked`], for the `leading` part of the `whole` factors. A caller that does not keep all of it must cut it next.
pub(crate) fn tracked_leading<const N: usize>(
    of: Decomposition,
    a: &Array,
    [leading, whole]: [&[Array; N]; 2],
    keeps: Option<&Array>,
) -> Result<[Array; N]> {
    if !a.is_traced() {
        return Ok(leading.clone());
    }
    let masks = if keeps.is_some() { TrackMasks::LeadingKept } else { TrackMasks::Leading };
    let keeps = keeps.cloned().map_or_else(|| Array::full(leading[1].dims(), true), Ok)?;
    let op = Op::Track { of, usage: VectorUse::Unknown, masks };
    let results = apply_op(op, [a].into_iter().chain(leading).chain([&keeps]).chain(whole))?;
    Ok(std::array::from_fn(|i| results[i].clone()))
}
