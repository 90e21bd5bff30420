//! Rules of the ops on groups of blocks.

use tenloom_tensor::DType;

use super::{Result, Rule, need};
use crate::grouped::{CopyGroup, GroupedOp, MatrixGroup, ProductGroup};
use crate::{DimExpr, ValueType, ValueTypes};

impl Rule<'_> {
    pub(super) fn grouped_copy(&mut self, group: &CopyGroup) -> Result<ValueType> {
        let [from, to] = group.vectors();
        let (dtype, batch) = self.vectors(&[from.len])?;
        Ok(vector(dtype, &batch, to.len))
    }

    pub(super) fn grouped_product(&mut self, group: &ProductGroup) -> Result<ValueType> {
        let [left, right, result] = group.lens();
        let (dtype, batch) = self.vectors(&[left, right])?;
        Ok(vector(dtype, &batch, result))
    }

    pub(super) fn grouped_matrix(
        &mut self,
        op: GroupedOp,
        group: &MatrixGroup,
    ) -> Result<ValueTypes> {
        let (dtype, batch) = self.vectors(&[group.element_count()])?;
        let takes_any = matches!(op, GroupedOp::Qr | GroupedOp::Svd);
        need(
            takes_any || group.shapes().iter().all(|[m, n]| m == n),
            "the matrices must be square",
        )?;
        let (examples, mut lens) = (op.of_matrix([1, 1]).1, [0; 3]);
        for &shape in group.shapes() {
            let results = lens.iter_mut().zip(op.of_matrix(shape).1);
            results.for_each(|(len, shape)| *len += shape.iter().product::<usize>());
        }
        // The values are the only vectors among the factors, and are real.
        let dtypes =
            examples.iter().map(|shape| if shape.len() == 1 { dtype.real() } else { dtype });
        Ok(dtypes.zip(lens).map(|(dtype, len)| vector(dtype, &batch, len)).collect())
    }

    /// The dtype and the batch of operands that are vectors of these lengths.
    fn vectors(&mut self, lens: &[usize]) -> Result<(DType, Vec<DimExpr>)> {
        self.count(lens.len())?;
        let (dtype, rank) = (self.common_dtype(0)?, self.operands[0].rank().max(1));
        for (operand, &len) in lens.iter().enumerate() {
            self.rank(operand, rank)?;
            let found = &self.operands[operand].shape()[rank - 1];
            self.context.unify(
                found,
                &len.into(),
                "a vector must be as long as its blocks need",
            )?;
        }
        Ok((dtype, self.common_shape(dtype, Some(rank - 1))?.shape()[..rank - 1].into()))
    }
}

fn vector(dtype: DType, batch: &[DimExpr], len: usize) -> ValueType {
    ValueType::new(dtype, batch.iter().cloned().chain([len.into()]))
}
