//! Rules of the ops that compute with elements.

use tenloom_einsum::Equation;
use tenloom_tensor::{DType, Kind, Scalar};

use super::{Result, Rule, distinct_axes, need, other_extents};
use crate::{
    BinaryOp, DimExpr, DotAxes, EinsumDerivative, Guard, Problem, ReduceOp, UnaryOp, ValueType,
    ValueTypes, Window,
};

impl Rule<'_> {
    pub(super) fn constant(&self, dtype: DType, value: Scalar) -> Result<ValueType> {
        self.count(0)?;
        need(value.cast(self.accepted(dtype)?) == value, "the dtype must hold the value exactly")?;
        Ok(ValueType::scalar(dtype))
    }

    pub(super) fn iota(&mut self, dtype: DType, length: &DimExpr) -> Result<ValueType> {
        self.count(0)?;
        self.extents(std::slice::from_ref(length))?;
        Ok(ValueType::new(self.accepted(dtype)?, [length]))
    }

    /// `N` operands of one shape: some masks, and then values of one dtype.
    pub(super) fn elementwise<const N: usize>(&mut self, masks: usize) -> Result<ValueType> {
        self.count(N)?;
        (0..masks).try_for_each(|operand| self.dtype(operand, DType::Bool))?;
        self.common_shape(self.common_dtype(masks)?, None)
    }

    pub(super) fn unary(&self, op: UnaryOp) -> Result<ValueType> {
        let x = self.single()?;
        Ok(x.with_dtype(match op {
            UnaryOp::Abs | UnaryOp::Real | UnaryOp::Imag => x.dtype().real(),
            UnaryOp::IsFinite => DType::Bool,
            _ => x.dtype(),
        }))
    }

    pub(super) fn binary(&mut self, op: BinaryOp) -> Result<ValueType> {
        let result = self.elementwise::<2>(0)?;
        let complex = DType::from_kind(Kind::Complex, 2 * result.dtype().size());
        Ok(match complex {
            Some(complex) if op == BinaryOp::Complex => result.with_dtype(complex),
            _ => result,
        })
    }

    pub(super) fn bitcast(&mut self, dtype: DType) -> Result<ValueType> {
        let x = self.single()?;
        let (from, to) = (x.dtype().size(), self.accepted(dtype)?.size());
        let divides = from.max(to).is_multiple_of(from.min(to));
        need(divides, "one dtype's size must be a multiple of the other's")?;
        if from >= to {
            let pieces = (from > to).then(|| DimExpr::from(from / to));
            return Ok(ValueType::new(dtype, x.shape().iter().cloned().chain(pieces)));
        }
        const WHOLE: &str = "the last axis must hold the pieces of one wider element";
        let (pieces, outer) = x.shape().split_last().ok_or(Problem::Invalid(WHOLE))?;
        self.context.require(Guard::equal(pieces, to / from), WHOLE)?;
        Ok(ValueType::new(dtype, outer))
    }

    pub(super) fn reduce(&self, op: ReduceOp, axes: &[usize]) -> Result<ValueType> {
        use ReduceOp::{MeanOfSquares, Norm, RootMeanSquare, SumOfSquares};
        let x = self.keeping_type(axes)?;
        let is_real = matches!(op, SumOfSquares | MeanOfSquares | RootMeanSquare | Norm);
        let dtype = if is_real { x.dtype().real() } else { x.dtype() };
        Ok(ValueType::new(dtype, other_extents(&x, axes)))
    }

    pub(super) fn arg_reduce(&mut self, axis: usize) -> Result<ValueType> {
        let x = self.keeping_type(&[axis])?;
        self.context.require(Guard::at_least(&x.shape()[axis], 1), "the axis must not be empty")?;
        Ok(ValueType::new(DType::I64, other_extents(&x, &[axis])))
    }

    pub(super) fn sort(&mut self, axis: usize, keys: usize) -> Result<ValueTypes> {
        need(keys > 0, "there must be at least one key")?;
        self.at_least(keys)?;
        self.operands[..keys].iter().try_for_each(|key| self.accepted(key.dtype()).map(drop))?;
        let common = self.common_shape(DType::I64, None)?;
        distinct_axes(&[axis], common.rank())?;
        Ok(self.operands.iter().map(|operand| common.with_dtype(operand.dtype())).collect())
    }

    pub(super) fn dot_general(&mut self, axes: &DotAxes) -> Result<ValueType> {
        let [left, right] = self.exactly()?;
        let dtype = self.common_dtype(0)?;
        let pairs = || axes.batch.iter().chain(&axes.contracted);
        let [in_left, in_right] =
            [0, 1].map(|side| pairs().map(|pair| pair[side]).collect::<Vec<_>>());
        distinct_axes(&in_left, left.rank())?;
        distinct_axes(&in_right, right.rank())?;
        const NEED: &str = "paired axes must have equal extents";
        let unify =
            |&[l, r]: &[usize; 2]| self.context.unify(&left.shape()[l], &right.shape()[r], NEED);
        let paired = pairs().map(unify).collect::<Result<Vec<_>>>()?;
        let free = other_extents(left, &in_left).chain(other_extents(right, &in_right));
        Ok(ValueType::new(dtype, paired[..axes.batch.len()].iter().chain(free)))
    }

    pub(super) fn convolution(&mut self, windows: &[Window]) -> Result<ValueType> {
        let [image, kernel] = self.exactly()?.map(ValueType::shape);
        let dtype = self.common_dtype(0)?;
        (0..2).try_for_each(|operand| self.rank(operand, 3 + windows.len()))?;
        let mut steps = windows.iter().flat_map(|it| [it.stride, it.dilation, it.image_dilation]);
        let are_valid = steps.all(|step| step > 0 && i64::try_from(step).is_ok());
        need(are_valid, "a stride or a dilation must be positive, and fit an i64")?;
        let counts = Vec::from_iter(windows.iter().map(|window| window.count.clone()));
        self.extents(&counts)?;
        let groups = self.context.unify(&image[1], &kernel[0], "the groups must be as many")?;
        self.context.unify(&image[2], &kernel[2], "the kernel must take the image's channels")?;
        Ok(ValueType::new(dtype, [&image[0], &groups, &kernel[1]].into_iter().chain(&counts)))
    }

    pub(super) fn einsum(&mut self, equation: &Equation) -> Result<ValueType> {
        let sizes =
            self.label_sizes(&Vec::from_iter(equation.inputs().iter().map(Vec::as_slice)))?;
        let shape = equation.output().iter().map(|&label| &sizes[label]);
        Ok(ValueType::new(self.common_dtype(0)?, shape))
    }

    pub(super) fn einsum_derivative(&mut self, op: &EinsumDerivative) -> Result<ValueTypes> {
        let are_slots = |slots: &Vec<usize>| {
            slots.is_sorted_by(|a, b| a < b)
                && slots.last().is_some_and(|&last| last <= op.output_slot())
        };
        let are_valid = op.directions.iter().chain([&op.wanted]).all(are_slots);
        need(are_valid, "each list of slots must ascend, and have some of the equation's")?;
        let is_low_enough = op.directions.len() <= EinsumDerivative::MOST_DIRECTIONS;
        need(is_low_enough, "the order of the derivative is too high")?;
        let sizes =
            self.label_sizes(&Vec::from_iter(op.operand_slots().map(|slot| op.labels(slot))))?;
        let dtype = self.common_dtype(0)?;
        let like = |&slot: &usize| {
            ValueType::new(dtype, op.labels(slot).iter().map(|&label| &sizes[label]))
        };
        Ok(op.wanted.iter().map(like).collect())
    }

    /// The size of each label, given those of each operand. They are numbered by first appearance.
    fn label_sizes(&mut self, terms: &[&[usize]]) -> Result<Vec<DimExpr>> {
        const NEED: &str = "the axes of a label must have equal extents";
        self.count(terms.len())?;
        let mut sizes: Vec<DimExpr> = Vec::new();
        for (operand, labels) in terms.iter().enumerate() {
            self.rank(operand, labels.len())?;
            for (&label, extent) in labels.iter().zip(self.operands[operand].shape()) {
                match sizes.get_mut(label) {
                    Some(size) => *size = self.context.unify(size, extent, NEED)?,
                    None => sizes.push(extent.clone()),
                }
            }
        }
        Ok(sizes)
    }
}
