//! The module `tenloom.solve`.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tenloom::Result;
use tenloom::solve::{self, Eigenpairs, Hints, Options, Solution, Unconverged, Wanted};

use crate::arguments::{Input, Term, choice};
use crate::errors::OrRaise;
use crate::functions::functions;
use crate::transforms::Function;
use crate::tree::{Node, record};

pub(crate) const DOC: &str = "Iterative solvers for problems that are given as functions of trees.

Each gives a `Solution`. A solver reads those of these options that apply to it; docs/solvers.md has their defaults.

- `tolerance`, `absolute_tolerance`: the residual to reach, relative to the problem's scale or not
- `max_iterations`: when to give up
- `basis_size`: how many vectors a Krylov method keeps
- `history`: how many steps `minimize` and `fixed_point` remember
- `max_step`: the longest step of `odeint`
- `unconverged`: `\"fail\"` raises `LinAlgError`, and `\"return\"` gives what was reached";

functions! {
    register []

    /// `k` eigenpairs of a Hermitian operator: the `"smallest"`, the `"largest"`, or those of `"largest_modulus"`.
    ///
    /// With `near_guess` it stops as soon as `k` have converged, which is quicker but can miss what the guess has no overlap with.
    eigsh(operator, guess, k=1, which="smallest", *, near_guess=false, **options)
    |operator: Function, guess: Node, k: usize, which: &str, near_guess: bool; options: Settings| {
        let wanted = wanted(k, which).map(|wanted| if near_guess { wanted.near_guess() } else { wanted })?;
        solution(solve::eigsh(operator.of_tree(), guess, wanted, Settings::of(options))?, pairs)
    };
    /// As `eigsh`, for any operator. The smallest and the largest are so by their real parts.
    eigs(operator, guess, k=1, which="largest_modulus", **options)
    |operator: Function, guess: Node, k: usize, which: &str; options: Settings|
        solution(solve::eigs(operator.of_tree(), guess, wanted(k, which)?, Settings::of(options))?, pairs);
    /// The `k` largest singular values of an operator, with their vectors.
    svds(operator, guess, k=1, **options) |operator: Function, guess: Node, k: usize; options: Settings| {
        let found = solve::svds(operator.of_tree(), guess, k, Settings::of(options))?;
        solution(found, |it| record!(SingularTriplets(it.left, it.values, it.right)))
    };
    /// Solves `operator(x) = b` by conjugate gradients, for a Hermitian, positive definite operator.
    cg(operator, b, *, guess=None, preconditioner=None, **options)
    |operator: Function, b: Node, guess: Option<Node>, preconditioner: Option<Function>; options: Settings|
        with_hints(guess, preconditioner, |hints| solve::cg_with(operator.of_tree(), b, hints, Settings::of(options)));
    /// Solves `operator(x) = b` by restarted GMRES.
    gmres(operator, b, *, guess=None, preconditioner=None, **options)
    |operator: Function, b: Node, guess: Option<Node>, preconditioner: Option<Function>; options: Settings|
        with_hints(guess, preconditioner, |hints| solve::gmres_with(operator.of_tree(), b, hints, Settings::of(options)));
    /// The exponential of `time` times an operator, applied to `x`.
    expm_multiply(operator, time, x, **options) |operator: Function, time: Term, x: Node; options: Settings|
        solution(solve::expm_multiply(operator.of_tree(), time, x, Settings::of(options))?, Ok);
    /// An `x` with `f(x) = x`, by iteration. With a `history` it uses Anderson's acceleration.
    fixed_point(f, guess, **options) |f: Function, guess: Node; options: Settings|
        solution(solve::fixed_point(f.of_tree(), guess, Settings::of(options))?, Ok);
    /// A local minimum of a real function, by L-BFGS.
    minimize(f, guess, **options) |f: Function, guess: Node; options: Settings|
        solution(solve::minimize(f.to_array(), guess, Settings::of(options))?, |it| record!(Minimum(it.point, it.value)));
    /// The solution of `dy/dt = f(t, y)` at some times, of which the first is that of `y0`.
    odeint(f, y0, times, **options) |f: Function, y0: Node, times: Input; options: Settings|
        solution(solve::odeint(|t, y| f.call(vec![t.into(), y]), y0, &times, Settings::of(options))?, Ok);
}

fn wanted(count: usize, which: &str) -> Result<Wanted> {
    let ends = [Wanted::smallest(count), Wanted::largest(count), Wanted::largest_modulus(count)];
    choice(
        "which",
        which,
        &[("smallest", ends[0]), ("largest", ends[1]), ("largest_modulus", ends[2])],
    )
}

fn pairs(found: Eigenpairs<Node>) -> Result<Node> {
    record!(Eigenpairs(found.values, found.vectors))
}

fn solution<T>(found: Solution<T>, result: impl FnOnce(T) -> Result<Node>) -> Result<Node> {
    record!(Solution(result(found.result)?, found.iterations, found.residual, found.converged))
}

fn with_hints(
    guess: Option<Node>,
    preconditioner: Option<Function>,
    solver: impl FnOnce(Hints<'_, Node>) -> Result<Solution<Node>>,
) -> Result<Node> {
    let (hints, preconditioner) = (
        guess.into_iter().fold(Hints::default(), Hints::guess),
        preconditioner.as_ref().map(Function::of_tree),
    );
    solution(solver(preconditioner.iter().fold(hints, |hints, it| hints.preconditioner(it)))?, Ok)
}

/// The keyword arguments that all solvers share.
pub(crate) struct Settings(Options);

impl Settings {
    fn of(given: Option<Self>) -> Options {
        given.map(|given| given.0).unwrap_or_default()
    }
}

impl FromPyObject<'_, '_> for Settings {
    type Error = PyErr;

    fn extract(keywords: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        const ENDINGS: [(&str, Unconverged); 2] =
            [("fail", Unconverged::Fail), ("return", Unconverged::Return)];
        let set = |so_far: Options, (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| match name
            .extract()?
        {
            "tolerance" => Ok(so_far.tolerance(value.extract()?)),
            "absolute_tolerance" => Ok(so_far.absolute_tolerance(value.extract()?)),
            "max_iterations" => Ok(so_far.max_iterations(value.extract()?)),
            "basis_size" => Ok(so_far.basis_size(value.extract()?)),
            "history" => Ok(so_far.history(value.extract()?)),
            "max_step" => Ok(so_far.max_step(value.extract()?)),
            "unconverged" => Ok(so_far.unconverged(
                choice("unconverged", value.extract()?, &ENDINGS).or_raise(value.py())?,
            )),
            other => Err(PyTypeError::new_err(format!(
                "a solver takes tolerance, absolute_tolerance, max_iterations, basis_size, history, max_step and unconverged, not {other:?}"
            ))),
        };
        keywords.cast::<PyDict>()?.iter().try_fold(Options::default(), set).map(Self)
    }
}
