//! Ops that fold or order the elements along axes.

use tenloom_kernels::{
    self as kernels, ArgFirst, Argsort, Cumulative, Fold, Function, IndexedAxis, Reduction,
};
use tenloom_ops::{CumulativeOp, Direction, Extreme, ReduceOp};
use tenloom_runtime::Result;
use tenloom_tensor::DType;

use super::Builder;
use crate::place::Place;

impl Builder {
    pub(super) fn reduce(
        &mut self,
        op: ReduceOp,
        x: &Place,
        axes: &[usize],
        dtype: DType,
    ) -> Option<Result<Place>> {
        let (fold, function) = match op {
            ReduceOp::Sum => (Fold::Sum, None),
            ReduceOp::SumOfSquares => (Fold::Sum, Some(Function::ABS_SQUARED)),
            ReduceOp::Product => (Fold::Product, None),
            ReduceOp::Max | ReduceOp::Any => (Fold::Max, None),
            ReduceOp::Min | ReduceOp::All => (Fold::Min, None),
            _ => return None,
        };
        Some(self.fold(fold, function, x, axes, dtype))
    }

    pub(super) fn fold(
        &mut self,
        fold: Fold,
        function: Option<Function>,
        x: &Place,
        axes: &[usize],
        dtype: DType,
    ) -> Result<Place> {
        let kept: Vec<_> =
            (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape()[axis]).collect();
        let output = self.scratch(dtype, &kept)?;
        self.step(&[x], &output, |inputs, output| match function {
            Some(function) => Reduction::of_function(fold, function, inputs, axes, output),
            None => Reduction::new(fold, &inputs[0], axes, output),
        })?;
        Ok(output)
    }

    pub(super) fn cumulative(
        &mut self,
        op: CumulativeOp,
        x: &Place,
        axis: usize,
    ) -> Option<Result<Place>> {
        let fold = match op {
            CumulativeOp::Sum => Fold::Sum,
            CumulativeOp::Product => Fold::Product,
            CumulativeOp::Max => Fold::Max,
            CumulativeOp::Min => Fold::Min,
            _ => return None,
        };
        Some(self.scratch(x.dtype, x.shape()).and_then(|output| {
            self.step(&[x], &output, |x, output| Cumulative::new(fold, &x[0], axis, output))
                .map(|()| output)
        }))
    }

    pub(super) fn arg_reduce(
        &mut self,
        extreme: Extreme,
        x: &Place,
        axis: usize,
        shape: &[usize],
    ) -> Result<Place> {
        let order = kernel_direction(if extreme == Extreme::Min {
            Direction::Ascending
        } else {
            Direction::Descending
        });
        let output = self.scratch(DType::I64, shape)?;
        self.step(&[x], &output, |x, output| ArgFirst::new(&x[0], axis, order, output))
            .map(|()| output)
    }

    pub(super) fn argsort(
        &mut self,
        keys: &[Place],
        axis: usize,
        direction: Direction,
    ) -> Result<Place> {
        let (output, keys) =
            (self.scratch(DType::I64, keys[0].shape())?, keys.iter().collect::<Vec<_>>());
        self.step(&keys, &output, |keys, output| {
            Argsort::new(keys, axis, kernel_direction(direction), output)
        })?;
        Ok(output)
    }

    pub(super) fn sort(
        &mut self,
        operands: &[Place],
        axis: usize,
        keys: usize,
        direction: Direction,
    ) -> Result<Vec<Place>> {
        let indices = self.argsort(&operands[..keys], axis, direction)?.pieces(DType::I64)?;
        let rule = |a| IndexedAxis {
            follows: (a != axis).then_some(a),
            component: (a == axis).then_some(0),
        };
        let rules: Vec<_> = (0..operands[0].rank()).map(rule).collect();
        operands.iter().map(|x| self.read_at(x, &rules, &indices)).collect()
    }
}

fn kernel_direction(direction: Direction) -> kernels::Direction {
    match direction {
        Direction::Ascending => kernels::Direction::Ascending,
        Direction::Descending => kernels::Direction::Descending,
    }
}
