//! Integer functions that wrap instead of failing.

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

#[inline(always)]
pub(crate) fn shift(amount: u64) -> u32 {
    amount.min(u64::BITS.into()) as u32
}
