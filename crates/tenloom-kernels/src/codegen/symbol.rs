//! Stand-ins for numbers, which record what is done with them.

use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use num_complex::Complex;

use super::assembler::{Op, Shift, Signedness, Width};
use super::graph::Id;
use crate::simd::loops::MAX_INPUTS;
use crate::simd::math::value::{Integer, Mask, Ordered, Real, Rounding, Value, inlined};

/// A node of the graph that is being recorded, as a number of type `T`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol<T>(pub(super) Id, PhantomData<T>);

/// The real and the imaginary part of an element. Any other kind of element is there twice.
pub(crate) type Parts = [Id; 2];

/// A function of elements, on symbols.
pub(crate) type Trace = fn([Parts; MAX_INPUTS]) -> Recorded;

/// A function's result, and the mask of where it is accurate.
pub(crate) struct Recorded(pub Parts, pub Symbol<bool>);

/// The [`Trace`] of the body of a [`tile_loop`](crate::simd::loops::tile_loop), if it can have one.
macro_rules! trace {
    (scalar $($closure:tt)+) => { None };
    (approximate |$($x:ident: $X:ty),+| -> $Output:ty { $fast:expr } else $exact:block) => {
        Some((|[$($x,)+ ..]| {
            $(let $x = <$X as $crate::codegen::Traced>::from_parts($x);)+
            let (value, is_accurate) = $fast;
            $crate::codegen::Recorded($crate::codegen::Traced::parts(value), is_accurate)
        }) as $crate::codegen::Trace)
    };
    ($copies:ident |$($x:ident: $X:ty),+| -> $Output:ty $body:block) => {
        trace!(approximate |$($x: $X),+| -> $Output { $crate::simd::math::value::always($body) } else {})
    };
}
pub(crate) use trace;

/// A symbol, or a complex number of two.
pub(crate) trait Traced: Copy {
    fn from_parts(parts: Parts) -> Self;
    fn parts(self) -> Parts;
}

impl<T: Copy> Traced for Symbol<T> {
    inlined! {
        from_parts([id, _]: Parts) -> Self = Self::new(id);
        parts(self) -> Parts = [self.0; 2];
    }
}

impl<T: Copy> Traced for Complex<Symbol<T>> {
    inlined! {
        from_parts([re, im]: Parts) -> Self = Self::new(Symbol::new(re), Symbol::new(im));
        parts(self) -> Parts = [self.re.0, self.im.0];
    }
}

/// What stands in for an element of type `T`.
pub(crate) type Symbolic<T> = <T as HasSymbol>::Symbol;

pub(crate) trait HasSymbol {
    type Symbol;
}

impl<T> HasSymbol for Complex<T> {
    type Symbol = Complex<Symbol<T>>;
}

impl<T> Symbol<T> {
    pub(super) fn new(id: Id) -> Self {
        Self(id, PhantomData)
    }

    fn constant(bits: u64) -> Self {
        Self::new(Id::constant(Width::of(size_of::<T>()), bits))
    }

    fn with<U>(self, op: Op, other: Self) -> Symbol<U> {
        Symbol::new(self.0.with(op, other.0))
    }

    /// The result of an operation on one operand.
    pub(super) fn map<U>(self, op: Op) -> Symbol<U> {
        Symbol::new(Id::apply(op, Width::of(size_of::<U>()), &[self.0]))
    }

    /// The same bits as another type of this width.
    pub(super) fn cast<U>(self) -> Symbol<U> {
        Symbol::new(self.0)
    }

    /// Only masks can differ in width.
    fn bitwise(self, op: Op, other: Self) -> Self {
        let [x, y] = self.0.matched(other.0);
        Self::new(x.with(op, y))
    }
}

macro_rules! operators {
    ($T:ty, $with:ident: $($Trait:ident $method:ident $op:ident),+) => {$(
        impl $Trait for Symbol<$T> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.$with(Op::$op, other)
            }
        }
    )+};
}

macro_rules! symbols {
    (bits: $($T:ty),+) => {$(
        operators!($T, bitwise: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

        impl Not for Symbol<$T> {
            type Output = Self;

            fn not(self) -> Self {
                Self::new(self.0.not())
            }
        }
    )+};
    (values: $($T:ty: |$x:ident, $y:ident| $equal:expr),+) => {$(
        impl HasSymbol for $T {
            type Symbol = Symbol<$T>;
        }

        impl Value for Symbol<$T> {
            type Mask = Symbol<bool>;

            fn chosen(mask: Symbol<bool>, yes: Self, no: Self) -> Self {
                let [yes, no] = yes.0.matched(no.0);
                Self::new(mask.0.select(yes, no))
            }

            fn equal(self, $y: Self) -> Symbol<bool> {
                let $x = self;
                $equal
            }
        }
    )+};
    (integers: $($T:ty: $Unsigned:ty, $signedness:ident);+) => {$(
        symbols!(bits: $T);
        symbols!(values: $T: |x, y| x.with(Op::IntIsEqual, y));

        impl Ordered for Symbol<$T> {
            inlined! {
                less(self, other: Self) -> Symbol<bool> = Symbol::new(self.0.is_less(other.0, Signedness::$signedness));
                less_equal(self, other: Self) -> Symbol<bool> = !other.less(self);
            }
        }

        impl Integer for Symbol<$T> {
            type Unsigned = Symbol<$Unsigned>;

            inlined! {
                of(bits: i64) -> Self = Self::constant(bits as u64);
                to_unsigned(self) -> Self::Unsigned = self.cast();
                from_unsigned(bits: Self::Unsigned) -> Self = bits.cast();
                wrapping_add(self, other: Self) -> Self = self.with(Op::IntAdd, other);
                wrapping_sub(self, other: Self) -> Self = self.with(Op::IntSub, other);
                wrapping_mul(self, other: Self) -> Self = self.with(Op::IntMul, other);
                shift_left(self, by: Self) -> Self = Self::new(self.0.shift(Shift::Left, by.0));
                shift_right_logical(self, by: Self) -> Self = Self::new(self.0.shift(Shift::Logical, by.0));
                shift_right_arithmetic(self, by: Self) -> Self = Self::new(self.0.shift(Shift::Arithmetic, by.0));
            }
        }
    )+};
    (reals: $($T:ty: $Bits:ty);+) => {$(
        symbols!(values: $T: |x, y| x.with(Op::IsEqual, y));
        operators!($T, with: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);

        impl Neg for Symbol<$T> {
            type Output = Self;

            fn neg(self) -> Self {
                Self::from_bits(self.to_bits() ^ Self::sign_bit())
            }
        }

        impl Ordered for Symbol<$T> {
            inlined! {
                less(self, other: Self) -> Symbol<bool> = self.with(Op::IsLess, other);
                less_equal(self, other: Self) -> Symbol<bool> = self.with(Op::IsLessEqual, other);
                at_most(self, limit: Self) -> Self = limit.with(Op::Lesser, self);
                at_least(self, limit: Self) -> Self = limit.with(Op::Greater, self);
            }
        }

        impl Real for Symbol<$T> {
            type Bits = Symbol<$Bits>;
            type Double = Symbol<f64>;
            const IS_SINGLE: bool = size_of::<$T>() == 4;

            inlined! {
                of(value: f64) -> Self = Self::constant((value as $T).to_bits().into());
                to_bits(self) -> Self::Bits = self.cast();
                from_bits(bits: Self::Bits) -> Self = bits.cast();
                to_double(self) -> Symbol<f64> = if Self::IS_SINGLE { self.map(Op::ToDouble) } else { self.cast() };
                from_double(x: Symbol<f64>) -> Self = if Self::IS_SINGLE { x.map(Op::ToSingle) } else { x.cast() };
                mul_add(self, factor: Self, addend: Self) -> Self = Self::new(self.0.mul_add(factor.0, addend.0));
                sqrt(self) -> Self = self.map(Op::Sqrt);
                round_to(self, rounding: Rounding) -> Self = self.map(Op::Round(rounding));
            }
        }
    )+};
}

symbols!(bits: bool);
symbols!(values: bool: |x, y| !(x ^ y));
symbols!(integers: i32: u32, Signed; u32: u32, Unsigned; i64: u64, Signed; u64: u64, Unsigned);
symbols!(reals: f32: u32; f64: u64);

impl Mask for Symbol<bool> {
    fn of(truth: bool) -> Self {
        Self::constant(u64::from(truth).wrapping_neg())
    }
}
