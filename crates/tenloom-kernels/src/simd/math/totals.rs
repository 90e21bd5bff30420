//! Running sums that keep more digits than their terms have, and running products that keep more range.

use std::ops::{Neg, Sub};

use tenloom_tensor::{Complex32, Complex64};

use super::Number;

/// A running reduction of elements of type `T`.
pub(crate) trait Total<T>: Copy {
    /// The total of one element.
    fn of(first: T) -> Self;
    fn join(self, next: T) -> Self;
    /// The total so far, rounded to `T`.
    fn value(self) -> T;
}

/// A [`Total`] whose terms can be added in parts.
pub(crate) trait Sum<T>: Total<T> {
    /// The sum of no terms. It is negative zero, since adding that changes no number.
    fn empty() -> Self;
    fn merge(self, other: Self) -> Self;
}

/// A float or a complex number.
pub(crate) trait Inexact:
    Number + Sub<Output = Self> + Neg<Output = Self> + PartialEq
{
    /// A sum whose error does not grow with the number of terms. It is twice as large as `Self`.
    type Sum: Sum<Self>;
    type Magnitude: Copy + PartialOrd;
    /// A product of a smaller magnitude has lost digits to underflow.
    const LEAST_NORMAL: Self::Magnitude;
    const LARGEST: Self::Magnitude;

    /// The sum of the absolute values of the parts.
    fn magnitude(self) -> Self::Magnitude;
    /// The binary exponent of the larger part, or 0 for a zero, an infinity or a NaN.
    fn exponent(self) -> i32;
    /// The number times two to the power of `exponent`.
    fn scaled(self, exponent: i64) -> Self;

    /// Whether the number is finite, and neither zero nor subnormal.
    #[inline(always)]
    fn is_in_range(self) -> bool {
        (self.magnitude() >= Self::LEAST_NORMAL) & (self.magnitude() <= Self::LARGEST)
    }
}

/// Scaling by this exponent takes any number to zero or to infinity.
const BEYOND_RANGE: i64 = 2200;

#[inline(always)]
fn scaled(x: f64, exponent: i64) -> f64 {
    // A long product of fractions stays down here, so this case avoids the call.
    if exponent < -BEYOND_RANGE && x.is_finite() {
        return 0.0_f64.copysign(x);
    }
    libm::scalbn(x, exponent.clamp(-BEYOND_RANGE, BEYOND_RANGE) as i32)
}

macro_rules! inexact {
    ($Real:ty: $RealSum:ty, $Complex:ty: $ComplexSum:ty) => {
        impl Inexact for $Real {
            type Sum = $RealSum;
            type Magnitude = Self;
            const LEAST_NORMAL: Self = Self::MIN_POSITIVE;
            const LARGEST: Self = Self::MAX;

            #[inline(always)]
            fn magnitude(self) -> Self {
                self.abs()
            }

            fn exponent(self) -> i32 {
                if self.is_finite() { libm::frexp(self.into()).1 } else { 0 }
            }

            #[inline(always)]
            fn scaled(self, exponent: i64) -> Self {
                scaled(self.into(), exponent) as Self
            }
        }

        impl Inexact for $Complex {
            type Sum = $ComplexSum;
            type Magnitude = $Real;
            const LEAST_NORMAL: $Real = <$Real>::MIN_POSITIVE;
            const LARGEST: $Real = <$Real>::MAX;

            #[inline(always)]
            fn magnitude(self) -> $Real {
                self.re.abs() + self.im.abs()
            }

            fn exponent(self) -> i32 {
                self.re.abs().max(self.im.abs()).exponent()
            }

            #[inline(always)]
            fn scaled(self, exponent: i64) -> Self {
                Self::new(self.re.scaled(exponent), self.im.scaled(exponent))
            }
        }
    };
}

inexact!(f32: f64, Complex32: Complex64);
inexact!(f64: Compensated<f64>, Complex64: Compensated<Complex64>);

/// Evaluates `$body` with `$T` bound to the [`Inexact`] type of `$dtype`.
macro_rules! by_inexact {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr) => {
        $crate::simd::math::by_number!(@ $dtype, $T, $body, $otherwise, F32: f32, F64: f64,
            Complex32: tenloom_tensor::Complex32, Complex64: tenloom_tensor::Complex64)
    };
}
pub(crate) use by_inexact;

impl Total<f32> for f64 {
    #[inline(always)]
    fn of(first: f32) -> Self {
        first.into()
    }

    #[inline(always)]
    fn join(self, next: f32) -> Self {
        self + Self::of(next)
    }

    #[inline(always)]
    fn value(self) -> f32 {
        self as f32
    }
}

impl Total<Complex32> for Complex64 {
    #[inline(always)]
    fn of(first: Complex32) -> Self {
        Self::new(first.re.into(), first.im.into())
    }

    #[inline(always)]
    fn join(self, next: Complex32) -> Self {
        self + Self::of(next)
    }

    #[inline(always)]
    fn value(self) -> Complex32 {
        Complex32::new(self.re as f32, self.im as f32)
    }
}

/// Integers wrap, so they need no more digits.
impl Total<u64> for u64 {
    #[inline(always)]
    fn of(first: u64) -> Self {
        first
    }

    #[inline(always)]
    fn join(self, next: u64) -> Self {
        self.plus(next)
    }

    #[inline(always)]
    fn value(self) -> u64 {
        self
    }
}

macro_rules! plain_sums {
    ($($T:ty: $Sum:ty = $empty:expr),+) => {$(
        impl Sum<$T> for $Sum {
            fn empty() -> Self {
                $empty
            }

            fn merge(self, other: Self) -> Self {
                self.plus(other)
            }
        }
    )+};
}

plain_sums!(u64: u64 = 0, f32: f64 = -0.0, Complex32: Complex64 = -Complex64::ZERO);

/// A rounded sum, and the sum of its rounding errors.
#[derive(Clone, Copy)]
pub(crate) struct Compensated<T> {
    sum: T,
    error: T,
}

impl<T: Inexact> Compensated<T> {
    /// Adds the rounding errors to `x`.
    #[inline(always)]
    pub(crate) fn corrected(self, x: T) -> T {
        // The error of an infinite sum is NaN, and adding an error of zero would lose the sign of -0.
        let matters = self.error.magnitude() <= T::LARGEST && self.error != T::default();
        if matters { x.plus(self.error) } else { x }
    }
}

impl<T: Inexact> Total<T> for Compensated<T> {
    #[inline(always)]
    fn of(first: T) -> Self {
        Self { sum: first, error: T::default() }
    }

    /// Knuth's two-sum finds the error exactly.
    #[inline(always)]
    fn join(self, next: T) -> Self {
        let sum = self.sum.plus(next);
        let absorbed = sum - self.sum;
        let error = (self.sum - (sum - absorbed)).plus(next - absorbed);
        Self { sum, error: self.error.plus(error) }
    }

    #[inline(always)]
    fn value(self) -> T {
        self.corrected(self.sum)
    }
}

impl<T: Inexact> Sum<T> for Compensated<T> {
    fn empty() -> Self {
        Self::of(-T::default())
    }

    fn merge(self, other: Self) -> Self {
        let Self { sum, error } = self.join(other.sum);
        Self { sum, error: error.plus(other.error) }
    }
}

/// A product as `mantissa · 2^exponent`, which neither overflows nor underflows on the way. The
/// exponent stays 0 as long as the plain product is in range.
#[derive(Clone, Copy)]
pub(crate) struct Scaled<T> {
    pub mantissa: T,
    pub exponent: i64,
}

impl<T: Inexact> Scaled<T> {
    /// As [`Total::join`], with both factors scaled to about 1 first.
    #[cold]
    #[inline(never)]
    fn join_rescaled(self, next: T) -> Self {
        let [own, other] = [self.mantissa, next].map(|x| i64::from(x.exponent()));
        let mantissa = self.mantissa.scaled(-own).times(next.scaled(-other));
        Self { mantissa, exponent: self.exponent + own + other }
    }
}

impl<T: Inexact> Total<T> for Scaled<T> {
    #[inline(always)]
    fn of(first: T) -> Self {
        Self { mantissa: first, exponent: 0 }
    }

    #[inline(always)]
    fn join(self, next: T) -> Self {
        let (mantissa, zero) = (self.mantissa.times(next), T::default());
        if mantissa.is_in_range() || self.mantissa == zero || next == zero {
            Self { mantissa, ..self }
        } else {
            self.join_rescaled(next)
        }
    }

    #[inline(always)]
    fn value(self) -> T {
        if self.exponent == 0 { self.mantissa } else { self.mantissa.scaled(self.exponent) }
    }
}
