//! Comparing derivatives with finite differences.

use tenloom_ops::Mode;
use tenloom_tensor::DType;

use super::pullback::Linearized;
use super::push_forward;
use crate::error::ensure;
use crate::staging::{Function, flat};
use crate::thread_state::call;
use crate::{Array, ErrorKind, Flattened, Result, Tree, select};

/// What [`check_gradients_with`] checks. By default that is both modes to second order.
#[derive(Clone, Debug)]
pub struct GradientCheckOptions {
    order: usize,
    modes: Vec<Mode>,
    step: Option<f64>,
    tolerance: Option<f64>,
}

impl Default for GradientCheckOptions {
    fn default() -> Self {
        Self { order: 2, modes: vec![Mode::Forward, Mode::Reverse], step: None, tolerance: None }
    }
}

impl GradientCheckOptions {
    /// The highest order of derivative. Every nesting of the modes is checked.
    pub fn order(self, order: usize) -> Self {
        Self { order, ..self }
    }

    /// Leaves the other mode out.
    pub fn only(self, mode: Mode) -> Self {
        Self { modes: vec![mode], ..self }
    }

    /// The step of the differences, relative to the size of each argument's elements. By default it is the cube
    /// root of the precision.
    pub fn step(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// The relative error that is allowed beyond the differences' own. By default it is the precision to the
    /// power 0.4: 5e-7 in `f64`, and 2e-3 in `f32`.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }
}

/// Fails unless a function's derivatives at a point agree with central differences along seeded random
/// directions, in both modes and to second order. The function must be smooth there.
///
/// ```
/// use tenloom_array::{Array, check_gradients, custom_jvp};
///
/// let x = Array::linspace(0.5, 2.0, 4)?;
/// check_gradients(custom_jvp(|x: Array| x.exp(), |_, y, t| Ok(y * t)), x.clone())?;
/// assert!(check_gradients(custom_jvp(|x: Array| x.exp(), |x, _, t| Ok(x * t)), x).is_err());
/// # Ok::<(), tenloom_array::Error>(())
/// ```
#[track_caller]
pub fn check_gradients<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    at: In,
) -> Result<()> {
    check_gradients_with(function, at, GradientCheckOptions::default())
}

/// [`check_gradients`] with a chosen order, mode, step or tolerance.
#[track_caller]
pub fn check_gradients_with<In: Tree, Out: Tree>(
    function: impl Fn(In) -> Result<Out>,
    at: In,
    options: GradientCheckOptions,
) -> Result<()> {
    let x = Flattened::of(&at);
    call("check_gradients", || {
        ensure(options.order > 0, "the order must be 1 at least")?;
        ensure(options.step.is_none_or(|step| step > 0.0), "the step must be positive")?;
        options.check(&flat(&function, &x), &x.arrays, &[], 0.0)
    })
}

/// A derivative by differences, and the error that is allowed beside it.
struct Estimate {
    derivative: Array,
    allowed: f64,
}

impl GradientCheckOptions {
    /// `function` is the user's, differentiated in the `inner` modes. `floor` is the size of the lower orders'
    /// results, whose rounding errors its own may have.
    fn check(&self, function: Function<'_>, x: &[Array], inner: &[Mode], floor: f64) -> Result<()> {
        let (y, seed) = (function(x.into())?.arrays, 2000 * inner.len());
        let tangents = x.iter().zip(seed..).map(|(x, seed)| random_like(x, seed, typical_size(x)?));
        let cotangents = y.iter().zip(seed + 1000..).map(|(y, seed)| random_like(y, seed, 1.0));
        let tangents = tangents.collect::<Result<Vec<_>>>()?;
        let cotangents = cotangents.collect::<Result<Vec<_>>>()?;
        let estimates = self.differences(function, [x, &tangents, &y], floor)?;
        let floor =
            y.iter().try_fold(floor, |floor, y| finite_norm(y).map(|size| size.max(floor)))?;
        for &mode in &self.modes {
            let modes = [&[mode], inner].concat();
            let agree = |gap: f64, allowed: f64, size: f64| {
                let wrong = ErrorKind::WrongDerivative { modes: modes.clone(), gap, allowed, size };
                if gap <= allowed { Ok(()) } else { Err(wrong) }
            };
            let derivative = |arrays: Vec<Array>| {
                let (x, vectors) = arrays.split_at(x.len());
                Ok(Flattened::of(&match mode {
                    Mode::Forward => push_forward(function, x, vectors)?.1,
                    Mode::Reverse => Linearized::new(function, x)?.pull_back(vectors)?,
                }))
            };
            let point = [x, if mode == Mode::Forward { &tangents } else { &cotangents }].concat();
            let found = derivative(point.clone())?.arrays;
            if mode == Mode::Forward {
                for (found, Estimate { derivative, allowed }) in found.iter().zip(&estimates) {
                    let gap = norm(&precise(found)?.subtract(derivative)?)?;
                    agree(gap, *allowed, norm(derivative)?)?;
                }
            } else {
                let (mut expected, mut allowed) = (0.0, 0.0);
                for (cotangent, estimate) in cotangents.iter().zip(&estimates) {
                    expected += inner_product(cotangent, &estimate.derivative)?;
                    // Along a random direction, an error shows with about its own length, however many elements it has.
                    allowed += norm(cotangent)?.min(5.0) * estimate.allowed;
                }
                let products = found.iter().zip(&tangents).map(|(x, y)| inner_product(x, y));
                let found = products.sum::<Result<f64>>()?;
                agree((found - expected).abs(), allowed, expected.abs())?;
            }
            if modes.len() < self.order {
                self.check(&derivative, &point, &modes, floor)?;
            }
        }
        Ok(())
    }

    /// Central differences of two step sizes cancel their leading error, and show how large it is.
    fn differences(
        &self,
        function: Function<'_>,
        [x, tangents, y]: [&[Array]; 3],
        floor: f64,
    ) -> Result<Vec<Estimate>> {
        let precision =
            x.iter().chain(y).map(|array| epsilon(array.dtype())).fold(f64::EPSILON, f64::max);
        let step = self.step.unwrap_or(precision.cbrt());
        let tolerance = self.tolerance.unwrap_or(precision.powf(0.4));
        let at = |distance: f64| {
            let moved = |(x, tangent): (&Array, &Array)| match x.dtype().is_inexact() {
                true => x.add(tangent.multiply(distance)?),
                false => Ok(x.clone()),
            };
            let results = function(x.iter().zip(tangents).map(moved).collect::<Result<_>>()?)?;
            results.arrays.iter().map(precise).collect::<Result<Vec<_>>>()
        };
        let quotients = |step: f64| {
            // An infinity that stays, such as a mask's, has no derivative.
            let quotient = |(above, below): (&Array, Array)| {
                select(&above.equal(&below)?, 0.0, above.subtract(&below)?)?.divide(2.0 * step)
            };
            at(step)?.iter().zip(at(-step)?).map(quotient).collect::<Result<Vec<_>>>()
        };
        let estimate = |((near, far), y): ((Array, Array), &Array)| {
            let change = near.subtract(far)?;
            let why =
                "the function is not finite within two steps of the point; give a smaller `step`";
            ensure(norm(&change)?.is_finite(), why)?;
            let derivative = near.add(change.divide(3)?)?;
            let rounding = 8.0 * precision * finite_norm(y)?.max(floor) / step;
            let allowed = tolerance * norm(&derivative)? + norm(&change)? + rounding;
            Ok(Estimate { derivative, allowed })
        };
        quotients(step)?.into_iter().zip(quotients(2.0 * step)?).zip(y).map(estimate).collect()
    }
}

fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::BF16 => 2_f64.powi(-7),
        DType::F16 => 2_f64.powi(-10),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// Converts to complex numbers of full precision. Integers and booleans count as zeros.
fn precise(x: &Array) -> Result<Array> {
    if x.dtype().is_inexact() { x.clone() } else { Array::zeros(x.dims())? }
        .astype(DType::Complex64)
}

fn norm(x: &Array) -> Result<f64> {
    precise(x)?.norm(..)?.item()
}

fn finite_norm(x: &Array) -> Result<f64> {
    let sizes = precise(x)?.abs()?;
    norm(&select(&sizes.isfinite()?, &sizes, 0.0)?)
}

fn inner_product(x: &Array, y: &Array) -> Result<f64> {
    precise(x)?.conj()?.multiply(precise(y)?)?.sum(..)?.real()?.item()
}

/// The root mean square of the elements, or 1 if that says nothing.
fn typical_size(x: &Array) -> Result<f64> {
    let size = norm(x)? / (x.size().value()? as f64).sqrt();
    Ok(if size.is_normal() { size } else { 1.0 })
}

fn random_like(x: &Array, seed: usize, size: f64) -> Result<Array> {
    if !x.dtype().is_inexact() {
        return Ok(x.clone());
    }
    Array::normal(x.dims(), x.dtype(), seed as u64)?.multiply(size)
}
