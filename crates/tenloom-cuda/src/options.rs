use std::path::PathBuf;

use tenloom_runtime::Runtime;

use crate::driver::SinglePrecision;

/// How [`CudaBackend::with_options`](crate::CudaBackend::with_options) opens a GPU.
#[derive(Clone, Debug, Default)]
pub struct CudaOptions {
    pub(crate) device: usize,
    pub(crate) single: SinglePrecision,
    pub(crate) cache_folder: Option<PathBuf>,
    pub(crate) host: Option<Runtime>,
}

impl CudaOptions {
    /// Takes the GPU of this number among those that `CUDA_VISIBLE_DEVICES` leaves. The default is 0.
    pub fn device(self, number: usize) -> Self {
        Self { device: number, ..self }
    }

    /// Lets contractions round `f32` factors to TF32, which has 11 significant bits, to run on tensor cores.
    pub fn tf32(self) -> Self {
        Self { single: SinglePrecision::Tf32, ..self }
    }

    /// Keeps compiled kernels in this folder. The default is the variable `TENLOOM_CUDA_CACHE`, or else
    /// `tenloom/cuda` in the user's folder of caches.
    pub fn cache_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_folder: Some(folder.into()), ..self }
    }

    /// Runs extension ops on `host`, instead of refusing their programs.
    pub fn host_fallback(self, host: &Runtime) -> Self {
        Self { host: Some(host.clone()), ..self }
    }
}
