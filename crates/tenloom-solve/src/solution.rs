//! What every solver gives.

use tenloom_array::{Array, Error, Result, Tree, check_with, impl_tree, stop_gradient};

use crate::options::Limits;
use crate::{Options, Unconverged};

/// A solver's result, with how it got there. All but the result have rank 0, and no derivative.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<T> {
    /// What was solved for.
    pub result: T,
    /// As `i64`: the times that a Krylov method or a fixed point has called its function, or the steps of any other solver.
    pub iterations: Array,
    /// How far the result is from exact, by the measure that its solver names.
    pub residual: Array,
    /// A `bool`, which only [`Unconverged::Return`] lets be false.
    pub converged: Array,
}
impl_tree!(Solution<T: Tree> { result, iterations, residual, converged });

impl<T: Tree> Solution<T> {
    /// The best solution of a solver that did not converge, from its error.
    ///
    /// ```
    /// use tenloom_array::Array;
    /// use tenloom_solve::{Options, Solution, fixed_point};
    ///
    /// let options = Options::default().max_iterations(20);
    /// let error = fixed_point(|x: Array| x.cos(), Array::scalar(1.0)?, options).unwrap_err();
    /// let best = Solution::<Array>::of_error(&error).unwrap();
    /// assert!((best.result.item::<f64>()? - 0.739).abs() < 1e-3);
    /// # Ok::<(), tenloom_array::Error>(())
    /// ```
    pub fn of_error(error: &Error) -> Option<Self> {
        error.attached()
    }

    /// One that has converged if its residual is within the tolerance.
    pub(crate) fn new(
        result: T,
        iterations: Array,
        residual: Array,
        limits: Limits,
    ) -> Result<Self> {
        let residual = stop_gradient(residual)?;
        Ok(Self { result, iterations, converged: residual.less_equal(limits.tolerance)?, residual })
    }

    pub(crate) fn try_map<U>(self, function: impl FnOnce(T) -> Result<U>) -> Result<Solution<U>> {
        let Self { result, iterations, residual, converged } = self;
        Ok(Solution { result: function(result)?, iterations, residual, converged })
    }

    /// Fails unless it has converged, or the options allow that.
    pub(crate) fn checked(self, solver: &str, options: &Options, limits: Limits) -> Result<Self> {
        let message = format!(
            "{solver}: no convergence after {{}} iterations; the residual is {{}} and the tolerance {:.1e}",
            limits.tolerance
        );
        self.require(options, &self.converged, &message, &[&self.iterations, &self.residual])
            .map(|()| self)
    }

    /// As [`Self::checked`], for one cause of not converging.
    pub(crate) fn require(
        &self,
        options: &Options,
        holds: &Array,
        message: &str,
        shown: &[&Array],
    ) -> Result<()> {
        match options.unconverged {
            Unconverged::Fail => check_with(holds, message, shown, self),
            Unconverged::Return => Ok(()),
        }
    }
}
