//! Ops that are defined on the bits of their elements.

use tenloom_ops::{BinaryOp, Term, UnaryOp};
use tenloom_tensor::{DType, Kind};

use super::{Terms, Use};
use crate::error::ensure;
use crate::syntax::Operation;

fn width(x: Term<'_>) -> i128 {
    8 * x.dtype().size() as i128
}

/// The bits as an integer of the same size.
pub(super) fn as_integer(x: Term<'_>, kind: Kind) -> Term<'_> {
    x.bitcast(DType::from_kind(kind, x.dtype().size()).unwrap_or(DType::U64))
}

/// What a `stablehlo.compare` really compares.
pub(super) fn ordered_as<'a>(compare: &Operation<'_>, x: Term<'a>) -> Term<'a> {
    if compare.word("compare_type").ok() == Some("TOTALORDER") { totally_ordered(x) } else { x }
}

/// Integers that order as floats do when -NaN < -∞, -0 < 0 and ∞ < NaN.
pub(super) fn totally_ordered(x: Term<'_>) -> Term<'_> {
    if x.dtype().kind() != Kind::Float {
        return x;
    }
    let bits = as_integer(x, Kind::Signed);
    bits.unless(bits.less(0), bits ^ ((1 << (width(x) - 1)) - 1))
}

/// An `i1` is one bit wide, and the first is the least significant.
pub(super) fn bitcast<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let ([x], result) = (it.exactly()?, it.op.result_type()?);
    let (from, to) = (x.value_type(), result.dtype());
    ensure(it.op.formats.iter().all(Option::is_none), "bits cannot be read as 8-bit floats")?;
    let (bits, whole) = if to == DType::Bool { (result, &from) } else { (&from, result) };
    if from.dtype() == to || bits.dtype() != DType::Bool {
        return Ok(vec![x.bitcast(to)]);
    }
    let holds_one = bits.shape().last() == Some(&(8 * whole.dtype().size()).into());
    ensure(holds_one, "the last axis must hold the bits of one element")?;
    let last = bits.rank() - 1;
    let word = DType::from_kind(Kind::Unsigned, whole.dtype().size()).unwrap_or(DType::U64);
    Ok(vec![if to == DType::Bool {
        let words = x.bitcast(word).broadcast(result.shape(), &Vec::from_iter(0..last));
        ((words >> words.positions(last).convert(word)) & 1).convert(to)
    } else {
        let weighted = x.convert(word) << x.positions(last).convert(word);
        weighted.sum(&[last]).bitcast(to)
    }])
}

/// Adds neighbouring fields of 1, 2 and 4 bits, and then all bytes by one product.
pub(super) fn ones(x: Term<'_>) -> Term<'_> {
    let in_each_byte = |byte: i128| byte * 0x0101_0101_0101_0101;
    let fields = [(1, 0x55), (2, 0x33), (4, 0x0f)].into_iter();
    let bytes = fields
        .fold(x, |x, (shift, mask)| (x & in_each_byte(mask)) + ((x >> shift) & in_each_byte(mask)));
    (bytes * in_each_byte(1)) >> (width(x) - 8)
}

pub(super) fn leading_zeros(x: Term<'_>) -> Term<'_> {
    ones(!(0..width(x).ilog2()).fold(x, |x, power| x | (x >> (1_i128 << power))))
}

/// The upper half of the full product, by long multiplication of half words.
pub(super) fn high_product<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let half = width(x) / 2;
    let low = |x: Term<'a>| x & ((1 << half) - 1);
    let shift = match x.dtype().kind() {
        Kind::Signed => BinaryOp::ShiftRightArithmetic,
        _ => BinaryOp::ShiftRightLogical,
    };
    let high = |x: Term<'a>| x.binary(shift, half);
    let middle = high(x) * low(y) + ((low(x) * low(y)) >> half);
    high(x) * high(y) + high(middle) + high(low(x) * high(y) + low(middle))
}

/// Rounds to fewer digits, ties to even. What the narrower exponent cannot hold becomes infinite or 0.
pub(crate) fn reduce_precision(x: Term<'_>, exponent_bits: u8, mantissa_bits: u8) -> Term<'_> {
    let digits = match x.dtype() {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        _ => 52,
    };
    let (mut bits, dropped) = (as_integer(x, Kind::Unsigned), digits - i128::from(mantissa_bits));
    if dropped > 0 {
        bits =
            (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) & !((1 << dropped) - 1);
    }
    let mut rounded = bits.bitcast(x.dtype());
    if i128::from(exponent_bits) < width(x) - 1 - digits {
        let bias = (1 << exponent_bits.saturating_sub(1)) - 1;
        let (magnitude, sign) = (rounded.abs(), rounded.unary(UnaryOp::Sign));
        rounded =
            rounded.unless(magnitude.greater_equal(2_f64.powi(bias + 1)), sign * f64::INFINITY);
        rounded = rounded.unless(magnitude.less(2_f64.powi(1 - bias)), sign * 0.0);
    }
    rounded.unless(x.is_nan(), x)
}
