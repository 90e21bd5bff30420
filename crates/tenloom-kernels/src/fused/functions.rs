//! The loop of each elementwise op, for each dtype that it is compiled for.
//!
//! The manual, under "The compiler", bounds the error of each transcendental function.

use tenloom_ops::BinaryOp::*;
use tenloom_ops::Comparison::*;
use tenloom_ops::Op::{self, Binary, Clamp, Compare, Select, Unary};
use tenloom_ops::UnaryOp::*;
use tenloom_tensor::{Complex32, Complex64, DType};

use crate::simd::loops::{Loop, tile_loop, widened};
use crate::simd::math::elementary::{self, Elementary};
use crate::simd::math::{Number, complex, integer};

/// The loop for `dtype`, or else for the narrowest wider dtype that has one.
pub(crate) fn loop_for(op: &Op, dtype: DType) -> Option<Loop> {
    let widest = if dtype == DType::Complex32 { DType::Complex64 } else { widened(dtype) };
    exact_loop(op, dtype).or_else(|| exact_loop(op, widest))
}

/// Each row is an op, its [cost](Loop::cost), and its body for some element types `T`.
macro_rules! functions {
    ($($op:pat, $cost:literal { $([$($Type:ty),+] $closure:tt)+ })*) => {
        /// The loop for exactly this dtype, if one is compiled.
        // In line, the loops would be compiled again by each crate that calls this.
        #[inline(never)]
        pub(super) fn exact_loop(op: &Op, dtype: DType) -> Option<Loop> {
            match op {
                $($op => {$($(
                    if dtype == <$Type as tenloom_tensor::Element>::DTYPE {
                        type T = $Type;
                        return Some(Loop { cost: $cost, ..tile_loop! $closure });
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
type Part<T> = <T as Number>::Real;

functions! {
    Unary(Neg), 1 {
        [i64, u64] (simd |x: T| -> T { x.wrapping_neg() })
        [f32, f64] (wide |x: T| -> T { -x })
        [C32, C64] (simd |x: T| -> T { -x })
    }
    Unary(Abs), 1 {
        [i64] (simd |x: T| -> T { x.wrapping_abs() })
        [u64] (simd |x: T| -> T { x })
        [f32, f64] (wide |x: T| -> T { x.abs() })
        [C64] (approximate |z: T| -> f64 { complex::moderate_abs(z) } else { z.re.hypot(z.im) })
    }
    Unary(Sign), 1 {
        [i64] (simd |x: T| -> T { x.signum() })
        [u64] (simd |x: T| -> T { x.min(1) })
        [f32, f64] (simd |x: T| -> T { if x == 0.0 { x } else { x.signum() } })
        [C64] (scalar |z: T| -> T { complex::sign(z) })
    }
    Unary(Conj), 1 { [C32, C64] (simd |z: T| -> T { z.conj() }) }
    Unary(Real), 1 { [C32, C64] (simd |z: T| -> Part<T> { z.re }) }
    Unary(Imag), 1 { [C32, C64] (simd |z: T| -> Part<T> { z.im }) }
    Unary(Exp), 8 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_exp(), true) } else { x.exp() })
        [C64] (approximate |z: T| -> T { elementary::complex_exp(z) } else { complex::exp(z) })
    }
    Unary(Expm1), 8 {
        [f32, f64] (approximate |x: T| -> T { x.fast_expm1() } else { x.exp_m1() })
        [C64] (scalar |z: T| -> T { complex::expm1(z) })
    }
    Unary(Log), 8 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_log(), true) } else { x.ln() })
        [C64] (scalar |z: T| -> T { complex::log(z) })
    }
    Unary(Log1p), 12 {
        [f32, f64] (approximate |x: T| -> T { x.fast_log1p() } else { x.ln_1p() })
        [C64] (scalar |z: T| -> T { complex::log1p(z) })
    }
    Unary(Sin), 8 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_sin_cos().0, x.is_moderate_angle()) } else { x.sin() })
        [C64] (scalar |z: T| -> T { complex::sin(z) })
    }
    Unary(Cos), 8 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_sin_cos().1, x.is_moderate_angle()) } else { x.cos() })
        [C64] (scalar |z: T| -> T { complex::cos(z) })
    }
    Unary(Tan), 50 { [f32, f64] (scalar |x: T| -> T { x.tan() }) [C64] (scalar |z: T| -> T { complex::tan(z) }) }
    Unary(Tanh), 12 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_tanh(), true) } else { x.tanh() })
        [C64] (scalar |z: T| -> T { complex::tanh(z) })
    }
    Unary(Logistic), 12 {
        [f32, f64] (approximate |x: T| -> T { (x.logistic_by(T::fast_exp), true) } else { x.logistic_by(T::exp) })
        [C64] (scalar |z: T| -> T { complex::logistic(z) })
    }
    Unary(Sqrt), 8 { [f32, f64] (simd |x: T| -> T { x.sqrt() }) [C64] (scalar |z: T| -> T { complex::sqrt(z) }) }
    Unary(Rsqrt), 8 {
        [f32, f64] (simd |x: T| -> T { x.sqrt().recip() })
        [C64] (scalar |z: T| -> T { complex::div(T::ONE, complex::sqrt(z)) })
    }
    Unary(Cbrt), 50 { [f32, f64] (scalar |x: T| -> T { x.cbrt() }) [C64] (scalar |z: T| -> T { complex::cbrt(z) }) }
    Unary(Erf), 12 {
        [f32, f64] (approximate |x: T| -> T { (x.fast_erf(), true) } else { libm::Libm::<T>::erf(x) })
    }
    Unary(Floor), 1 { [f32, f64] (simd |x: T| -> T { x.floor() }) }
    Unary(Ceil), 1 { [f32, f64] (simd |x: T| -> T { x.ceil() }) }
    Unary(RoundTiesEven), 1 { [f32, f64] (simd |x: T| -> T { x.round_ties_even() }) }
    Unary(RoundTiesAway), 1 { [f32, f64] (simd |x: T| -> T { x.round() }) }
    Unary(IsFinite), 1 { [f32, f64, C64] (simd |x: T| -> bool { x.is_finite() }) }
    Unary(Not), 1 { [bool, i64, u64] (simd |x: T| -> T { !x }) }

    Binary(Add), 1 {
        [i32] (simd |x: T, y: T| -> T { x.wrapping_add(y) })
        [i64, u64, C32, C64] (simd |x: T, y: T| -> T { x.plus(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.plus(y) })
    }
    Binary(Sub), 1 {
        [i32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_sub(y) })
        [C32, C64] (simd |x: T, y: T| -> T { x - y })
        [f32, f64] (hot |x: T, y: T| -> T { x - y })
    }
    Binary(Mul), 1 {
        [i32, i64, u64] (simd |x: T, y: T| -> T { x.wrapping_mul(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.times(y) })
        [C32, C64] (wide |x: T, y: T| -> T { x * y })
    }
    Binary(AbsorbingMul), 1 {
        [f32, f64] (wide |x: T, y: T| -> T { if (x == 0.0) | (y == 0.0) { 0.0 } else { x * y } })
        [C32, C64] (simd |x: T, y: T| -> T { if (x == T::ZERO) | (y == T::ZERO) { T::ZERO } else { x * y } })
    }
    Binary(LeftAbsorbingMul), 1 {
        [f32, f64] (wide |x: T, y: T| -> T { if x == 0.0 { 0.0 } else { x * y } })
        [C32, C64] (simd |x: T, y: T| -> T { if x == T::ZERO { T::ZERO } else { x * y } })
    }
    Binary(Div), 8 {
        [i64, u64] (scalar |x: T, y: T| -> T { if y == 0 { !0 } else { x.wrapping_div(y) } })
        [f32, f64] (hot |x: T, y: T| -> T { x / y })
        [C64] (approximate |x: T, y: T| -> T { complex::moderate_div(x, y) } else { complex::div(x, y) })
    }
    Binary(Rem), 50 {
        [i64, u64] (scalar |x: T, y: T| -> T { if y == 0 { x } else { x.wrapping_rem(y) } })
        [f32, f64] (scalar |x: T, y: T| -> T { x % y })
    }
    Binary(Pow), 50 {
        [i64] (scalar |x: T, y: T| -> T { integer::signed_pow(x, y) })
        [u64] (scalar |x: T, y: T| -> T { integer::pow(x, y) })
        [f32] (approximate |x: T, y: T| -> T { elementary::single_pow(x, y) } else { x.powf(y) })
        [f64] (approximate |x: T, y: T| -> T { elementary::double_pow(x, y) } else { x.powf(y) })
        [C64] (scalar |x: T, y: T| -> T { complex::pow(x, y) })
    }
    Binary(Atan2), 50 {
        [f32, f64] (scalar |y: T, x: T| -> T { y.atan2(x) })
        [C64] (scalar |y: T, x: T| -> T { complex::atan2(y, x) })
    }
    Binary(Maximum), 1 {
        [bool] (simd |x: T, y: T| -> T { x | y })
        [i64, u64] (simd |x: T, y: T| -> T { x.larger(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.larger(y) })
        [C32, C64] (scalar |x: T, y: T| -> T { x.larger(y) })
    }
    Binary(Minimum), 1 {
        [bool] (simd |x: T, y: T| -> T { x & y })
        [i64, u64] (simd |x: T, y: T| -> T { x.smaller(y) })
        [f32, f64] (hot |x: T, y: T| -> T { x.smaller(y) })
        [C32, C64] (scalar |x: T, y: T| -> T { x.smaller(y) })
    }
    Binary(Complex), 1 {
        [f32] (simd |re: T, im: T| -> C32 { C32::new(re, im) })
        [f64] (simd |re: T, im: T| -> C64 { C64::new(re, im) })
    }
    Binary(And), 1 { [bool, i64, u64] (simd |x: T, y: T| -> T { x & y }) }
    Binary(Or), 1 { [bool, i64, u64] (simd |x: T, y: T| -> T { x | y }) }
    Binary(Xor), 1 { [bool, i64, u64] (simd |x: T, y: T| -> T { x ^ y }) }
    Binary(ShiftLeft), 1 { [i64, u64] (simd |x: T, by: T| -> T { x.unbounded_shl(integer::shift(by as _)) }) }
    Binary(ShiftRightLogical), 1 { [u64] (simd |x: T, by: T| -> T { x.unbounded_shr(integer::shift(by as _)) }) }
    Binary(ShiftRightArithmetic), 1 { [i64] (simd |x: T, by: T| -> T { x.unbounded_shr(integer::shift(by as _)) }) }
    Compare(Equal), 1 { [i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { x == y }) }
    Compare(NotEqual), 1 { [i64, u64, f32, f64, C64] (simd |x: T, y: T| -> bool { x != y }) }
    Compare(Less), 1 {
        [i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x < y })
        [C64] (scalar |x: T, y: T| -> bool { complex::less(x, y) })
    }
    Compare(LessEqual), 1 {
        [i64, u64, f32, f64] (simd |x: T, y: T| -> bool { x <= y })
        [C64] (scalar |x: T, y: T| -> bool { complex::less(x, y) || x == y })
    }

    Select, 1 {
        [i32, i64, u64, f32, f64, C32, C64] (simd |mask: bool, x: T, y: T| -> T { if mask { x } else { y } })
    }
    Clamp, 1 {
        [i64, u64, f32, f64, C64] (simd |low: T, x: T, high: T| -> T { x.larger(low).smaller(high) })
    }
}
