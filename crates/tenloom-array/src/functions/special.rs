//! Special functions of real numbers.

use tenloom_ops::Term;
use tenloom_ops::formulas::{self, BesselOrder};
use tenloom_tensor::Kind;

use super::elementary::unary_functions;
use crate::composite::composite;
use crate::error::dtype_error;
use crate::promotion::inexact;
use crate::thread_state::call;
use crate::{Array, Result, custom_jvp, formula};

unary_functions! {
    /// `1 - erf(x)`, which keeps its digits in the tail.
    erfc(x) { of_floats(x, |x| with_derivative(x, formulas::erfc, |x, _| formula::evaluate(formulas::erfc_derivative, x))) }
    /// The inverse of [`erf`](Self::erf).
    erfinv(x) { of_floats(x, |x| with_derivative(x, formulas::erfinv, |_, y| formula::evaluate(formulas::erfinv_derivative, y))) }
    /// The logarithm of the gamma function's magnitude.
    lgamma(x) { of_floats(x, |x| with_derivative(x, formulas::lgamma, |x, _| x.digamma())) }
    /// The derivative of [`lgamma`](Self::lgamma). It is NaN at its poles.
    digamma(x) { of_floats(x, |x| formula::evaluate(formulas::digamma, x)) }

    /// The Bessel function of the first kind and order 0.
    j0(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_j(BesselOrder::Zero, x), x)) }
    /// The Bessel function of the first kind and order 1.
    j1(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_j(BesselOrder::One, x), x)) }
    /// The modified Bessel function of the first kind and order 0.
    i0(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_i(BesselOrder::Zero, x), x)) }
    /// The modified Bessel function of the first kind and order 1.
    i1(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_i(BesselOrder::One, x), x)) }
    /// `exp(-|x|)` times [`i0`](Self::i0), which does not overflow.
    i0e(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_i_scaled(BesselOrder::Zero, x), x)) }
    /// `exp(-|x|)` times [`i1`](Self::i1), which does not overflow.
    i1e(x) { of_floats(x, |x| formula::evaluate(|x| formulas::bessel_i_scaled(BesselOrder::One, x), x)) }
}

/// Applies a function, which must capture nothing, to `x` as floats.
fn of_floats(
    x: &Array,
    function: impl Fn(&Array) -> Result<Array> + Copy + 'static,
) -> Result<Array> {
    composite((), [x], move |(), [x]| match inexact(x.dtype()) {
        dtype if dtype.kind() == Kind::Float => function(&x.astype(dtype)?),
        found => Err(dtype_error("the argument", "real", found)),
    })
}

/// `derivative` takes the argument and the function's value.
fn with_derivative(
    x: &Array,
    function: fn(Term<'_>) -> Term<'_>,
    derivative: fn(&Array, &Array) -> Result<Array>,
) -> Result<Array> {
    let rule = |x: Array, y: Array, tangent: Array| tangent.multiply(derivative(&x, &y)?);
    custom_jvp(|x: Array| formula::evaluate(function, &x), rule)(x.clone())
}
