//! Variances and standard deviations, in two passes over the differences from the first element.
//!
//! Those differences are exact for elements that lie close together, whose mean would lose the digits of their spread.

use tenloom_ops::{Op, ReduceOp};

use super::statistics::widened;
use crate::composite::composite;
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::{Array, Ddof, ReducedAxes, Result, stop_gradient};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Variance,
    Deviation,
}

#[derive(Clone, PartialEq)]
pub(super) struct Dispersion {
    pub measure: Measure,
    pub axes: ReducedAxes,
    pub ddof: Ddof,
}

impl Dispersion {
    pub(super) fn of(self, x: &Array) -> Result<Array> {
        composite(self, [x], |own, [x]| widened(x, |x| own.formula(x)))
    }

    fn formula(&self, x: &Array) -> Result<Array> {
        let (axes, Ddof(ddof)) = (&self.axes, self.ddof);
        let (first, count) = (stop_gradient(first_element(x, axes)?)?, x.count_along(axes)?);
        let freedom = (&count - ddof).maximum(0);
        // Each pass takes its own differences, with opposite signs, so that no array of them is stored.
        match self.measure {
            Measure::Variance => {
                let offset = first.subtract(x)?.mean(axes.kept())?;
                let variance =
                    x.subtract(first)?.add(offset)?.reduce(ReduceOp::MeanOfSquares, axes)?;
                if ddof == 0 {
                    return Ok(variance);
                }
                variance.add(variance.divide(freedom)?.multiply(count.minimum(ddof))?)
            }
            // Differences of halves cannot overflow.
            Measure::Deviation => {
                let first = first.multiply(0.5)?;
                let offset = x.multiply(-0.5)?.add(&first)?.mean(axes.kept())?;
                let deviations = x.multiply(0.5)?.subtract(first)?.add(offset)?;
                let half = deviations.reduce(ReduceOp::RootMeanSquare, axes)?;
                if ddof == 0 {
                    return half.multiply(2);
                }
                half.multiply(half.full_like(4)?.multiply(count)?.divide(freedom)?.sqrt()?)
            }
        }
    }
}

/// The first element along the axes, which are kept. It is 0 if they are empty.
fn first_element(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    let mut sizes = x.dims();
    axes.resolve(x.rank())?.into_iter().for_each(|axis| sizes[axis] = sizes[axis].minimum(1));
    let (starts, steps) = (vec![0.into(); x.rank()], vec![1; x.rank()]);
    emit_sized(Op::Slice { starts, sizes: exprs(&sizes), steps }, &[x], &sizes)?.sum(axes.kept())
}
