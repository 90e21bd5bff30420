//! Elementwise functions of one operand.

use tenloom_ops::{Op, Term, UnaryOp, formulas};
use tenloom_tensor::{DType, Kind};

use super::arithmetic::divide;
use crate::composite::composite;
use crate::dispatch::emit;
use crate::error::dtype_error;
use crate::promotion::{inexact, is_complex, is_exact, working};
use crate::thread_state::call;
use crate::{Array, Result, formula, select, stop_gradient};

/// Each row is a method, with its body for the array `x`.
macro_rules! unary_functions {
    ($($(#[$doc:meta])+ $name:ident($x:ident) $body:block)+) => {
        impl Array {$(
            $(#[$doc])+
            #[track_caller]
            pub fn $name(&self) -> Result<Array> {
                let $x = self;
                call(stringify!($name), || $body)
            }
        )+}
    };
}
pub(super) use unary_functions;

unary_functions! {
    /// `-self`.
    negative(x) { unary(UnaryOp::Neg, x) }
    /// `!self`: every bit inverted, which for `bool` is the logical not.
    invert(x) { unary(UnaryOp::Not, x) }
    /// Where an element is false or zero.
    logical_not(x) { x.astype(DType::Bool)?.invert() }
    /// `self * self`.
    square(x) { x.multiply(x) }
    /// `1 / self`. Integers give `f64`.
    reciprocal(x) { divide([1.into(), x.into()]) }
    /// The magnitude, which is real for a complex number.
    abs(x) { unary_if(x.dtype().kind() != Kind::Bool, UnaryOp::Abs, x) }
    /// Each element over its magnitude. Zeros and NaN stay as they are.
    sign(x) { unary(UnaryOp::Sign, x) }
    /// The complex conjugate.
    conj(x) { unary_if(is_complex(x.dtype()), UnaryOp::Conj, x) }
    /// The real part.
    real(x) { unary_if(is_complex(x.dtype()), UnaryOp::Real, x) }
    /// The imaginary part, which is zero for a real array.
    imag(x) { if is_complex(x.dtype()) { unary(UnaryOp::Imag, x) } else { x.full_like(0) } }
    /// The argument, from -π to π.
    angle(x) { x.imag()?.atan2(x.real()?) }

    /// The logarithm to base 2, which is exact for its powers.
    log2(x) { composite((), [x], |(), [x]| logarithm(x, 2.0)) }
    /// The logarithm to base 10, which is exact for its powers.
    log10(x) { composite((), [x], |(), [x]| logarithm(x, 10.0)) }

    /// The hyperbolic sine.
    sinh(x) { composed(formulas::sinh, x) }
    /// The hyperbolic cosine.
    cosh(x) { composed(formulas::cosh, x) }
    /// The inverse sine.
    asin(x) { composed(formulas::asin, x) }
    /// The inverse cosine.
    acos(x) { composed(formulas::acos, x) }
    /// The inverse tangent.
    atan(x) { composed(formulas::atan, x) }
    /// The inverse hyperbolic sine.
    asinh(x) { composed(formulas::asinh, x) }
    /// The inverse hyperbolic cosine.
    acosh(x) { composed(formulas::acosh, x) }
    /// The inverse hyperbolic tangent.
    atanh(x) { composed(formulas::atanh, x) }

    /// Rounds down. Like the other roundings, it leaves integers as they are.
    floor(x) { rounding(UnaryOp::Floor, x) }
    /// Rounds up.
    ceil(x) { rounding(UnaryOp::Ceil, x) }
    /// Rounds towards zero.
    trunc(x) {
        composite((), [x], |(), [x]| match x.dtype().kind() {
            Kind::Complex => Err(dtype_error("the argument", "real", x.dtype())),
            _ => select(&x.less(0)?, x.ceil()?, x.floor()?),
        })
    }
    /// Rounds to the nearest integer, and halves to the even one.
    round(x) { rounding(UnaryOp::RoundTiesEven, x) }
    /// Rounds to the nearest integer, and halves away from zero.
    round_ties_away(x) { rounding(UnaryOp::RoundTiesAway, x) }

    /// Where the sign bit is set, as it is for -0.0.
    signbit(x) {
        match (x.dtype().kind(), DType::from_kind(Kind::Signed, x.dtype().size())) {
            (Kind::Float, Some(integer)) => x.bitcast(integer)?.less(0),
            (Kind::Complex, _) => Err(dtype_error("the argument", "real", x.dtype())),
            _ => x.less(0),
        }
    }
    /// Where no part is infinite or NaN.
    isfinite(x) { transcendental(UnaryOp::IsFinite, x) }
    /// Where a part is NaN.
    isnan(x) { x.not_equal(x) }
    /// Where a part is infinite.
    isinf(x) {
        composite((), [x], |(), [x]| {
            let is_infinite = |part: Array| part.abs()?.equal(f64::INFINITY);
            let in_real = is_infinite(x.real()?)?;
            if is_complex(x.dtype()) { in_real.bitwise_or(is_infinite(x.imag()?)?) } else { Ok(in_real) }
        })
    }
}

macro_rules! transcendental_methods {
    ($($Op:ident $name:ident $accepts:ident $summary:literal $(=> $stablehlo:literal)?,)+) => {
        unary_functions! {$(
            #[doc = $summary]
            ///
            /// Integers become the narrowest floats that hold them.
            $name(x) { transcendental(UnaryOp::$Op, x) }
        )+}
    };
}
tenloom_ops::transcendental_functions!(transcendental_methods);

impl Array {
    /// Converts the elements. Integers wrap; floats truncate and saturate to integers; complex
    /// numbers lose their imaginary part to real ones; anything but zero is true.
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Result<Array> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        call("astype", || emit(Op::Convert { dtype }, &[self]))
    }

    /// Reads the same bytes as another dtype. A narrower one adds a last axis for the pieces of each
    /// element, and a wider one consumes that axis.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Result<Array> {
        call("bitcast", || emit(Op::Bitcast { dtype }, &[self]))
    }
}

fn unary(op: UnaryOp, x: &Array) -> Result<Array> {
    emit(Op::Unary(op), &[x])
}

fn unary_if(has_effect: bool, op: UnaryOp, x: &Array) -> Result<Array> {
    // The op refuses a caller-defined dtype, of which nothing is known.
    if has_effect || x.dtype().kind() == Kind::Custom { unary(op, x) } else { Ok(x.clone()) }
}

fn transcendental(op: UnaryOp, x: &Array) -> Result<Array> {
    unary(op, &x.astype(inexact(x.dtype()))?)
}

fn composed(formula: impl Fn(Term<'_>) -> Term<'_> + Copy + 'static, x: &Array) -> Result<Array> {
    composite((), [x], move |(), [x]| formula::evaluate(formula, &x.astype(inexact(x.dtype()))?))
}

fn rounding(op: UnaryOp, x: &Array) -> Result<Array> {
    if is_complex(x.dtype()) {
        return unary(op, &x.real()?)?.complex(unary(op, &x.imag()?)?);
    }
    unary_if(!is_exact(x.dtype()), op, x)
}

fn logarithm(x: &Array, base: f64) -> Result<Array> {
    let dtype = inexact(x.dtype());
    let x = x.astype(working(dtype))?;
    let (natural, scaled) = (x.log()?, |part: Array| part.divide(base.ln()));
    if is_complex(dtype) {
        return scaled(natural.real()?)?.complex(scaled(natural.imag()?)?);
    }
    // The quotient can miss a whole exponent by a rounding, and its floor or ceiling would then be wrong.
    let near = scaled(natural)?;
    let (rough, whole) = stop_gradient((near.clone(), near.round()?))?;
    let is_power = x.full_like(base)?.pow(&whole)?.equal(&x)?.bitwise_and(rough.isfinite()?)?;
    near.add(select(&is_power, whole.subtract(rough)?, 0)?)?.astype(dtype)
}
