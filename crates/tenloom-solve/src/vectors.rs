//! The few operations on vectors and counters that all solvers share.

use tenloom_array::{Array, Closure, ErrorKind, Result, concatenate, s, select, stop_gradient};

/// A function between vectors.
pub(crate) type Map<'a> = &'a dyn Fn(Array) -> Result<Array>;

pub(crate) fn ensure(holds: bool, need: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(ErrorKind::Argument(need).into()) }
}

pub(crate) fn counter(count: i64) -> Result<Array> {
    Array::scalar(count)
}

/// A number of rank 0, in the real dtype that goes with an array's.
pub(crate) fn real_number(value: f64, like: &Array) -> Result<Array> {
    Array::scalar(value)?.astype(like.dtype().real())
}

/// So many vectors of zeros like this one, as the rows of a matrix.
pub(crate) fn zero_rows(count: usize, like: &Array) -> Result<Array> {
    Array::full((count, like.size()), false)?.astype(like.dtype())
}

/// The rows without the first, and then another.
pub(crate) fn with_newest(rows: &Array, newest: &Array) -> Result<Array> {
    concatenate([rows.slice(s![1..])?, newest.expand_dims(0)?], 0)
}

/// `x + factor · y`.
pub(crate) fn add_scaled(x: &Array, factor: &Array, y: &Array) -> Result<Array> {
    x.add(y.multiply(factor)?)
}

/// The quotient by a real divisor, or `x` itself where that is zero.
pub(crate) fn over(x: &Array, divisor: &Array) -> Result<Array> {
    let divisor = select(&divisor.equal(0)?, 1, divisor)?;
    // A complex quotient could overflow on the way.
    if x.dtype() == x.dtype().real() {
        x.divide(divisor)
    } else {
        x.real()?.divide(&divisor)?.complex(x.imag()?.divide(divisor)?)
    }
}

/// The same direction with length 1. Zero stays zero.
pub(crate) fn unit(x: &Array) -> Result<Array> {
    over(x, &x.norm(..)?)
}

/// The largest modulus. That of no elements is 0.
pub(crate) fn peak(x: &Array) -> Result<Array> {
    x.abs()?.ravel()?.pad([(0, 1)], 0)?.max(..)
}

/// An array like this one that no structured problem is likely to be blind to. A user's guess is often random too, so
/// the seeds are far from the small ones.
pub(crate) fn random_like(x: &Array, number: &Array) -> Result<Array> {
    Array::normal(x.dims(), x.dtype(), number.add(0x2545_f491_4f6c_dd1d_i64)?)
}

/// The closure's function, to which all that it captures is constant. No derivative enters a loop that calls it.
pub(crate) fn constant<'c, In: tenloom_array::Tree, Out: tenloom_array::Tree>(
    closure: &'c Closure<'_, In, Out>,
) -> Result<impl Fn(In) -> Result<Out> + 'c> {
    let captured = stop_gradient(closure.captured().to_vec())?;
    Ok(move |x| closure.call_with(&captured, x))
}
