//! The derivatives of functions of elements.

use std::f64::consts::FRAC_2_SQRT_PI;

use tenloom_ops::{BinaryOp, Comparison, Dual, IntoTerm, Op, RuleError, Term, UnaryOp};

use super::rules::{Chain, Tangent};
use crate::terms::{TermExt, is_complex, total};

pub(super) fn unary<'a>(
    op: UnaryOp,
    operand: Dual<'a>,
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let x = operand.value;
    let slope = match op {
        UnaryOp::Abs if is_complex(x) => {
            return Ok(operand.times(|| x.unary(UnaryOp::Sign).conj()).map(Term::real));
        }
        UnaryOp::Abs => x.unary(UnaryOp::Sign),
        // Only a complex sign moves: it turns with the angle.
        UnaryOp::Sign => {
            let turn = |t: Term<'a>| t.imag().absorbing_mul(1.0 / x.abs()).convert(x.dtype());
            return Ok(operand
                .times(|| y.conj())
                .map(|t| turn(t).absorbing_mul((-y.imag()).complex(y.real()))));
        }
        UnaryOp::Exp => y,
        UnaryOp::Expm1 => x.exp(),
        UnaryOp::Log => return Ok(operand.tangent.map(|t| t.over(x))),
        UnaryOp::Log1p => 1.0 / (x + 1.0),
        UnaryOp::Sin => x.cos(),
        UnaryOp::Cos => -x.sin(),
        UnaryOp::Tan => y * y + 1.0,
        UnaryOp::Tanh => (1.0 - y) * (y + 1.0),
        UnaryOp::Logistic => y * (1.0 - y),
        UnaryOp::Sqrt => 0.5 / y,
        UnaryOp::Rsqrt => -0.5 * (y / x),
        UnaryOp::Cbrt => (1.0 / 3.0) / (y * y),
        UnaryOp::Erf => FRAC_2_SQRT_PI * (-(x * x)).exp(),
        _ => return Err(RuleError::Missing),
    };
    Ok(operand.times(|| slope))
}

pub(super) fn binary<'a>(
    op: BinaryOp,
    left: Dual<'a>,
    right: Dual<'a>,
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let (a, b) = (left.value, right.value);
    Ok(match op {
        BinaryOp::Add => total([left.tangent, right.tangent]),
        BinaryOp::Sub => difference(left.tangent, right.tangent),
        BinaryOp::Mul | BinaryOp::AbsorbingMul => total([left.times(|| b), right.times(|| a)]),
        BinaryOp::Div => difference(left.tangent, right.times(|| y)).map(|t| t.over(b)),
        BinaryOp::Rem => {
            difference(left.tangent, right.times(|| ((a - y) / b).unary(UnaryOp::RoundTiesEven)))
        }
        BinaryOp::Pow => total([
            left.times(|| b.absorbing_mul(a.pow(b - 1.0))),
            right.times(|| y.absorbing_mul(a.unless(a.equal(0.0), 1.0).log())),
        ]),
        BinaryOp::Atan2 => {
            // Any constant scale cancels, and this one keeps the squares in range.
            let larger = a.abs().maximum(b.abs()).apply(Op::StopGradient, &[]);
            let finite = 1.0.beside(larger).unless(larger.unary(UnaryOp::IsFinite), larger);
            let scale = finite.unless(finite.equal(0.0), 1.0).convert(a.dtype());
            let (a, b) = (a / scale, b / scale);
            difference(left.times(|| b), right.times(|| a)).map(|t| t.over((a * a + b * b) * scale))
        }
        BinaryOp::Maximum => winner(Comparison::Greater, left, right),
        BinaryOp::Minimum => winner(Comparison::Less, left, right),
        _ => return Err(RuleError::Missing),
    })
}

pub(super) fn clamp<'a>(low: Dual<'a>, x: Dual<'a>, high: Dual<'a>) -> Tangent<'a> {
    let raised =
        Dual { value: x.value.maximum(low.value), tangent: winner(Comparison::Greater, x, low) };
    winner(Comparison::Less, raised, high)
}

/// The tangent of the operand that `beats` the other. Equal ones have half each.
fn winner<'a>(beats: Comparison, left: Dual<'a>, right: Dual<'a>) -> Tangent<'a> {
    let share = |own: Term<'a>, other: Term<'a>| {
        0.0.beside(own).unless(own.equal(other), 0.5).unless(own.compare(beats, other), 1.0)
    };
    total([
        left.times(|| share(left.value, right.value)),
        right.times(|| share(right.value, left.value)),
    ])
}

fn difference<'a>(left: Tangent<'a>, right: Tangent<'a>) -> Tangent<'a> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left - right),
        _ => left.or_else(|| right.map(|right| -right)),
    }
}
