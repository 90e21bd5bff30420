//! Arithmetic on single elements.

pub(crate) mod careful;
pub(crate) mod complex;
mod constants;
pub(crate) mod elementary;
pub(crate) mod integer;
pub(crate) mod real;
pub(crate) mod totals;
pub(crate) mod value;

use tenloom_ops::BinaryOp;
use tenloom_tensor::{Complex32, Complex64, Primitive};

/// A dtype that kernels compute in.
pub(crate) trait Number: Primitive + Default {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;
    fn negated(self) -> Self;

    /// Applies the [combiner](tenloom_schedule::Combining) of a reduction or a scatter.
    #[inline(always)]
    fn combine(self, op: BinaryOp, other: Self) -> Self {
        match op {
            BinaryOp::Mul => self.times(other),
            BinaryOp::Maximum => self.larger(other),
            BinaryOp::Minimum => self.smaller(other),
            _ => self.plus(other),
        }
    }
}

macro_rules! number {
    ($($Type:ty),+ => |$x:ident, $y:ident| { negated: $negated:expr, $($method:ident: $body:expr,)+ }) => {
        number!(@each [$($Type),+] {
            #[inline(always)]
            fn negated(self) -> Self {
                let $x = self;
                $negated
            }
        $(
            #[inline(always)]
            fn $method(self, $y: Self) -> Self {
                let $x = self;
                $body
            }
        )+});
    };
    (@each [$($Type:ty),+] $methods:tt) => {
        $(number!(@one $Type, $methods);)+
    };
    (@one $Type:ty, {$($methods:tt)+}) => {
        impl Number for $Type {
            $($methods)+
        }
    };
}

number!(i64, u64 => |x, y| {
    negated: x.wrapping_neg(),
    plus: x.wrapping_add(y),
    times: x.wrapping_mul(y),
    larger: x.max(y),
    smaller: x.min(y),
});

number!(f32, f64 => |x, y| {
    negated: -x,
    plus: x + y,
    times: x * y,
    larger: real::maximum(x, y),
    smaller: real::minimum(x, y),
});

number!(Complex32, Complex64 => |x, y| {
    negated: -x,
    plus: x + y,
    times: x * y,
    larger: complex::maximum(x, y),
    smaller: complex::minimum(x, y),
});

/// Evaluates `$body` with `$T` bound to the [`Number`] type of `$dtype`.
macro_rules! by_number {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr) => {
        $crate::simd::math::by_number!(@ $dtype, $T, $body, $otherwise, I64: i64, U64: u64, F32: f32,
            F64: f64, Complex32: tenloom_tensor::Complex32, Complex64: tenloom_tensor::Complex64)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $otherwise:expr, $($variant:ident: $Type:ty),+) => {
        match $dtype {
            $(tenloom_tensor::DType::$variant => {
                type $T = $Type;
                $body
            })+
            _ => $otherwise,
        }
    };
}
pub(crate) use by_number;
