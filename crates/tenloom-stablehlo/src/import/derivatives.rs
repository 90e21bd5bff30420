//! Derivatives of the functions whose formulas cannot be differentiated as they are written: they
//! select a constant at a special point, iterate, or have terms whose derivatives cancel near 0.

use tenloom_ops::{Term, UnaryOp, formulas};

/// Takes the argument and the function's result.
type Derivative = for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>;

pub(super) const OF_FLOATS: &[(&str, Derivative)] = &[
    ("chlo.acos", |x, _| -one_less_square(x).unary(UnaryOp::Rsqrt)),
    ("chlo.asin", |x, _| one_less_square(x).unary(UnaryOp::Rsqrt)),
    ("chlo.asinh", |x, _| of_asinh(x)),
    ("chlo.atanh", |x, _| 1.0 / one_less_square(x)),
    ("chlo.erf_inv", |_, y| formulas::erfinv_derivative(y)),
    ("chlo.erfc", |x, _| formulas::erfc_derivative(x)),
    ("chlo.lgamma", |x, _| formulas::digamma(x)),
    ("chlo.sinh", |x, _| formulas::cosh(x)),
];

/// The product keeps the value accurate near ±1, and the difference keeps the derivative so near 0.
fn one_less_square(x: Term<'_>) -> Term<'_> {
    ((1.0 - x) * (1.0 + x)).unless(x.abs().less(0.5), 1.0 - x * x)
}

/// `1 / sqrt(1 + x²)`, without the square where that could overflow.
fn of_asinh(x: Term<'_>) -> Term<'_> {
    let is_large = x.abs().greater(1e9);
    let (moderate, large) = (x.unless(is_large, 0.0), x.unless(!is_large, 1.0));
    (1.0 + moderate * moderate).unary(UnaryOp::Rsqrt).unless(is_large, 1.0 / large.abs())
}
