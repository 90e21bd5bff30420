//! Opening a GPU or an emulator.

use std::sync::{Arc, LazyLock};

use tenloom::cuda::{CudaBackend, CudaOptions};
use tenloom::{DType, Runtime};
use tenloom_cuda_emulator::{Emulator, Model, gpu_or_emulator};

/// Keeps the tests' kernels out of the user's cache.
pub(crate) fn options() -> CudaOptions {
    let folder = std::env::var_os("TENLOOM_CUDA_CACHE");
    CudaOptions::default()
        .cache_folder(folder.unwrap_or(concat!(env!("CARGO_TARGET_TMPDIR"), "/cuda").into()))
}

pub(crate) fn emulated(model: Model, options: CudaOptions) -> (Arc<Emulator>, CudaBackend) {
    let emulator = Emulator::new(model).unwrap();
    (emulator.clone(), CudaBackend::with_driver(emulator, options))
}

pub(crate) fn open(options: CudaOptions) -> CudaBackend {
    gpu_or_emulator(options).unwrap()
}

/// One for all tests, so that each kernel is loaded once.
pub(crate) fn shared() -> CudaBackend {
    static SHARED: LazyLock<CudaBackend> = LazyLock::new(|| open(options()));
    SHARED.clone()
}

pub(crate) fn runtime() -> Runtime {
    Runtime::new(shared())
}

// The tests that are shared with the wgpu backend ask for a device by what it must have. This one has all.

pub(crate) fn backend() -> Option<CudaBackend> {
    Some(shared())
}

pub(crate) fn gpu() -> Option<Runtime> {
    Some(runtime())
}

pub(crate) fn gpu_that_factorises() -> Option<Runtime> {
    gpu()
}

pub(crate) fn gpu_with(_: &[DType]) -> Option<Runtime> {
    gpu()
}
