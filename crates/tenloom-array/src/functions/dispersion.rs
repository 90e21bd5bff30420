//! Variances and standard deviations, in two passes over the differences from the first element.
//!
//! Those differences are exact for elements that lie close together, whose mean would lose the digits of their spread.

use std::rc::Rc;

use tenloom_ops::{Op, ReduceOp};
use tenloom_runtime::Recent;

use super::statistics::widened;
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::thread_state::active_trace;
use crate::{Array, Ddof, Jit, ReducedAxes, Result, jit, stop_gradient};

type Compiled = Jit<Array, Array, Box<dyn Fn(Array) -> Result<Array>>>;
type Kept = Recent<Rc<(Dispersion, Compiled)>, 16>;

thread_local! {
    /// The dispersions that this thread has lately computed eagerly. Compiled, they need no array of deviations.
    static COMPILED: Kept = Kept::default();
}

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
        let is_eager = x.plain().is_some() && active_trace().is_none();
        self.axes.resolve(x.rank())?;
        // While the thread exits there is no list.
        match is_eager.then(|| COMPILED.try_with(|kept| self.compiled(kept))) {
            Some(Ok(compiled)) => compiled?.1.call(x.clone()),
            _ => widened(x, |x| self.formula(x)),
        }
    }

    fn compiled(&self, kept: &Kept) -> Result<Rc<(Self, Compiled)>> {
        let compile = || {
            let own = self.clone();
            let compiled: Compiled = jit(Box::new(move |x| widened(&x, |x| own.formula(x))));
            Ok(Rc::new((self.clone(), compiled)))
        };
        kept.find_or_make(|known| known.0 == *self, compile)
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
