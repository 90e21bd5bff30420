//! Choosing where the command computes.

#[cfg(feature = "cuda")]
mod cuda;

use std::path::{Path, PathBuf};

use tenloom::Device;

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// Where to compute: the processor, any GPU through wgpu, or an NVIDIA GPU through CUDA
    #[arg(long, default_value = "cpu")]
    device: Kind,

    /// With --device gpu or cuda: run on the CPU the ops and dtypes that the GPU lacks, instead of failing
    #[arg(long)]
    host_fallback: bool,

    /// With --device cuda: let contractions round f32 factors to 11 significant bits, to run on tensor cores
    #[arg(long)]
    tf32: bool,

    /// With --device cuda: write the source of each kernel to this folder as a .cu file, and stop. This needs no GPU
    #[arg(long, value_name = "DIR")]
    emit: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Cpu,
    Gpu,
    Cuda,
}

impl Choice {
    /// The folder of `--emit`. Fails if the options do not go together.
    pub(crate) fn checked_emit_folder(&self) -> Result<Option<&Path>> {
        let needs = |option, device| Err(Error::NeedsDevice { option, device });
        match self.device {
            Kind::Cpu if self.host_fallback => needs("--host-fallback", "gpu or cuda"),
            Kind::Cpu | Kind::Gpu if self.tf32 => needs("--tf32", "cuda"),
            Kind::Cpu | Kind::Gpu if self.emit.is_some() => needs("--emit", "cuda"),
            _ => Ok(self.emit.as_deref()),
        }
    }

    pub(crate) fn open(&self) -> Result<Device> {
        match self.device {
            Kind::Cpu => Ok(tenloom::default_device().clone()),
            Kind::Gpu => self.gpu(),
            Kind::Cuda => self.cuda(0),
        }
    }

    /// The ranks on one machine take its NVIDIA GPUs in turn.
    #[cfg(feature = "mpi")]
    pub(crate) fn open_for_rank(&self, local_rank: usize) -> Result<Device> {
        match self.device {
            Kind::Gpu => {
                Err(failure("gpu", "the ranks of mpirun compute with --device cpu or cuda"))
            }
            Kind::Cuda => self.cuda(local_rank),
            Kind::Cpu => self.open(),
        }
    }

    #[cfg(feature = "gpu")]
    fn gpu(&self) -> Result<Device> {
        let mut options = tenloom::gpu::GpuOptions::default();
        if self.host_fallback {
            options = options.host_fallback(tenloom::default_device().runtime());
        }
        let backend = tenloom::gpu::GpuBackend::with_options(options);
        Ok(tenloom::Runtime::new(backend.map_err(|error| failure("gpu", error))?).device())
    }

    #[cfg(not(feature = "gpu"))]
    fn gpu(&self) -> Result<Device> {
        Err(not_built("gpu"))
    }
}

#[cfg(not(feature = "cuda"))]
impl Choice {
    fn cuda(&self, _: usize) -> Result<Device> {
        Err(not_built("cuda"))
    }

    pub(crate) fn emit(
        &self,
        _: &Path,
        _: impl FnOnce(&Device) -> Result<tenloom::Explanation>,
    ) -> Result<Vec<PathBuf>> {
        Err(not_built("cuda"))
    }
}

#[cfg(not(all(feature = "cuda", feature = "gpu")))]
fn not_built(device: &'static str) -> Error {
    failure(
        device,
        format!("this build has no such backend; install it with `--features {device}`"),
    )
}

fn failure(device: &'static str, problem: impl ToString) -> Error {
    Error::Device { device, problem: problem.to_string() }
}
