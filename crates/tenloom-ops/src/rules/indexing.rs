//! Rules of the ops that move elements to or from positions that are values.

use super::{Result, Rule, distinct_axes, member, need};
use crate::{DTypeSet, DimExpr, Guard, IndexAxes, Problem, ValueType};

impl Rule<'_> {
    pub(super) fn gather(&mut self, axes: &IndexAxes, window: &[DimExpr]) -> Result<ValueType> {
        let [source, _] = self.exactly()?;
        need(window.len() == axes.window.len(), "there must be one extent per window axis")?;
        self.extents(window)?;
        let result = ValueType::new(source.dtype(), self.dense_shape(axes, window)?);
        for &axis in &axes.collapsed {
            const NEED: &str = "an axis that elements are taken from must not be empty";
            let least = result.element_count().minimum(1);
            self.context.require(Guard::at_most(least, &source.shape()[axis]), NEED)?;
        }
        Ok(result)
    }

    pub(super) fn scatter(&mut self, axes: &IndexAxes) -> Result<ValueType> {
        let [target, _, updates] = self.exactly()?;
        self.dtype(2, self.accepted(target.dtype())?)?;
        distinct_axes(&axes.window, updates.rank())?;
        let window: Vec<_> =
            axes.window.iter().map(|&axis| updates.shape()[axis].clone()).collect();
        let dense = self.dense_shape(axes, &window)?;
        self.rank(2, dense.len())?;
        for (found, needed) in updates.shape().iter().zip(&dense) {
            self.context.unify(found, needed, "there must be one window of updates per index")?;
        }
        Ok(target.clone())
    }

    /// Checks `axes` against the first two operands, and gives the shape of the dense tensor.
    fn dense_shape(&mut self, axes: &IndexAxes, window: &[DimExpr]) -> Result<Vec<DimExpr>> {
        const COMPONENTS: &str = "the indices' last axis must have one entry per indexed axis";
        let (operand, indices) = (self.operands[0], self.operands[1]);
        member(DTypeSet::INTEGERS, indices.dtype())?;
        let (components, outer) =
            indices.shape().split_last().ok_or(Problem::Invalid(COMPONENTS))?;
        self.context.require(Guard::equal(components, axes.indexed.len()), COMPONENTS)?;

        let [in_operand, in_indices] =
            [0, 1].map(|side| axes.batch.iter().map(|pair| pair[side]).collect::<Vec<_>>());
        distinct_axes(&[&axes.collapsed[..], &in_operand].concat(), operand.rank())?;
        distinct_axes(&[&axes.indexed[..], &in_operand].concat(), operand.rank())?;
        distinct_axes(&in_indices, outer.len())?;
        distinct_axes(&axes.window, outer.len() + window.len())?;
        need(axes.window.is_sorted(), "the window axes must be ascending")?;
        self.rank(0, window.len() + axes.collapsed.len() + axes.batch.len())?;

        for &[axis, partner] in &axes.batch {
            const NEED: &str = "batch axes must have equal extents";
            self.context.unify(&operand.shape()[axis], &outer[partner], NEED)?;
        }
        for (axis, size) in axes.window_in_operand(operand.rank()).zip(window) {
            self.fits(size, &operand.shape()[axis])?;
        }
        let mut shape = outer.to_vec();
        axes.window.iter().zip(window).for_each(|(&axis, size)| shape.insert(axis, size.clone()));
        Ok(shape)
    }

    pub(super) fn dynamic_slice(&mut self, sizes: &[DimExpr]) -> Result<ValueType> {
        self.extents(sizes)?;
        self.window_at_starts(sizes, 1)?;
        Ok(ValueType::new(self.operands[0].dtype(), sizes))
    }

    pub(super) fn dynamic_update_slice(&mut self) -> Result<ValueType> {
        self.at_least(2)?;
        self.dtype(1, self.operands[0].dtype())?;
        self.window_at_starts(self.operands[1].shape(), 2)?;
        Ok(self.operands[0].clone())
    }

    /// Checks a window of the first operand, whose starts are the operands from `first_start` on.
    fn window_at_starts(&mut self, sizes: &[DimExpr], first_start: usize) -> Result<()> {
        self.at_least(1)?;
        self.rank(0, sizes.len())?;
        self.count(first_start + sizes.len())?;
        for (axis, size) in sizes.iter().enumerate() {
            self.integer_scalar(first_start + axis)?;
            self.dtype(first_start + axis, self.operands[first_start].dtype())?;
            self.fits(size, &self.operands[0].shape()[axis])?;
        }
        Ok(())
    }

    fn fits(&mut self, window: &DimExpr, extent: &DimExpr) -> Result<()> {
        self.context.require(Guard::at_most(window, extent), "the window must fit in the operand")
    }
}
