//! Compositions of reductions.

use tenloom_ops::ReduceOp;

use super::reduction::reductions;
use crate::promotion::{fractional, is_complex, working};
use crate::thread_state::call;
use crate::{Array, ReducedAxes, Result, select, stop_gradient};

/// NumPy's "delta degrees of freedom": a variance divides by the number of elements less this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ddof(pub usize);

reductions! {
    /// The mean. Integers give `f64`, and an empty axis gives NaN.
    mean(x, axes) { widened(x, |x| x.sum(axes.clone())?.divide(x.count_along(axes)?)) }
    /// The mean squared distance from the mean.
    var(x, axes) { x.var_with(axes.clone(), Ddof(0)) }
    /// The square root of [`var`](Self::var).
    std(x, axes) { x.std_with(axes.clone(), Ddof(0)) }
    /// The Euclidean norm; over two axes, the Frobenius norm.
    norm(x, axes) { widened(x, |x| x.sum_of_squares(axes.clone())?.sqrt()) }
    /// `exp(x)` over its sum along the axes, without overflow.
    softmax(x, axes) {
        widened(x, |x| {
            let weights = x.subtract(peak(x, axes)?)?.exp()?;
            weights.divide(weights.sum(axes.kept())?)
        })
    }
    /// `log(sum(exp(x)))`, without overflow.
    logsumexp(x, axes) {
        widened(x, |x| {
            let peak = peak(x, axes)?;
            let shift = select(&peak.isfinite()?, &peak, 0)?;
            let total = x.subtract(&shift)?.exp()?.sum(axes.clone())?;
            total.log()?.add(shift.reshaped(&total.dims())?)
        })
    }
}

impl Array {
    /// [`var`](Self::var) with another divisor; `Ddof(1)` gives the unbiased estimate.
    #[track_caller]
    pub fn var_with(&self, axes: impl Into<ReducedAxes>, ddof: Ddof) -> Result<Array> {
        let axes = axes.into();
        call("var_with", || widened(self, |x| variance(x, &axes, ddof)))
    }

    /// The square root of [`var_with`](Self::var_with).
    #[track_caller]
    pub fn std_with(&self, axes: impl Into<ReducedAxes>, ddof: Ddof) -> Result<Array> {
        let axes = axes.into();
        call("std_with", || widened(self, |x| variance(x, &axes, ddof)?.sqrt()))
    }
}

/// Computes `f` in floats of at least 32 bits, and rounds the result to the array's precision.
fn widened(x: &Array, f: impl FnOnce(&Array) -> Result<Array>) -> Result<Array> {
    let dtype = fractional(x.dtype());
    let result = f(&x.astype(working(dtype))?)?;
    if is_complex(dtype) { Ok(result) } else { result.astype(dtype) }
}

fn variance(x: &Array, axes: &ReducedAxes, Ddof(ddof): Ddof) -> Result<Array> {
    let centred = x.subtract(x.mean(axes.kept())?)?;
    centred.sum_of_squares(axes.clone())?.divide((x.count_along(axes)? - ddof).maximum(0))
}

/// The largest real part along the axes, which are kept; of no elements, minus infinity. It is a shift that
/// cancels, so it has no derivative.
fn peak(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    stop_gradient(x.real()?)?.fold(ReduceOp::Max, &axes.kept())
}
