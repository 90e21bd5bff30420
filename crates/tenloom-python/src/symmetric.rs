//! The module `tenloom.symmetric`.

mod legs;
mod tensor;

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tenloom::linalg::Absorb;
use tenloom::symmetric::{self, Keep};

use crate::arguments::{Integers, choice, invalid};
use crate::compute::compute;
use crate::functions::functions;
use crate::functions::linalg::TruncationArg;
use crate::tree::record;
pub(crate) use tensor::PyTensor;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<legs::PyCharge>()?;
    module.add_class::<legs::PyLeg>()?;
    module.add_class::<PyTensor>()?;
    register_functions(module)
}

functions! {
    register_functions [legs::u1, legs::cyclic, legs::fermionic, save_all, load_all]

    /// Contracts tensors in the order that costs the least for their blocks. A label joins a leg and its dual.
    einsum(subscripts, /, *operands) |subscripts: &str, operands: Vec<PyTensor>| symmetric::einsum(subscripts, operands);
    /// The exponential of a tensor, as a matrix from its other legs to the `left` ones.
    expm(tensor, left) |tensor: PyTensor, left: Integers| symmetric::expm(&tensor.0, left);
    /// The QR factorisation between the `left` legs and the others.
    split_qr(tensor, left) |tensor: PyTensor, left: Integers|
        symmetric::split_qr(&tensor.0, left).and_then(|it| record!(QRResult(it.q, it.r)));
    /// The SVD between the `left` legs and the others, truncated over all sectors as `linalg.truncated_svd` is.
    ///
    /// Under `jit` and `vmap` the values are not known. There, give an earlier left factor as `keep`, whose ranks are then kept.
    split_svd(tensor, left, *, keep=None, **truncation) |tensor: PyTensor, left: Integers, keep: Option<PyTensor>; truncation: TruncationArg| {
        let kept = symmetric::split_svd(&tensor.0, left, selection(keep, truncation)?)?;
        record!(TruncatedSVDResult(kept.u, kept.s, kept.vh, kept.discarded_weight))
    };
    /// As `split_svd`, for the eigenvalues and eigenvectors of a Hermitian tensor.
    split_eigh(tensor, left, *, keep=None, **truncation) |tensor: PyTensor, left: Integers, keep: Option<PyTensor>; truncation: TruncationArg| {
        let kept = symmetric::split_eigh(&tensor.0, left, selection(keep, truncation)?)?;
        record!(EigResult(kept.values, kept.vectors))
    };
    /// As `split_svd`, with the singular values absorbed to the `"left"`, to the `"right"`, or `"evenly"`.
    split(tensor, left, absorb="right", *, keep=None, **truncation)
    |tensor: PyTensor, left: Integers, absorb: &str, keep: Option<PyTensor>; truncation: TruncationArg| {
        let absorb = choice("absorb", absorb, &[("left", Absorb::Left), ("right", Absorb::Right), ("evenly", Absorb::Evenly)])?;
        let pair = symmetric::split(&tensor.0, left, selection(keep, truncation)?, absorb)?;
        record!(Split(pair.left, pair.right, pair.values, pair.discarded_weight))
    };
}

fn selection(keep: Option<PyTensor>, truncation: Option<TruncationArg>) -> tenloom::Result<Keep> {
    match (keep, truncation.unwrap_or_default().0) {
        (None, limits) => Ok(limits.into()),
        (Some(factor), limits) if limits == Default::default() => Ok((&factor.0).into()),
        _ => Err(invalid("give either `keep` or limits, not both")),
    }
}

/// Writes named tensors to one `.npz` file. A failure leaves an older file as it was.
#[pyfunction]
fn save_all(path: PathBuf, tensors: &Bound<'_, PyDict>) -> PyResult<()> {
    let named: Vec<(String, PyTensor)> = tensors.items().extract()?;
    compute(tensors.py(), || {
        symmetric::save_all(
            path,
            &Vec::from_iter(named.iter().map(|(name, it)| (&name[..], &it.0))),
        )
    })
}

/// Reads the tensors of `save_all`.
#[pyfunction]
fn load_all(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyDict>> {
    compute(py, || symmetric::load_all(path))?
        .into_iter()
        .map(|(name, it)| (name, PyTensor(it)))
        .into_py_dict(py)
}
