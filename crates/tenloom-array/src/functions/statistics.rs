//! Compositions of reductions.

use tenloom_ops::ReduceOp;

use super::dispersion::{Dispersion, Measure};
use super::reduction::reductions;
use crate::promotion::{fractional, is_complex, working};
use crate::thread_state::call;
use crate::{Array, ReducedAxes, Result, select};

/// NumPy's "delta degrees of freedom": a variance divides by the number of elements less this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ddof(pub usize);

reductions! {
    /// The mean. Integers give `f64`, and an empty axis gives NaN.
    mean(x, axes) { widened(x, |x| x.fold(ReduceOp::Mean, axes)) }
    /// The mean squared distance from the mean.
    var(x, axes) { x.var_with(axes.clone(), Ddof(0)) }
    /// The square root of [`var`](Self::var).
    std(x, axes) { x.std_with(axes.clone(), Ddof(0)) }
    /// The Euclidean norm; over two axes, the Frobenius norm.
    norm(x, axes) { widened(x, |x| x.fold(ReduceOp::Norm, axes)) }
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
            let (peak, shift) = (peak.reshaped(&total.dims())?, shift.reshaped(&total.dims())?);
            let result = total.log()?.add(shift)?;
            // The values agree there, but only the peak has the right derivative.
            select(&result.equal(f64::INFINITY)?.bitwise_and(peak.equal(f64::INFINITY)?)?, peak, result)
        })
    }
}

impl Array {
    /// [`var`](Self::var) with another divisor; `Ddof(1)` gives the unbiased estimate.
    #[track_caller]
    pub fn var_with(&self, axes: impl Into<ReducedAxes>, ddof: Ddof) -> Result<Array> {
        let axes = axes.into();
        call("var_with", || Dispersion { measure: Measure::Variance, axes, ddof }.of(self))
    }

    /// The square root of [`var_with`](Self::var_with).
    #[track_caller]
    pub fn std_with(&self, axes: impl Into<ReducedAxes>, ddof: Ddof) -> Result<Array> {
        let axes = axes.into();
        call("std_with", || Dispersion { measure: Measure::Deviation, axes, ddof }.of(self))
    }
}

/// Computes `f` in floats of at least 32 bits, and rounds the result to the array's precision.
pub(super) fn widened(x: &Array, f: impl FnOnce(&Array) -> Result<Array>) -> Result<Array> {
    let dtype = fractional(x.dtype());
    let result = f(&x.astype(working(dtype))?)?;
    if is_complex(dtype) { Ok(result) } else { result.astype(dtype) }
}

/// The largest real part along the axes, which are kept; of no elements, minus infinity.
///
/// It is a shift that cancels, but its derivative is kept: without it, that of a weight near 1 would be a
/// difference of nearly equal numbers.
fn peak(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    x.real()?.fold(ReduceOp::Max, &axes.kept())
}
