//! The ops that work element by element.

use tenloom_ops::{BinaryOp, Comparison, Op, Term, UnaryOp, formulas};
use tenloom_tensor::{DType, Kind};

use super::{Terms, Use, bits, derivatives};
use crate::Problem;

/// The op whose row names this StableHLO op as meaning the same.
fn unary(name: &str) -> Option<UnaryOp> {
    let name = if name == "chlo.tan" { "stablehlo.tan" } else { name };
    UnaryOp::ALL.iter().copied().find(|op| op.info().stablehlo == Some(name))
}

/// As [`unary`].
pub(super) fn binary(name: &str) -> Option<BinaryOp> {
    BinaryOp::ALL.iter().copied().find(|op| op.info().stablehlo == Some(name))
}

pub(crate) const COMPARISONS: &[(&str, Comparison)] = &[
    ("EQ", Comparison::Equal),
    ("NE", Comparison::NotEqual),
    ("LT", Comparison::Less),
    ("LE", Comparison::LessEqual),
    ("GT", Comparison::Greater),
    ("GE", Comparison::GreaterEqual),
];

type Formula = fn(Term<'_>) -> Term<'_>;
type FormulaOfTwo = for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>;

const FORMULAS: &[(&str, Formula)] = &[
    ("chlo.acos", formulas::acos),
    ("chlo.acosh", formulas::acosh),
    ("chlo.asin", formulas::asin),
    ("chlo.asinh", formulas::asinh),
    ("chlo.atan", formulas::atan),
    ("chlo.atanh", formulas::atanh),
    ("chlo.bessel_i1e", |x| formulas::bessel_i_scaled(formulas::BesselOrder::One, x)),
    ("chlo.cosh", formulas::cosh),
    ("chlo.digamma", formulas::digamma),
    ("chlo.erf_inv", formulas::erfinv),
    ("chlo.erfc", formulas::erfc),
    ("chlo.is_inf", |x| x.abs().equal(f64::INFINITY)),
    ("chlo.is_neg_inf", |x| x.equal(f64::NEG_INFINITY)),
    ("chlo.is_pos_inf", |x| x.equal(f64::INFINITY)),
    ("chlo.lgamma", formulas::lgamma),
    ("chlo.sinh", formulas::sinh),
    ("chlo.square", square),
    ("stablehlo.count_leading_zeros", bits::leading_zeros),
    ("stablehlo.popcnt", bits::ones),
];

const FORMULAS_OF_TWO: &[(&str, FormulaOfTwo)] = &[
    ("chlo.mulhi", bits::high_product),
    ("chlo.polygamma", formulas::polygamma),
    ("chlo.zeta", formulas::zeta),
];

const OTHERS: &[&str] = &[
    "chlo.next_after",
    "stablehlo.clamp",
    "stablehlo.compare",
    "stablehlo.convert",
    "stablehlo.reduce_precision",
    "stablehlo.select",
];

/// The real part of a complex square cancels before it can overflow.
fn square(x: Term<'_>) -> Term<'_> {
    if !x.is_complex() {
        return x * x;
    }
    let (re, im) = (x.real(), x.imag());
    ((re - im) * (re + im)).complex(2.0 * (re * im))
}

pub(super) fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, meaning)| meaning)
}

pub(super) fn knows(name: &str) -> bool {
    binary(name).is_some()
        || unary(name).is_some()
        || OTHERS.contains(&name)
        || find(FORMULAS, name).is_some()
        || find(FORMULAS_OF_TWO, name).is_some()
}

pub(super) fn apply<'r>(it: &Use<'_, 'r>) -> Terms<'r> {
    let (op, name, recorder) = (it.op, it.op.name, it.scope.recorder);
    Ok(vec![match (name, it.operands) {
        (_, &[x]) if let Some(op) = unary(name) => match op {
            UnaryOp::Real | UnaryOp::Conj if x.dtype().kind() == Kind::Float => x,
            UnaryOp::Imag if x.dtype().kind() == Kind::Float => x.zeros_like(),
            _ => x.unary(op),
        },
        (_, &[x, y]) if let Some(op) = binary(name) => x.binary(op, y),
        (_, &[x]) if let Some(formula) = find(FORMULAS, name) => {
            match find(derivatives::OF_FLOATS, name).filter(|_| x.dtype().kind() == Kind::Float) {
                Some(rule) => {
                    recorder.with_derivative(x.widened(), formula, rule)?.convert(x.dtype())
                }
                None => formula(x),
            }
        }
        (_, &[x, y]) if let Some(formula) = find(FORMULAS_OF_TWO, name) => formula(x, y),
        ("chlo.next_after", _) if op.formats.iter().any(Option::is_some) => {
            return Err(Problem::Unsupported("an 8-bit float".into()).into());
        }
        ("chlo.next_after", &[x, target]) => {
            let target = target.stop_gradient();
            recorder.as_rounding(x, |x| formulas::next_after(x, target))?
        }
        ("stablehlo.clamp", &[low, x, high]) => low.elementwise(Op::Clamp, &[x, high]),
        ("stablehlo.select", &[mask, x, y]) => y.unless(mask, x),
        // Going by way of `f32` would round twice.
        ("stablehlo.convert", &[x])
            if let (DType::F64, &[Some(format)]) = (x.dtype(), &op.formats[..]) =>
        {
            recorder.rounded(x, Some(format))?.convert(DType::F32)
        }
        ("stablehlo.convert", &[x]) => {
            // Even for a `bool`, the imaginary part is dropped.
            let dtype = op.result_type()?.dtype();
            if dtype == DType::Bool { x.real_part().convert(dtype) } else { x.convert(dtype) }
        }
        ("stablehlo.reduce_precision", &[x]) => {
            let exponent = op.integer("exponent_bits", None)?;
            let mantissa = op.integer("mantissa_bits", None)?;
            recorder.as_rounding(x, |x| bits::reduce_precision(x, exponent, mantissa))?
        }
        ("stablehlo.compare", &[x, y]) => {
            let (name, needed) = ("comparison_direction", "EQ, NE, LT, LE, GT or GE");
            let comparison = find(COMPARISONS, op.word(name)?);
            let comparison = comparison.ok_or(Problem::Attribute { name, needed })?;
            bits::ordered_as(op, x).compare(comparison, bits::ordered_as(op, y))
        }
        _ => return Err(Problem::Invalid("the number of operands is wrong").into()),
    }])
}
