//! Choosing where the command computes.

use tenloom::Device;

use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// Where to compute
    #[arg(long, default_value = "cpu")]
    device: Kind,

    /// With --device gpu: run on the CPU the ops and dtypes that the GPU lacks, instead of failing
    #[arg(long)]
    host_fallback: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    Cpu,
    Gpu,
}

impl Choice {
    pub(crate) fn open(&self) -> Result<Device> {
        match self.device {
            Kind::Gpu => self.gpu(),
            Kind::Cpu if self.host_fallback => Err(Error::NothingToFallBackFrom),
            Kind::Cpu => Ok(tenloom::default_device().clone()),
        }
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn is_gpu(&self) -> bool {
        self.device == Kind::Gpu
    }

    #[cfg(feature = "gpu")]
    fn gpu(&self) -> Result<Device> {
        let mut options = tenloom::gpu::GpuOptions::default();
        if self.host_fallback {
            options = options.host_fallback(tenloom::default_device().runtime());
        }
        let backend = tenloom::gpu::GpuBackend::with_options(options);
        let backend = backend.map_err(|error| Error::Device(error.to_string()))?;
        Ok(tenloom::Runtime::new(backend).device())
    }

    #[cfg(not(feature = "gpu"))]
    fn gpu(&self) -> Result<Device> {
        Err(Error::Device("this build has no GPU backend; install it with `--features gpu`".into()))
    }
}
