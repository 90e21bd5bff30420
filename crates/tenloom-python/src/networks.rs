//! Einsum, and the search for its order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;
use tenloom::einsum::ContractionTree;
use tenloom::schedule::Interrupt;
use tenloom::{Array, EinsumOptions, Network, Objective, Path, Result, Subscripts, einsum_with};

use crate::arguments::{choice, invalid, to_array};
use crate::array::PyArray;
use crate::compute::{BETWEEN_POLLS, compute};
use crate::errors::OrRaise;
use crate::functions::functions;
use crate::ndarray;

functions! { register [einsum, einsum_along, network, search] }

/// A function of some operands, which gives a NumPy array unless one of them is tenloom's.
pub(crate) fn as_given<'py>(
    py: Python<'py>,
    operands: &[Bound<'py, PyAny>],
    function: impl FnOnce(&[Array]) -> Result<Array> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let arrays = operands
        .iter()
        .map(|operand| to_array(operand, None))
        .collect::<PyResult<SmallVec<[_; 4]>>>()?;
    let result = compute(py, || function(&arrays))?;
    if result.is_traced() || operands.iter().any(Bound::is_exact_instance_of::<PyArray>) {
        return PyArray::owning(py, result)?.into_bound_py_any(py);
    }
    let tensor = result.to_tensor().or_raise(py)?;
    drop((result, arrays));
    ndarray::give(py, tensor)
}

#[pyfunction]
fn einsum<'py>(subscripts: &str, operands: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    let items: SmallVec<[_; 4]> = operands.iter().collect();
    as_given(operands.py(), &items, |arrays| tenloom::einsum(subscripts, arrays))
}

/// An einsum along a path if there is one, with these labels sliced, and within a largest size.
#[pyfunction]
fn einsum_along<'py>(
    py: Python<'py>,
    subscripts: &str,
    operands: Vec<Bound<'py, PyAny>>,
    path: Option<Vec<Vec<usize>>>,
    sliced: Vec<String>,
    max_size: Option<u64>,
) -> PyResult<Bound<'py, PyAny>> {
    as_given(py, &operands, |arrays| {
        let parsed: Subscripts = subscripts.parse()?;
        let ordered = path
            .into_iter()
            .try_fold(parsed, |it, path| it.with_path(&Path::new(path).with_sliced(&sliced)))?;
        einsum_with(
            ordered,
            arrays,
            max_size.into_iter().fold(EinsumOptions::default(), EinsumOptions::max_size),
        )
    })
}

/// The labels of each operand, those of the output, and each label's size.
type Labelled = (Vec<BTreeSet<String>>, BTreeSet<String>, BTreeMap<String, usize>);

/// An einsum as opt_einsum describes it to an optimiser.
#[pyfunction]
fn network(py: Python<'_>, subscripts: &str, shapes: Vec<Vec<usize>>) -> PyResult<Labelled> {
    compute(py, || {
        let equation = subscripts
            .parse::<Subscripts>()?
            .resolve(&Vec::from_iter(shapes.iter().map(Vec::len)))?;
        let sizes = equation.sizes(&Vec::from_iter(shapes.iter().map(Vec::as_slice)))?;
        let names = Vec::from_iter(equation.names().iter().map(|name| name.text()));
        let named = |labels: &[usize]| labels.iter().map(|&label| names[label].clone()).collect();
        let inputs = equation.inputs().iter().map(|labels| named(labels)).collect();
        Ok((inputs, named(equation.output()), names.iter().cloned().zip(sizes).collect()))
    })
}

/// The path, the sliced labels, and the logarithms of the cost and of the largest size.
type Found = (Vec<Vec<usize>>, Vec<String>, f64, f64);

#[pyfunction]
fn search(
    py: Python<'_>,
    subscripts: &str,
    shapes: Vec<Vec<usize>>,
    time: Option<f64>,
    max_size: Option<u64>,
    seed: u64,
    objective: &str,
) -> PyResult<Found> {
    compute(py, || {
        let objectives =
            [("time", Objective::Time), ("cost", Objective::Cost), ("size", Objective::Size)];
        let mut options = EinsumOptions::default().seed(seed).objective(choice(
            "objective",
            objective,
            &objectives,
        )?);
        options = max_size.into_iter().fold(options, EinsumOptions::max_size);
        if let Some(seconds) = time {
            options = options.time(
                Duration::try_from_secs_f64(seconds)
                    .map_err(|error| invalid(format!("time: {error}")))?,
            );
        }
        let network = Network::new(subscripts.parse()?, shapes)?;
        // Without a time, a search takes a second or so at most.
        let tree = if time.is_some() {
            interruptible_search(&network, options)
        } else {
            Ok(network.search(options)?)
        }?;
        let path = tree.path();
        Ok((path.steps().to_vec(), path.sliced().to_vec(), tree.log2_cost(), tree.log2_size()))
    })
}

/// A search leaves the calling thread asleep, so it runs elsewhere while this one watches for Ctrl-C.
fn interruptible_search(network: &Network, options: EinsumOptions) -> Result<ContractionTree> {
    let (is_stopped, (sender, receiver)) = (AtomicBool::new(false), channel());
    let verdict = |_| {
        if is_stopped.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    // A forked process has no global pool.
    let pool = rayon::ThreadPoolBuilder::new().build().map_err(tenloom::Error::custom)?;
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(network.search_watched(options, verdict))));
        loop {
            match receiver.recv_timeout(BETWEEN_POLLS) {
                Ok(tree) => return Ok(tree?),
                Err(RecvTimeoutError::Timeout) => {
                    is_stopped.store(Interrupt::check().is_err(), Relaxed)
                }
                Err(error) => return Err(tenloom::Error::custom(error)),
            }
        }
    })
}
