//! Integer functions that wrap instead of failing.

use super::real::{from_small_integer, to_small_integer};
use super::value::{Integer, Mask, Ordered, Real, Rounding};

#[inline(always)]
pub(crate) fn neg<T: Integer>(x: T) -> T {
    T::of(0).wrapping_sub(x)
}

#[inline(always)]
pub(crate) fn abs<T: Integer>(x: T) -> T {
    x.less(T::of(0)).select(neg(x), x)
}

#[inline(always)]
pub(crate) fn sign<T: Integer>(x: T) -> T {
    x.less(T::of(0)).select(T::of(-1), x.at_most(T::of(1)))
}

/// The truncated quotient, and whether it is right. It is if floats of type `F` hold both operands with room to spare.
#[inline(always)]
pub(crate) fn moderate_div<F, T>(x: T, y: T) -> (T, T::Mask)
where
    T: Integer,
    F: Real<Bits = T::Unsigned, Mask = T::Mask>,
{
    let limit = T::of(1 << (F::FRACTION_BITS - 1)).to_unsigned();
    let (dividend, divisor) = (x.to_unsigned(), y.to_unsigned());
    let quotient = from_small_integer::<F>(dividend) / from_small_integer::<F>(divisor);
    let are_small = (abs(x) | abs(y)).to_unsigned().less(limit);
    let whole = to_small_integer(quotient.round_to(Rounding::TowardsZero));
    (T::from_unsigned(whole), are_small & !y.equal(T::of(0)))
}

/// As [`moderate_div`], for the remainder.
#[inline(always)]
pub(crate) fn moderate_rem<F, T>(x: T, y: T) -> (T, T::Mask)
where
    T: Integer,
    F: Real<Bits = T::Unsigned, Mask = T::Mask>,
{
    let (quotient, is_right) = moderate_div::<F, T>(x, y);
    (x.wrapping_sub(quotient.wrapping_mul(y)), is_right)
}

/// The power, and whether it is right. It is for exponents from 0 to 15.
#[inline(always)]
pub(crate) fn small_pow<T: Integer>(base: T, exponent: T) -> (T, T::Mask) {
    let factor =
        |square: T, bit: i64| (exponent & T::of(bit)).equal(T::of(0)).select(T::of(1), square);
    let second = base.wrapping_mul(base);
    let fourth = second.wrapping_mul(second);
    let low = factor(base, 1).wrapping_mul(factor(second, 2));
    let high = factor(fourth, 4).wrapping_mul(factor(fourth.wrapping_mul(fourth), 8));
    (low.wrapping_mul(high), (exponent & T::of(!15)).equal(T::of(0)))
}

pub(crate) fn pow(mut base: u64, mut exponent: u64) -> u64 {
    let mut power = 1_u64;
    while exponent > 0 {
        if exponent % 2 == 1 {
            power = power.wrapping_mul(base);
        }
        (base, exponent) = (base.wrapping_mul(base), exponent / 2);
    }
    power
}

/// A negative exponent truncates the result to zero, unless the base is 1 or -1.
pub(crate) fn signed_pow(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        0
    } else {
        pow(base as u64, exponent.unsigned_abs()) as i64
    }
}
