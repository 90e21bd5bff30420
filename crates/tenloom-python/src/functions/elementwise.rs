//! Functions of each element.

use tenloom::{Array, DType, Result, select};

use super::functions;
use crate::arguments::{Input, Term};

/// A row is the Python name, the method of `Array`, and the docstring.
macro_rules! elementwise {
    (unary { $($unary:ident $of_one:ident $doc:literal)+ } binary { $($binary:ident $of_two:ident $binary_doc:literal)+ } $($rest:tt)+) => {
        functions! {
            register []
            $(#[doc = $doc] $unary(x, /) |x: Input| x.$of_one();)+
            $(#[doc = $binary_doc] $binary(x1, x2, /) |x1: Term, x2: Term| x1.beside(&x2)?.$of_two(x2);)+
            $($rest)+
        }
    };
}

elementwise! {
    unary {
        abs abs "The magnitude, which is real for a complex number."
        acos acos "The inverse cosine."
        acosh acosh "The inverse hyperbolic cosine."
        angle angle "The argument of a complex number, from -π to π."
        asin asin "The inverse sine."
        asinh asinh "The inverse hyperbolic sine."
        atan atan "The inverse tangent."
        atanh atanh "The inverse hyperbolic tangent."
        bitwise_invert invert "`~x`."
        cbrt cbrt "The cube root."
        ceil ceil "Rounds up."
        conj conj "The complex conjugate."
        cos cos "The cosine."
        cosh cosh "The hyperbolic cosine."
        erf erf "The error function."
        erfc erfc "`1 - erf(x)`, which keeps its digits in the tail."
        exp exp "The exponential."
        expm1 expm1 "`exp(x) - 1`, accurate near 0."
        floor floor "Rounds down."
        imag imag "The imaginary part."
        isfinite isfinite "Where no part is infinite or NaN."
        isinf isinf "Where a part is infinite."
        isnan isnan "Where a part is NaN."
        lgamma lgamma "The logarithm of the gamma function's magnitude."
        log log "The natural logarithm."
        log10 log10 "The logarithm to base 10."
        log1p log1p "`log(1 + x)`, accurate near 0."
        log2 log2 "The logarithm to base 2."
        logical_not logical_not "Where an element is false or zero."
        logistic logistic "`1 / (1 + exp(-x))`."
        negative negative "`-x`."
        real real "The real part."
        reciprocal reciprocal "`1 / x`."
        round round "Rounds to the nearest integer, and halves to the even one."
        sign sign "Each element over its magnitude. Zeros and NaN stay as they are."
        signbit signbit "Where the sign bit is set, as it is for -0.0."
        sin sin "The sine."
        sinh sinh "The hyperbolic sine."
        sqrt sqrt "The square root."
        square square "`x * x`."
        tan tan "The tangent."
        tanh tanh "The hyperbolic tangent."
        trunc trunc "Rounds towards zero."
    }
    binary {
        add add "`x1 + x2`."
        atan2 atan2 "The angle of the point whose y is `x1` and whose x is `x2`."
        bitwise_and bitwise_and "`x1 & x2`."
        bitwise_left_shift left_shift "`x1 << x2`."
        bitwise_or bitwise_or "`x1 | x2`."
        bitwise_right_shift right_shift "`x1 >> x2`."
        bitwise_xor bitwise_xor "`x1 ^ x2`."
        copysign copysign "The magnitude of `x1` with the sign of `x2`."
        equal equal "`x1 == x2`."
        floor_divide floor_divide "`x1 // x2`."
        greater greater "`x1 > x2`."
        greater_equal greater_equal "`x1 >= x2`."
        hypot hypot "`sqrt(x1**2 + x2**2)`, without overflow."
        less less "`x1 < x2`."
        less_equal less_equal "`x1 <= x2`."
        logaddexp logaddexp "`log(exp(x1) + exp(x2))`, without overflow."
        logical_and logical_and "Where both are true or not zero."
        logical_or logical_or "Where either is true or not zero."
        logical_xor logical_xor "Where exactly one is true or not zero."
        maximum maximum "The larger of each pair, or NaN if either is."
        minimum minimum "The smaller of each pair, or NaN if either is."
        multiply multiply "`x1 * x2`."
        nextafter nextafter "The float next to `x1` in the direction of `x2`."
        not_equal not_equal "`x1 != x2`."
        pow pow "`x1 ** x2`."
        remainder remainder "`x1 % x2`, with the sign of `x2`."
        subtract subtract "`x1 - x2`."
    }

    /// `x1 / x2`. Integers give `float64`.
    divide(x1, x2, /) |x1: Term, x2: Term| divided(x1, x2);
    /// `+x`.
    positive(x, /) |x: Input| Ok(x.0);
    /// Limits the elements to a range, either end of which may be open.
    clip(x, /, min=None, max=None) |x: Input, min: Option<Term>, max: Option<Term>| match (min, max) {
        (Some(min), Some(max)) => x.clip(min, max),
        (Some(min), None) => x.clip(min.clone(), open_end(&x, &min, f64::INFINITY)?),
        (None, Some(max)) => x.clip(open_end(&x, &max, f64::NEG_INFINITY)?, max),
        (None, None) => Ok(x.0),
    };
    /// Elements of `x1` where the condition holds, and of `x2` elsewhere.
    r#where(condition, x1, x2, /) |condition: Input, x1: Term, x2: Term| select(&condition, x1, x2);
}

/// A number at the left need not fit the dtype of integers at the right.
pub(crate) fn divided(x: Term, y: Term) -> Result<Array> {
    match x {
        Term::Weak(_) if !x.dtype_beside(&y)?.is_inexact() => {
            x.into_array(Some(DType::F64))?.divide(y)
        }
        _ => x.beside(&y)?.divide(y),
    }
}

/// An infinity saturates as it becomes an integer.
fn open_end(x: &Array, other_end: &Term, infinity: f64) -> Result<Array> {
    Array::scalar(infinity)?.astype(Term::Strong(x.clone()).dtype_beside(other_end)?)
}
