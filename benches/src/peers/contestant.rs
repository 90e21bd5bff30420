//! The contestants' processes, which answer one line of JSON with another.

use std::fmt;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use tenloom_benches::{Phase, Steps, Work};

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Contestant {
    /// A warm call of a `jit` function
    Tenloom,
    /// A run of a `TensorPlan`, into a buffer that is kept
    Plan,
    /// A warm run of the StableHLO that JAX makes, which must have its turn first
    Imported,
    Numpy,
    Torch,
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
}

impl Contestant {
    pub(crate) const PEERS: &[Self] = &[
        Self::Numpy,
        Self::Torch,
        Self::Jax,
        Self::Imported,
        Self::Tblis,
        Self::Faer,
        Self::Matrixmultiply,
        Self::Copy,
    ];

    pub(crate) const ON_GPUS: &[Self] = &[Self::Torch, Self::Copy];

    pub(crate) const RIVALS: &[Self] = &[Self::Tenferro, Self::Tensorcontract];

    /// Whether it shows what the machine allows, rather than doing the case's work.
    pub(crate) fn is_a_limit(self) -> bool {
        self == Self::Copy
    }

    pub(crate) fn is_ours(self) -> bool {
        matches!(self, Self::Tenloom | Self::Plan | Self::Imported)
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
    Gpu,
}

/// The answer is a number of seconds, or `null` from one who cannot run the case.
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

pub(crate) struct Worker {
    pub contestant: Contestant,
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    pub(crate) fn start(
        contestant: Contestant,
        python: &Path,
        rivals: Option<&Path>,
        threads: usize,
        processor: Processor,
    ) -> Result<Self> {
        use Contestant::{Copy, Jax, Numpy, Tblis, Torch};
        let is_python = matches!(
            (contestant, processor),
            (Numpy | Torch | Jax | Tblis, _) | (Copy, Processor::Gpu)
        );
        let (program, arguments) = match contestant {
            _ if is_python => (
                python.into(),
                &["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/python/worker.py")][..],
            ),
            _ if Contestant::RIVALS.contains(&contestant) => {
                (rivals.ok_or(format!("{contestant} needs --rivals"))?.into(), &[][..])
            }
            _ => (std::env::current_exe()?, &["--worker"][..]),
        };
        let mut command = Command::new(program);
        command.args(arguments);
        for library in ["OMP", "OPENBLAS", "MKL", "TBLIS", "RAYON", "MATMUL"] {
            command.env(format!("{library}_NUM_THREADS"), threads.to_string());
        }
        command.env("TENSORCONTRACT_THREADS", threads.to_string());
        if !contestant.is_ours() {
            // glibc then keeps freed pages, without which page faults can double a peer's time.
            command
                .env("MALLOC_MMAP_MAX_", "0")
                .env("MALLOC_TRIM_THRESHOLD_", (1_u64 << 36).to_string());
        }
        let mut process = command
            .arg(contestant.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().ok_or("the worker has no output")?);
        Ok(Self { contestant, process, answers })
    }

    pub(crate) fn ask(&mut self, request: &Request) -> Result<Option<f64>> {
        let requests = self.process.stdin.as_mut().ok_or("the worker has no input")?;
        writeln!(requests, "{}", serde_json::to_string(request)?)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)
            .map_err(|_| format!("{} gave no answer", self.contestant))?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // This closes its input first, which ends it.
        _ = self.process.wait();
    }
}
