//! The CPU backend: lowers programs to the plans of `tenloom-kernels`.
//!
//! ```
//! use tenloom_ops::{Op, ReduceOp};
//! use tenloom_runtime::Runtime;
//! use tenloom_tensor::Tensor;
//!
//! let runtime = Runtime::new(tenloom_cpu::CpuBackend::new());
//! let x = Tensor::from_vec(&[2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?;
//! let column_sums = runtime.run_op(&Op::Reduce { op: ReduceOp::Sum, axes: vec![0] }, &[&x])?;
//! assert_eq!(column_sums[0].to_vec::<f32>()?, [4.0, 6.0]);
//! # Ok::<(), tenloom_runtime::Error>(())
//! ```
//!
//! A program becomes one schedule of fused kernels, loops and branches included. One that finds sizes
//! as it runs, or calls extensions, becomes a schedule for each stretch between those points.

#![forbid(unsafe_code)]

mod compiled;
mod eager;
mod host;
mod lower;
mod memory;
mod stager;

use tenloom_ops::Op;
use tenloom_program::{Program, Sizes};
use tenloom_runtime::planning::{StagedProgram, is_static};
use tenloom_runtime::{Backend, Error, Executable, InputSignature, Result, RunContext, Tensors};
use tenloom_tensor::Tensor;

use compiled::StaticProgram;
use stager::CpuStager;

/// Computes on the caller's rayon pool, with the best instructions that the processor has.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CpuBackend {}

impl CpuBackend {
    /// The backend, to give to a [`Runtime`](tenloom_runtime::Runtime).
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs an elementwise op on a few elements in row-major order, into a tensor that is like its
    /// result and shares its memory with no other. For anything else it does nothing, and gives `false`.
    #[inline(always)]
    pub fn run_small_into(op: &Op, operands: &[&Tensor], result: &mut Tensor) -> bool {
        eager::direct_function(op, operands)
            .is_some_and(|function| function.apply_directly_into(operands, result))
    }
}

const NAME: &str = "cpu";

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        NAME
    }

    fn computes_statistics(&self) -> bool {
        true
    }

    fn prepare(
        &self,
        program: &Program,
        arguments: &[InputSignature],
        sizes: Sizes,
    ) -> Result<Box<dyn Executable>> {
        if program.instructions().iter().all(is_static) {
            Ok(Box::new(StaticProgram::new(program, arguments, &sizes)?))
        } else {
            Ok(Box::new(StagedProgram::new(CpuStager, program, arguments, sizes)?))
        }
    }

    fn run_op(&self, op: &Op, operands: &[&Tensor], context: &RunContext<'_>) -> Result<Tensors> {
        eager::run(op, operands, context.memory())
    }
}

fn unsupported(op: &Op) -> Error {
    Error::Unsupported { backend: NAME.into(), op: op.name().into() }
}

/// An error of the runtime's or of the kernels', neither of which knows the other.
struct Failure(Box<Error>);

type Outcome<T> = std::result::Result<T, Failure>;

impl From<tenloom_kernels::Error> for Failure {
    fn from(error: tenloom_kernels::Error) -> Self {
        match error {
            tenloom_kernels::Error::Tensor(error) => error.into(),
            tenloom_kernels::Error::Cancelled => Error::Cancelled.into(),
            error => Error::Backend(error.into()).into(),
        }
    }
}

macro_rules! failure_from {
    ($($Error:ty),+) => {$(
        impl From<$Error> for Failure {
            fn from(error: $Error) -> Self {
                Self(Box::new(error.into()))
            }
        }
    )+};
}
failure_from!(Error, tenloom_tensor::Error, tenloom_program::Error);

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        *failure.0
    }
}
