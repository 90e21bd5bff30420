//! The one definition of each elementwise op, for each dtype that it is compiled for.
//!
//! A row's body is compiled twice: on numbers for a precompiled loop, and on symbols for generated code. The manual,
//! under "The compiler", bounds the error of each transcendental function.

use num_complex::Complex;
use tenloom_ops::BinaryOp::{self, *};
use tenloom_ops::Comparison::*;
use tenloom_ops::Op::{self, Binary, Clamp, Compare, Select, Unary};
use tenloom_ops::UnaryOp::{self, *};
use tenloom_tensor::{Complex32, Complex64, DType};

use crate::codegen::{Symbolic, trace};
use crate::simd::loops::{Loop, tile_loop, widened};
use crate::simd::math::value::{Integer, Mask, Ordered, Real, Rounding, Value, always};
use crate::simd::math::{careful, complex, elementary, integer, real};

/// The loop for `dtype`, or else for the narrowest wider dtype that has one.
pub(crate) fn loop_for(op: &Op, dtype: DType) -> Option<Loop> {
    let widest = if dtype == DType::Complex32 { DType::Complex64 } else { widened(dtype) };
    exact_loop(op, dtype).or_else(|| exact_loop(op, widest))
}

/// For a comparison that has no loop, the one that gives its result when the operands are exchanged.
#[inline]
pub(super) fn mirrored(op: &Op) -> Option<Op> {
    match op {
        Compare(Greater) => Some(Compare(Less)),
        Compare(GreaterEqual) => Some(Compare(LessEqual)),
        _ => None,
    }
}

/// Each row is an op, its [cost](Loop::cost), and its body for some element types `T`. The first word of a body is
/// that of a [`tile_loop`].
macro_rules! functions {
    ($($op:pat, $cost:literal { $([$($Type:ty),+] $closure:tt)+ })*) => {
        /// The loop for exactly this dtype, if one is compiled.
        // In line, the loops would be compiled again by each crate that calls this.
        #[inline(never)]
        #[allow(dead_code, reason = "a body names only some of the types")]
        pub(crate) fn exact_loop(op: &Op, dtype: DType) -> Option<Loop> {
            match op {
                $($op => {$($(
                    if dtype == <$Type as tenloom_tensor::Element>::DTYPE {
                        let trace = {
                            type T = Symbolic<$Type>;
                            type Bool = Symbolic<bool>;
                            type Double = Symbolic<f64>;
                            trace! $closure
                        };
                        type T = $Type;
                        type Bool = bool;
                        type Double = f64;
                        return Some(Loop { cost: $cost, trace, ..tile_loop! $closure });
                    }
                )+)+})*
                _ => {}
            }
            None
        }
    };
}

type C32 = Complex32;
type C64 = Complex64;

functions! {
    Unary(Neg), 1 {
        [i32, i64, u64] (simd |x: T| -> T { integer::neg(x) })
        [f32, f64] (wide |x: T| -> T { -x })
        [C32, C64] (simd |z: T| -> T { T::new(-z.re, -z.im) })
    }
    Unary(Abs), 1 {
        [i32, i64, u64] (simd |x: T| -> T { integer::abs(x) })
        [f32, f64] (wide |x: T| -> T { x.abs() })
        [C64] (approximate |z: T| -> f64 { complex::abs(z) } else { z.re.hypot(z.im) })
    }
    Unary(Sign), 1 {
        [i64, u64] (simd |x: T| -> T { integer::sign(x) })
        [f32, f64] (simd |x: T| -> T { real::sign(x) })
        [C64] (approximate |z: T| -> T { complex::sign(z) } else { careful::sign(z) })
    }
    Unary(Conj), 1 { [C32, C64] (simd |z: T| -> T { T::new(z.re, -z.im) }) }
    Unary(UnaryOp::Real), 1 { [C32] (simd |z: T| -> f32 { z.re }) [C64] (simd |z: T| -> f64 { z.re }) }
    Unary(Imag), 1 { [C32] (simd |z: T| -> f32 { z.im }) [C64] (simd |z: T| -> f64 { z.im }) }
    Unary(Exp), 8 {
        [f32, f64] (approximate |x: T| -> T { always(elementary::exp(x)) } else { x.exp() })
        [C64] (approximate |z: T| -> T { complex::exp(z) } else { careful::exp(z) })
    }
    Unary(Expm1), 8 {
        [f32, f64] (approximate |x: T| -> T { elementary::expm1(x) } else { x.exp_m1() })
        [C64] (scalar |z: T| -> T { careful::expm1(z) })
    }
    Unary(Log), 8 {
        [f32, f64] (approximate |x: T| -> T { always(elementary::log(x)) } else { x.ln() })
        [C64] (approximate |z: T| -> T { complex::log(z) } else { careful::log(z) })
    }
    Unary(Log1p), 12 {
        [f32, f64] (approximate |x: T| -> T { elementary::log1p(x) } else { x.ln_1p() })
        [C64] (scalar |z: T| -> T { careful::log1p(z) })
    }
    Unary(Sin), 8 {
        [f32, f64] (approximate |x: T| -> T { elementary::sin(x) } else { x.sin() })
        [C64] (approximate |z: T| -> T { complex::sin(z) } else { careful::sin(z) })
    }
    Unary(Cos), 8 {
        [f32, f64] (approximate |x: T| -> T { elementary::cos(x) } else { x.cos() })
        [C64] (approximate |z: T| -> T { complex::cos(z) } else { careful::cos(z) })
    }
    Unary(Tan), 12 {
        [f32, f64] (approximate |x: T| -> T { elementary::tan(x) } else { x.tan() })
        [C64] (approximate |z: T| -> T { complex::tan(z) } else { careful::tan(z) })
    }
    Unary(Tanh), 12 {
        [f32, f64] (approximate |x: T| -> T { always(elementary::tanh(x)) } else { x.tanh() })
        [C64] (approximate |z: T| -> T { complex::tanh(z) } else { careful::tanh(z) })
    }
    Unary(Logistic), 12 {
        [f32, f64] (approximate |x: T| -> T { always(elementary::logistic(x, elementary::exp(-x.abs()))) }
            else { elementary::logistic(x, (-x.abs()).exp()) })
        [C64] (scalar |z: T| -> T { careful::logistic(z) })
    }
    Unary(Sqrt), 8 {
        [f32, f64] (simd |x: T| -> T { x.sqrt() })
        [C64] (approximate |z: T| -> T { complex::sqrt(z) } else { careful::sqrt(z) })
    }
    Unary(Rsqrt), 8 {
        [f32, f64] (simd |x: T| -> T { T::of(1.0) / x.sqrt() })
        [C64] (approximate |z: T| -> T { complex::rsqrt(z) } else { careful::div(T::ONE, careful::sqrt(z)) })
    }
    Unary(Cbrt), 24 {
        [f32, f64] (approximate |x: T| -> T { elementary::cbrt(x) } else { x.cbrt() })
        [C64] (scalar |z: T| -> T { careful::cbrt(z) })
    }
    Unary(Erf), 12 {
        [f32, f64] (approximate |x: T| -> T { always(elementary::erf(x)) } else { libm::Libm::<T>::erf(x) })
    }
    Unary(Floor), 1 { [f32, f64] (simd |x: T| -> T { x.round_to(Rounding::Down) }) }
    Unary(Ceil), 1 { [f32, f64] (simd |x: T| -> T { x.round_to(Rounding::Up) }) }
    Unary(RoundTiesEven), 1 { [f32, f64] (simd |x: T| -> T { x.round_to(Rounding::TiesToEven) }) }
    Unary(RoundTiesAway), 1 { [f32, f64] (simd |x: T| -> T { real::round_ties_away(x) }) }
    Unary(IsFinite), 1 {
        [f32, f64] (simd |x: T| -> bool { x.is_finite() })
        [C64] (simd |z: T| -> bool { z.re.is_finite() & z.im.is_finite() })
    }
    Unary(Not), 1 { [bool, i32, u32, i64, u64] (simd |x: T| -> T { !x }) }

    Binary(Add), 1 {
        [i32, u32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_add(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x + y })
        [C32, C64] (simd |x: T, y: T| -> T { T::new(x.re + y.re, x.im + y.im) })
    }
    Binary(Sub), 1 {
        [i32, u32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_sub(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x - y })
        [C32, C64] (simd |x: T, y: T| -> T { T::new(x.re - y.re, x.im - y.im) })
    }
    Binary(Mul), 1 {
        [i32, u32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_mul(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x * y })
        [C32, C64] (wide |x: T, y: T| -> T { complex::mul(x, y) })
    }
    Binary(AbsorbingMul), 1 {
        [f32, f64] (wide |x: T, y: T| -> T { (x.is_zero() | y.is_zero()).select(T::of(0.0), x * y) })
        [C32, C64] (simd |x: T, y: T| -> T {
            (x.equal(complex::zero()) | y.equal(complex::zero())).select(complex::zero(), complex::mul(x, y))
        })
    }
    Binary(LeftAbsorbingMul), 1 {
        [f32, f64] (wide |x: T, y: T| -> T { x.is_zero().select(T::of(0.0), x * y) })
        [C32, C64] (simd |x: T, y: T| -> T { x.equal(complex::zero()).select(complex::zero(), complex::mul(x, y)) })
    }
    Binary(Div), 8 {
        [i64, u64] (approximate |x: T, y: T| -> T { integer::moderate_div::<Double, T>(x, y) }
            else { if y == 0 { !0 } else { x.wrapping_div(y) } })
        [f32, f64] (hot |x: T, y: T| -> T { x / y })
        [C64] (approximate |x: T, y: T| -> T { complex::div(x, y) } else { careful::div(x, y) })
    }
    Binary(Rem), 12 {
        [i64, u64] (approximate |x: T, y: T| -> T { integer::moderate_rem::<Double, T>(x, y) }
            else { if y == 0 { x } else { x.wrapping_rem(y) } })
        [f32, f64] (approximate |x: T, y: T| -> T { real::moderate_rem(x, y) } else { x % y })
    }
    Binary(Pow), 40 {
        [i64] (approximate |x: T, y: T| -> T { integer::small_pow(x, y) } else { integer::signed_pow(x, y) })
        [u64] (approximate |x: T, y: T| -> T { integer::small_pow(x, y) } else { integer::pow(x, y) })
        [f32] (approximate |x: T, y: T| -> T { elementary::single_pow(x, y) } else { x.powf(y) })
        [f64] (approximate |x: T, y: T| -> T { elementary::double_pow(x, y) } else { x.powf(y) })
        [C64] (scalar |x: T, y: T| -> T { careful::pow(x, y) })
    }
    Binary(Atan2), 16 {
        [f32, f64] (approximate |y: T, x: T| -> T { elementary::atan2(y, x) } else { y.atan2(x) })
        [C64] (scalar |y: T, x: T| -> T { careful::atan2(y, x) })
    }
    Binary(Maximum), 1 {
        [bool] (simd |x: T, y: T| -> T { x | y })
        [i32, u32, i64, u64] (simd |x: T, y: T| -> T { x.at_least(y) })
        [f32, f64] (hot |x: T, y: T| -> T { real::maximum(x, y) })
        [C32, C64] (simd |x: T, y: T| -> T { complex::maximum(x, y) })
    }
    Binary(Minimum), 1 {
        [bool] (simd |x: T, y: T| -> T { x & y })
        [i32, u32, i64, u64] (simd |x: T, y: T| -> T { x.at_most(y) })
        [f32, f64] (hot |x: T, y: T| -> T { real::minimum(x, y) })
        [C32, C64] (simd |x: T, y: T| -> T { complex::minimum(x, y) })
    }
    Binary(BinaryOp::Complex), 1 { [f32, f64] (simd |re: T, im: T| -> Complex<T> { Complex::new(re, im) }) }
    Binary(And), 1 { [bool, i32, u32, i64, u64] (simd |x: T, y: T| -> T { x & y }) }
    Binary(Or), 1 { [bool, i32, u32, i64, u64] (simd |x: T, y: T| -> T { x | y }) }
    Binary(Xor), 1 { [bool, i32, u32, i64, u64] (simd |x: T, y: T| -> T { x ^ y }) }
    Binary(ShiftLeft), 1 { [i32, u32, i64, u64] (simd |x: T, by: T| -> T { x.shift_left(by) }) }
    Binary(ShiftRightLogical), 1 { [u32, u64] (simd |x: T, by: T| -> T { x.shift_right_logical(by) }) }
    Binary(ShiftRightArithmetic), 1 { [i32, i64] (simd |x: T, by: T| -> T { x.shift_right_arithmetic(by) }) }
    Compare(Equal), 1 { [i32, u32, i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { x.equal(y) }) }
    Compare(NotEqual), 1 { [i32, u32, i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { !x.equal(y) }) }
    Compare(Less), 1 {
        [i32, u32, i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x.less(y) })
        [C64] (simd |x: T, y: T| -> bool { complex::less(x, y) })
    }
    Compare(LessEqual), 1 {
        [i32, u32, i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x.less_equal(y) })
        [C64] (simd |x: T, y: T| -> bool { complex::less(x, y) | x.equal(y) })
    }

    Select, 1 {
        [bool, i32, u32, i64, u64, f32, f64, C32, C64] (simd |mask: Bool, x: T, y: T| -> T { mask.select(x, y) })
    }
    Clamp, 1 {
        [i32, i64, u64] (simd |low: T, x: T, high: T| -> T { x.at_least(low).at_most(high) })
        [f32, f64] (simd |low: T, x: T, high: T| -> T { real::minimum(real::maximum(x, low), high) })
        [C64] (simd |low: T, x: T, high: T| -> T { complex::minimum(complex::maximum(x, low), high) })
    }
}
