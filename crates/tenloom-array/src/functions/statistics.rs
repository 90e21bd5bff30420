//! Compositions of reductions.

use tenloom_ops::ReduceOp;
use tenloom_tensor::DType;

use super::dispersion::{Dispersion, Measure};
use super::reduction::reductions;
use crate::composite::composite;
use crate::promotion::{fractional, is_complex, working};
use crate::thread_state::call;
use crate::trace::Enclosure;
use crate::{Array, ReducedAxes, Result, custom_jvp};

/// NumPy's "delta degrees of freedom": a variance divides by the number of elements less this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ddof(pub usize);

reductions! {
    /// The mean. Integers give `f64`, and an empty axis gives NaN.
    mean(x, axes) { widened(x, |x| x.reduce(ReduceOp::Mean, axes)) }
    /// The mean squared distance from the mean.
    var(x, axes) { x.var_with(axes.clone(), Ddof(0)) }
    /// The square root of [`var`](Self::var).
    std(x, axes) { x.std_with(axes.clone(), Ddof(0)) }
    /// The Euclidean norm; over two axes, the Frobenius norm.
    norm(x, axes) { widened(x, |x| x.reduce(ReduceOp::Norm, axes)) }
    /// `exp(x)` over its sum along the axes, without overflow.
    softmax(x, axes) { composite(axes.clone(), [x], |axes, [x]| widened(x, |x| softmax(x, axes))) }
    /// `log(sum(exp(x)))`, without overflow.
    logsumexp(x, axes) { composite(axes.clone(), [x], |axes, [x]| widened(x, |x| logsumexp(x, axes))) }
}

fn softmax(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    // The shift cancels, but without its derivative that of a weight near 1 would lose its digits.
    let weights = x.subtract(peak(x, axes)?)?.exp()?;
    weights.divide(weights.sum(axes.kept())?)
}

fn logsumexp(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    let reduced = ReducedAxes::from(axes.resolve(x.rank())?);
    let plain = |x: Array| {
        let (weights, shift) = exponentials(&x, &reduced)?;
        let total = weights.sum(reduced.clone())?;
        total.log()?.add(shift.reshaped(&total.dims())?)
    };
    // The cap makes infinite elements share the whole derivative.
    let rule = |x: Array, _, tangent: Array| {
        let weights = exponentials(&x, &reduced)?.0.minimum(2)?;
        tangent.multiply(&weights)?.sum(reduced.clone())?.divide(weights.sum(reduced.clone())?)
    };
    let takes_rules = x.owner().is_some_and(|trace| trace.depth(Enclosure::ExtensionRule) == 0);
    x.restore(
        if takes_rules { custom_jvp(plain, rule)(x.clone()) } else { plain(x.clone()) }?,
        axes,
    )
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
fn peak(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    x.real()?.reduce(ReduceOp::Max, &axes.kept())
}

/// `exp(x - shift)`, and a finite shift that brings the finite elements to 0 at most.
fn exponentials(x: &Array, axes: &ReducedAxes) -> Result<(Array, Array)> {
    let largest = if x.dtype().real() == DType::F32 { f32::MAX.into() } else { f64::MAX };
    let shift = peak(x, axes)?.clip(-largest, largest)?;
    Ok((x.subtract(&shift)?.exp()?, shift))
}
