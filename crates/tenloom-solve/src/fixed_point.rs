//! Iterating a function until its result stops changing.

use tenloom_array::{
    Array, Closure, Result, Tree, call_as, impl_tree, select, stop_gradient, while_loop,
};
use tenloom_linalg::lstsq;
use tenloom_ops::linalg::epsilon;

use crate::implicit::root;
use crate::linear::{Krylov, LinearSolver};
use crate::options::{Limits, USUAL};
use crate::space::Space;
use crate::vectors::{Map, constant, counter, over, with_newest, zero_rows};
use crate::{Options, Solution};

/// The `x` for which `function(x) = x`. An [`Options::history`] of a few steps switches on Anderson's acceleration.
///
/// The residual is `‖function(x) − x‖ / ‖function(x)‖`. The function need not be holomorphic.
#[track_caller]
pub fn fixed_point<T: Tree>(
    function: impl Fn(T) -> Result<T>,
    guess: T,
    options: Options,
) -> Result<Solution<T>> {
    call_as("fixed_point", || {
        let space = Space::real(&guess)?;
        let guess = space.pack(&guess)?;
        let found = of_vectors(&space.map(&function), &guess, &options)?;
        found.try_map(|x| space.unpack(&x))?.checked(
            "fixed_point",
            &options,
            options.limits(guess.dtype(), USUAL)?,
        )
    })
}

fn of_vectors(function: Map<'_>, guess: &Array, options: &Options) -> Result<Solution<Array>> {
    let (function, limits) =
        (Closure::new(function, guess)?, options.limits(guess.dtype(), USUAL)?);
    let found = iterate(
        &constant(&function)?,
        &stop_gradient(guess.clone())?,
        options.history.unwrap_or(0),
        limits,
    )?;
    let solver = LinearSolver::new("fixed_point", Krylov::Gmres, options, guess.dtype())?;
    found.try_map(|x| root(&|x| function.call(x.clone())?.subtract(x), &x, solver))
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
    history: usize,
    limits: Limits,
) -> Result<Solution<Array>> {
    // A fixed point at zero is reached when all digits of the guess are gone.
    let least = guess.norm(..)?.multiply(epsilon(guess.dtype()))?;
    let evaluate = |x: Array| {
        let image = function(x.clone())?;
        let change = image.subtract(x)?;
        let residual = over(&change.norm(..)?, &image.norm(..)?.maximum(&least)?)?;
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
    let (.., [best, residual, iterations]) = while_loop(goes_on, step, (point, history, best))?;
    Solution::new(best, iterations, residual, limits)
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
