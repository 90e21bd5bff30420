//! Arithmetic on single elements.

pub(crate) mod complex;
pub(crate) mod elementary;
pub(crate) mod integer;
pub(crate) mod totals;

use tenloom_ops::BinaryOp;
use tenloom_tensor::{Complex32, Complex64, Primitive};

/// A dtype that kernels compute in.
pub(crate) trait Number: Primitive + Default {
    type Real;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn smaller(self, other: Self) -> Self;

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
    ($($Type:ty: $Real:ty),+ => |$x:ident, $y:ident| { $($method:ident: $body:expr,)+ }) => {
        number!(@each [$($Type: $Real),+] {$(
            #[inline(always)]
            fn $method(self, $y: Self) -> Self {
                let $x = self;
                $body
            }
        )+});
    };
    (@each [$($Type:ty: $Real:ty),+] $methods:tt) => {
        $(number!(@one $Type, $Real, $methods);)+
    };
    (@one $Type:ty, $Real:ty, {$($methods:tt)+}) => {
        impl Number for $Type {
            type Real = $Real;
            $($methods)+
        }
    };
}

number!(i64: i64, u64: u64 => |x, y| {
    plus: x.wrapping_add(y),
    times: x.wrapping_mul(y),
    larger: x.max(y),
    smaller: x.min(y),
});

// The two ways round, a choice differs only between the zeros, of which IEEE 754 puts -0 lower, and
// for a NaN, whose bits stay a NaN's when more are set.
number!(f32: f32, f64: f64 => |x, y| {
    plus: x + y,
    times: x * y,
    larger: {
        let [a, b] = [if x > y { x } else { y }, if y > x { y } else { x }].map(Self::to_bits);
        Self::from_bits((a | b) & !((a ^ b) & Self::to_bits(-0.0)))
    },
    smaller: {
        let [a, b] = [if x < y { x } else { y }, if y < x { y } else { x }].map(Self::to_bits);
        Self::from_bits(a | b)
    },
});

number!(Complex32: f32, Complex64: f64 => |x, y| {
    plus: x + y,
    times: x * y,
    larger: if x.is_nan() || (!y.is_nan() && (x.re, x.im) >= (y.re, y.im)) { x } else { y },
    smaller: if x.is_nan() || (!y.is_nan() && (x.re, x.im) <= (y.re, y.im)) { x } else { y },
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
