//! Who can be timed, and what each is asked to do.

use std::fmt;
use std::path::PathBuf;

use tenloom_benches::{Phase, Steps, Work};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Contestant {
    /// A warm call of a `jit` function
    Tenloom,
    /// A run of a `TensorPlan`, into a buffer that is kept
    Plan,
    /// A warm run of the StableHLO that JAX makes, which must have its turn first
    Imported,
    /// tenloom's Python package, on NumPy's arrays
    Python,
    Numpy,
    Torch,
    /// `torch.compile`, which needs a C++ compiler and takes seconds for each case
    Inductor,
    Jax,
    Tblis,
    /// Needs --rivals
    Tenferro,
    /// Needs --rivals
    Tensorcontract,
    Faer,
    Matrixmultiply,
    /// A plain copy of a permutation's operand; on a GPU, one of as many bytes as any case reads and writes
    Copy,
    /// The slower of a copy of as many bytes as a case reads and writes, and of its arithmetic at the processor's peak
    Limit,
}

impl Contestant {
    pub(crate) const PEERS: &[Self] = &[
        Self::Numpy,
        Self::Torch,
        Self::Inductor,
        Self::Jax,
        Self::Imported,
        Self::Tblis,
        Self::Faer,
        Self::Matrixmultiply,
        Self::Copy,
        Self::Limit,
    ];

    pub(crate) const ON_GPUS: &[Self] = &[Self::Torch, Self::Jax, Self::Copy];

    pub(crate) const RIVALS: &[Self] = &[Self::Tenferro, Self::Tensorcontract];

    /// Whether it shows what the machine allows, rather than doing the case's work.
    pub(crate) fn is_a_limit(self) -> bool {
        matches!(self, Self::Copy | Self::Limit)
    }

    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Self::Tenloom | Self::Plan | Self::Imported | Self::Python)
    }
}

impl fmt::Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Where every contestant computes.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Deserialize, serde::Serialize)]
pub(crate) enum Processor {
    Cpu,
    /// Through wgpu
    Gpu,
    /// An NVIDIA GPU, through CUDA
    Cuda,
}

/// A line of JSON. The answer is a line too: a number of seconds, or `null` from one who cannot run the case.
#[derive(serde::Deserialize, serde::Serialize)]
pub(crate) enum Request {
    /// Read the operands, compute once and save the result. JAX saves its program beside that.
    Load {
        #[serde(flatten)]
        work: Work,
        path: Option<Steps>,
        phase: Phase,
        processor: Processor,
        operands: Vec<PathBuf>,
        result: PathBuf,
    },
    /// Give the best time of the calls that fit in about this long.
    Time { seconds: f64 },
}
