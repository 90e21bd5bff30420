//! When a solver stops, and how much it keeps.

use tenloom_array::Result;
use tenloom_ops::linalg::epsilon;
use tenloom_tensor::DType;

use crate::vectors::ensure;

/// The settings of any solver. Each reads those that concern it, and has its own defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    pub(crate) tolerance: Option<f64>,
    pub(crate) absolute_tolerance: Option<f64>,
    pub(crate) max_iterations: Option<usize>,
    pub(crate) basis_size: Option<usize>,
    pub(crate) history: Option<usize>,
    pub(crate) max_step: Option<f64>,
    pub(crate) unconverged: Unconverged,
}

/// What a solver does if it stops short of its tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unconverged {
    /// It fails, with an error that carries its best [`Solution`](crate::Solution).
    #[default]
    Fail,
    /// It gives that solution, whose `converged` is false.
    Return,
}

pub(crate) const MOST_ITERATIONS: usize = 10_000;

impl Options {
    /// The largest [residual](crate::Solution::residual) that counts as converged.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// An error that is small enough however small the solution is: that of an element in a step of
    /// [`odeint`](crate::odeint), or the length of a [fixed point](crate::fixed_point)'s last change.
    pub fn absolute_tolerance(self, tolerance: f64) -> Self {
        Self { absolute_tolerance: Some(tolerance), ..self }
    }

    /// The most [iterations](crate::Solution::iterations).
    pub fn max_iterations(self, count: usize) -> Self {
        Self { max_iterations: Some(count), ..self }
    }

    /// How many vectors a Krylov method keeps before it restarts.
    pub fn basis_size(self, count: usize) -> Self {
        Self { basis_size: Some(count), ..self }
    }

    /// How many earlier steps L-BFGS or Anderson's acceleration of a [fixed point](crate::fixed_point) remembers.
    pub fn history(self, count: usize) -> Self {
        Self { history: Some(count), ..self }
    }

    /// For [`odeint`](crate::odeint): the longest step, so that it cannot pass over a short pulse.
    pub fn max_step(self, length: f64) -> Self {
        Self { max_step: Some(length), ..self }
    }

    /// What to do if the tolerance is not reached.
    pub fn unconverged(self, unconverged: Unconverged) -> Self {
        Self { unconverged, ..self }
    }

    /// The default tolerance is this power of the dtype's precision.
    pub(crate) fn limits(&self, dtype: DType, power: f64) -> Result<Limits> {
        let tolerances = [self.tolerance, self.absolute_tolerance].into_iter().flatten();
        ensure(
            tolerances.into_iter().all(|x| x >= 0.0),
            "a tolerance must not be negative or NaN",
        )?;
        ensure(self.max_step.is_none_or(|step| step > 0.0), "the longest step must be positive")?;
        let sizes = [self.basis_size, self.history].into_iter().flatten();
        ensure(
            sizes.max() <= Some(1 << 15),
            "a basis or a history may have 32,768 vectors at most",
        )?;
        ensure(self.basis_size != Some(0), "a basis must have a vector")?;
        Ok(Limits {
            tolerance: self.tolerance.unwrap_or(epsilon(dtype).powf(power)),
            iterations: self.max_iterations.unwrap_or(MOST_ITERATIONS).min(i64::MAX as usize),
        })
    }
}

/// The power of the precision that is the usual tolerance: 1.6e-10 for `f64`, and 4.7e-5 for `f32`.
pub(crate) const USUAL: f64 = 0.625;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub tolerance: f64,
    pub iterations: usize,
}
