//! Iterating a function until its result stops changing.

use tenloom_array::{
    Array, Closure, Result, Tree, call_as, impl_tree, select, stop_gradient, while_loop,
};
use tenloom_linalg::lstsq;

use crate::implicit::root;
use crate::linear::{Krylov, LinearSolver};
use crate::options::{Limits, USUAL};
use crate::space::Space;
use crate::vectors::{Map, constant, counter, over, with_newest, zero_rows};
use crate::{Options, Solution};

/// The `x` for which `function(x) = x`. An [`Options::history`] of a few steps switches on Anderson's acceleration.
///
/// The residual is `‖function(x) − x‖ / ‖function(x)‖`, so a fixed point at zero needs an [`Options::absolute_tolerance`].
/// The function need not be holomorphic.
#[track_caller]
pub fn fixed_point<T: Tree>(
    function: impl Fn(T) -> Result<T>,
    guess: T,
    options: Options,
) -> Result<Solution<T>> {
    call_as("fixed_point", || {
        let space = Space::real(&guess)?;
        let guess = space.pack(&guess)?;
        let limits = options.limits(guess.dtype(), USUAL)?;
        let (found, is_finite) = of_vectors(&space.map(&function), &guess, &options, limits)?;
        let found = found.try_map(|x| space.unpack(&x))?;
        let message = "fixed_point: no convergence; after {} iterations the function's result has a NaN or an infinity";
        found.require(&options, &is_finite, message, &[&found.iterations])?;
        found.checked("fixed_point", &options, limits)
    })
}

/// Also says whether the last image is finite.
fn of_vectors(
    function: Map<'_>,
    guess: &Array,
    options: &Options,
    limits: Limits,
) -> Result<(Solution<Array>, Array)> {
    let function = Closure::new(function, guess)?;
    let (found, is_finite) =
        iterate(&constant(&function)?, &stop_gradient(guess.clone())?, options, limits)?;
    let solver = LinearSolver::new("fixed_point", Krylov::Gmres, options, guess.dtype())?
        .at_root(limits.tolerance);
    Ok((
        found.try_map(|x| root(&|x| function.call(x.clone())?.subtract(x), &x, solver))?,
        is_finite,
    ))
}

/// A point at which the function has been called.
#[derive(Clone)]
struct Point {
    image: Array,
    /// The image less the point.
    change: Array,
    residual: Array,
}
impl_tree!(Point { image, change, residual });

/// The differences between successive points, oldest first. Each pair is scaled so that its `changes` has length 1.
struct History {
    images: Array,
    changes: Array,
}
impl_tree!(History { images, changes });

fn iterate(
    function: Map<'_>,
    guess: &Array,
    options: &Options,
    limits: Limits,
) -> Result<(Solution<Array>, Array)> {
    let history = options.history.unwrap_or(0);
    let least = options
        .absolute_tolerance
        .map_or(0.0, |absolute| absolute / limits.tolerance.max(f64::MIN_POSITIVE));
    let evaluate = |x: Array| {
        let image = function(x.clone())?;
        let change = image.subtract(x)?;
        let residual = over(&change.norm(..)?, &image.norm(..)?.maximum(least)?)?;
        Ok::<_, tenloom_array::Error>(Point { image, change, residual })
    };
    type State = (Point, Option<History>, [Array; 3]);
    let goes_on = |(point, _, [.., iterations]): &State| {
        point.residual.greater(limits.tolerance)?.bitwise_and(iterations.less(limits.iterations)?)
    };
    let step = |(point, history, [best, least_residual, iterations]): State| {
        let x = history
            .as_ref()
            .map_or_else(|| Ok(point.image.clone()), |history| history.extrapolate(&point))?;
        let next = evaluate(x.clone())?;
        let history = history.map(|history| history.with_step(&point, &next)).transpose()?;
        let is_better = next.residual.less(&least_residual)?;
        let best = [
            select(&is_better, x, best)?,
            select(&is_better, &next.residual, least_residual)?,
            iterations.add(1)?,
        ];
        Ok((next, history, best))
    };
    let (point, empty) = (evaluate(guess.clone())?, zero_rows(history, guess)?);
    let history = (history > 0).then(|| History { images: empty.clone(), changes: empty });
    let best = [guess.clone(), point.residual.clone(), counter(1)?];
    let (last, _, [best, residual, iterations]) =
        while_loop(goes_on, step, (point, history, best))?;
    Ok((Solution::new(best, iterations, residual, limits)?, last.image.isfinite()?.all(..)?))
}

impl History {
    /// The image of that mixture of the recent points whose change would be least, were the function affine.
    fn extrapolate(&self, point: &Point) -> Result<Array> {
        let overlaps = self.changes.matmul(&self.changes.transpose(..)?)?;
        let weights = lstsq(&overlaps, &self.changes.matmul(&point.change)?)?.solution;
        point.image.subtract(weights.matmul(&self.images)?)
    }

    fn with_step(self, from: &Point, to: &Point) -> Result<Self> {
        let change = to.change.subtract(&from.change)?;
        let length = change.norm(..)?;
        Ok(Self {
            images: with_newest(&self.images, &over(&to.image.subtract(&from.image)?, &length)?)?,
            changes: with_newest(&self.changes, &over(&change, &length)?)?,
        })
    }
}
