//! Variances and standard deviations, by the corrected two-pass algorithm (Chan, Golub and LeVeque, 1983).

use std::cell::RefCell;
use std::rc::Rc;

use tenloom_ops::{Op, ReduceOp};
use tenloom_tensor::DType;

use super::statistics::widened;
use crate::dim::exprs;
use crate::dispatch::emit_sized;
use crate::thread_state::active_trace;
use crate::{Array, Ddof, Jit, ReducedAxes, Result, jit, select, stop_gradient};

const MOST_KEPT: usize = 16;

type Compiled = Jit<Array, Array, Box<dyn Fn(Array) -> Result<Array>>>;

thread_local! {
    /// Those that this thread has lately computed eagerly. Compiled, one needs no array of deviations.
    static COMPILED: RefCell<Vec<(Dispersion, Rc<Compiled>)>> = const { RefCell::new(Vec::new()) };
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
        match is_eager.then(|| COMPILED.try_with(|kept| self.compiled(&mut kept.borrow_mut())).ok())
        {
            Some(Some(compiled)) => compiled.call(x.clone()),
            _ => widened(x, |x| self.formula(x)),
        }
    }

    fn compiled(&self, kept: &mut Vec<(Self, Rc<Compiled>)>) -> Rc<Compiled> {
        if let Some((_, compiled)) = kept.iter().find(|(known, _)| known == self) {
            return compiled.clone();
        }
        let own = self.clone();
        let compiled: Rc<Compiled> =
            Rc::new(jit(Box::new(move |x| widened(&x, |x| own.formula(x)))));
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, (self.clone(), compiled.clone()));
        compiled
    }

    fn formula(&self, x: &Array) -> Result<Array> {
        let (axes, mean) = (&self.axes, centre(x, &self.axes)?);
        let (count, Ddof(ddof)) = (x.count_along(axes)?, self.ddof);
        let freedom = (&count - ddof).maximum(0);
        // What is left of the mean is its rounding error, which would count as spread.
        match self.measure {
            Measure::Variance => {
                let centred = x.subtract(mean)?;
                let (square, error) =
                    (centred.fold(ReduceOp::MeanOfSquares, axes)?, centred.mean(axes.clone())?);
                let excess = error.multiply(error.conj()?)?.real()?;
                let corrected = square.subtract(select(&square.isfinite()?, excess, 0)?)?;
                let variance = select(&corrected.less(0)?, 0, corrected)?;
                if ddof == 0 {
                    return Ok(variance);
                }
                variance.add(variance.divide(freedom)?.multiply(count.minimum(ddof))?)
            }
            Measure::Deviation => {
                // Halves cannot overflow when they are subtracted, and beside a large mean halving loses nothing.
                let size = stop_gradient(mean.clone())?.abs()?;
                let scale = select(&size.greater(1)?, 0.5, size.full_like(1)?)?;
                let centred = x.multiply(&scale)?.subtract(mean.multiply(&scale)?)?;
                let root = centred.fold(ReduceOp::RootMeanSquare, axes)?;
                let share =
                    centred.mean(axes.clone())?.divide(select(&root.equal(0)?, 1, &root)?)?;
                let rest = root.full_like(1)?.subtract(share.multiply(share.conj()?)?.real()?)?;
                let rest = select(&rest.less_equal(0)?, 0, rest)?;
                let factor = rest.multiply(count)?.divide(freedom)?.sqrt()?;
                root.multiply(factor.divide(scale.reshaped(&root.dims())?)?)
            }
        }
    }
}

/// The mean, with its axes kept. If it is the first element to rounding it is that element, so that equal elements
/// have no spread at all.
fn centre(x: &Array, axes: &ReducedAxes) -> Result<Array> {
    let (mean, mut sizes) = (x.mean(axes.kept())?, x.dims());
    axes.resolve(x.rank())?.into_iter().for_each(|axis| sizes[axis] = sizes[axis].minimum(1));
    let (starts, steps) = (vec![0.into(); x.rank()], vec![1; x.rank()]);
    let first = emit_sized(Op::Slice { starts, sizes: exprs(&sizes), steps }, &[x], &sizes)?;
    let [first, fixed] = stop_gradient([first.sum(axes.kept())?, mean.clone()])?;
    let epsilon = if x.dtype().real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let is_first = first.subtract(&fixed)?.abs()?.less(first.abs()?.multiply(16.0 * epsilon)?)?;
    mean.add(select(&is_first, first.subtract(fixed)?, 0)?)
}
