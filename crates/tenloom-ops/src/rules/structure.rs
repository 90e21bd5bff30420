//! Rules of the ops that move elements to positions known from shapes.

use super::{Result, Rule, distinct_axes, need, other_extents};
use crate::{DimExpr, Guard, Problem, ValueType, ValueTypes};

impl Rule<'_> {
    pub(super) fn transpose(&self, axes: &[usize]) -> Result<ValueType> {
        let x = self.keeping_type(axes)?;
        self.rank(0, axes.len())?;
        Ok(ValueType::new(x.dtype(), axes.iter().map(|&axis| &x.shape()[axis])))
    }

    pub(super) fn reshape(&mut self, shape: &[DimExpr]) -> Result<ValueType> {
        let x = self.single()?;
        self.extents(shape)?;
        let result = ValueType::new(x.dtype(), shape);
        let same_count = Guard::equal(x.element_count(), result.element_count());
        self.context.require(same_count, "the number of elements must stay the same")?;
        Ok(result)
    }

    pub(super) fn broadcast(&mut self, shape: &[DimExpr], axes: &[usize]) -> Result<ValueType> {
        let x = self.single()?;
        self.rank(0, axes.len())?;
        distinct_axes(axes, shape.len())?;
        self.extents(shape)?;
        for (extent, &axis) in x.shape().iter().zip(axes) {
            self.context.unify(extent, &shape[axis], "an axis must keep its extent")?;
        }
        Ok(ValueType::new(x.dtype(), shape))
    }

    pub(super) fn slice(
        &mut self,
        starts: &[DimExpr],
        sizes: &[DimExpr],
        steps: &[usize],
    ) -> Result<ValueType> {
        let x = self.single()?;
        [starts.len(), sizes.len(), steps.len()].iter().try_for_each(|&len| self.rank(0, len))?;
        need(!steps.contains(&0), "a step must not be zero")?;
        self.extents(starts)?;
        self.extents(sizes)?;
        for (axis, extent) in x.shape().iter().enumerate() {
            let end = &starts[axis] + (&sizes[axis] - 1) * steps[axis] + 1;
            self.context
                .require(Guard::at_most(end, extent), "the slice must end within the axis")?;
        }
        Ok(ValueType::new(x.dtype(), sizes))
    }

    pub(super) fn pad(
        &mut self,
        low: &[DimExpr],
        high: &[DimExpr],
        interior: &[usize],
    ) -> Result<ValueType> {
        let [x, _] = self.exactly()?;
        self.common_dtype(0)?;
        self.rank(1, 0)?;
        [low.len(), high.len(), interior.len()].iter().try_for_each(|&len| self.rank(0, len))?;
        let result = x.map_extents(|a, extent| {
            &low[a] + extent + (extent - 1).maximum(0) * interior[a] + &high[a]
        });
        self.extents(result.shape()).map(|()| result)
    }

    pub(super) fn concatenate(&mut self, axis: usize) -> Result<ValueType> {
        let common = self.common_shape(self.common_dtype(0)?, Some(axis))?;
        distinct_axes(&[axis], common.rank())?;
        let total: DimExpr = self.operands.iter().map(|operand| &operand.shape()[axis]).sum();
        Ok(with_extent(&common, axis, &total))
    }

    pub(super) fn diagonal(&self, axes: &[usize; 2]) -> Result<ValueType> {
        let x = self.keeping_type(axes)?;
        let length = x.shape()[axes[0]].minimum(&x.shape()[axes[1]]);
        Ok(ValueType::new(x.dtype(), other_extents(&x, axes).chain([&length])))
    }

    pub(super) fn embed_diagonal(&self) -> Result<ValueType> {
        let x = self.single()?;
        let length = x.shape().last().ok_or(Problem::Invalid("the operand must have an axis"))?;
        Ok(ValueType::new(x.dtype(), x.shape().iter().chain([length])))
    }

    pub(super) fn triangle(&self) -> Result<ValueType> {
        let x = self.single()?;
        need(x.rank() >= 2, "the operand must have at least two axes").map(|()| x.clone())
    }

    pub(super) fn truncate(&mut self, axes: &[usize]) -> Result<ValueTypes> {
        self.count(axes.len() + 1)?;
        self.integer_scalar(axes.len())?;
        let cuts = || self.operands.iter().zip(axes);
        cuts().try_for_each(|(x, &axis)| distinct_axes(&[axis], x.rank()))?;
        let bound = cuts().map(|(x, &axis)| x.shape()[axis].clone()).reduce(|x, y| x.minimum(y));
        need(bound.is_some(), "there must be an axis to cut")?;
        let length = self.context.fresh_extent(bound);
        Ok(cuts().map(|(x, &axis)| with_extent(x, axis, &length)).collect())
    }

    pub(super) fn pad_to(&mut self, axis: usize, length: &DimExpr) -> Result<ValueType> {
        let x = self.keeping_type(&[axis])?;
        let fits = Guard::at_most(&x.shape()[axis], length);
        self.context.require(fits, "the axis must not be longer already")?;
        Ok(with_extent(&x, axis, length))
    }
}

fn with_extent(x: &ValueType, axis: usize, extent: &DimExpr) -> ValueType {
    x.map_extents(|a, old| if a == axis { extent } else { old }.clone())
}
