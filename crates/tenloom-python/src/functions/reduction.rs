//! Reductions and running totals.

use tenloom::{Array, Ddof, ReducedAxes, Result, concatenate};

use super::functions;
use super::manipulation::along;
use crate::arguments::{Input, Integers, reduced};
use crate::dtype::DTypeArg;

functions! {
    register []

    /// The sum. Booleans and integers are widened to 64 bits, unless a dtype is given.
    sum(x, /, axis=None, *, dtype=None, keepdims=false) |x: Input, axis: Option<Integers>, dtype: Option<DTypeArg>, keepdims: bool|
        in_dtype(&x, dtype, |x| x.sum(reduced(axis, keepdims)));
    /// The product. Booleans and integers are widened to 64 bits, unless a dtype is given.
    prod(x, /, axis=None, *, dtype=None, keepdims=false) |x: Input, axis: Option<Integers>, dtype: Option<DTypeArg>, keepdims: bool|
        in_dtype(&x, dtype, |x| x.prod(reduced(axis, keepdims)));
    /// The mean.
    mean(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.mean(reduced(axis, keepdims));
    /// The largest element, or NaN if there is one.
    max(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.max(reduced(axis, keepdims));
    /// The smallest element, or NaN if there is one.
    min(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.min(reduced(axis, keepdims));
    /// Whether every element is true or not zero.
    all(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.all(reduced(axis, keepdims));
    /// Whether any element is true or not zero.
    any(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.any(reduced(axis, keepdims));
    /// The position of the first largest element.
    argmax(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.argmax(reduced(axis, keepdims));
    /// The position of the first smallest element.
    argmin(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool| x.argmin(reduced(axis, keepdims));
    /// How many elements are true or not zero.
    count_nonzero(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool|
        x.count_nonzero(reduced(axis, keepdims));
    /// `log(sum(exp(x)))`, without overflow.
    logsumexp(x, /, axis=None, *, keepdims=false) |x: Input, axis: Option<Integers>, keepdims: bool|
        x.logsumexp(reduced(axis, keepdims));
    /// `exp(x)` over its sum along the axes, without overflow.
    softmax(x, /, axis=None) |x: Input, axis: Option<Integers>| x.softmax(reduced(axis, false));
    /// The sum of the squared distances from the mean, over the number of elements less `correction`.
    var(x, /, axis=None, *, correction=0.0, keepdims=false) |x: Input, axis: Option<Integers>, correction: f64, keepdims: bool| {
        let axes = reduced(axis, keepdims);
        whole(correction).map_or_else(|| corrected_variance(&x, axes.clone(), correction), |ddof| x.var_with(axes.clone(), ddof))
    };
    /// The square root of `var`.
    #[pyo3(name = "std")]
    deviation(x, /, axis=None, *, correction=0.0, keepdims=false) |x: Input, axis: Option<Integers>, correction: f64, keepdims: bool| {
        let axes = reduced(axis, keepdims);
        whole(correction).map_or_else(|| corrected_variance(&x, axes.clone(), correction)?.sqrt(), |ddof| x.std_with(axes.clone(), ddof))
    };

    /// The running sum along an axis, or else in row-major order. With `include_initial` it starts with 0.
    cumulative_sum(x, /, axis=None, *, dtype=None, include_initial=false)
    |x: Input, axis: Option<i64>, dtype: Option<DTypeArg>, include_initial: bool| {
        let (x, axis) = along(&x, axis)?;
        in_dtype(&x, dtype, |x| preceded(x, include_initial.then_some(0), axis)?.cumsum(axis))
    };
    /// The running product along an axis, or else in row-major order. With `include_initial` it starts with 1.
    cumulative_prod(x, /, axis=None, *, dtype=None, include_initial=false)
    |x: Input, axis: Option<i64>, dtype: Option<DTypeArg>, include_initial: bool| {
        let (x, axis) = along(&x, axis)?;
        in_dtype(&x, dtype, |x| preceded(x, include_initial.then_some(1), axis)?.cumprod(axis))
    };
    /// The differences of neighbours along an axis, taken `n` times, after other arrays have been joined on.
    diff(x, /, *, axis=-1, n=1, prepend=None, append=None) |x: Input, axis: i64, n: u16, prepend: Option<Input>, append: Option<Input>| {
        let end = |end: Input| if end.rank() == 0 { slab(&x, &end, axis) } else { Ok(end.0) };
        let parts = [prepend.map(end), Some(Ok(x.0.clone())), append.map(end)].into_iter().flatten();
        (0..n).try_fold(concatenate(parts.collect::<Result<Vec<_>>>()?, axis)?, |x, _| x.diff(axis))
    };
    /// The sum of a diagonal of two axes. As in NumPy, they are the first two by default.
    trace(x, /, offset=0, axis1=0, axis2=1, dtype=None) |x: Input, offset: i64, axis1: i64, axis2: i64, dtype: Option<DTypeArg>|
        in_dtype(&x.diagonal(offset, [axis1, axis2])?, dtype, |x| x.sum(-1));
}

pub(crate) fn in_dtype(
    x: &Array,
    dtype: Option<DTypeArg>,
    total: impl FnOnce(&Array) -> Result<Array>,
) -> Result<Array> {
    match dtype {
        Some(DTypeArg(dtype)) => total(&x.astype(dtype)?)?.astype(dtype),
        None => total(x),
    }
}

/// One value in the shape of `x`, but with extent 1 along an axis.
fn slab(x: &Array, value: &Array, axis: i64) -> Result<Array> {
    let mut shape = x.dims();
    shape[tenloom::Axes::from(axis).resolve(x.rank())?[0]] = 1.into();
    value.broadcast_to(shape)
}

fn preceded(x: &Array, initial: Option<u8>, axis: i64) -> Result<Array> {
    let Some(initial) = initial else { return Ok(x.clone()) };
    concatenate([&slab(x, &Array::scalar(initial)?.astype(x.dtype())?, axis)?, x], axis)
}

fn whole(correction: f64) -> Option<Ddof> {
    (correction >= 0.0 && correction.fract() == 0.0 && correction < 1e15)
        .then_some(Ddof(correction as usize))
}

fn corrected_variance(x: &Array, axes: ReducedAxes, correction: f64) -> Result<Array> {
    let variance = x.var(axes)?;
    let count = x.size().floor_div(variance.size().maximum(1)).to_array()?;
    variance
        .multiply(count.divide(count.subtract(correction)?.maximum(0)?)?.astype(variance.dtype())?)
}
