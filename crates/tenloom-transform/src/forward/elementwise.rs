//! The derivatives of functions of elements.

use std::f64::consts::FRAC_2_SQRT_PI;

use tenloom_ops::{BinaryOp, Comparison, Dual, IntoTerm, Mode, Op, RuleError, Term, UnaryOp};

use super::rules::{Chain, Tangent};
use crate::terms::{difference, total};

pub(super) fn unary<'a>(
    op: UnaryOp,
    operand: Dual<'a>,
    y: Term<'a>,
) -> Result<Tangent<'a>, RuleError> {
    let x = operand.value;
    let singular = |partial: Term<'a>| operand.tangent.map(|t| t * partial);
    let derivative = match op {
        UnaryOp::Abs => {
            let derivative = x.unary(UnaryOp::Sign).conj() + kink(y).convert(x.dtype());
            return Ok(singular(derivative).map(Term::real_part));
        }
        // Only a complex sign moves: it turns with the angle.
        UnaryOp::Sign => {
            let turn = |t: Term<'a>| (t.imag() / x.abs()).convert(x.dtype());
            let turned = operand.times(|| y.conj()).map(turn);
            return Ok(turned.map(|t| t.left_absorbing_mul((-y.imag()).complex(y.real()))));
        }
        UnaryOp::Log => return Ok(operand.tangent.map(|t| t / x)),
        UnaryOp::Log1p => return Ok(operand.tangent.map(|t| t / (x + 1.0))),
        UnaryOp::Sqrt => return Ok(singular(0.5 / y)),
        UnaryOp::Rsqrt => return Ok(singular(-0.5 * y / x)),
        UnaryOp::Cbrt => return Ok(singular((1.0 / 3.0) / (y * y))),
        UnaryOp::Exp => y,
        UnaryOp::Expm1 => x.exp(),
        UnaryOp::Sin => x.cos(),
        UnaryOp::Cos => -x.sin(),
        UnaryOp::Tan if x.is_complex() => sech_squared((-x.imag()).complex(x.real())),
        UnaryOp::Tan => y * y + 1.0,
        UnaryOp::Tanh => sech_squared(x.widened()).convert(x.dtype()),
        UnaryOp::Logistic => y * (-x).unary(UnaryOp::Logistic),
        UnaryOp::Erf => (FRAC_2_SQRT_PI * (-(x.widened() * x.widened())).exp()).convert(x.dtype()),
        _ => return Err(RuleError::Missing),
    };
    Ok(operand.times(|| derivative))
}

/// Whether the function's derivative may be infinite where the function is not.
pub(super) fn may_be_singular(op: UnaryOp) -> bool {
    use UnaryOp::{Abs, Cbrt, Log, Log1p, Rsqrt, Sign, Sqrt};
    matches!(op, Abs | Sign | Log | Log1p | Sqrt | Rsqrt | Cbrt)
}

/// Zero, as a function of a magnitude `y` whose derivative is NaN where `y` is 0. A subgradient at a kink adds it, or
/// else `cos(abs(x))` would have a second derivative of 0. The builder supplies the rule, and simplifying drops it.
pub(super) fn kink(y: Term<'_>) -> Term<'_> {
    let zero = (-0.0).beside(y).broadcast(&y.shape(), &[]);
    y.apply(Op::CustomDerivative { arguments: 1, mode: Mode::Forward }, &[zero])
}

/// `1 - tanh²`, which as it stands would cancel in the tails.
fn sech_squared(x: Term<'_>) -> Term<'_> {
    let factor = (-2.0).beside(x).unless(x.real_part().less(0.0), 2.0);
    let tail = (factor * x).unary(UnaryOp::Logistic);
    (1.0 - tail) * tail * 4.0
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
        BinaryOp::Mul => total([left.times_operand(right), right.times_operand(left)]),
        BinaryOp::AbsorbingMul => total([left.times_constant(|| b), right.times_constant(|| a)]),
        BinaryOp::LeftAbsorbingMul => {
            total([left.times_operand(right), right.times_constant(|| a)])
        }
        BinaryOp::Div => difference(left.tangent, right.times(|| y)).map(|t| t / b),
        BinaryOp::Rem => difference(
            left.tangent,
            right.times_constant(|| ((a - y) / b).unary(UnaryOp::RoundTiesEven)),
        ),
        BinaryOp::Pow => total([
            left.tangent.map(|t| t * b.absorbing_mul(a.pow(b - 1.0))),
            right.times(|| y.absorbing_mul(a.unless(a.equal(0.0), 1.0).log())),
        ]),
        BinaryOp::Atan2 => {
            // Any constant scale cancels, and this one keeps the squares in range.
            let larger = a.abs().maximum(b.abs()).stop_gradient();
            let finite = 1.0.beside(larger).unless(larger.is_finite(), larger);
            let scale = finite.unless(finite.equal(0.0), 1.0).convert(a.dtype());
            let (a, b) = (a / scale, b / scale);
            let square = a * a + b * b;
            let partial = |other: Term<'a>| other / square / scale;
            difference(left.tangent.map(|t| t * partial(b)), right.tangent.map(|t| t * partial(a)))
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
        left.times_constant(|| share(left.value, right.value)),
        right.times_constant(|| share(right.value, left.value)),
    ])
}
