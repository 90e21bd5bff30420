//! Ops that fold or order the elements along axes.

use tenloom_kernels::schedule::{Formula, Function, IndexedAxis, Place, Statistic, Term, widened};
use tenloom_kernels::{self as kernels, Fold};
use tenloom_ops::{CumulativeOp, Direction, Extreme, Op, ReduceOp};
use tenloom_tensor::{DType, Kind};

use super::Builder;
use crate::{Outcome, unsupported};

/// Makes a reduction of a term, whose result has `dtype`, a formula's next output.
pub(super) fn fold_into(
    formula: &mut Formula,
    op: ReduceOp,
    mut term: Term,
    dtype: DType,
) -> Outcome<()> {
    let given = formula.dtype(term)?;
    let mut statistic = |statistic| Ok(formula.statistic(statistic, term, dtype)?);
    let fold = match op {
        ReduceOp::Mean => return statistic(Statistic::Mean),
        ReduceOp::MeanOfSquares => return statistic(Statistic::MeanOfSquares),
        ReduceOp::RootMeanSquare => return statistic(Statistic::RootMeanSquare),
        ReduceOp::Norm => return statistic(Statistic::Norm),
        ReduceOp::Sum if given == DType::Bool => Fold::Max,
        ReduceOp::Product if given == DType::Bool => Fold::Min,
        ReduceOp::Sum => Fold::Sum,
        ReduceOp::Product => Fold::Product,
        ReduceOp::Max | ReduceOp::Any => Fold::Max,
        ReduceOp::Min | ReduceOp::All => Fold::Min,
        ReduceOp::SumOfSquares => {
            term = match given.kind() {
                Kind::Complex => formula.apply(Function::ABS_SQUARED, &[term], dtype),
                _ => formula.apply(Function::MUL, &[term; 2], widened(given)),
            }?;
            Fold::Sum
        }
        op => return Err(unsupported(&Op::Reduce { op, axes: Vec::new() }).into()),
    };
    Ok(formula.fold(fold, term, dtype)?)
}

impl Builder {
    pub(super) fn reduce(
        &mut self,
        op: ReduceOp,
        x: &Place,
        axes: &[usize],
        dtype: DType,
    ) -> Outcome<Place> {
        let mut formula = Formula::default();
        let element = formula.input(x.dtype())?;
        fold_into(&mut formula, op, element, dtype)?;
        Ok(self.compute(formula, x.shape(), std::slice::from_ref(x), axes, &[None])?.swap_remove(0))
    }

    pub(super) fn running(
        &mut self,
        op: CumulativeOp,
        x: &Place,
        axis: usize,
    ) -> Option<Outcome<Place>> {
        let fold = match op {
            CumulativeOp::Sum => Fold::Sum,
            CumulativeOp::Product => Fold::Product,
            CumulativeOp::Max => Fold::Max,
            CumulativeOp::Min => Fold::Min,
            _ => return None,
        };
        let output = self.scratch(x.dtype(), x.shape());
        Some(
            output
                .and_then(|output| self.cumulative(fold, x, axis, &output).map(|()| output))
                .map_err(Into::into),
        )
    }

    pub(super) fn arg_reduce(
        &mut self,
        extreme: Extreme,
        x: &Place,
        axis: usize,
        shape: &[usize],
    ) -> Outcome<Place> {
        let order = kernel_direction(if extreme == Extreme::Min {
            Direction::Ascending
        } else {
            Direction::Descending
        });
        let output = self.scratch(DType::I64, shape)?;
        Ok(self.arg_first(x, axis, order, &output).map(|()| output)?)
    }

    pub(super) fn sorting_order(
        &mut self,
        keys: &[Place],
        axis: usize,
        direction: Direction,
    ) -> Outcome<Place> {
        let (output, keys) =
            (self.scratch(DType::I64, keys[0].shape())?, keys.iter().collect::<Vec<_>>());
        self.argsort(&keys, axis, kernel_direction(direction), &output)?;
        Ok(output)
    }

    pub(super) fn sort(
        &mut self,
        operands: &[Place],
        axis: usize,
        keys: usize,
        direction: Direction,
    ) -> Outcome<Vec<Place>> {
        let indices = self.sorting_order(&operands[..keys], axis, direction)?.pieces(DType::I64)?;
        let rule = |a| IndexedAxis {
            follows: (a != axis).then_some(a),
            component: (a == axis).then_some(0),
        };
        let rules: Vec<_> = (0..operands[0].rank()).map(rule).collect();
        operands.iter().map(|x| self.read_at(x, &rules, &indices)).collect()
    }
}

pub(super) fn kernel_direction(direction: Direction) -> kernels::schedule::Direction {
    match direction {
        Direction::Ascending => kernels::schedule::Direction::Ascending,
        Direction::Descending => kernels::schedule::Direction::Descending,
    }
}
