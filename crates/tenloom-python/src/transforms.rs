//! Derivatives, batching and control flow on Python functions of trees.

use std::cell::OnceCell;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenloom::solve::tree;
use tenloom::{Array, ErrorKind, Mode, Result, ScanOptions, check, is_differentiated, scan_with};

use crate::arguments::{Input, invalid};
use crate::compute::{call_back, compute};
use crate::functions::functions;
use crate::functions::searching::direction;
use crate::shutdown;
use crate::tree::{Node, WeakTree};

/// A Python function that takes trees and gives one.
pub(crate) struct Function(Py<PyAny>);

impl FromPyObject<'_, '_> for Function {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.is_callable() {
            true => Ok(Self(object.to_owned().unbind())),
            false => Err(PyTypeError::new_err(format!(
                "a function is needed, not an object of type {}",
                object.get_type().name()?
            ))),
        }
    }
}

impl Function {
    pub(crate) fn call(&self, arguments: Vec<Node>) -> Result<Node> {
        call_back(|py| {
            shutdown::call(self.0.bind(py), &PyTuple::new(py, arguments)?, None)?.extract()
        })
    }

    pub(crate) fn of_tree(&self) -> impl Fn(Node) -> Result<Node> {
        |argument| self.call(vec![argument])
    }

    pub(crate) fn to_array(&self) -> impl Fn(Node) -> Result<Array> {
        |argument| self.call(vec![argument])?.into_array()
    }
}

functions! {
    register []

    /// Calls `f(carry, x)` for each `x` along the first axis of the tree `xs`, or `length` times.
    ///
    /// `f` gives the next carry and an output. The result is the last carry, and the outputs stacked.
    scan(f, init, xs=None, length=None, reverse=false) |f: Function, init: WeakTree, xs: Option<Node>, length: Option<usize>, reverse: bool| {
        let options = length.into_iter().fold(ScanOptions::default().direction(direction(reverse)), ScanOptions::length);
        let (step, xs) = (|carry, x| f.call(vec![carry, x])?.into_pair(), xs.unwrap_or(Node::None));
        let init = settled(init, |init, seen| {
            scan_with(|carry, x| seen(step(carry, x)?.0).map(|next| (next, ())), init, xs.clone(), options.clone()).map(drop)
        })?;
        scan_with(step, init, xs, options)
    };
    /// Replaces the value by `body_fun(value)` for as long as `cond_fun(value)` holds.
    while_loop(cond_fun, body_fun, init_val) |cond_fun: Function, body_fun: Function, init_val: WeakTree| {
        let init = settled(init_val, |init, seen| {
            let once = ScanOptions::default().length(1);
            scan_with(|value, ()| seen(body_fun.of_tree()(value)?).map(|next| (next, ())), init, (), once).map(drop)
        })?;
        tenloom::while_loop(|value: &Node| cond_fun.to_array()(value.clone()), body_fun.of_tree(), init)
    };
    /// `true_fun(*operands)` or `false_fun(*operands)`, by a condition that may be traced.
    cond(pred, true_fun, false_fun, *operands) |pred: Input, true_fun: Function, false_fun: Function, operands: Vec<WeakTree>| {
        let operands = Vec::from_iter(operands.into_iter().map(|operand| operand.0));
        tenloom::cond(&pred, || true_fun.call(operands.clone()), || false_fun.call(operands.clone()))
    };
    /// The same tree, as a constant for derivatives.
    stop_gradient(x, /) |x: Node| tenloom::stop_gradient(x);
}

/// Gives the Python numbers in a loop's first state the dtypes that a step makes of them, as JAX does.
///
/// `trace` must trace a step from a state, and hand the next state to its second argument, which ends the tracing.
fn settled(
    WeakTree(init): WeakTree,
    trace: impl FnOnce(Node, &dyn Fn(Node) -> Result<Node>) -> Result<()>,
) -> Result<Node> {
    if !init.has_numbers() {
        return Ok(init);
    }
    let typed = OnceCell::new();
    let outcome = trace(init.clone(), &|next| {
        _ = typed.set(init.clone().typed_like(&next)?);
        Err(ErrorKind::Argument("the tracing has ended").into())
    });
    typed.into_inner().map_or_else(|| outcome.and_then(|()| init.clone().typed_like(&init)), Ok)
}

/// A derivative reads its argument after the function has returned, which may have written to NumPy's memory.
fn owned(x: &Node) -> Result<Node> {
    tree::map(x, |x| x.clone().into_owned())
}

functions! {
    register_native [vjp]

    /// `((value, aux), gradient)` for a function that gives `(value, aux)`.
    value_and_grad(f, x) |f: Function, x: Node| {
        let split = |x| f.of_tree()(x)?.into_pair().and_then(|(value, aux)| Ok((value.into_array()?, aux)));
        tenloom::value_and_grad_with_aux(split)(owned(&x)?)
    };
    /// The result and its tangent.
    jvp(f, x, tangent) |f: Function, x: Node, tangent: WeakTree| tenloom::jvp(f.of_tree())((owned(&x)?, tangent.0.typed_like(&x)?));
    /// The tree of the function's result, with its derivatives by `x` in the place of each array.
    jacobian(f, x) |f: Function, x: Node| {
        let outline = OnceCell::new();
        let noted = |x| f.of_tree()(x).inspect(|result| _ = outline.set(result.clone()));
        let mut rows = tenloom::jacobians(noted, Mode::Reverse)(owned(&x)?)?.into_iter();
        Ok(outline.into_inner().map_or(Node::None, |outline| outline.with_leaves(&mut rows)))
    };
    /// `f(x)`, where a derivative takes the cotangents of `x` from `rule(x, cotangents)`.
    custom_vjp(f, rule, x) |f: Function, rule: Function, x: Node| {
        let is_needed = is_differentiated();
        tenloom::custom_vjp(f.of_tree(), |x: Node, _, cotangents| {
            if is_needed {
                return rule.call(vec![x, cotangents]);
            }
            check(&Array::scalar(false)?, "the function was traced before this derivative was taken", &[]).map(|()| x)
        })(x)
    };
    /// The function along the first axis of each array.
    vmap(f, x) |f: Function, x: Node| tenloom::vmap(f.of_tree())(x);
    /// The function, whose intermediates a gradient computes again.
    checkpoint(f, x) |f: Function, x: WeakTree| tenloom::checkpoint(f.of_tree())(x.0);
    /// Moves an axis of each array in a tree.
    move_axes(x, source, destination) |x: Node, source: i64, destination: i64| tree::map(&x, |x| match x.rank() {
        0 => Err(invalid("vmap: a scalar has no axis of examples; give it `None` in in_axes")),
        _ => x.moveaxis(source, destination),
    });
}

/// The transposed derivative of a function at one point.
#[pyclass(module = "tenloom._native", frozen)]
struct Pullback {
    pullback: tenloom::Pullback<Node, Node>,
    result: Node,
}

#[pymethods]
impl Pullback {
    fn __call__(&self, py: Python<'_>, cotangent: WeakTree) -> PyResult<Node> {
        compute(py, || self.pullback.call(cotangent.0.typed_like(&self.result)?))
    }
}

#[pyfunction]
fn vjp(py: Python<'_>, f: Function, x: Node) -> PyResult<(Node, Pullback)> {
    let (result, pullback) = compute(py, || tenloom::vjp(f.of_tree())(owned(&x)?))?;
    Ok((result.clone(), Pullback { pullback, result }))
}
