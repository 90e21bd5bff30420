//! Ops that work on each element.

use tenloom_kernels::schedule::{Formula, Function, Place, Term};
use tenloom_ops::{BinaryOp, Comparison, Op, UnaryOp};
use tenloom_tensor::{DType, Kind, Layout};

use super::Builder;
use crate::{Failure, Outcome, unsupported};

/// The function that is exactly this op, if there is one.
#[inline]
pub(crate) fn function_of(op: &Op) -> Option<Function> {
    Some(match op {
        Op::Unary(op) => match op {
            UnaryOp::Real => Function::REAL,
            UnaryOp::Imag => Function::IMAG,
            UnaryOp::Neg => Function::NEG,
            UnaryOp::Abs => Function::ABS,
            UnaryOp::Sign => Function::SIGN,
            UnaryOp::Conj => Function::CONJ,
            UnaryOp::Exp => Function::EXP,
            UnaryOp::Expm1 => Function::EXPM1,
            UnaryOp::Log => Function::LOG,
            UnaryOp::Log1p => Function::LOG1P,
            UnaryOp::Sin => Function::SIN,
            UnaryOp::Cos => Function::COS,
            UnaryOp::Tan => Function::TAN,
            UnaryOp::Tanh => Function::TANH,
            UnaryOp::Logistic => Function::LOGISTIC,
            UnaryOp::Sqrt => Function::SQRT,
            UnaryOp::Rsqrt => Function::RSQRT,
            UnaryOp::Cbrt => Function::CBRT,
            UnaryOp::Erf => Function::ERF,
            UnaryOp::Floor => Function::FLOOR,
            UnaryOp::Ceil => Function::CEIL,
            UnaryOp::RoundTiesEven => Function::ROUND_TIES_EVEN,
            UnaryOp::RoundTiesAway => Function::ROUND_TIES_AWAY,
            UnaryOp::IsFinite => Function::IS_FINITE,
            UnaryOp::Not => Function::NOT,
            _ => return None,
        },
        Op::Binary(op) => match op {
            BinaryOp::Add => Function::ADD,
            BinaryOp::Sub => Function::SUB,
            BinaryOp::Mul => Function::MUL,
            BinaryOp::AbsorbingMul => Function::ABSORBING_MUL,
            BinaryOp::LeftAbsorbingMul => Function::LEFT_ABSORBING_MUL,
            BinaryOp::Div => Function::DIV,
            BinaryOp::Rem => Function::REM,
            BinaryOp::Pow => Function::POW,
            BinaryOp::Atan2 => Function::ATAN2,
            BinaryOp::Maximum => Function::MAXIMUM,
            BinaryOp::Minimum => Function::MINIMUM,
            BinaryOp::Complex => Function::COMPLEX,
            BinaryOp::And => Function::AND,
            BinaryOp::Or => Function::OR,
            BinaryOp::Xor => Function::XOR,
            BinaryOp::ShiftLeft => Function::SHIFT_LEFT,
            _ => return None,
        },
        Op::Compare(Comparison::Equal) => Function::EQUAL,
        Op::Compare(Comparison::NotEqual) => Function::NOT_EQUAL,
        Op::Compare(Comparison::Less) => Function::LESS,
        Op::Compare(Comparison::LessEqual) => Function::LESS_EQUAL,
        Op::Select => Function::SELECT,
        Op::Clamp => Function::CLAMP,
        _ => return None,
    })
}

/// Adds an elementwise op, whose result has `dtype`, to a formula.
pub(super) fn term_of(formula: &mut Formula, op: &Op, x: &[Term], dtype: DType) -> Outcome<Term> {
    // The kernel shifts as its operands' signedness suggests, so they are converted to `kind`.
    let mut shift_right = |kind| {
        let bits = DType::from_kind(kind, dtype.size()).unwrap_or(dtype);
        let operands = [formula.convert(x[0], bits)?, formula.convert(x[1], bits)?];
        formula.apply(Function::SHIFT_RIGHT, &operands, dtype)
    };
    Ok(match op {
        Op::Binary(BinaryOp::ShiftRightLogical) => shift_right(Kind::Unsigned),
        Op::Binary(BinaryOp::ShiftRightArithmetic) => shift_right(Kind::Signed),
        Op::Convert { .. } => formula.convert(x[0], dtype),
        Op::Compare(Comparison::Greater) => formula.apply(Function::LESS, &[x[1], x[0]], dtype),
        Op::Compare(Comparison::GreaterEqual) => {
            formula.apply(Function::LESS_EQUAL, &[x[1], x[0]], dtype)
        }
        _ => formula.apply(function_of(op).ok_or_else(|| unsupported(op))?, x, dtype),
    }?)
}

impl Builder {
    pub(super) fn select(&mut self, [mask, x, y]: [&Place; 3]) -> Outcome<Place> {
        if x.dtype().kind() != Kind::Custom {
            return self.map(&Op::Select, &[mask, x, y], x.dtype());
        }
        let output = self.scratch(x.dtype(), x.shape())?;
        let [x, y, bytes] = [x.pieces(DType::U8)?, y.pieces(DType::U8)?, output.pieces(DType::U8)?];
        let mask = mask.spread(&Vec::from_iter(0..mask.rank()), bytes.shape())?;
        let chosen = self.map(&Op::Select, &[&mask, &x, &y], DType::U8)?;
        Ok(self.copy(&chosen, &bytes).map(|()| output)?)
    }

    /// The buffer has the wider of the two dtypes, so that it is aligned for both.
    pub(super) fn bitcast(&mut self, x: &Place, dtype: DType, shape: &[usize]) -> Outcome<Place> {
        let room = |dtype: DType| (dtype.alignment(), dtype.size());
        let viewed = |whole: &Place, dtype, shape| {
            Ok::<_, Failure>(whole.pieces(dtype)?.with_layout(Layout::row_major(shape)?))
        };
        if room(dtype) <= room(x.dtype()) {
            return viewed(&self.dense_copy(x)?, dtype, shape);
        }
        let output = self.scratch(dtype, shape)?;
        Ok(self.copy(x, &viewed(&output, x.dtype(), x.shape())?).map(|()| output)?)
    }
}
