//! Derivatives, batching and control flow on Python functions of trees.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenloom::solve::tree;
use tenloom::{Array, Result, ScanOptions, scan_with};

use crate::arguments::Input;
use crate::compute::{call_back, compute};
use crate::functions::functions;
use crate::functions::searching::direction;
use crate::tree::Node;

/// A Python function that takes trees and gives one.
pub(crate) struct Function(Py<PyAny>);

impl FromPyObject<'_, '_> for Function {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.is_callable() {
            true => Ok(Self(object.to_owned().unbind())),
            false => Err(PyTypeError::new_err(format!(
                "a function is needed, not a {}",
                object.get_type().name()?
            ))),
        }
    }
}

impl Function {
    pub(crate) fn call(&self, arguments: Vec<Node>) -> Result<Node> {
        call_back(|py| self.0.bind(py).call1(PyTuple::new(py, arguments)?)?.extract())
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
    scan(f, init, xs=Node::None, length=None, reverse=false) |f: Function, init: Node, xs: Node, length: Option<usize>, reverse: bool| {
        let options = length.into_iter().fold(ScanOptions::default().direction(direction(reverse)), ScanOptions::length);
        scan_with(|carry, x| f.call(vec![carry, x])?.into_pair(), init, xs, options)
    };
    /// Replaces the value by `body_fun(value)` for as long as `cond_fun(value)` holds.
    while_loop(cond_fun, body_fun, init_val) |cond_fun: Function, body_fun: Function, init_val: Node|
        tenloom::while_loop(|value: &Node| cond_fun.to_array()(value.clone()), body_fun.of_tree(), init_val);
    /// `true_fun(*operands)` or `false_fun(*operands)`, by a condition that may be traced.
    cond(pred, true_fun, false_fun, *operands) |pred: Input, true_fun: Function, false_fun: Function, operands: Vec<Node>|
        tenloom::cond(&pred, || true_fun.call(operands.clone()), || false_fun.call(operands.clone()));
    /// The same tree, as a constant for derivatives.
    stop_gradient(x, /) |x: Node| tenloom::stop_gradient(x);
}

functions! {
    register_native [vjp]

    /// `((value, aux), gradient)` for a function that gives `(value, aux)`.
    value_and_grad(f, x) |f: Function, x: Node| {
        let split = |x| f.of_tree()(x)?.into_pair().and_then(|(value, aux)| Ok((value.into_array()?, aux)));
        tenloom::value_and_grad_with_aux(split)(x)
    };
    /// The result and its tangent.
    jvp(f, x, tangent) |f: Function, x: Node, tangent: Node| tenloom::jvp(f.of_tree())((x, tangent));
    /// The Jacobian of a function that gives one array.
    jacobian(f, x) |f: Function, x: Node| tenloom::jacobian(f.to_array())(x);
    /// The function along the first axis of each array.
    vmap(f, x) |f: Function, x: Node| tenloom::vmap(f.of_tree())(x);
    /// The function, whose intermediates a gradient computes again.
    checkpoint(f, x) |f: Function, x: Node| tenloom::checkpoint(f.of_tree())(x);
    /// Moves an axis of each array in a tree.
    move_axes(x, source, destination) |x: Node, source: i64, destination: i64| tree::map(&x, |x| x.moveaxis(source, destination));
}

/// The transposed derivative of a function at one point.
#[pyclass(module = "tenloom._native", frozen)]
struct Pullback(tenloom::Pullback<Node, Node>);

#[pymethods]
impl Pullback {
    fn __call__(&self, py: Python<'_>, cotangent: Node) -> PyResult<Node> {
        compute(py, || self.0.call(cotangent))
    }
}

#[pyfunction]
fn vjp(py: Python<'_>, f: Function, x: Node) -> PyResult<(Node, Pullback)> {
    compute(py, || {
        tenloom::vjp(f.of_tree())(x).map(|(result, pullback)| (result, Pullback(pullback)))
    })
}
