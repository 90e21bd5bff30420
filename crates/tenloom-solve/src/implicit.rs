//! Derivatives of a solution by the implicit function theorem.
//!
//! A solver finds its result as a constant. The equation that it satisfies then gives it a rule, which solves one linear
//! system in the equation's Jacobian. That solution has such a rule in turn, and forward mode and higher orders follow.

use tenloom_array::{
    Array, Closure, Result, Tree, check, custom_vjp, is_differentiated, stop_gradient, vjp,
};

use crate::linear::LinearSolver;
use crate::tree::zeros_like;
use crate::vectors::Map;

/// A constant root of an equation, as a function of what the equation captures. The solver must suit the Jacobian.
pub(crate) fn root(equation: Map<'_>, root: &Array, solver: LinearSolver<'_>) -> Result<Array> {
    let equation = Closure::new(equation, root)?;
    with_rule(equation.captured(), root, &|captured, root, cotangent| {
        let (_, jacobian) = vjp(|x| equation.call_with(&captured, x))(root.clone())?;
        let weights = solver.solve_adjoint(&jacobian.as_fn(), &cotangent.negative()?)?;
        vjp(|captured: Vec<_>| equation.call_with(&captured, root.clone()))(captured)?
            .1
            .call(weights)
    })
}

/// Takes the arguments, the result and its cotangent, and gives the arguments' cotangents.
type Rule<'a, T> = &'a dyn Fn(Vec<Array>, T, T) -> Result<Vec<Array>>;

/// A constant result as a function of some arguments. The rule is traced only if a derivative may need it.
pub(crate) fn with_rule<T: Tree + Clone>(
    arguments: &[Array],
    result: &T,
    rule: Rule<'_, T>,
) -> Result<T> {
    if is_differentiated() {
        attach(arguments, result, rule)
    } else {
        without_derivative(arguments, result)
    }
}

/// A result whose derivative in some arguments fails, should the program be differentiated after it is traced.
pub(crate) fn without_derivative<T: Tree + Clone>(arguments: &[Array], result: &T) -> Result<T> {
    attach(arguments, result, &|arguments, _, _| {
        let why = "this program holds a solver without its derivative; take the derivative before it is traced";
        check(&Array::scalar(false)?, why, &[]).and_then(|()| zeros_like(&arguments))
    })
}

fn attach<T: Tree + Clone>(arguments: &[Array], result: &T, rule: Rule<'_, T>) -> Result<T> {
    if !arguments.iter().any(|x| x.is_traced() && x.dtype().is_inexact()) {
        return Ok(result.clone());
    }
    custom_vjp(|_| stop_gradient(result.clone()), rule)(arguments.into())
}

/// The same small matrix, whose decomposition follows. That gives a NaN for a derivative which it cannot resolve, and
/// here the NaN becomes an error that says why.
pub(crate) fn explain_nan(solver: &str, matrix: Array) -> Result<Array> {
    if !is_differentiated() {
        return Ok(matrix);
    }
    let message = format!(
        "{solver}: a gradient is not finite, as it is where both the vectors and the values of a repeated value are used"
    );
    let rule =
        |_, _, cotangent: Array| check(&cotangent.isfinite()?, &message, &[]).map(|()| cotangent);
    custom_vjp(Ok, rule)(matrix)
}
