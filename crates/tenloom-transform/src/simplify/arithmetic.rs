//! Rules for elementwise ops.

use smallvec::SmallVec;
use tenloom_ops::{BinaryOp, Op, UnaryOp};
use tenloom_program::{Result, Value};
use tenloom_tensor::{Complex64, Kind, Primitive, Scalar};

use super::Simplifier;

/// Whole powers up to this one are products, each of which adds half a unit in the last place at most.
const LARGEST_POWER: i32 = 16;

pub(super) fn looks_into(op: &Op) -> bool {
    matches!(op, Op::Constant { .. } | Op::Unary(UnaryOp::Neg | UnaryOp::Conj | UnaryOp::Not))
}

impl Simplifier<'_, '_> {
    pub(super) fn arithmetic(&mut self, op: &Op, operands: &[Value]) -> Result<Option<Value>> {
        if let Some(same) = self.identity(op, operands)? {
            return Ok(Some(same));
        }
        let is_broadcast = |&x: &Value| matches!(self.maker(x), Some((Op::Broadcast { .. }, _)));
        if operands.iter().all(is_broadcast) {
            return self.before_broadcast(op, operands);
        }
        let constant = |&operand: &Value| match self.maker(operand)? {
            (&Op::Constant { dtype, value }, _) => Some((dtype, value)),
            _ => None,
        };
        let constants: Option<SmallVec<[_; 3]>> = operands.iter().map(constant).collect();
        let value = constants.and_then(|constants| (self.known.evaluate)(op, &constants));
        let Some(value) = value else { return Ok(None) };
        let original = self.verbatim(op.clone(), operands)?[0];
        self.one(Op::Constant { dtype: self.type_of(original)?.dtype(), value }, &[]).map(Some)
    }

    /// An op that changes nothing, undoes another, or is a small power.
    fn identity(&mut self, op: &Op, x: &[Value]) -> Result<Option<Value>> {
        use BinaryOp::{AbsorbingMul, Add, And, Div, LeftAbsorbingMul, Mul, Or, Pow, Sub};
        let dtype = self.type_of(x[0])?.dtype();
        // A complex 1 is no identity: its zero part makes NaN of an infinity. Nor is +0 one, for -0.
        let is = |operand: usize, number: f64| match self.splat(x[operand]) {
            Some(Scalar::Int(value)) => value == number as i128,
            value => value == Some(Scalar::Real(number)),
        };
        let holds = |operand: usize, truth| self.splat(x[operand]) == Some(Scalar::Bool(truth));
        Ok(Some(match *op {
            Op::Convert { dtype: target } if target == dtype => x[0],
            Op::Unary(UnaryOp::Neg | UnaryOp::Conj | UnaryOp::Not) => {
                return Ok(self.maker(x[0]).filter(|(inner, _)| *inner == op).map(|(_, x)| x));
            }
            Op::Select if x[1] == x[2] => x[1],
            Op::Select if holds(1, true) && holds(2, false) => x[0],
            Op::Binary(And | Or) if x[0] == x[1] => x[0],
            Op::Binary(op @ (And | Or)) if holds(0, op == And) => x[1],
            Op::Binary(op @ (And | Or)) if holds(1, op == And) => x[0],
            Op::Select if holds(0, true) => x[1],
            Op::Select if holds(0, false) => x[2],
            Op::Binary(Mul | Div | Pow) if is(1, 1.0) => x[0],
            Op::Binary(Mul) if is(0, 1.0) => x[1],
            Op::Binary(Sub) if is(1, 0.0) => x[0],
            Op::Binary(Add) if is(1, -0.0) => x[0],
            Op::Binary(Add) if is(0, -0.0) => x[1],
            Op::Binary(AbsorbingMul | LeftAbsorbingMul)
                if x[0] == x[1] || x.iter().any(|&x| self.is_ordinary(x)) =>
            {
                self.one(Op::Binary(Mul), x)?
            }
            // A 16-bit square would be rounded before it is used.
            Op::Binary(Pow) if is(1, 2.0) => self.power(x[0], 2)?,
            Op::Binary(Pow) if dtype.size() > 2 || dtype.kind() != Kind::Float => {
                let least = if dtype.kind() == Kind::Float { -LARGEST_POWER } else { 1 };
                let exponent = (least..=LARGEST_POWER).find(|&n| n != 0 && is(1, n.into()));
                let Some(exponent) = exponent else { return Ok(None) };
                let size = exponent.unsigned_abs();
                if exponent > 0 { self.power(x[0], size)? } else { self.inverse_power(x[0], size)? }
            }
            _ => return Ok(None),
        }))
    }

    /// Whether a value is a finite constant other than zero, which neither absorbs nor spoils a zero.
    fn is_ordinary(&self, value: Value) -> bool {
        let constant = self.splat(value).map(Complex64::from_scalar);
        constant.is_some_and(|z| z.is_finite() && z != Complex64::ZERO)
    }

    fn power(&mut self, x: Value, exponent: u32) -> Result<Value> {
        if exponent == 1 {
            return Ok(x);
        }
        let root = self.power(x, exponent / 2)?;
        let square = self.one(Op::Binary(BinaryOp::Mul), &[root; 2])?;
        let is_even = exponent.is_multiple_of(2);
        if is_even { Ok(square) } else { self.one(Op::Binary(BinaryOp::Mul), &[square, x]) }
    }

    /// Takes the power in two halves, because the whole overflows where the result is subnormal.
    fn inverse_power(&mut self, x: Value, exponent: u32) -> Result<Value> {
        let larger_half = self.power(x, exponent.div_ceil(2))?;
        let ones = self.full_like(larger_half, Scalar::Real(1.0))?;
        let inverse = self.one(Op::Binary(BinaryOp::Div), &[ones, larger_half])?;
        match exponent {
            1 => Ok(inverse),
            _ if exponent.is_multiple_of(2) => self.power(inverse, 2),
            _ => {
                let rest = self.power(x, exponent / 2)?;
                self.one(Op::Binary(BinaryOp::Div), &[inverse, rest])
            }
        }
    }

    /// Operands that are all repeated along some axes are combined once, and the result is repeated.
    fn before_broadcast(&mut self, op: &Op, operands: &[Value]) -> Result<Option<Value>> {
        let parts = operands.iter().filter_map(|&operand| match self.maker(operand)? {
            (Op::Broadcast { axes, .. }, source) => Some((axes.clone(), source)),
            _ => None,
        });
        let parts: SmallVec<[_; 3]> = parts.collect();
        let shape = self.type_of(operands[0])?.shape().to_vec();
        let varies = |axis: &usize| parts.iter().any(|(axes, _)| axes.contains(axis));
        let varying = Vec::from_iter((0..shape.len()).filter(varies));
        if varying.len() == shape.len() {
            return Ok(None);
        }
        let core: Vec<_> = varying.iter().map(|&axis| shape[axis].clone()).collect();
        let mut cores = SmallVec::<[_; 3]>::new();
        for (axes, source) in parts {
            let axes =
                axes.iter().map(|axis| varying.partition_point(|other| other < axis)).collect();
            cores.push(self.one(Op::Broadcast { shape: core.clone(), axes }, &[source])?);
        }
        let result = self.one(op.clone(), &cores)?;
        self.one(Op::Broadcast { shape, axes: varying }, &[result]).map(Some)
    }
}
