//! Adam (Kingma and Ba, 2015).

use tenloom_array::{Array, Result, Tree, call_as, impl_tree};

use crate::tree::{map, zeros_like, zip_with};
use crate::vectors::{counter, ensure};

/// A descent that scales each element's step by its recent gradients. Those may be noisy.
///
/// ```
/// use tenloom_array::{Array, grad, jit};
/// use tenloom_solve::{Adam, AdamState};
///
/// let adam = Adam::new(0.1);
/// let step = jit(|state: AdamState<Array>| {
///     let gradient = grad(|x: Array| (x - 3.0).pow(2))(state.point.clone())?;
///     adam.step(state, &gradient)
/// });
/// let last = (0..300).try_fold(adam.start(Array::scalar(0.0)?)?, |state, _| step.call(state))?;
/// assert!((last.point.item::<f64>()? - 3.0).abs() < 1e-5);
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    rate: f64,
    decays: [f64; 2],
    epsilon: f64,
}

/// A point, with what [`Adam`] remembers of the gradients on the way to it.
#[derive(Clone, Debug)]
pub struct AdamState<T> {
    #[allow(missing_docs)]
    pub point: T,
    mean: T,
    /// Of the squared moduli.
    mean_square: T,
    steps: Array,
}
impl_tree!(AdamState<T: Tree> { point, mean, mean_square, steps });

impl Adam {
    /// No element moves by much more than the `rate` in a step.
    pub fn new(rate: f64) -> Self {
        Self { rate, decays: [0.9, 0.999], epsilon: 1e-8 }
    }

    /// The share that each step keeps of the mean gradient and of its mean square: 0.9 and 0.999 by default.
    pub fn decays(self, of_mean: f64, of_square: f64) -> Self {
        Self { decays: [of_mean, of_square], ..self }
    }

    /// What is added to the root of the mean square: 1e-8 by default.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// The state before the first step.
    #[track_caller]
    pub fn start<T: Tree>(&self, point: T) -> Result<AdamState<T>> {
        call_as("start", || {
            Ok(AdamState {
                mean: zeros_like(&point)?,
                mean_square: zeros_like(&point)?,
                point,
                steps: counter(0)?,
            })
        })
    }

    /// Moves against the gradient at the state's point. Arrays that are not float or complex stay as they are.
    #[track_caller]
    pub fn step<T: Tree>(&self, state: AdamState<T>, gradient: &T) -> Result<AdamState<T>> {
        call_as("step", || {
            let is_valid = self.rate > 0.0
                && self.epsilon >= 0.0
                && self.decays.iter().all(|decay| (0.0..1.0).contains(decay));
            ensure(
                is_valid,
                "Adam's rate must be positive, its epsilon not negative, and its decays from 0 to below 1",
            )?;
            let combine = |x: &T, y: &T, function: &dyn Fn(&Array, &Array) -> Result<Array>| {
                zip_with(x, y, |x, y| {
                    if x.dtype().is_inexact() {
                        function(x, y)?.astype(x.dtype())
                    } else {
                        Ok(x.clone())
                    }
                })
            };
            let blend = |mean: &T, new: &T, decay: f64| {
                combine(mean, new, &|mean, new| {
                    mean.multiply(decay)?.add(new.multiply(1.0 - decay)?)
                })
            };
            let (steps, squares) = (state.steps.add(1)?, map(gradient, |x| x.multiply(x.conj()?))?);
            let (mean, mean_square) = (
                blend(&state.mean, gradient, self.decays[0])?,
                blend(&state.mean_square, &squares, self.decays[1])?,
            );
            // The means start at zero, and have gathered only this share of their weight.
            let [first, second] =
                self.decays.map(|decay| Array::scalar(decay)?.pow(&steps)?.negative()?.add(1));
            let (first, second) = (first?, second?);
            let change = combine(&mean, &mean_square, &|mean, square| {
                let [first, second] =
                    [&first, &second].map(|share| share.astype(mean.dtype().real()));
                mean.divide(first?)?
                    .divide(square.real()?.divide(second?)?.sqrt()?.add(self.epsilon)?)
            })?;
            let point = combine(&state.point, &change, &|x, change| {
                x.subtract(change.multiply(self.rate)?)
            })?;
            Ok(AdamState { point, mean, mean_square, steps })
        })
    }
}
