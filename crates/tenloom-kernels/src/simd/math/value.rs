//! The operations that elementwise functions are written in.
//!
//! A function that uses only these traits has no branch, and is defined once for two uses. On plain numbers, the
//! compiler turns a loop of it into vector instructions. On [symbols](crate::codegen), it records the
//! operations that machine code is generated from. Each operation is exactly specified, so the two give the same bits.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use num_complex::Complex;

/// The outcome of a comparison.
pub(crate) trait Mask:
    Value<Mask = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    fn of(truth: bool) -> Self;

    #[inline(always)]
    fn select<T: Value<Mask = Self>>(self, if_true: T, if_false: T) -> T {
        T::chosen(self, if_true, if_false)
    }
}

pub(crate) trait Value: Copy {
    type Mask: Mask;

    fn chosen(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    fn equal(self, other: Self) -> Self::Mask;
}

/// Every comparison with NaN is false.
pub(crate) trait Ordered: Value {
    fn less(self, other: Self) -> Self::Mask;
    fn less_equal(self, other: Self) -> Self::Mask;

    #[inline(always)]
    fn greater(self, other: Self) -> Self::Mask {
        other.less(self)
    }

    #[inline(always)]
    fn greater_equal(self, other: Self) -> Self::Mask {
        other.less_equal(self)
    }

    /// `limit` if that is less. So NaN stays NaN.
    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        limit.less(self).select(limit, self)
    }

    /// `limit` if that is greater.
    #[inline(always)]
    fn at_least(self, limit: Self) -> Self {
        limit.greater(self).select(limit, self)
    }
}

/// A shift takes its amount as unsigned, and may shift every bit out.
pub(crate) trait Integer:
    Ordered + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    type Unsigned: Integer<Mask = Self::Mask>;

    /// The number with the low bits of `bits`.
    fn of(bits: i64) -> Self;
    fn to_unsigned(self) -> Self::Unsigned;
    fn from_unsigned(bits: Self::Unsigned) -> Self;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
    fn wrapping_mul(self, other: Self) -> Self;
    fn shift_left(self, amount: Self) -> Self;
    fn shift_right_logical(self, amount: Self) -> Self;
    fn shift_right_arithmetic(self, amount: Self) -> Self;
}

/// The whole number that a float is rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rounding {
    TiesToEven,
    Down,
    Up,
    TowardsZero,
}

/// A float.
pub(crate) trait Real:
    Ordered
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Bits: Integer<Mask = Self::Mask>;
    /// The float of 64 bits that goes with this one.
    type Double: Real<Mask = Self::Mask>;
    const IS_SINGLE: bool;
    const FRACTION_BITS: i64 = if Self::IS_SINGLE { 23 } else { 52 };

    /// The nearest float.
    fn of(value: f64) -> Self;
    fn to_bits(self) -> Self::Bits;
    fn from_bits(bits: Self::Bits) -> Self;
    fn to_double(self) -> Self::Double;
    fn from_double(value: Self::Double) -> Self;
    /// `self · factor + addend`, rounded once.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn round_to(self, rounding: Rounding) -> Self;

    #[inline(always)]
    fn sign_bit() -> Self::Bits {
        Self::of(-0.0).to_bits()
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self::from_bits(self.to_bits() & !Self::sign_bit())
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self::from_bits(self.abs().to_bits() | sign.to_bits() & Self::sign_bit())
    }

    #[inline(always)]
    fn is_zero(self) -> Self::Mask {
        self.equal(Self::of(0.0))
    }

    #[inline(always)]
    fn is_finite(self) -> Self::Mask {
        self.abs().less(Self::of(f64::INFINITY))
    }
}

/// The result of a function that is accurate for every argument.
#[inline(always)]
pub(crate) fn always<T: Value>(value: T) -> (T, T::Mask) {
    (value, Mask::of(true))
}

impl<T: Value> Value for Complex<T> {
    type Mask = T::Mask;

    #[inline(always)]
    fn chosen(mask: T::Mask, x: Self, y: Self) -> Self {
        Self::new(mask.select(x.re, y.re), mask.select(x.im, y.im))
    }

    #[inline(always)]
    fn equal(self, other: Self) -> T::Mask {
        self.re.equal(other.re) & self.im.equal(other.im)
    }
}

impl Mask for bool {
    #[inline(always)]
    fn of(truth: bool) -> Self {
        truth
    }
}

/// Each method is written as `name(parameters) -> Type = body;`.
macro_rules! inlined {
    ($($name:ident($($parameters:tt)*) -> $Output:ty = $body:expr;)+) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $Output {
            $body
        }
    )+};
}
pub(crate) use inlined;

macro_rules! plain {
    (values: $($T:ty),+) => {$(
        impl Value for $T {
            type Mask = bool;

            inlined! {
                chosen(mask: bool, x: Self, y: Self) -> Self = if mask { x } else { y };
                equal(self, other: Self) -> bool = self == other;
            }
        }
    )+};
    (ordered: $($T:ty),+) => {$(
        impl Ordered for $T {
            inlined! {
                less(self, other: Self) -> bool = self < other;
                less_equal(self, other: Self) -> bool = self <= other;
            }
        }
    )+};
    (integers: $($T:ty: $Unsigned:ty, $Signed:ty);+) => {$(
        impl Integer for $T {
            type Unsigned = $Unsigned;

            inlined! {
                of(bits: i64) -> Self = bits as Self;
                to_unsigned(self) -> $Unsigned = self as $Unsigned;
                from_unsigned(bits: $Unsigned) -> Self = bits as Self;
                wrapping_add(self, other: Self) -> Self = self.wrapping_add(other);
                wrapping_sub(self, other: Self) -> Self = self.wrapping_sub(other);
                wrapping_mul(self, other: Self) -> Self = self.wrapping_mul(other);
                shift_left(self, by: Self) -> Self = self.unbounded_shl((by as $Unsigned).min(64) as u32);
                shift_right_logical(self, by: Self) -> Self =
                    (self as $Unsigned).unbounded_shr((by as $Unsigned).min(64) as u32) as Self;
                shift_right_arithmetic(self, by: Self) -> Self =
                    (self as $Signed).unbounded_shr((by as $Unsigned).min(64) as u32) as Self;
            }
        }
    )+};
    (reals: $($T:ty: $Bits:ty);+) => {$(
        impl Real for $T {
            type Bits = $Bits;
            type Double = f64;
            const IS_SINGLE: bool = size_of::<Self>() == 4;

            inlined! {
                of(value: f64) -> Self = value as Self;
                to_bits(self) -> $Bits = self.to_bits();
                from_bits(bits: $Bits) -> Self = Self::from_bits(bits);
                to_double(self) -> f64 = self.into();
                from_double(value: f64) -> Self = value as Self;
                mul_add(self, factor: Self, addend: Self) -> Self = self.mul_add(factor, addend);
                sqrt(self) -> Self = self.sqrt();
                round_to(self, rounding: Rounding) -> Self = match rounding {
                    Rounding::TiesToEven => self.round_ties_even(),
                    Rounding::Down => self.floor(),
                    Rounding::Up => self.ceil(),
                    Rounding::TowardsZero => self.trunc(),
                };
            }
        }
    )+};
}

plain!(values: bool, i32, u32, i64, u64, f32, f64);
plain!(ordered: i32, u32, i64, u64, f32, f64);
plain!(integers: i32: u32, i32; u32: u32, i32; i64: u64, i64; u64: u64, i64);
plain!(reals: f32: u32; f64: u64);
