//! The native module of the Python package: it converts arguments, releases the GIL, and calls `tenloom`.
//!
//! Its own functions are the package's top level, and `linalg`, `fft`, `solve` and `symmetric` are the submodules of those
//! names. The Python code in `python/tenloom` builds on `_native`.

mod arguments;
mod array;
mod compute;
mod device;
mod dlpack;
mod dtype;
mod errors;
mod fork;
mod functions;
mod indexing;
mod jit;
mod key;
mod ndarray;
mod networks;
mod program;
mod shutdown;
mod solve;
mod symmetric;
mod transforms;
mod tree;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
#[pyo3(name = "_core")]
fn core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use functions::{creation, elementwise, fft, linalg, manipulation, reduction, searching};

    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::PyArray>()?;
    module.add_class::<device::PyDevice>()?;
    let top_level: [Register; 6] = [
        creation::register,
        elementwise::register,
        manipulation::register,
        reduction::register,
        searching::register,
        transforms::register,
    ];
    top_level.iter().try_for_each(|register| register(module))?;

    let submodule = |name: &str, doc: &str, parts: &[Register]| {
        let submodule = PyModule::new(module.py(), &format!("tenloom.{name}"))?;
        submodule.setattr("__doc__", doc)?;
        parts.iter().try_for_each(|register| register(&submodule))?;
        let loaded = module.py().import("sys")?.getattr("modules")?;
        loaded.set_item(submodule.name()?, &submodule)
    };
    submodule("linalg", "Linear algebra on the last two axes of arrays.", &[linalg::register])?;
    submodule("fft", "Discrete Fourier transforms, with NumPy's conventions.", &[fft::register])?;
    submodule("solve", solve::DOC, &[solve::register])?;
    submodule("symmetric", "Block-sparse tensors with conserved charges.", &[symmetric::register])?;
    let native =
        [jit::register, networks::register, program::register, transforms::register_native];
    submodule("_native", "What the package's Python code builds on.", &native)?;
    fork::install_hooks(module.py())
}
