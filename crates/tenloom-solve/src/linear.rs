//! Linear systems whose matrix is a function.

mod cycles;

use std::fmt;

use tenloom_array::{
    Array, Closure, Result, Tree, call_as, check, select, stop_gradient, vjp, while_loop,
};
use tenloom_tensor::DType;

use crate::implicit::root;
use crate::options::{Limits, MOST_ITERATIONS, USUAL};
use crate::space::Space;
use crate::vectors::{Map, add_scaled, constant, counter, over};
use crate::{Options, Solution};

/// What may speed up [`cg_with`] and [`gmres_with`]. Neither changes the solution or its derivatives.
pub struct Hints<'a, T> {
    guess: Option<T>,
    preconditioner: Option<&'a dyn Fn(T) -> Result<T>>,
}

impl<'a, T> Hints<'a, T> {
    /// Starts from here, and not from zero.
    pub fn guess(self, guess: T) -> Self {
        Self { guess: Some(guess), ..self }
    }

    /// A linear function that is near the operator's inverse. For [`cg_with`] it must be Hermitian and positive definite.
    pub fn preconditioner(self, function: &'a dyn Fn(T) -> Result<T>) -> Self {
        Self { preconditioner: Some(function), ..self }
    }
}

impl<T> Default for Hints<'_, T> {
    fn default() -> Self {
        Self { guess: None, preconditioner: None }
    }
}

impl<T> fmt::Debug for Hints<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hints").finish_non_exhaustive()
    }
}

/// Solves `operator(x) = b` by conjugate gradients. The operator must be Hermitian and definite.
///
/// The residual is `‖b − operator(x)‖ / ‖b‖`, computed afresh from the result.
#[track_caller]
pub fn cg<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    b: T,
    options: Options,
) -> Result<Solution<T>> {
    cg_with(operator, b, Hints::default(), options)
}

/// As [`cg`], with a guess or a preconditioner.
#[track_caller]
pub fn cg_with<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    b: T,
    hints: Hints<'_, T>,
    options: Options,
) -> Result<Solution<T>> {
    call_as("cg", || solve_tree("cg", Krylov::Cg, &operator, &b, hints, &options))
}

/// As [`cg`], for any linear operator, by GMRES. It restarts after 30 vectors by default.
#[track_caller]
pub fn gmres<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    b: T,
    options: Options,
) -> Result<Solution<T>> {
    gmres_with(operator, b, Hints::default(), options)
}

/// As [`gmres`], with a guess or a preconditioner.
#[track_caller]
pub fn gmres_with<T: Tree>(
    operator: impl Fn(T) -> Result<T>,
    b: T,
    hints: Hints<'_, T>,
    options: Options,
) -> Result<Solution<T>> {
    call_as("gmres", || solve_tree("gmres", Krylov::Gmres, &operator, &b, hints, &options))
}

fn solve_tree<T: Tree>(
    name: &'static str,
    method: Krylov,
    operator: &dyn Fn(T) -> Result<T>,
    b: &T,
    hints: Hints<'_, T>,
    options: &Options,
) -> Result<Solution<T>> {
    let (space, _) = Space::of_operator(operator, b)?;
    let (b, guess) = (space.pack(b)?, hints.guess.map(|guess| space.pack(&guess)).transpose()?);
    let (limits, preconditioner) =
        (options.limits(b.dtype(), USUAL)?, hints.preconditioner.map(|it| space.map(it)));
    let solver = LinearSolver {
        preconditioner: preconditioner.as_ref().map(|function| function as Map<'_>),
        ..LinearSolver::new(name, method, options, b.dtype())?
    };
    solver
        .solve(&space.map(operator), &b, guess)?
        .try_map(|x| space.unpack(&x))?
        .checked(name, options, limits)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Krylov {
    Cg,
    Gmres,
}

/// A method for linear systems, with its settings.
#[derive(Clone, Copy)]
pub(crate) struct LinearSolver<'a> {
    /// The function that the user called.
    name: &'static str,
    method: Krylov,
    preconditioner: Option<Map<'a>>,
    basis_size: usize,
    limits: Limits,
}

impl LinearSolver<'_> {
    pub(crate) fn new(
        name: &'static str,
        method: Krylov,
        options: &Options,
        dtype: DType,
    ) -> Result<Self> {
        let limits = options.limits(dtype, USUAL)?;
        Ok(Self {
            name,
            method,
            preconditioner: None,
            basis_size: options.basis_size.unwrap_or(30),
            limits,
        })
    }

    /// For the Jacobian at a root that is known to this tolerance. If the root has a gauge freedom, the system is
    /// consistent only to about that, and solving it further would magnify the error.
    pub(crate) fn at_root(self, tolerance: f64) -> Self {
        Self { limits: Limits { tolerance: (100.0 * tolerance).min(1e-3), ..self.limits }, ..self }
    }

    /// The solution is a function of `b` and of what the operator captures.
    fn solve(self, operator: Map<'_>, b: &Array, guess: Option<Array>) -> Result<Solution<Array>> {
        let operator = Closure::new(operator, b)?;
        let preconditioner = Closure::new(self.preconditioner.unwrap_or(&Ok), b)?;
        let preconditioner = constant(&preconditioner)?;
        let (fixed, guess) = stop_gradient((b.clone(), guess))?;
        let found = self.iterate([&constant(&operator)?, &preconditioner], &fixed, guess)?;
        let solver = LinearSolver { preconditioner: Some(&preconditioner), ..self };
        found.try_map(|x| root(&|x| operator.call(x)?.subtract(b), &x, solver))
    }

    /// Solves a derivative's system, whose operator is the adjoint of the one that the preconditioner suits.
    ///
    /// Not converging always fails, since nothing else would show it. So limits that are tighter than usual do not apply.
    pub(crate) fn solve_adjoint(self, operator: Map<'_>, b: &Array) -> Result<Array> {
        let pullback = match (self.method, self.preconditioner) {
            (Krylov::Gmres, Some(function)) => Some(vjp(function)(b.full_like(0)?)?.1),
            _ => None,
        };
        let adjoint = pullback.as_ref().map(|pullback| pullback.as_fn());
        let preconditioner =
            adjoint.as_ref().map(|function| function as Map<'_>).or(self.preconditioner);
        let tolerance =
            self.limits.tolerance.max(Options::default().limits(b.dtype(), USUAL)?.tolerance);
        let limits = Limits { tolerance, iterations: self.limits.iterations.max(MOST_ITERATIONS) };
        let solver =
            LinearSolver { preconditioner, limits, basis_size: self.basis_size.max(30), ..self };
        let found = solver.solve(operator, b, None)?;
        let message = format!(
            "{}: the linear system of its derivative has the residual {{}} after {{}} iterations; the solution may not be isolated",
            self.name
        );
        check(&found.converged, &message, &[&found.residual, &found.iterations])
            .map(|()| found.result)
    }

    /// Corrects the solution from its true residual, until that is small or stops falling.
    fn iterate(
        self,
        [operator, preconditioner]: [Map<'_>; 2],
        b: &Array,
        guess: Option<Array>,
    ) -> Result<Solution<Array>> {
        let (Limits { tolerance, iterations: most }, size) = (self.limits, b.norm(..)?);
        let (x, rest) = match guess {
            None => (b.full_like(0)?, b.clone()),
            Some(guess) => {
                let x = select(&size.equal(0)?, 0, guess)?;
                (x.clone(), b.subtract(operator(x)?)?)
            }
        };
        let target = size.multiply(tolerance)?;
        let goes_on = |[_, rest, iterations, has_improved]: &[Array; 4]| {
            rest.norm(..)?
                .greater(&target)?
                .bitwise_and(iterations.less(most)?)?
                .bitwise_and(has_improved)
        };
        let cycle = |[x, rest, iterations, _]: [Array; 4]| {
            let length = rest.norm(..)?;
            // Aiming lower leaves room for the drift of a cycle's own residual.
            let (aim, budget) =
                (target.divide(&length)?.multiply(0.5)?, iterations.negative()?.add(most)?);
            let system =
                cycles::System { operator, preconditioner, b: over(&rest, &length)?, aim, budget };
            let [correction, taken] = match self.method {
                Krylov::Cg => system.conjugate_gradients()?,
                Krylov::Gmres => system.gmres(self.basis_size)?,
            };
            let next = add_scaled(&x, &length, &correction)?;
            let next_rest = b.subtract(operator(next.clone())?)?;
            let next_length = next_rest.norm(..)?;
            // Conjugate gradients that are cut short lower the error, but may raise the residual.
            let (has_improved, iterations) = (next_length.less(&length)?, iterations.add(taken)?);
            let is_taken = has_improved
                .bitwise_or(iterations.equal(most)?.bitwise_and(next_length.isfinite()?)?)?;
            Ok([
                select(&is_taken, next, x)?,
                select(&is_taken, next_rest, rest)?,
                iterations,
                has_improved,
            ])
        };
        let [x, rest, iterations, _] =
            while_loop(goes_on, cycle, [x, rest, counter(0)?, Array::scalar(true)?])?;
        Solution::new(x, iterations, over(&rest.norm(..)?, &size)?, self.limits)
    }
}
