//! The steps of factorisations, solvers and Fourier transforms.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::linalg::{LeadingOp, MatrixOp};
use tenloom_program::Instruction;
use tenloom_schedule::{BufferView, Step, Work};

use super::scope::Scope;
use crate::Result;

/// The decomposition that can stand for an op if only some of its vectors are read.
pub(super) fn leading_op(op: &Op) -> Option<LeadingOp> {
    match *op {
        Op::Matrix(MatrixOp::Svd) => Some(LeadingOp::Svd),
        Op::Leading { op, .. } => Some(op),
        _ => None,
    }
}

impl Scope<'_, '_> {
    /// Computes vectors only as far as they are read. Their views then end there, which the slices of them allow.
    pub(super) fn linalg(&mut self, instruction: &Instruction) -> Result<Vec<BufferView>> {
        let results = Vec::from_iter(instruction.results());
        let mut shapes = Vec::from_iter(results.iter().map(|&it| self.fusion.shape(it).to_vec()));
        let mut op = self.sizes.resolve(instruction.op())?.into_owned();
        if let Some(leading) = leading_op(&op) {
            let batch = shapes[1].len() - 1;
            let bonds = (0..results.len()).step_by(2).zip([batch + 1, batch]);
            let read = bonds.clone().map(|(i, axis)| self.fusion.extent_read(results[i], axis));
            let count = read.max().unwrap_or(0);
            if count < shapes[0][batch + 1] {
                bonds.for_each(|(i, axis)| shapes[i][axis] = count);
                op = Op::Leading { op: leading, count: count.into() };
            }
        }
        let (op, inputs) = (Arc::new(op), self.views_of(instruction.operands())?);
        let mut outputs = Vec::new();
        for (&result, shape) in results.iter().zip(&shapes) {
            outputs.push(self.builder.scratch(self.dtype(result)?, shape)?);
        }
        self.origins.add_matrix_op(&op, instruction.provenance());
        self.builder.add(Step { work: Work::Op(op), inputs, outputs: outputs.clone() })?;
        Ok(outputs)
    }
}
