//! Factorisations of many matrices of different shapes.

use std::sync::Arc;

use tenloom_ops::Op;
use tenloom_ops::grouped::{GroupedOp, MatrixGroup};
use tenloom_ops::linalg::MatrixError;
use tenloom_schedule::{Step, Work};

use super::{Batch, Part, Parts};
use crate::executor::{Addresses, OpKernel};
use crate::linalg::LinearAlgebra;
use crate::{Error, Result};

/// What any factorisation costs, however small, in visits of an element.
const OVERHEAD: usize = 1 << 10;

#[derive(Debug)]
pub(crate) struct GroupedMatrices {
    op: Arc<Op>,
    /// Each kernel has the number of its matrix beside it.
    parts: Parts<(usize, LinearAlgebra)>,
}

impl GroupedMatrices {
    /// The step must be verified, and `whole` must be its op.
    pub(crate) fn new(
        whole: &Arc<Op>,
        op: GroupedOp,
        group: &MatrixGroup,
        step: &Step,
    ) -> Result<Self> {
        let ((batch, item), mut parts) = (Batch::of(step)?, Vec::new());
        for (number, own) in item.of_each_matrix(op, group)?.iter().enumerate() {
            let Work::Op(op) = &own.work else { unreachable!("a matrix's step is an op") };
            let kernel = (number, LinearAlgebra::new(op, own)?);
            parts.push(Part::new(kernel, own.visits().saturating_add(OVERHEAD), [own, &item]));
        }
        Ok(Self { op: whole.clone(), parts: Parts::new(batch, parts) })
    }
}

impl OpKernel for GroupedMatrices {
    unsafe fn run(&self, addresses: Addresses<'_>) -> Result<()> {
        // One factorisation cannot keep all threads busy, so none runs alone.
        self.parts.run(addresses, 0, |(number, kernel), own, item| {
            // SAFETY: each matrix's views lie within the step's, which are bound, and no two share an element of a result.
            unsafe { kernel.run(own) }.map_err(|error| match error {
                Error::Matrix { source, .. } => {
                    let index = [&self.parts.batch.index(item)[..], &[*number]].concat();
                    let source = MatrixError::new(index, source.defect).in_step(&self.op).into();
                    Error::Matrix { op: self.op.info().name, source }
                }
                other => other,
            })
        })
    }

    fn work(&self) -> usize {
        self.parts.work()
    }
}
