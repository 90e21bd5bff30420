//! Arrays from a shape and a rule.

use tenloom_ops::Op;
use tenloom_tensor::{DType, Primitive, Scalar};

use crate::composite::composite;
use crate::dispatch::emit_sized;
use crate::error::ensure;
use crate::shape::Need;
use crate::thread_state::call;
use crate::{Array, Dim, ErrorKind, Operand, Result, Shape, select};

/// As in NumPy, floats are `f64` and integers `i64` unless a value says otherwise;
/// [`astype`](Self::astype) gives any other dtype. Shapes may be symbolic.
impl Array {
    /// `f64` zeros.
    #[track_caller]
    pub fn zeros(shape: impl Into<Shape>) -> Result<Array> {
        call("zeros", || Self::full(shape, 0.0))
    }

    /// `f64` ones.
    #[track_caller]
    pub fn ones(shape: impl Into<Shape>) -> Result<Array> {
        call("ones", || Self::full(shape, 1.0))
    }

    /// Repeats a value, whose Rust type gives the dtype: `Array::full([2, 3], 0.0_f32)`.
    #[track_caller]
    pub fn full(shape: impl Into<Shape>, value: impl Into<Operand>) -> Result<Array> {
        let (Shape(shape), value) = (shape.into(), value.into());
        call("full", || value.into_array()?.stretched(&shape))
    }

    /// Repeats a value in this array's shape and dtype.
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Operand>) -> Result<Array> {
        let value = value.into();
        call("full_like", || value.to_array(self.dtype())?.stretched(&self.dims()))
    }

    /// The `f64` identity matrix.
    #[track_caller]
    pub fn eye(size: impl Into<Dim>) -> Result<Array> {
        call("eye", || Self::ones([size])?.embed_diagonal())
    }

    /// An `f64` matrix with ones on one diagonal. A positive `offset` takes one above the main diagonal.
    #[track_caller]
    pub fn eye_with(rows: impl Into<Dim>, columns: impl Into<Dim>, offset: i64) -> Result<Array> {
        call("eye_with", || Self::ones([rows.into(), columns.into()])?.tril(offset)?.triu(offset))
    }

    /// The `i64` vector `0, 1, ..., stop - 1`.
    #[track_caller]
    pub fn arange(stop: impl Into<Dim>) -> Result<Array> {
        let length = stop.into().maximum(0);
        call("arange", || iota(DType::I64, length))
    }

    /// `start`, `start + step` and so on, short of `stop`. Their Rust type gives the dtype.
    #[track_caller]
    pub fn arange_by<T: Primitive>(start: T, stop: T, step: T) -> Result<Array> {
        call("arange_by", || {
            stepped_range([start.into(), stop.into(), step.into()], T::DTYPE)?.astype(T::DTYPE)
        })
    }

    /// `count` evenly spaced `f64` values, from exactly `start` to exactly `stop`.
    #[track_caller]
    pub fn linspace(start: f64, stop: f64, count: impl Into<Dim>) -> Result<Array> {
        let count = count.into();
        call("linspace", || {
            Need("the count must not be negative", &[std::slice::from_ref(&count)])
                .at_least(&count, 0)?;
            let (position, ends) =
                (iota(DType::I64, count)?, [Array::scalar(start)?, Array::scalar(stop)?]);
            composite((), [&position, &ends[0], &ends[1]], |(), [position, start, stop]| {
                let (position, last) =
                    (position.astype(DType::F64)?, (position.extent(0) - 1).maximum(1));
                let step = stop.subtract(start)?.divide(&last)?;
                select(&position.equal(last)?, stop, position.multiply(step)?.add(start)?)
            })
        })
    }
}

pub(crate) fn iota(dtype: DType, length: Dim) -> Result<Array> {
    emit_sized(Op::Iota { dtype, length: length.expr().clone() }, &[], &[length])
}

fn stepped_range(range: [Scalar; 3], dtype: DType) -> Result<Array> {
    const ZERO_STEP: &str = "the step must not be zero";
    match range {
        [Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)] => {
            ensure(step != 0, ZERO_STEP)?;
            let count = ((stop - start + step - step.signum()) / step).clamp(0, i64::MAX.into());
            // Wrapping arithmetic is right for `u64` too.
            Array::arange(count as i64)?.multiply(step as i64)?.add(start as i64)
        }
        [Scalar::Real(start), Scalar::Real(stop), Scalar::Real(step)] => {
            ensure(step != 0.0, ZERO_STEP)?;
            // Rounded as the bounds were, or their rounding would add an element.
            let count = f64::from_scalar(Scalar::Real((stop - start) / step).cast(dtype)).ceil();
            ensure(count.is_finite() && step.is_finite(), "the range must be finite")?;
            Array::arange(count as i64)?.multiply(step)?.add(start)
        }
        _ => Err(ErrorKind::Argument("the range must be of integers or of real floats").into()),
    }
}
