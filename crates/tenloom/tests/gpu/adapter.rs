//! Opening a GPU, or skipping a test.

use std::io::Write;
use std::sync::LazyLock;

use tenloom::gpu::{GpuBackend, GpuOptions};
use tenloom::{DType, Runtime, default_device};

/// With the variable `TENLOOM_GPU` set, there must be one.
pub(crate) fn open(options: GpuOptions) -> Option<GpuBackend> {
    match GpuBackend::with_options(options) {
        Err(error) if std::env::var_os("TENLOOM_GPU").is_none() => {
            // The harness would hide what `eprintln` says.
            _ = writeln!(std::io::stderr(), "skipped: {error}");
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// One for all tests, so that each shader is compiled once.
pub(crate) fn backend() -> Option<GpuBackend> {
    static SHARED: LazyLock<Result<GpuBackend, tenloom::gpu::Error>> =
        LazyLock::new(GpuBackend::new);
    SHARED.clone().ok().or_else(|| open(GpuOptions::default()))
}

/// A new runtime on that, if it has all of these dtypes.
pub(crate) fn gpu_with(dtypes: &[DType]) -> Option<Runtime> {
    let backend = backend()?;
    if let Some(dtype) = dtypes.iter().find(|&&dtype| !backend.supports(dtype)) {
        assert!(std::env::var_os("TENLOOM_GPU").is_none(), "{} has no {dtype}", backend.adapter());
        _ = writeln!(std::io::stderr(), "skipped in {dtype}, which {} lacks", backend.adapter());
        return None;
    }
    Some(Runtime::new(backend))
}

/// Outside CI, the host takes the dtypes that the adapter lacks.
pub(crate) fn gpu_for_every_dtype() -> Option<Runtime> {
    gpu_with(DType::PRIMITIVES).or_else(|| with_host(GpuOptions::default()))
}

pub(crate) fn with_host(options: GpuOptions) -> Option<Runtime> {
    Some(Runtime::new(open(options.host_fallback(default_device().runtime()))?))
}

/// Factorisations run on the host.
#[cfg(feature = "linalg")]
pub(crate) fn gpu_that_factorises() -> Option<Runtime> {
    gpu_for_every_dtype().and_then(|_| with_host(GpuOptions::default()))
}

pub(crate) fn gpu() -> Option<Runtime> {
    gpu_with(&[DType::I64])
}
