//! Programs that were read from StableHLO.

use pyo3::prelude::*;
use tenloom::{BoundProgram, Error, run, stablehlo};

use crate::arguments::Input;
use crate::compute::compute;
use crate::tree::Node;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Program>()
}

/// The program of some StableHLO text.
#[pyclass(module = "tenloom._native", frozen)]
struct Program(BoundProgram);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Self> {
        compute(py, || stablehlo::import(text).map(Self).map_err(Error::custom))
    }

    /// Gives a tuple of the outputs, or makes the program part of the current trace.
    fn run(&self, py: Python<'_>, inputs: Vec<Input>) -> PyResult<Node> {
        compute(py, || run(&self.0, inputs).map(Node::from))
    }
}
