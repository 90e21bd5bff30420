//! Elementwise functions of two or three operands.

use std::convert::identity;

use tenloom_ops::{BinaryOp, Op, formulas};
use tenloom_tensor::{DType, Kind, Scalar};

use crate::broadcast::{broadcast_all, conform};
use crate::composite::composite;
use crate::dispatch::{emit, run_plain};
use crate::error::dtype_error;
use crate::promotion::{fractional, inexact, is_exact, working};
use crate::thread_state::call;
use crate::{Array, Operand, Result, check, custom_jvp, formula, small};

/// Each row is a method and, for the operators' sake, a function of any two operands. It may name the
/// op that it is for floats of one dtype.
macro_rules! binary_functions {
    ($($(#[$doc:meta])+ $name:ident($operands:ident) $(or $op:ident)? $body:block)+) => {
        impl Array {$(
            $(#[$doc])+
            #[track_caller]
            pub fn $name(&self, other: impl Into<Operand>) -> Result<Array> {
                let other = other.into();
                $(if let Some(result) = small::arithmetic(BinaryOp::$op, self, &other) {
                    return Ok(result);
                })?
                call(stringify!($name), || $name([self.into(), other]))
            }
        )+}

        $(pub(crate) fn $name($operands: [Operand; 2]) -> Result<Array> $body)+
    };
}

binary_functions! {
    /// `self + other`. Integers wrap.
    add(xy) or Add { binary(BinaryOp::Add, xy, identity) }
    /// `self - other`.
    subtract(xy) or Sub { binary(BinaryOp::Sub, xy, identity) }
    /// `self * other`.
    multiply(xy) or Mul { binary(BinaryOp::Mul, xy, identity) }
    /// `self / other`. Integers give `f64`.
    divide(xy) or Div { binary(BinaryOp::Div, xy, fractional) }
    /// The quotient, rounded down. An integer over 0 gives 0.
    floor_divide(xy) { composite((), conform(xy, numeric)?.each_ref(), |(), xy| Division::new(xy)?.quotient()) }
    /// `self % other`, with the sign of `other`. An integer over 0 leaves 0.
    remainder(xy) { composite((), conform(xy, numeric)?.each_ref(), |(), xy| Division::new(xy)?.remainder()) }
    /// `self` to the power `other`. For integers, a negative power is an error.
    pow(xy) { power(xy) }
    /// The angle of the point whose y is `self` and whose x is `other`.
    atan2(xy) { binary(BinaryOp::Atan2, xy, inexact) }
    /// `sqrt(self² + other²)`, without overflow.
    hypot(xy) { composite((), floats(xy)?.each_ref(), |(), [x, y]| x.complex(y)?.abs()?.astype(x.dtype())) }
    /// `log(exp(self) + exp(other))`, without overflow.
    logaddexp(xy) { composite((), floats(xy)?.each_ref(), |(), xy| log_of_sum(xy)) }
    /// The magnitude of `self` with the sign of `other`.
    copysign(xy) {
        composite((), floats(xy)?.each_ref(), |(), [x, y]| select(&x.signbit()?.equal(y.signbit()?)?, x, x.negative()?))
    }
    /// The float next to `self` in the direction of `other`. Its derivative is that of `self`.
    nextafter(xy) {
        let next = |xy| formula::evaluate_all(|[x, y]| formulas::next_after(x, y), xy);
        composite((), floats(xy)?.each_ref(), move |(), xy| custom_jvp(next, |_, _, [dx, _]| Ok(dx))(xy.map(Array::clone)))
    }
    /// The larger of each pair, or NaN if either is. Complex numbers order lexicographically.
    maximum(xy) { binary(BinaryOp::Maximum, xy, identity) }
    /// The smaller of each pair, or NaN if either is.
    minimum(xy) { binary(BinaryOp::Minimum, xy, identity) }
    /// The complex numbers whose real parts are `self` and whose imaginary parts are `other`.
    complex(xy) { binary(BinaryOp::Complex, xy, |dtype| working(fractional(dtype))) }
    /// `self & other`, which for `bool` is the logical and.
    bitwise_and(xy) { binary(BinaryOp::And, xy, identity) }
    /// `self | other`.
    bitwise_or(xy) { binary(BinaryOp::Or, xy, identity) }
    /// `self ^ other`.
    bitwise_xor(xy) { binary(BinaryOp::Xor, xy, identity) }
    /// Where both are true or not zero.
    logical_and(xy) { logical(BinaryOp::And, xy) }
    /// Where either is true or not zero.
    logical_or(xy) { logical(BinaryOp::Or, xy) }
    /// Where exactly one is true or not zero.
    logical_xor(xy) { logical(BinaryOp::Xor, xy) }
    /// `self << other`. An amount outside the width shifts everything out.
    left_shift(xy) { binary(BinaryOp::ShiftLeft, xy, numeric) }
    /// `self >> other`, which keeps the sign of a signed integer.
    right_shift(xy) {
        let is_unsigned = Operand::common_dtype(&xy)?.kind() == Kind::Unsigned;
        let op = if is_unsigned { BinaryOp::ShiftRightLogical } else { BinaryOp::ShiftRightArithmetic };
        binary(op, xy, numeric)
    }
}

impl Array {
    /// Limits the elements to a range. Where `low` exceeds `high`, the result is `high`.
    #[track_caller]
    pub fn clip(&self, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Array> {
        let operands = [low.into(), self.into(), high.into()];
        call("clip", || {
            let dtype = Operand::common_dtype(&operands)?;
            let [low, x, high] = operands.map(|operand| operand.saturated(dtype).to_array(dtype));
            ternary(Op::Clamp, [low?, x?, high?])
        })
    }
}

/// NumPy's `where`: elements of `if_true` where `condition` is true or not zero, else of `if_false`.
#[track_caller]
pub fn select(
    condition: &Array,
    if_true: impl Into<Operand>,
    if_false: impl Into<Operand>,
) -> Result<Array> {
    let choices = [if_true.into(), if_false.into()];
    call("select", || {
        let dtype = Operand::common_dtype(&choices)?;
        let [x, y] = choices.map(|choice| choice.to_array(dtype));
        ternary(Op::Select, [condition.astype(DType::Bool)?, x?, y?])
    })
}

#[inline]
fn binary(op: BinaryOp, operands: [Operand; 2], adjust: fn(DType) -> DType) -> Result<Array> {
    if let [Some(x), Some(y)] = operands.each_ref().map(Operand::plain)
        && x.dtype() == y.dtype()
        && x.dtype() == adjust(y.dtype())
        && x.layout().is_like(y.layout())
    {
        return run_plain(&Op::Binary(op), &[x, y]);
    }
    emit(Op::Binary(op), &conform(operands, adjust)?.each_ref())
}

fn ternary(op: Op, mut operands: [Array; 3]) -> Result<Array> {
    broadcast_all(&mut operands)?;
    emit(op, &operands.each_ref())
}

fn logical(op: BinaryOp, operands: [Operand; 2]) -> Result<Array> {
    binary(op, operands, |_| DType::Bool)
}

/// The operands in one shape and one dtype of real floats.
fn floats(operands: [Operand; 2]) -> Result<[Array; 2]> {
    let pair = conform(operands, inexact)?;
    match pair[0].dtype() {
        dtype if dtype.kind() == Kind::Float => Ok(pair),
        found => Err(dtype_error("the arguments", "real", found)),
    }
}

/// Each branch is smooth, so that derivatives of every order hold where the two are equal.
fn log_of_sum(operands: [&Array; 2]) -> Result<Array> {
    let dtype = operands[0].dtype();
    let [x, y] = [operands[0].astype(working(dtype))?, operands[1].astype(working(dtype))?];
    let is_first = x.greater_equal(&y)?;
    let (high, low) = (select(&is_first, &x, &y)?, select(&is_first, &y, &x)?);
    let gap = select(&x.equal(&y)?.bitwise_and(x.isinf()?)?, 0, low.subtract(&high)?)?;
    high.add(gap.exp()?.log1p()?)?.astype(dtype)
}

/// Booleans count as the narrowest integers.
fn numeric(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::I8 } else { dtype }
}

fn power(operands: [Operand; 2]) -> Result<Array> {
    let exponent = &operands[1];
    if let (Some(x), Some(Scalar::Int(2) | Scalar::Real(2.0))) =
        (operands[0].plain(), exponent.as_scalar())
        && x.dtype().kind() == Kind::Float
    {
        return run_plain(&Op::Binary(BinaryOp::Mul), &[x, x]);
    }
    let may_be_negative = exponent.dtype().kind() == Kind::Signed
        && !matches!(exponent.as_scalar(), Some(Scalar::Int(0..)));
    if may_be_negative && Operand::common_dtype(&operands)?.kind() == Kind::Signed {
        let is_natural = exponent.clone().into_array()?.greater_equal(0)?;
        check(&is_natural, "pow: an integer cannot be raised to a negative integer power", &[])?;
    }
    binary(BinaryOp::Pow, operands, numeric)
}

/// A floored division, from the truncated one that the ops have.
struct Division {
    x: Array,
    y: Array,
    truncated_remainder: Array,
    /// Where truncating rounded up.
    is_above: Array,
}

impl Division {
    /// The operands have one dtype and one shape.
    fn new(operands: [&Array; 2]) -> Result<Self> {
        let [x, y] = operands.map(Array::clone);
        let rest = emit(Op::Binary(BinaryOp::Rem), &[&x, &y])?;
        let is_above = rest.not_equal(0)?.bitwise_and(rest.less(0)?.not_equal(y.less(0)?)?)?;
        Ok(Self { x, y, truncated_remainder: rest, is_above })
    }

    fn remainder(self) -> Result<Array> {
        let Self { y, truncated_remainder: rest, is_above, .. } = self;
        let floored = select(&is_above, rest.add(&y)?, &rest)?;
        if is_exact(y.dtype()) {
            return select(&y.equal(0)?, 0, floored);
        }
        // Even a zero takes the divisor's sign.
        select(&rest.equal(0)?.bitwise_and(y.less(0)?)?, -0.0, floored.add(0)?)
    }

    fn quotient(self) -> Result<Array> {
        let Self { x, y, truncated_remainder: rest, is_above } = self;
        let (plain, is_by_zero) = (emit(Op::Binary(BinaryOp::Div), &[&x, &y])?, y.equal(0)?);
        if is_exact(y.dtype()) {
            return select(&is_by_zero, 0, plain.subtract(is_above)?);
        }
        // `floor(x / y)` would be one too high where the quotient rounds up to an integer.
        let dtype = working(x.dtype());
        let whole = x.astype(dtype)?.subtract(rest)?.divide(&y)?.subtract(is_above)?;
        let whole = whole.round()?.astype(x.dtype())?;
        select(&is_by_zero, &plain, select(&whole.equal(0)?, plain.multiply(0)?, whole)?)
    }
}
