//! Ops that work on each element. `None` stands for a member of a family that is unknown here.

use tenloom_kernels::{Elementwise, Function};
use tenloom_ops::{BinaryOp, Comparison, UnaryOp};
use tenloom_runtime::Result;
use tenloom_tensor::{DType, Kind, Layout};

use super::Builder;
use crate::place::Place;

impl Builder {
    pub(super) fn unary(&mut self, op: UnaryOp, x: &Place, dtype: DType) -> Option<Result<Place>> {
        let part = |part| x.pieces(dtype)?.index_axis(x.rank(), part);
        let function = match op {
            UnaryOp::Real => return Some(part(0)),
            UnaryOp::Imag => return Some(part(1)),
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
        };
        Some(self.map(function, &[x], dtype))
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        operands: [&Place; 2],
        dtype: DType,
    ) -> Option<Result<Place>> {
        let function = match op {
            BinaryOp::ShiftRightLogical => return self.shift_right(operands, Kind::Unsigned),
            BinaryOp::ShiftRightArithmetic => return self.shift_right(operands, Kind::Signed),
            BinaryOp::Add => Function::ADD,
            BinaryOp::Sub => Function::SUB,
            BinaryOp::Mul => Function::MUL,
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
        };
        Some(self.map(function, &operands, dtype))
    }

    /// The kernel shifts as its operands' signedness suggests, so they are read as `kind`.
    fn shift_right(&mut self, [x, amount]: [&Place; 2], kind: Kind) -> Option<Result<Place>> {
        let dtype = DType::from_kind(kind, x.dtype.size())?;
        let [bits, amount] = [x, amount].map(|place| Place { dtype, ..place.clone() });
        let shifted = self.map(Function::SHIFT_RIGHT, &[&bits, &amount], dtype);
        Some(shifted.map(|shifted| Place { dtype: x.dtype, ..shifted }))
    }

    pub(super) fn compare(&mut self, op: Comparison, [x, y]: [&Place; 2]) -> Option<Result<Place>> {
        let (function, operands) = match op {
            Comparison::Equal => (Function::EQUAL, [x, y]),
            Comparison::NotEqual => (Function::NOT_EQUAL, [x, y]),
            Comparison::Less => (Function::LESS, [x, y]),
            Comparison::LessEqual => (Function::LESS_EQUAL, [x, y]),
            Comparison::Greater => (Function::LESS, [y, x]),
            Comparison::GreaterEqual => (Function::LESS_EQUAL, [y, x]),
            _ => return None,
        };
        Some(self.map(function, &operands, DType::Bool))
    }

    pub(super) fn select(&mut self, [mask, x, y]: [&Place; 3]) -> Result<Place> {
        if x.dtype.kind() != Kind::Custom {
            return self.map(Function::SELECT, &[mask, x, y], x.dtype);
        }
        let output = self.scratch(x.dtype, x.shape())?;
        let [x, y, bytes] = [x.pieces(DType::U8)?, y.pieces(DType::U8)?, output.pieces(DType::U8)?];
        let mask = mask.spread(&(0..mask.rank()).collect::<Vec<_>>(), bytes.shape())?;
        self.step(&[&mask, &x, &y], &bytes, |inputs, output| {
            Elementwise::new(Function::SELECT, inputs, output)
        })?;
        Ok(output)
    }

    /// A new buffer is aligned for every dtype, as the operand may not be.
    pub(super) fn bitcast(&mut self, x: &Place, dtype: DType, shape: &[usize]) -> Result<Place> {
        Ok(Place { buffer: self.copy(x)?.buffer, dtype, layout: Layout::row_major(shape)? })
    }
}
