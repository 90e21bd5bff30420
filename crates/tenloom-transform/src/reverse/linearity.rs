//! Whether a rule of the user's can be transposed.

use tenloom_ops::{BinaryOp, CumulativeOp, Op, ReduceOp, ScatterOp, UnaryOp};
use tenloom_program::Program;

use crate::marks::Marks;
use crate::{Error, Result};

/// Fails if an op is plainly not linear in the marked values. Its derivative at zero would pass for its transpose.
pub(super) fn check(rule: &Program, marks: &Marks) -> Result<()> {
    for (number, instruction) in rule.instructions().iter().enumerate() {
        let (op, at) = (instruction.op(), || instruction.provenance().clone());
        let linear = marks.of(instruction.operands().iter().copied());
        if *op == Op::While && marks.any(instruction.results()) {
            return Err(Error::WhileInRule { at: at() });
        }
        if linear.contains(&true) && marks.any(instruction.results()) && !is_linear(op, &linear) {
            return Err(Error::NotLinear { op: op.name().into(), at: at() });
        }
        for (body, marks) in instruction.bodies().iter().zip(marks.bodies(number)) {
            check(body.program(), marks)?;
        }
    }
    Ok(())
}

fn is_linear(op: &Op, linear: &[bool]) -> bool {
    match op {
        Op::Unary(op) => matches!(op, UnaryOp::Neg | UnaryOp::Conj | UnaryOp::Real | UnaryOp::Imag),
        Op::Binary(BinaryOp::Mul | BinaryOp::AbsorbingMul | BinaryOp::LeftAbsorbingMul)
        | Op::Convolution { .. }
        | Op::GroupedProduct { .. }
        | Op::Einsum { .. }
        | Op::DotGeneral { .. } => linear.iter().filter(|&&is_linear| is_linear).count() == 1,
        Op::Binary(BinaryOp::Div) => !linear[1],
        Op::Binary(op) => matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Complex),
        Op::Reduce { op, .. } => matches!(op, ReduceOp::Sum | ReduceOp::Mean),
        Op::Cumulative { op, .. } => *op == CumulativeOp::Sum,
        Op::Scatter { op: ScatterOp::Min | ScatterOp::Max, .. } | Op::Clamp => false,
        Op::Sort { keys, .. } => !linear[..*keys].contains(&true),
        _ => true,
    }
}
